"""How near two sizes are. Exported lookups do the same arithmetic, so they choose alike."""

from collections.abc import Mapping
from typing import TypeAlias

Size: TypeAlias = Mapping[str, int]

# The depth of a column decides which algorithm wins, so results never carry over to another.
EXACT = "levels"


def distance(one: Size, other: Size) -> float:
    """The product of each dimension's ratio, the larger over the smaller: 1 for equal sizes.

    One is added to both, since a dimension may be 0.
    """
    product = 1.0
    for name, value in one.items():
        small, large = sorted((float(value) + 1, float(other[name]) + 1))
        product *= large / small
    return product


def nearness(size: Size, wanted: Size) -> tuple[float, ...]:
    """A key that sorts the nearest first, and of two equally near the larger."""
    return (distance(wanted, size), *(-size[name] for name in wanted))
