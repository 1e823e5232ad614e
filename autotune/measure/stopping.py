"""How many samples a configuration gets."""

from collections.abc import Sequence
from statistics import median, quantiles

PROBE = 2
USUAL = 7
MOST = 21
HOPELESS_FACTOR = 1.5
STEADY_SPREAD = 0.02
ENOUGH_MS = 500.0


def spread(samples_ms: Sequence[float]) -> float:
    """The interquartile range over the median."""
    if len(samples_ms) < 2:
        return 0.0
    lower, middle, upper = quantiles(samples_ms, method="inclusive")
    return (upper - lower) / middle


def hopeless(samples_ms: Sequence[float], best_ms: float) -> bool:
    """Even its fastest sample is far behind the best median so far."""
    return min(samples_ms) > HOPELESS_FACTOR * best_ms


def samples_wanted(samples_ms: Sequence[float], best_ms: float) -> int:
    """How many more to take now; 0 to stop."""
    taken = len(samples_ms)
    if not taken:
        return PROBE
    if hopeless(samples_ms, best_ms):
        return 0
    if taken < USUAL:
        affordable = int((ENOUGH_MS - sum(samples_ms)) / median(samples_ms))
        return max(min(USUAL - taken, affordable), 3 - taken, 0)
    if spread(samples_ms) <= STEADY_SPREAD or sum(samples_ms) >= ENOUGH_MS:
        return 0
    return min(USUAL, MOST - taken)
