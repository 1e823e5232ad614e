"""Which strategy a sweep runs, and what the guided one knows as it starts."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.problem.config import config_key
from autotune.problem.space import Space
from autotune.results.store import Store
from autotune.search.grid import Grid, grid_of
from autotune.search.priors import Prior
from autotune.search.sources import PriorSources as Given
from autotune.search.sources import Target, in_cache, priors_for

GUIDED = "guided"


@dataclass(frozen=True)
class Guidance:
    """``grid`` and ``stored`` count rows as the space lists its points; ``width`` is of a batch."""

    grid: Grid
    priors: Sequence[Prior] = ()
    stored: Sequence[int] = ()
    width: int = 1


def check_prior(strategy: str | None, given: Given) -> None:
    if given and strategy not in (None, GUIDED):
        raise AutotuneError(
            f"The strategy {strategy} cannot use a prior.",
            f"Leave out --prior, or choose --strategy {GUIDED}.",
        )


def default_strategy(space: Space, budget: int | None, timed: bool, given: Given) -> str:
    if (budget and budget < len(space.points)) or (given and timed):
        return GUIDED
    if given:
        message = "The whole space is swept, so the prior is not used. Give a smaller --budget."
        warnings.warn(message, stacklevel=2)
    return "brute_force"


def guidance_for(
    space: Space, store: Store, cache: Path | None, given: Given, width: int
) -> Guidance:
    """``cache`` is where priors are looked for, if not beside the store: a shard lies below it."""
    facts, grid = store.provenance, grid_of(space.parameters, space.points)
    assert facts is not None
    target = Target(grid, facts.problem, store.path, facts)
    rows = {config_key(point): row for row, point in enumerate(space.points)}
    stored = [rows[key] for key in store.measurements if key in rows]
    cached = in_cache(cache or store.path.parent, store.path, facts)
    return Guidance(grid, priors_for(target, given, cached), stored, width)
