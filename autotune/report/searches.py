"""How near to the optimum a search comes with each evaluation, replayed on the stored results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from autotune.landscape.study import Group
from autotune.report.number_format import percent
from autotune.report.tables import Table, TableCell, device_name, share_cell, table_of
from autotune.search.grid import Floats
from autotune.search.priors import usable_priors

# One run's outcome varies by more than strategies differ: with five, the better one often loses.
RUNS = 30
BUDGET = 50

RANDOM, GUIDED, WITH_PRIOR = "random sampling", "guided", "guided, other devices as prior"


@dataclass(frozen=True)
class Curves:
    """Replayed searches. ``runs`` has, by strategy, a row for each run; ``random`` is calculated.

    The points are evaluations, unless there are ``seconds``.
    """

    random: Floats
    runs: Mapping[str, Floats]
    seconds: Floats | None = None

    @property
    def points(self) -> Floats:
        return np.arange(1.0, len(self.random) + 1) if self.seconds is None else self.seconds


def mean_and_interval(runs: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean curve, and the ends of its 95% confidence interval. One run has no interval."""
    mean, count = runs.mean(0), len(runs)
    reach = stdtrit(count - 1, 0.975) * runs.std(0, ddof=1) / count**0.5 if count > 1 else 0
    return mean, np.maximum(mean - reach, 0), np.minimum(mean + reach, 1)


def curves_of(group: Group, repeats: int) -> list[Curves]:
    """Replay ``guided`` on each space, alone and with the other devices as prior."""
    from autotune.search.recording import Recording

    replayed = []
    for space in group.spaces:
        recording, count = Recording(space.results), min(BUDGET, len(space.results))
        runs = {}
        if seeds := range(space.method.seed, space.method.seed + repeats):
            others = [other.results for other in group.spaces if other is not space]
            priors = usable_priors(others, recording.grid, emulated=space.results.emulated)
            for name, known in [(GUIDED, []), *([(WITH_PRIOR, priors)] if priors else [])]:
                runs[name] = np.array([recording.guided_curve(count, s, known) for s in seeds])
        replayed.append(Curves(recording.random_curve(count), runs))
    return replayed


def search_table(group: Group, replayed: Sequence[Curves]) -> Table:
    def found(runs: Floats | None) -> TableCell | None:
        if runs is None:
            return None
        mean, low, _ = (float(curve[-1]) for curve in mean_and_interval(runs))
        return TableCell(f"{percent(mean, 1)} ± {mean - low:.1%}", mean)

    rows = (
        [
            device_name(space),
            len(curves.random),
            share_cell(float(curves.random[-1])),
            *(found(curves.runs.get(name)) for name in (GUIDED, WITH_PRIOR)),
        ]
        for space, curves in zip(group.spaces, replayed, strict=True)
    )
    header = ["device", "evaluations", RANDOM, GUIDED, WITH_PRIOR]
    return table_of("The share of the optimum that is found", header, rows)
