"""Running any strategy against stored results, many times, with no device."""

import math
import time
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from autotune.errors import AutotuneError
from autotune.problem.space import Space
from autotune.results.load import Source, load
from autotune.results.table import Results
from autotune.search import strategies
from autotune.search.grid import Floats
from autotune.search.guidance import GUIDED, Guidance, check_prior
from autotune.search.recording import recording_of
from autotune.search.sources import Target, is_same_file, priors_for, read_priors

MAX_EVALUATIONS = 10_000_000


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
    for name, number in {"budget": budget, "number of repeats": repeats}.items():
        if not (isinstance(number, Integral) and number >= 1):
            raise AutotuneError(f"The {name} must be a whole number of 1 or more, not {number!r}.")
    if not isinstance(seed, Integral):
        raise AutotuneError(f"The seed must be a whole number, not {seed!r}.")
    strategies.check_strategy(strategy)
    given = read_priors(prior)
    check_prior(strategy, given)
    stored = source if isinstance(source, Results) else load(source)
    recording = recording_of(stored)
    results, count = recording.results, min(int(budget), len(recording.results))
    if count * repeats > MAX_EVALUATIONS:
        raise AutotuneError(
            f"That is {count * repeats:,} evaluations; a replay takes {MAX_EVALUATIONS:,}.",
            "Lower the budget or the repeats.",
        )
    target = Target(recording.grid, results.problem, results.path, results.provenance)
    guidance = Guidance(recording.grid, priors_for(target, given))
    if any(is_same_file(stored, used.results) for used in guidance.priors):
        warnings.warn("The file is its own prior, so the search knows the answer.", stacklevel=2)

    points = [tuple(results.config(row).values()) for row in range(len(results))]
    rows = {point: row for row, point in enumerate(points)}
    costs = [None if math.isnan(cost) else cost for cost in results.fitness.tolist()]

    def run(seed: int) -> Floats:
        visited: list[int] = []

        def look_up(asked: Sequence[strategies.Point]) -> list[float | None]:
            visited.extend(rows[point] for point in asked)
            return [costs[rows[point]] for point in asked]

        space = Space(results.parameters, points, results.config(recording.first(seed)), ())
        strategies.search(space, strategy, count, seed, look_up, guidance=guidance)
        return recording.curve(visited)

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
