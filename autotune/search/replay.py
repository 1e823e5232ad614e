"""Running any strategy against stored results, many times, with no device."""

import math
import time
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta

from autotune.errors import AutotuneError
from autotune.problem.space import Point, Space
from autotune.results.load import Source, load
from autotune.results.table import Results
from autotune.search.grid import Floats
from autotune.search.options import GUIDED, Count, SearchOptions
from autotune.search.recording import Finished, Recording, recording_of
from autotune.search.score import CUTOFF, evaluations_to, score_of
from autotune.search.sources import PriorSources, Target, is_same_file, priors_for, read_priors
from autotune.search.strategies import Guidance, preload, search, split_strategy

MAX_EVALUATIONS = 10_000_000

_BUDGET = 50
_TIMES = 200


class _ReplayOptions(SearchOptions, kw_only=True):
    repeats: Count
    cutoff: Annotated[float, Meta(gt=0, le=1, description="above 0, and 1 at most")] | None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Replay:
    """``curves[run, n]`` is the fraction of the optimum in hand after n + 1 evaluations.

    With a budget in stored time, it is that after ``seconds[n]``. ``random_curve`` is the mean of
    the same for random sampling. ``score`` is 0 for random sampling and 1 for the optimum at once;
    None where random sampling leaves little to gain. ``proposal_ms`` is the strategy's own time
    for each configuration.
    """

    results: Results
    strategy: str
    priors: tuple[Results, ...]
    curves: Floats
    random_curve: Floats
    seconds: Floats | None
    score: float | None
    score_error: float | None
    proposal_ms: float

    def __repr__(self) -> str:
        found = f"{self.mean_fraction_of_optimum:.3f} of the optimum in {len(self.curves)} runs"
        return f"<Replay of {self.strategy} on {self.results.label}: {found}>"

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
    budget: int | None = None,
    time_limit: float | None = None,
    cutoff: float | None = None,
    repeats: int = 20,
    prior: Source | Iterable[Source] | PriorSources | None = None,
    seed: int = 0,
) -> Replay:
    """Search a file of results as ``tune`` would search a device, ``repeats`` times.

    Args:
        strategy: A name, perhaps with options: "genetic_algorithm:popsize=10,maxiter=50".
        budget: The different configurations that a run visits. The default is 50.
        time_limit: Instead, the seconds that they took to compile and measure, as stored.
        cutoff: Instead, as long as random sampling needs to come this share of the way from the
            median to the optimum: in stored time if the file has it, or else in evaluations.
        prior: Results that guide ``guided``. The cache is not read.
        seed: That of the first run. The next has ``seed + 1``, and so on.

    Example:
        >>> autotune.replay("sweep.json", strategy="pso", budget=100).mean_fraction_of_optimum
    """
    name, settings = split_strategy(strategy)
    options = _ReplayOptions(
        strategy=name,
        budget=budget,
        time_limit=time_limit,
        cutoff=cutoff,
        seed=seed,
        repeats=repeats,
        prior=read_priors(prior),
    )
    stored = source if isinstance(source, Results) else load(source)
    recording = recording_of(stored)
    results = recording.results
    count, seconds = _budget(options, recording)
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

    def run(seed: int) -> list[int]:
        visited: list[int] = []
        left_s = math.inf if seconds is None else seconds[-1]

        def look_up(asked: Sequence[Point]) -> list[float | None]:
            nonlocal left_s
            visited.extend(batch := [rows[point] for point in asked])
            left_s -= 0 if seconds is None else recording.cost_s[batch].sum()
            if left_s < 0 or recording.efficiency[batch].max(initial=0) == 1:
                raise Finished
            return [costs[row] for row in batch]

        space = whole.with_default(results.config(recording.first(seed)))
        with suppress(Finished):
            search(space, name, count, seed, look_up, guidance, settings)
        return visited

    preload(name)
    started = time.perf_counter()
    runs = [run(int(seed) + repeat) for repeat in range(repeats)]
    proposal_ms = 1000 * (time.perf_counter() - started) / sum(map(len, runs))
    if seconds is None:
        curves = np.array([recording.curve(visited, count) for visited in runs])
        random = recording.random_curve(count)
        ranks = recording.random_curve(count, recording.ranks_of(recording.efficiency))
    else:
        curves = np.array([recording.curve_in_time(visited, seconds) for visited in runs])
        baseline = recording.random_curves_in_time(count, seconds)
        random, ranks = baseline.mean(0), recording.ranks_of(baseline).mean(0)
    score, error = score_of(recording, curves, ranks, cutoff or CUTOFF) or (None, None)
    return Replay(
        results=results,
        strategy=strategy,
        priors=tuple(used.results for used in guidance.priors),
        curves=curves,
        random_curve=random,
        seconds=seconds,
        score=score,
        score_error=error,
        proposal_ms=proposal_ms,
    )


def _budget(options: _ReplayOptions, recording: Recording) -> tuple[int, Floats | None]:
    """The most evaluations of a run and, for a budget in time, the moments to look at."""
    if [options.budget, options.time_limit, options.cutoff].count(None) < 2:
        raise AutotuneError("Give only one of a budget, a time limit and a cutoff.")
    results, limit_s, count = recording.results, options.time_limit, options.budget or _BUDGET
    if options.cutoff:
        count = evaluations_to(options.cutoff, recording)
        limit_s = count * float(recording.cost_s.mean())
    if not limit_s:
        return min(count, len(results)), None
    if not recording.cost_s.any():
        raise AutotuneError(
            f"{results.origin} does not store how long its configurations took to measure.",
            "Give --budget, in evaluations.",
        )
    spent_s = np.sort(recording.cost_s).cumsum()
    count = min(int(np.searchsorted(spent_s, limit_s, "right")) + 1, len(results))
    # Rounding must not keep the last configuration out of a budget that covers them all.
    return count, np.linspace(0, min(limit_s, 1.000001 * spent_s[-1]), _TIMES + 1)[1:]
