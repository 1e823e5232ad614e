"""Whether a file holds a whole sweep. In a partial one, unmeasured nodes pass for invalid."""

import math
from itertools import pairwise, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.landscape.graph import shape_of
from autotune.results.table import Results
from autotune.results.wisdom import WISDOM_NOTE

# Where restrictions end a loop at different values, a new one means little until this many passes
# have ended at each.
_PASSES_FOR_AN_END = 5


def why_partial(results: Results) -> str | None:
    """The evidence that a sweep is partial; None where it is, or looks, exhaustive.

    Our files count their valid configurations. Other tools store no restrictions, so there the
    evidence is the order of the entries: an exhaustive sweep runs through nested loops, and its
    outermost parameter takes each of its values once. A restriction may remove any of those, the
    last ones too, so a sweep counts as stopped only if it also breaks off within an inner loop.
    """
    rows, shape = len(results), shape_of(results)
    if facts := results.provenance:
        rows, size = rows - len(results.excluded), facts.space_size
        if facts.space_size_estimated:  # Only a listed space can be known to be swept whole.
            return f"it holds {rows:,} of about {size:,} configurations"
        return f"it holds {rows:,} of {size:,} configurations" if rows < size else None
    if WISDOM_NOTE in results.notes:
        return "wisdom keeps only the best few configurations"
    if rows == math.prod(shape):
        return None
    if results.cut:
        return "the file was never finished"
    columns = dict(zip(results.parameters, results.indices.T, strict=True))
    sizes = dict(zip(results.parameters, shape, strict=True))
    runs = {name: 1 + np.count_nonzero(np.diff(places)) for name, places in columns.items()}
    loops = sorted((name for name in columns if sizes[name] > 1), key=runs.__getitem__)
    varied = [name for name in loops if runs[name] > 1]
    if not varied:
        return "it holds one configuration at most"
    # Some slack, for a sweep that was resumed, widened or run on several workers.
    seen = {name: len(np.unique(columns[name])) for name in loops}
    if all(runs[n] > max(seen[n], min(3 * seen[n], rows // 10), rows // 100) for n in varied):
        return "its entries are in the order of a search, not of a full sweep"
    # The outermost loops, as far as they have only the first values of their lists. A parameter
    # that never changes is taken for one only if it is listed ahead of those that do.
    loops = [
        *takewhile(lambda name: name not in varied, filter(loops.__contains__, sizes)),
        *varied,
    ]
    short = [*takewhile(lambda name: _only_the_first(columns[name], sizes[name]), loops)]
    if short and (len(short) > 1 or _breaks_off([columns[name] for name in loops])):
        return f"only {seen[short[0]]} of the {sizes[short[0]]} values of {short[0]} occur"
    return None


def _only_the_first(places: NDArray[np.integer[Any]], size: int) -> bool:
    """Whether a loop ran once, from either end of its list, and did not reach the other."""
    seen, runs = len(np.unique(places)), 1 + np.count_nonzero(np.diff(places))
    return runs == seen < size and (places[0], places[-1]) in (
        (0, seen - 1),
        (size - 1, size - seen),
    )


def _breaks_off(loops: list[NDArray[np.integer[Any]]]) -> bool:
    """Whether an inner loop's last pass ends where no earlier one did, against their habit."""
    ends_a_pass = np.zeros(len(loops[0]) - 1, bool)
    for outer, inner in pairwise(loops):
        ends_a_pass |= np.diff(outer) != 0
        earlier = inner[:-1][ends_a_pass]
        usual = np.unique(earlier)
        habit = len(usual) == 1 or 0 < _PASSES_FOR_AN_END * len(usual) <= len(earlier)
        if habit and inner[-1] not in usual:
            return True
    return False
