"""What a sweep was trying to improve."""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

Direction: TypeAlias = Literal["min", "max"]

_HIGHER = re.compile(r"fitness|throughput|bandwidth|[kmgtp]?flops|.+/[swj]", re.IGNORECASE)
_LOWER = re.compile(r"(.+_)?(time|energy|cost|loss|(total)?duration|latency)", re.IGNORECASE)


@dataclass(frozen=True)
class Objective:
    """The field of an entry that ranks configurations, and which way is better."""

    name: str
    direction: Direction


TIME = Objective("time", "min")


def usual_direction(name: str) -> Direction | None:
    """Guess from a name: max for a rate such as GB/s, min for a time or an energy, or None."""
    if _HIGHER.fullmatch(name):
        return "max"
    return "min" if _LOWER.fullmatch(name) else None
