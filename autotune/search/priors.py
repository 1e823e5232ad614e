"""Carrying results from another device or size over to the space being searched."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress

import numpy as np

from autotune.errors import AutotuneError
from autotune.problem.config import Value
from autotune.results.naming import printable
from autotune.results.table import Results
from autotune.search.grid import Floats, Grid

MOST_PRIORS = 6

_TREES = 24
_MOST_EXAMPLES = 4000
# A measured winner must come before a neighbour that is only predicted to equal it.
_PREDICTED = 0.99


@dataclass(frozen=True, eq=False)
class Prior:
    """``efficiency`` has, for each row of a grid, its performance in ``results`` over the best."""

    results: Results
    efficiency: Floats


def prior_of(results: Results, grid: Grid, *, emulated: bool) -> Prior:
    """Match parameters by name and values by meaning; predict what was not measured.

    A parameter that only the results have counts at its best value. ``emulated`` says that the
    grid is to be searched on the CPU device. Results that cannot guide are refused.
    """

    def refusal(reason: str, remedy: str) -> AutotuneError:
        name = results.path or results.device
        return AutotuneError(printable(f"{name} cannot be a prior: {reason}."), remedy)

    if results.emulated and not emulated:
        raise refusal("its times are the CPU emulator's", "Give results from a GPU.")
    if not results.valid.any():
        raise refusal("it has no valid configuration", "Give other results.")
    if np.nanmin(results.values) <= 0:
        raise refusal(f"its {results.objective.name} is not above zero", "Give other results.")
    tuned = [name for name, values in grid.parameters.items() if len(values) > 1]
    if not any(name in results.parameters for name in tuned):
        raise refusal(
            f"it has none of the parameters {', '.join(tuned)}", "Give results of the same kernel."
        )
    efficiency = _efficiency(results, grid)
    if np.ptp(efficiency) < 1e-9:
        raise refusal("it tells no two of these configurations apart", "Give a fuller sweep.")
    return Prior(results, efficiency / efficiency.max())


def usable_priors(found: Sequence[Results], grid: Grid, *, emulated: bool) -> list[Prior]:
    """The first few that can guide."""
    priors: list[Prior] = []
    for results in found:
        if len(priors) < MOST_PRIORS:
            with suppress(AutotuneError):
                priors.append(prior_of(results, grid, emulated=emulated))
    return priors


def _efficiency(results: Results, grid: Grid) -> Floats:
    measured = np.nan_to_num(np.nanmin(results.fitness) / results.fitness)
    both, ours = _joined(grid, results), len(grid)
    theirs = np.arange(len(results))
    tuned = [len(grid.parameters[name]) > 1 for name in both.parameters]
    for column in np.flatnonzero(np.logical_not(tuned)):
        # Where the search fixes a parameter, the results with that very value say the most.
        same = theirs[both.places[ours + theirs, column] == both.places[0, column]]
        theirs = same if np.count_nonzero(measured[same]) > 1 else theirs
    both = Grid(dict(compress(both.parameters.items(), tuned)), both.places[:, tuned])

    alike = both.identities()
    best = np.full(len(both), np.nan)
    np.fmax.at(best, alike[ours + theirs], measured[theirs])
    if np.nanmin(best) == np.nanmax(best):
        return np.ones(ours)
    efficiency: Floats = best[alike[:ours]]
    if (missing := np.flatnonzero(np.isnan(efficiency))).size:
        rows = ours + theirs[np.unique(alike[ours + theirs], return_index=True)[1]]
        predicted = _predicted(both.features[rows], best[alike[rows]], both.features[missing])
        efficiency[missing] = _PREDICTED * predicted
    return efficiency


def _joined(grid: Grid, results: Results) -> Grid:
    """The grid's rows and then those of the results, in the parameters that both have."""
    parameters, columns = {}, []
    for name, places in zip(grid.parameters, grid.places.T, strict=True):
        if name in results.parameters:
            values = list(grid.parameters[name])
            place_of = {_meaning(value): place for place, value in enumerate(values)}
            moved = []
            for value in results.parameters[name]:
                if place_of.setdefault(_meaning(value), len(values)) == len(values):
                    values.append(value)
                moved.append(place_of[_meaning(value)])
            stored = results.indices[:, list(results.parameters).index(name)]
            parameters[name] = values
            columns.append(np.concatenate([places, np.array(moved, np.int32)[stored]]))
    return Grid(parameters, np.column_stack(columns))


def _meaning(value: Value) -> Value:
    """Other tools write True as 1 or "true", and 32 as 32.0 or "32"."""
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        if math.isfinite(number := float(value)):
            return number
    return {"true": True, "false": False}.get(value.lower(), value)


def _predicted(known: Floats, efficiency: Floats, unknown: Floats) -> Floats:
    from sklearn.ensemble import ExtraTreesRegressor

    # Evenly through the ranking, from the winner on.
    rows = np.argsort(-efficiency, kind="stable")[:: math.ceil(len(known) / _MOST_EXAMPLES)]
    trees = ExtraTreesRegressor(_TREES, random_state=0).fit(known[rows], efficiency[rows])
    return np.asarray(trees.predict(unknown))
