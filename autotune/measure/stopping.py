"""Stopping rules: how many samples a configuration gets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median, quantiles
from typing import Protocol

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


class StoppingRule(Protocol):
    def wanted(self, samples_ms: Sequence[float], best_ms: float) -> int:
        """How many more samples to take now; 0 to stop. ``best_ms`` is the time to beat."""

    def was_cut_short(self, samples_ms: Sequence[float]) -> bool:
        """Whether the rule stopped at these because the configuration was far behind."""


@dataclass(frozen=True)
class UntilSteady:
    """A sweep's rule: a probe, and more only for a configuration that might win."""

    def wanted(self, samples_ms: Sequence[float], best_ms: float) -> int:
        taken = len(samples_ms)
        if not taken:
            return PROBE
        if min(samples_ms) > HOPELESS_FACTOR * best_ms:
            return 0
        if taken < USUAL:
            affordable = int((ENOUGH_MS - sum(samples_ms)) / median(samples_ms))
            return max(min(USUAL - taken, affordable), 3 - taken, 0)
        if spread(samples_ms) <= STEADY_SPREAD or sum(samples_ms) >= ENOUGH_MS:
            return 0
        return min(USUAL, MOST - taken)

    def was_cut_short(self, samples_ms: Sequence[float]) -> bool:
        return len(samples_ms) <= PROBE


@dataclass(frozen=True)
class Turns:
    """So many turns of ``samples`` each, or fewer once they add up to ``allowance_ms``.

    With no turns a configuration runs once, for its check.
    """

    turns: int
    samples: int = 1
    allowance_ms: float = math.inf

    def wanted(self, samples_ms: Sequence[float], best_ms: float) -> int:
        done = len(samples_ms) >= self.turns * self.samples or sum(samples_ms) >= self.allowance_ms
        return 0 if done else self.samples

    def was_cut_short(self, samples_ms: Sequence[float]) -> bool:
        return False
