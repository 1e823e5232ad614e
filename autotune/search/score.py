"""One number for a strategy, by the Auto-Tuning Association's methodology.

At each point of the budget, a strategy has closed some part of the gap between random sampling and
the optimum. The score is the mean of that part: 0 is random sampling, 1 the optimum at once.
Runs are averaged by rank.
"""

import math

import numpy as np

from autotune.search.grid import Floats
from autotune.search.recording import Recording

# Points count while random sampling is between these shares of the way from median to optimum.
# Beyond them the gap is so small that dividing by it would drown all else.
START, CUTOFF = 0.01, 0.95

# Where random sampling is that far within so few evaluations, a strategy has had no time to learn.
FEWEST_EVALUATIONS = 10

_RESAMPLES = 200


def evaluations_to(cutoff: float, recording: Recording) -> int:
    """How many evaluations random sampling is expected to need to come that far."""
    values = recording.ladder
    good = np.count_nonzero(_progress(values, values) >= cutoff)
    return math.ceil((len(recording.results) + 1) / (good + 1))


def score_of(
    recording: Recording, curves: Floats, random_ranks: Floats, cutoff: float
) -> tuple[float, float | None] | None:
    """The score and its standard error; None if random sampling leaves too little that counts."""
    ladder = recording.ladder

    def value_at(ranks: Floats) -> Floats:
        return np.asarray(np.interp(ranks, np.arange(1, len(ladder) + 1), ladder))

    baseline = value_at(random_ranks)
    progress = _progress(baseline, ladder)
    counts = (progress >= START) & (progress < 1) & (np.append(0, progress[:-1]) < cutoff)
    if not counts.any() or evaluations_to(CUTOFF, recording) < FEWEST_EVALUATIONS:
        return None
    ranks, baseline = recording.ranks_of(curves[:, counts]), baseline[counts]

    def score(runs: Floats) -> float:
        return float(np.mean((value_at(runs.mean(0)) - baseline) / (ladder[-1] - baseline)))

    picks = np.random.default_rng(0).integers(len(ranks), size=(_RESAMPLES, len(ranks)))
    error = float(np.std([score(ranks[some]) for some in picks])) if len(ranks) > 1 else None
    return score(ranks), error


def _progress(values: Floats, ladder: Floats) -> Floats:
    median = np.median(ladder)
    return (values - median) / (ladder[-1] - median) if ladder[-1] != median else values * 0 + 1
