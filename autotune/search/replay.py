"""Running any strategy against stored results, many times, with no device."""

import math
import time
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from autotune.errors import AutotuneError
from autotune.problem.space import Point, Space
from autotune.results.load import Source, load
from autotune.results.table import Results
from autotune.search.grid import Floats
from autotune.search.options import GUIDED, Count, SearchOptions
from autotune.search.recording import recording_of
from autotune.search.sources import Target, is_same_file, priors_for, read_priors
from autotune.search.strategies import Guidance, preload, search

MAX_EVALUATIONS = 10_000_000


class _ReplayOptions(SearchOptions, kw_only=True):
    repeats: Count


@dataclass(frozen=True, kw_only=True, eq=False)
class Replay:
    """``curves[run, n]`` is the fraction of the optimum in hand after n + 1 evaluations.

    ``random_curve`` is the exact mean of the same for random sampling. ``proposal_ms`` is the
    strategy's own time for each configuration.
    """

    results: Results
    strategy: str
    priors: tuple[Results, ...]
    curves: Floats
    random_curve: Floats
    proposal_ms: float

    @property
    def mean_fraction_of_optimum(self) -> float:
        return float(self.curves[:, -1].mean())

    @property
    def standard_error(self) -> float | None:
        """Of that mean; None after one run."""
        runs = len(self.curves)
        return float(self.curves[:, -1].std(ddof=1) / math.sqrt(runs)) if runs > 1 else None


def replay(
    source: Source,
    *,
    strategy: str = GUIDED,
    budget: int = 50,
    repeats: int = 20,
    prior: Source | Iterable[Source] | None = None,
    seed: int = 0,
) -> Replay:
    """Search a file of results as ``tune`` would search a device, ``repeats`` times.

    The runs have the seeds ``seed``, ``seed + 1`` and so on. Only what ``prior`` names is a prior.
    """
    options = _ReplayOptions(
        strategy=strategy, budget=budget, seed=seed, repeats=repeats, prior=read_priors(prior)
    )
    stored = source if isinstance(source, Results) else load(source)
    recording = recording_of(stored)
    results, count = recording.results, min(int(budget), len(recording.results))
    if count * repeats > MAX_EVALUATIONS:
        raise AutotuneError(
            f"That is {count * repeats:,} evaluations; a replay takes {MAX_EVALUATIONS:,}.",
            "Lower the budget or the repeats.",
        )
    target = Target(recording.grid, results.problem, results.path, results.provenance)
    guidance = Guidance(priors_for(target, options.prior))
    if any(is_same_file(stored, used.results) for used in guidance.priors):
        warnings.warn("The file is its own prior, so the search knows the answer.", stacklevel=2)

    whole = Space(results.parameters).only(results.indices)
    rows = {point: row for row, point in enumerate(whole)}
    costs = [None if math.isnan(cost) else cost for cost in results.fitness.tolist()]

    def run(seed: int) -> Floats:
        visited: list[int] = []

        def look_up(asked: Sequence[Point]) -> list[float | None]:
            visited.extend(rows[point] for point in asked)
            return [costs[rows[point]] for point in asked]

        space = whole.with_default(results.config(recording.first(seed)))
        search(space, strategy, count, seed, look_up, guidance)
        return recording.curve(visited)

    preload(strategy)
    started = time.perf_counter()
    curves = np.array([run(int(seed) + repeat) for repeat in range(repeats)])
    return Replay(
        results=results,
        strategy=strategy,
        priors=tuple(used.results for used in guidance.priors),
        curves=curves,
        proposal_ms=1000 * (time.perf_counter() - started) / curves.size,
        random_curve=recording.random_curve(count),
    )
