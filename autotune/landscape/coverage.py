"""Whether a file holds a whole sweep. In a partial one, unmeasured nodes pass for invalid."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.landscape.graph import shape_of
from autotune.results.table import Results


def why_partial(results: Results) -> str | None:
    """The evidence that a sweep is partial; None where it is, or looks, exhaustive.

    Our files count their valid configurations. Other tools store no restrictions, so there the
    evidence is the order of the entries: an exhaustive sweep runs through nested loops, and its
    outermost parameter takes each of its values once. Stopping early loses only the last of those,
    and a restriction may remove any.
    """
    rows, shape = len(results), shape_of(results)
    if facts := results.provenance:
        rows, size = rows - len(results.excluded), facts.space_size
        if facts.space_size_estimated:  # Only a listed space can be known to be swept whole.
            return f"it holds {rows:,} of about {size:,} configurations"
        return f"it holds {rows:,} of {size:,} configurations" if rows < size else None
    if rows == math.prod(shape):
        return None
    if results.cut:
        return "the file was never finished"
    outer = []
    for name, size, places in zip(results.parameters, shape, results.indices.T, strict=True):
        seen, runs = len(np.unique(places)), 1 + np.count_nonzero(np.diff(places))
        # Some slack, for a sweep that was resumed, widened or run on several workers.
        if size > 1 and runs <= max(seen, min(3 * seen, rows // 10), rows // 100):
            if runs == seen < size and _stopped_early(places, size):
                return f"only {seen} of the {size} values of {name} occur"
            outer.append(name)
    return None if outer else "its entries are in the order of a search, not of a full sweep"


def _stopped_early(places: NDArray[np.integer[Any]], size: int) -> bool:
    """Whether the values that occur are just the first of the list, from either of its ends."""
    seen, first, last = len(np.unique(places)), places[0], places[-1]
    return (first, last) in ((0, seen - 1), (size - 1, size - seen))
