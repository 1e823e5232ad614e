"""Several strategies on several spaces, side by side."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from autotune.errors import AutotuneError
from autotune.results.load import Source, load_all, nothing_valid
from autotune.results.table import Results
from autotune.results.twins import without_twins
from autotune.search.options import GUIDED
from autotune.search.replay import Replay, replay
from autotune.search.sources import read_priors
from autotune.search.strategies import split_strategy


@dataclass(frozen=True)
class StrategyScore:
    """A strategy's means over the spaces. ``score`` counts the ``scored_spaces`` that have one."""

    strategy: str
    score: float | None
    score_error: float | None
    scored_spaces: int
    mean_fraction_of_optimum: float


@dataclass(frozen=True)
class Standings:
    """``replays[space][strategy]``, and why files were ``skipped``."""

    replays: tuple[tuple[Replay, ...], ...]
    skipped: tuple[str, ...]

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.scores))

    @property
    def scores(self) -> list[StrategyScore]:
        """One for each strategy, the best first. All spaces weigh the same."""
        scores = [_overall(some) for some in zip(*self.replays, strict=True)]
        return sorted(scores, key=lambda s: (-(s.score or 0), -s.mean_fraction_of_optimum))


def compare_strategies(
    sources: Source | Iterable[Source],
    strategies: Sequence[str],
    *,
    prior: Source | Iterable[Source] | None = None,
    **options: Any,
) -> Standings:
    """Replay each strategy on each space, and score it over them all.

    Args:
        sources: Files, folders or Results. A sweep that is stored twice counts once.
        strategies: Names, each perhaps with options, as in "pso:popsize=10".
        prior: Guides the ``guided`` strategy alone.
        options: The other arguments of :func:`replay`.

    Example:
        >>> autotune.compare_strategies("cache", ["guided", "pso"], budget=30).scores
    """
    strategies = list(dict.fromkeys([strategies] if isinstance(strategies, str) else strategies))
    if not (names := [split_strategy(strategy)[0] for strategy in strategies]):
        raise AutotuneError("There is no strategy to replay.", f"Name one, such as {GUIDED}.")
    loaded = load_all([sources] if isinstance(sources, str | os.PathLike | Results) else sources)
    spaces, skipped = without_twins(loaded.results)
    usable = [stored for stored in spaces if stored.without_excluded().valid.any()]
    if usable:
        skipped += [nothing_valid(stored) for stored in spaces if stored not in usable]
    priors = read_priors(prior)
    # Without guided the prior goes to a strategy that refuses it, so it is not lost in silence.
    given = [priors if name == GUIDED or GUIDED not in names else None for name in names]
    replays = tuple(
        tuple(
            replay(stored, strategy=strategy, prior=known, **options)
            for strategy, known in zip(strategies, given, strict=True)
        )
        for stored in usable or spaces
    )
    return Standings(replays, (*loaded.skipped, *skipped))


def _overall(replays: Sequence[Replay]) -> StrategyScore:
    scores = [each.score for each in replays if each.score is not None]
    errors = [each.score_error for each in replays if each.score_error is not None]
    return StrategyScore(
        strategy=replays[0].strategy,
        score=sum(scores) / len(scores) if scores else None,
        score_error=math.hypot(*errors) / len(errors) if errors else None,
        scored_spaces=len(scores),
        mean_fraction_of_optimum=sum(r.mean_fraction_of_optimum for r in replays) / len(replays),
    )
