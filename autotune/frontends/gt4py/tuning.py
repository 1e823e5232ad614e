"""Tuning all kernels of a capture: a search each, then its finalists as production builds them."""

import os
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import wait
from contextlib import suppress
from pathlib import Path

from autotune.compile.pool import CompilePool
from autotune.errors import AutotuneError
from autotune.frontends.gt4py.outcome import LEAST_SHARE, PRODUCTION, finalists
from autotune.frontends.gt4py.problem import as_production_builds, problem_of
from autotune.frontends.gt4py.records import read_capture
from autotune.problem.definition import Problem
from autotune.problem.planner import Planner
from autotune.sweep.outcome import Sweep

_SHORTEST_S = 0.5


def tune_capture(
    folder: Path,
    tune: Callable[..., Sweep],
    time_limit: float | None = None,
    jobs: int | None = None,
) -> list[Sweep]:
    """Store the sweeps in the capture's folder, and give the searches.

    ``tune`` is ``autotune.tune`` with the caller's options. The kernels share ``time_limit`` by
    their time in the model, and get what those before them have left. A kernel's trouble becomes a
    warning, unless all have it.
    """
    records = read_capture(folder)
    least_ms = LEAST_SHARE * sum(record.total_ms for record in records.values())
    weights = {f: r.total_ms for f, r in records.items() if not r.reason and r.total_ms >= least_ms}
    sweeps: list[Sweep] = []
    troubles: list[AutotuneError] = []
    finals: list[Problem] = []

    def attempt(problem: Callable[[], Problem], name: str, **options: object) -> list[Sweep]:
        try:
            first = tune(problem(), **options)
        except AutotuneError as error:
            troubles.append(error)
            warnings.warn(f"{name} is left as it is: {error.cause}", stacklevel=2)
            return []
        return [first, *first.others]

    for file in [*weights]:
        share = weights[file] / (sum(weights.values()) or 1)
        allowed = None if time_limit is None else max(_SHORTEST_S, share * time_limit)
        some = attempt(lambda: problem_of(file), file.stem, cache=folder, time_limit=allowed)  # noqa: B023
        del weights[file]
        if some and time_limit is not None:
            time_limit -= some[0].search_s
        if configs := [config for sweep in some for config in finalists(sweep.results)]:
            finals.append(as_production_builds(file, configs))
        sweeps += some
    if troubles and not sweeps:
        raise troubles[0]
    _compile_together(finals, {sweep.device.target for sweep in sweeps}, jobs)
    for final in finals:
        whole = {"strategy": "brute_force", "budget": None}
        attempt(lambda: final, final.name, cache=folder / PRODUCTION, **whole)  # noqa: B023
    return sweeps


def _compile_together(
    problems: Iterable[Problem], targets: Iterable[str], jobs: int | None
) -> None:
    """With DaCe's headers a build takes seconds, and one kernel's few would leave cores idle."""
    planners = [Planner(problem, problem.case()) for problem in problems]
    units = [each.plan(each.space.config(point)).unit for each in planners for point in each.space]
    for target in targets if units else ():
        with (
            suppress(AutotuneError),
            CompilePool(target, jobs or os.cpu_count() or 1) as pool,
        ):  # Each sweep will say why.
            pool.choose(units[:1])
            wait([pool.submit(unit) for unit in units])
