"""From what --device and --ray say to a crew."""

import re
import warnings

from autotune.devices.discovery import check_spec
from autotune.errors import AutotuneError
from autotune.measure.worker import describe_devices
from autotune.sweep.cluster.crew import Crew, LocalCrew
from autotune.sweep.cluster.ray_crew import RayCrew
from autotune.sweep.cluster.station import Station

_ALL = {"cuda:all": "NVIDIA", "hip:all": "AMD"}


def specs_of(device: str, on_ray: bool) -> list[str]:
    """The items of a list such as ``cuda:0,cuda:2``, checked."""
    specs = [spec.strip() for spec in device.split(",")]
    for spec in specs:
        if spec not in _ALL:
            check_spec(spec)
        if on_ray and re.fullmatch(r"(cuda|hip):\d+", spec):
            raise AutotuneError(
                f"With --ray, {spec} names no card: each node has its own numbers.",
                "Choose auto, cuda:all, hip:all or cpu.",
            )
    if "auto" in specs and len(specs) > 1:
        raise AutotuneError(f"The device auto cannot be one of a list, as in {device!r}.")
    return specs


def open_crew(
    specs: list[str], ray: str | None, jobs: int | None, station: type[Station] = Station
) -> Crew:
    if ray is not None:
        return RayCrew(ray, specs, jobs, station)
    return LocalCrew(_local_cards(specs), jobs, station)


def _local_cards(specs: list[str]) -> list[str]:
    usable, reasons = describe_devices() if _ALL.keys() & specs else ([], [])
    cards = []
    for spec in specs:
        kind, _, number = spec.partition(":")
        if spec not in _ALL:
            cards.append(f"{kind}:{int(number or 0)}" if kind in ("cuda", "hip") else spec)
        elif found := [info.spec for info in usable if info.spec.startswith(kind)]:
            cards += found
        else:
            raise AutotuneError(
                f"{spec} finds no usable {_ALL[spec]} GPU on this machine.",
                "\n".join(reasons) or "'autotune devices' lists what there is.",
            )
    for reason in reasons:
        warnings.warn(f"A GPU is left out. {reason}", stacklevel=2)
    for card in cards:
        if cards.count(card) > 1 and not card.startswith("cpu"):
            raise AutotuneError(
                f"--device names {card} twice.", "Two workers on one card spoil each other's times."
            )
    return cards
