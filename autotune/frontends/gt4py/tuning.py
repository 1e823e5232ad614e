"""Tuning all kernels of a capture: a search each, then its finalists as production builds them."""

import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path

from autotune.compile.pool import CompilePool
from autotune.devices import host
from autotune.errors import AutotuneError
from autotune.frontends.gt4py.outcome import PRODUCTION, finalists, negligible
from autotune.frontends.gt4py.problem import as_production_builds, problem_of
from autotune.frontends.gt4py.records import read_capture
from autotune.problem.definition import Problem
from autotune.problem.planner import Planner
from autotune.sweep.outcome import Sweep

_SHORTEST_S = 0.5
_BUILDS = 5  # the most that one kernel needs: its finalists and its default
_BUSY = 3  # the cores that they take on average, since the first is built alone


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
    small, jobs = negligible(records), jobs or host.cores()
    weights = {f: r.total_ms for f, r in records.items() if not r.reason and f not in small}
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

    # With DaCe's headers a build takes seconds, so those go on beside the later searches.
    with ThreadPoolExecutor(max(1, jobs // _BUSY)) as builders:
        try:
            for file in [*weights]:
                share = weights[file] / (sum(weights.values()) or 1)
                limit = None if time_limit is None else max(_SHORTEST_S, share * time_limit)
                some = attempt(partial(problem_of, file), file.stem, cache=folder, time_limit=limit)
                del weights[file]
                if some and time_limit is not None:
                    time_limit -= some[0].search_s
                if configs := [config for sweep in some for config in finalists(sweep.results)]:
                    finals.append(as_production_builds(file, configs))
                    targets = {sweep.device.target for sweep in some}
                    builders.submit(_build, finals[-1], targets, min(jobs, _BUILDS))
                sweeps += some
        except BaseException:
            builders.shutdown(cancel_futures=True)
            raise
    if troubles and not sweeps:
        raise troubles[0]
    for final in finals:
        whole = {"strategy": "brute_force", "budget": None}
        attempt(lambda: final, final.name, cache=folder / PRODUCTION, **whole)  # noqa: B023
    return sweeps


def _build(problem: Problem, targets: Iterable[str], jobs: int) -> None:
    """Fill the cache of binaries. If that fails, the problem's sweep will say why."""
    planner = Planner(problem, problem.case())
    units = [planner.plan(planner.space.config(point)).unit for point in planner.space]
    for target in targets:
        with CompilePool(target, jobs) as pool:
            pool.choose(units[:1])
            wait([pool.submit(unit) for unit in units])
