"""How a time changed between two runs: an interval, and the verdict that it supports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal, TypeAlias

from autotune.errors import AutotuneError
from autotune.measure.stopping import spread

Verdict: TypeAlias = Literal["faster", "slower", "same", "ambiguous"]

THRESHOLD_PERCENT = 2.0
FEWEST_SAMPLES = 3
# Samples of one run share its clocks, temperature and addresses, so they cannot show how far the
# next run will lie. docs/nightly.md has the measurements behind this allowance.
LEAST_DRIFT = 0.01
# How far from the true median a time may lie if it has too few samples to say so itself.
UNSAMPLED_ERROR = 0.1

_TAIL = 40  # One in 40 on each side leaves 95%.


@dataclass(frozen=True)
class Change:
    """The new median over the old, less one: 0.05 is 5% more time."""

    estimate: float
    low: float
    high: float

    def verdict(self, threshold_percent: float) -> Verdict:
        """Classify the change.

        The threshold is a factor, so swapping the runs swaps the verdict.
        """
        above = threshold_percent / 100
        below = 1 / (1 + above) - 1
        if self.low > above:
            return "slower"
        if self.high < below:
            return "faster"
        return "same" if below <= self.low and self.high <= above else "ambiguous"


def change_between(old_ms: Sequence[float], new_ms: Sequence[float]) -> Change:
    """The change between two runs' samples. Each run needs one sample at least."""
    (old_under, old_over), (new_under, new_over) = _reach(old_ms), _reach(new_ms)
    # A machine whose samples scatter also wanders further between runs.
    drift = math.log1p(max(LEAST_DRIFT, spread(old_ms), spread(new_ms)))
    middle = math.log(median(new_ms) / median(old_ms))
    return Change(
        estimate=math.expm1(middle),
        low=math.expm1(middle - math.hypot(new_under, old_over, drift)),
        high=math.expm1(middle + math.hypot(new_over, old_under, drift)),
    )


def median_interval(samples: Sequence[float]) -> tuple[float, float]:
    """The order statistics that hold the true median 95% of the time, whatever the distribution.

    Under six samples, even the least and the greatest fall short of that.
    """
    ordered, count = sorted(samples), len(samples)
    # How many samples lie under the true median is binomial, with a half.
    place, ways, tail, allowed = 0, count, 1 + count, 2**count // _TAIL
    while tail <= allowed:
        place += 1
        ways = ways * (count - place) // (place + 1)
        tail += ways
    return ordered[place], ordered[-1 - place]


def threshold_of(text: str) -> float:
    """A threshold in percent, as people write it: 2, 2.5 or 2%."""
    try:
        percent = float(text.strip().removesuffix("%"))
    except ValueError:
        percent = math.nan
    if not 0 <= percent < math.inf:
        raise AutotuneError(
            f"The threshold cannot be {text!r}.", "Give a percentage of 0 or more, such as 2."
        )
    return percent


def _reach(samples: Sequence[float]) -> tuple[float, float]:
    """How far the median's interval goes down and up, as logarithms."""
    (low, high), middle = median_interval(samples), median(samples)
    least = math.log1p(UNSAMPLED_ERROR) if len(samples) < FEWEST_SAMPLES else 0.0
    return max(least, math.log(middle / low)), max(least, math.log(high / middle))
