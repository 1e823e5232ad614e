"""From what --device and --ray say to the transport that reaches those GPUs."""

import re
import warnings

from autotune.devices.discovery import check_spec
from autotune.errors import AutotuneError
from autotune.measure.worker import describe_devices
from autotune.sweep.cluster.ray_transport import RayTransport
from autotune.sweep.cluster.transport import LocalTransport, Transport

_ALL = {"cuda:all": "NVIDIA", "hip:all": "AMD"}


def specs_of(device: str, on_ray: bool) -> list[str]:
    """The items of a list such as ``cuda:0,cuda:2``, checked."""
    specs = [spec.strip() for spec in device.split(",")]
    for spec in specs:
        if spec not in _ALL:
            check_spec(spec)
        if on_ray and re.fullmatch(r"(cuda|hip):\d+", spec):
            raise AutotuneError(
                f"With --ray, {spec} names no GPU: each node has its own numbers.",
                "Choose auto, cuda:all, hip:all or cpu.",
            )
    if "auto" in specs and len(specs) > 1:
        raise AutotuneError(f"The device auto cannot be one of a list, as in {device!r}.")
    return specs


def open_transport(specs: list[str], ray: str | None, jobs: int | None) -> Transport:
    if ray is not None:
        return RayTransport(ray, specs, jobs)
    return LocalTransport(_local_gpus(specs), jobs)


def _local_gpus(specs: list[str]) -> list[str]:
    usable, reasons = describe_devices() if _ALL.keys() & specs else ([], [])
    gpus = []
    for spec in specs:
        kind, _, number = spec.partition(":")
        if spec not in _ALL:
            gpus.append(f"{kind}:{int(number or 0)}" if kind in ("cuda", "hip") else spec)
        elif found := [info.spec for info in usable if info.spec.startswith(kind)]:
            gpus += found
        else:
            raise AutotuneError(
                f"{spec} finds no usable {_ALL[spec]} GPU on this machine.",
                "\n".join(reasons) or "'autotune devices' lists what there is.",
            )
    for reason in reasons:
        warnings.warn(f"A GPU is left out. {reason}", stacklevel=2)
    for gpu in gpus:
        if gpus.count(gpu) > 1 and not gpu.startswith("cpu"):
            raise AutotuneError(
                f"--device names {gpu} twice.", "Two workers on one GPU spoil each other's times."
            )
    return gpus
