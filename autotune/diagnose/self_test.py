"""A small sweep that takes a problem down the tuner's whole path on one device."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice

from autotune.devices.device import DeviceInfo
from autotune.frontends.tune import tune
from autotune.measure.timing import METHODS
from autotune.problem.covering import covering
from autotune.problem.definition import Problem
from autotune.problem.planner import Planner
from autotune.sweep.outcome import Sweep


def trials(problem: Problem) -> Iterator[tuple[str, str | None, str]]:
    """The fewest triples in which every precision, layout and timing mode occurs."""
    layouts: list[str | None] = [*problem.layouts] or [None]
    triples = zip(cycle(problem.precisions), cycle(layouts), cycle(METHODS))
    return islice(triples, max(len(problem.precisions), len(layouts), len(METHODS)))


def self_test(
    problem: Problem,
    device: DeviceInfo,
    precision: str,
    layout: str | None,
    timing: str,
    most: int | None = None,
) -> Sweep:
    """The default and up to ``most`` variants, at the CPU device's size. No result is kept."""
    size = problem.cpu_size
    case = problem.case(size=size, precision=precision, layout=layout, limits=device.limits)
    space = Planner(problem, case).space
    chosen = {tuple(config.values()) for config in [space.default, *covering(space)[:most]]}

    def among_the_variants(scope: dict[str, object]) -> bool:
        return tuple(scope[name] for name in space.parameters) in chosen

    with tempfile.TemporaryDirectory() as folder:
        return tune(
            replace(problem, restrictions=[*problem.restrictions, among_the_variants]),
            device=device.spec,
            size=size,
            precision=precision,
            layout=layout,
            timing=timing,
            cache=folder,
        )
