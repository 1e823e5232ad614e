"""How long a sample of a space takes to compile. This needs no GPU."""

import random
import time

import numpy as np

from autotune.compile.architectures import ARCHITECTURES, architecture_of
from autotune.compile.pool import CompilePool
from autotune.devices import host
from autotune.devices.cpu import describe_cpu
from autotune.diagnose.inspection import limits_of
from autotune.errors import AutotuneError, unknown
from autotune.nightly.record import Build
from autotune.problem.case import Limits
from autotune.problem.planner import Planner
from autotune.problem.source import CompileUnit
from autotune.results.records import Failure

CPU_TARGETS = {"cpu32": 32, "cpu64": 64}


def target_limits(target: str) -> Limits:
    if target in CPU_TARGETS:
        return describe_cpu(CPU_TARGETS[target]).limits
    if chip := architecture_of(target):
        return limits_of(target, chip)
    raise unknown("target", target, [*ARCHITECTURES, *CPU_TARGETS])


def sample_units(planner: Planner, count: int) -> list[CompileUnit]:
    """Different binaries from all over the space: the same ones, until the space changes."""
    space = planner.space
    points = list(space) if space.is_listed else space.sample(8 * count, np.random.default_rng(0))
    random.Random(0).shuffle(points)
    units: dict[str, CompileUnit] = {}
    for point in points:
        unit = planner.plan(space.config(point)).unit
        units[unit.digest] = unit
        if len(units) == count:
            break
    return list(units.values())


def time_build(planner: Planner, target: str, jobs: int, count: int) -> tuple[Build, list[str]]:
    """The build's times, and what to bear in mind about them. No cache may hold the binaries."""
    units = sample_units(planner, count)
    started = time.perf_counter()
    with CompilePool(target, jobs) as pool:
        futures = [pool.submit(unit) for unit in units]
        compiled = [future.result() for future in futures]
        wall_s = time.perf_counter() - started
    failures = [one.outcome.message for one in compiled if isinstance(one.outcome, Failure)]
    if len(failures) == len(units):
        raise AutotuneError(f"Nothing compiles for {target}: {failures[0]}")
    notes = []
    if failures:
        notes.append(f"{len(failures)} of {len(units)} binaries do not compile: {failures[0]}")
    for limit, what in ((host.cores(), "cores"), (len(units), "binaries")):
        if jobs > limit:
            notes.append(f"There are more jobs than {what} ({limit}).")
    build = Build(
        compiler=f"{pool.info.name} {pool.info.version}",
        binaries=len(units),
        failed=len(failures),
        wall_s=round(wall_s, 4),
        compile_s=round(sum(one.compile_ms for one in compiled) / 1000, 4),
        cores=host.cores(),
    )
    return build, notes
