"""``autotune.best``: choose a configuration from stored results."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from autotune.deploy.choice import Choice
from autotune.deploy.index import ResultIndex
from autotune.deploy.loading import open_indexes
from autotune.deploy.selection import Chooser
from autotune.deploy.targets import TargetDevice, check_architecture, identify
from autotune.devices import host
from autotune.devices.device import DeviceInfo
from autotune.errors import AutotuneError
from autotune.problem.case import Limits
from autotune.problem.definition import Files, PathLike, Problem
from autotune.results.index import Size
from autotune.results.load import Source
from autotune.results.objective import Direction
from autotune.results.slices import Where

Devices: TypeAlias = str | DeviceInfo | Sequence[str | DeviceInfo]


def best(
    sources: Source | Iterable[Source] = (),
    *,
    problem: Problem | PathLike | None = None,
    device: Devices | None = None,
    architecture: str | None = None,
    limits: Limits | None = None,
    size: Size | str | Sequence[Size | str] | None = None,
    precision: str | None = None,
    layout: str | None = None,
    timing: str | None = None,
    files: Files | None = None,
    objective: str | None = None,
    direction: Direction | None = None,
    same_bits: bool = True,
    where: Where = None,
) -> Choice:
    """Choose the best known configuration that is legal for a device and a size.

    Args:
        sources: Files, folders or Results. Without any, the user's stored sweeps of ``problem``
            and the shipped winners.
        problem: A built-in problem's name, a problem file or a Problem.
        device: A model ("H100"), an architecture ("gfx942"), a vendor, what ``tune`` takes
            ("cuda:0"), an entry of ``list_devices()``, or "all" for every measured GPU. A list
            of them gives the one most portable configuration.
        architecture, limits: Describe a single device whose name does not tell them.
        size, precision, layout, files: The case to choose for, as ``tune`` takes it. A list of
            sizes gives the one configuration that is best over all of them.
        timing: Use only "cold" or only "warm" results.
        objective, direction: As for :func:`load`.
        same_bits: Keep the problem's ``arithmetic`` the same for any columns, ranges and pitch.
        where: Restrictions that the choice must meet, as for :meth:`Results.where`.

    Example:
        >>> autotune.best(problem="tridiagonal", device="H100").config
    """
    (index,) = open_indexes(
        sources,
        problem,
        only_one=True,
        precision=precision,
        timing=timing,
        files=files,
        objective=objective,
        direction=direction,
        where=where,
    )
    targets = targets_of(index, device, architecture, limits)
    sizes: Sequence[Any] = size if isinstance(size, list | tuple) and size else [size]
    queries = [index.query(each, precision, layout, targets[0].emulated) for each in sizes]
    choice = Chooser(index, same_bits).choose(targets, queries)
    # A compromise between devices is none of their own winners, however near its evidence is.
    portable = len(targets) > 1 and choice.match != "default"
    return replace(choice, match="portable") if portable else choice


def targets_of(
    index: ResultIndex,
    device: Devices | None,
    architecture: str | None = None,
    limits: Limits | None = None,
) -> list[TargetDevice]:
    if device is None:
        device = "" if architecture else host.default_device()
    listed = list(device) if isinstance(device, list | tuple) else [device]
    if not listed or ((architecture or limits) and len(listed) > 1):
        raise AutotuneError(
            "Give one device with an architecture or limits, or else one or more without."
        )
    targets = []
    for each in listed:
        if isinstance(each, str) and re.fullmatch(r"auto|(cuda|hip)(:.*)?", each):
            each = installed(each)
        if isinstance(each, DeviceInfo):
            targets.append(identify(each.name, each.architecture, each.limits, each.vendor))
        elif not isinstance(each, str):
            raise AutotuneError(f"{each!r} is not the name of a device.")
        elif each == "all":
            targets += index.gpus
        else:
            targets.append(identify(each, architecture, limits))
    if not targets:
        raise AutotuneError(f"No GPU has results for {index.name}.", "Name a device.")
    if architecture and not targets[0].emulated:
        check_architecture(architecture)
    return list(dict.fromkeys(targets))


def installed(spec: str) -> DeviceInfo:
    """Describe a local GPU. A worker asks the driver, so that it never starts in this process."""
    from autotune.devices.discovery import check_spec
    from autotune.measure.worker import Worker

    check_spec(spec)
    with Worker(spec) as worker:
        return worker.info
