"""How far an output may lie from its reference, where the user has not said.

Rounding errors are as large as the terms of a sum, not as its result. So a value is held to
``rtol`` of itself plus ``rtol`` of the median of its population: the values of about its size.

Terms of either sign cancel to a millionth of their size about once in a million times. Small
values that are far more common than that are a population of their own, with its own median. The
few large ones that did cancel lie among them, and are allowed for by their number.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autotune.problem.reals import HALVES, finfo

# Part of what a stored check digests: raise it when the rule changes.
RULE = 2
MOST_BANDS = 16  # as in support.cu

_SAMPLE = 2**18
_CHUNK = 2**22
_GAP = 8  # how far a population's median lies above all of the next one, at least
_EXCESS = 4  # how many times more common than cancellation small values must be
_FEWEST = 3
_CHANCE = 1e-7  # of more cancelled values than are allowed for
_LOST_BITS = 4
_LONGEST_SUM = 2**20  # beyond it, a kernel that adds one by one is simply inaccurate
_LEAST_SCALE = 1e-290  # keeps a count over a scale finite


class Band(NamedTuple):
    """The ``atol`` of magnitudes from ``least`` up. ``cancelled`` smaller values may use it too."""

    least: float
    atol: float
    cancelled: int


@dataclass(frozen=True)
class Tolerance:
    """A value passes if ``|got - want| <= atol + rtol * |want|``.

    ``bands``, largest first, take the place of ``atol`` for all but a ``want`` of 0.
    """

    rtol: float = 0.0
    atol: float = 0.0
    bands: tuple[Band, ...] = ()

    def atol_at(self, want: NDArray[Any]) -> NDArray[np.float64]:
        size = np.abs(_larger_part(want)).astype(np.float64)
        atol = np.full(size.shape, self.atol)
        for band in reversed(self.bands):
            atol[(size >= band.least) & (size != 0)] = band.atol
        return atol

    def misses(self, got: NDArray[Any], want: NDArray[Any]) -> NDArray[np.bool_]:
        """Which values of a flat array are wrong. NaN equals NaN. ``compare`` is its GPU twin."""
        parts = (np.real, np.imag) if want.dtype.kind == "c" else (np.real,)
        wanted, found = (np.array([part(a) for part in parts], np.float64) for a in (want, got))
        with np.errstate(invalid="ignore", over="ignore"):
            excess = np.abs(found - wanted) - self.rtol * np.abs(wanted)
        equal = (found == wanted) | (np.isnan(found) & np.isnan(wanted))
        wrong = ~(equal | (excess <= self.atol_at(want)))
        unclaimed = wrong.copy()
        for band in reversed(self.bands):
            claimed = unclaimed & (excess <= band.atol) & (np.abs(_larger_part(want)) < band.least)
            unclaimed &= ~claimed
            if np.count_nonzero(claimed) <= band.cancelled:
                wrong &= ~claimed
        return np.asarray(wrong.any(axis=0))


def default_rtol(dtype: np.dtype[Any], count: int, inputs: Sequence[NDArray[Any]]) -> float:
    """100 machine epsilons, and more for ``count`` outputs that may each be a long sum.

    A sum's error grows as the root of its length, and is larger beside the result where terms
    differ in sign. The arrays' sizes bound the length, for a reduction and for a matrix product.
    """
    eps = float(finfo(dtype).eps)
    if dtype in HALVES:  # whose long sums are accumulated in float32
        return 4 * eps
    first, second, *_ = *sorted((array.size for array in inputs), reverse=True), 0, 0
    terms = max(first / max(count, 1), math.sqrt(first * second / max(count, 1)))
    signed = any(_both_signs(_sample(array)) for array in inputs if array.dtype.kind in "ifc")
    # A few signed sums may all be small by chance, and then hide the size of their terms.
    # Sums of one sign must still show a lost tail: 64 terms of a million.
    factor = 0.25 if not signed else 4 if count >= 8 else 16
    return eps * max(100, factor * math.sqrt(min(terms, _LONGEST_SUM)))


def default_tolerance(
    want: NDArray[Any], dtype: np.dtype[Any], rtol: float, inputs: Sequence[NDArray[Any]]
) -> Tolerance:
    """The tolerance of an output of ``dtype``, from a sample of its reference."""
    limits = np.finfo(dtype)
    with np.errstate(over="ignore"):
        values = _ascending(_sample(want).astype(limits.dtype))
    if not values.size:
        return Tolerance(rtol)
    groups = _populations(values)
    # Where an input has small values of its own, small outputs are taken to come from those.
    doubt = len(groups) > 1 and not any(map(_has_small_values, inputs))
    kept: list[tuple[NDArray[Any], float]] = []
    for group, below in zip(groups, [*groups[1:], None], strict=True):
        least = 0.0 if below is None else _border(below, group)
        if kept and doubt and _is_residue(group, kept[-1][0]):
            kept[-1] = kept[-1][0], least
        else:
            kept.append((group, least))

    # A GPU may flush subnormal numbers to zero, though not those of float16.
    floor = float(limits.smallest_subnormal if limits.bits == 16 else limits.smallest_normal)
    floor = min(floor, rtol * _median(groups[0]))
    floor = max(floor, _rounding_of_differences(values, inputs))
    if doubt and _dies_away(values):
        # A tail that dies away, as 1 + erf(x) does, may be a difference of the largest terms.
        floor = max(floor, 2 * float(limits.eps) * abs(float(groups[0][-1])))
    whole = max(1.0, want.size / _SAMPLE)
    bands, density = [], 0.0  # of the values that cancel, near 0
    for group, least in kept:
        if not _is_constant(group):
            density += whole * group.size / max(_median(group), _LEAST_SCALE)
        bands.append(Band(least, max(rtol * _scale(group), floor), _at_most(2 * density * least)))
    # A zero may be what is left of the largest terms, but not of fill values or of a few spikes.
    common = (
        band
        for band, (group, _) in zip(bands, kept, strict=True)
        if not _is_constant(group) and 100 * group.size >= values.size
    )
    return Tolerance(rtol, next(common, bands[-1]).atol, tuple(bands) if len(bands) > 1 else ())


def _sample(array: NDArray[Any]) -> NDArray[Any]:
    """Real values, drawn at random since a stride could miss every other one."""
    flat = array.ravel(order="K")
    if flat.size <= _SAMPLE:
        return _larger_part(flat)
    drawn = flat[np.random.default_rng(0).choice(flat.size, _SAMPLE, replace=False)]
    if np.count_nonzero(drawn) < 64:  # So sparse that all the rest are few.
        chunks = (flat[start : start + _CHUNK] for start in range(0, flat.size, _CHUNK))
        drawn = np.concatenate([chunk[chunk != 0] for chunk in chunks])
    return _larger_part(drawn)


def _larger_part(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype.kind != "c":
        return array
    return np.where(np.abs(array.real) >= np.abs(array.imag), array.real, array.imag)


def _ascending(values: NDArray[Any]) -> NDArray[Any]:
    """The finite values other than 0, by magnitude."""
    values = values[np.isfinite(values) & (values != 0)]
    return np.take(values, np.argsort(np.abs(values)))


def _has_small_values(array: NDArray[Any]) -> bool:
    if array.dtype.kind not in "fc":
        return False
    groups = _populations(_ascending(_sample(array)))
    return len(groups) > 1 and _median(groups[-1]) < _median(groups[0]) / 1000


def _populations(values: NDArray[Any]) -> list[NDArray[Any]]:
    """Split ascending values at their clearest gaps. The largest population comes first."""
    sizes = np.abs(values).astype(np.float64)
    cuts, gaps = [0, values.size], [(0, values.size)]
    while gaps and len(cuts) <= MOST_BANDS:
        start, stop = gaps.pop(0)
        if below := _clearest_gap(sizes[start:stop]):
            cuts.append(start + below)
            gaps += [(start + below, stop), (start, start + below)]
    return [values[start:stop] for start, stop in pairwise(sorted(cuts))][::-1]


def _clearest_gap(sizes: NDArray[np.float64]) -> int:
    """How many ascending magnitudes lie below the gap that cancellation explains least; or 0."""
    below = np.arange(_FEWEST, sizes.size)
    below = below[sizes[below - 1] <= sizes[(below + sizes.size - 1) // 2] / _GAP]
    if not below.size:
        return 0
    # A value of the size s cancels to less than t with a chance of about t / s.
    logs = np.log(sizes)
    cancelled = np.exp(logs[below - 1] + np.logaddexp.accumulate(-logs[::-1])[::-1][below])
    # A few lone values may have the widest gap, and yet be too few to count.
    for best in np.argsort(cancelled / below)[:32]:
        if below[best] > _at_most(_EXCESS * cancelled[best]):
            return int(below[best])
    return 0


def _at_most(mean: float) -> int:
    """A count that rare events with this mean all but never exceed."""
    from scipy.special import pdtrik  # slow to import, and workers do not need it

    return math.ceil(pdtrik(1 - _CHANCE, mean)) if mean > _CHANCE else 0


def _is_residue(small: NDArray[Any], large: NDArray[Any]) -> bool:
    """Whether ``small`` is the rounding left by sums that are 0 in exact arithmetic.

    A subtraction leaves few significant bits, and so few different values. A reference in higher
    precision leaves the rounding of the inputs: either sign, and about the last bit of ``large``.
    """
    if _is_constant(large) or not (_both_signs(large) or _both_signs(small)):
        return False
    if _unused_bits(small) >= _unused_bits(large) + _LOST_BITS:
        return True
    limits = np.finfo(small.dtype)
    last_bits = _median(small) / _median(large) / float(limits.eps)
    if _both_signs(small) and 1 / 8 < last_bits < 2:
        return True
    variety = np.unique(large).size / large.size
    if variety < 1 / 2 or _median(small) < limits.smallest_normal:
        return False  # Values would repeat anyway.
    different = np.unique(small).size
    if last_bits < 4:
        return different < 0.9 * variety * small.size
    return _both_signs(small) and 2 < different < small.size / 4


def _rounding_of_differences(values: NDArray[Any], inputs: Sequence[NDArray[Any]]) -> float:
    """16 last bits of an input if the values are differences of its numbers, and otherwise 0.

    A stencil over a smooth field gives such values: coarse, in steps of about that last bit.
    """
    eps, distinct = float(np.finfo(values.dtype).eps), np.unique(values).astype(np.float64)
    own_bit, unused = eps * _median(values), _unused_bits(values)
    repeat = 2 < distinct.size < 0.9 * values.size
    if unused < _LOST_BITS and not repeat:
        return 0.0
    for array in (array for array in inputs if array.dtype == values.dtype):
        if not (terms := _ascending(_sample(array))).size:
            continue
        last_bit = eps * abs(float(terms[(terms.size - 1) * 9 // 10]))
        steps = [own_bit * 2**unused] * (unused >= _unused_bits(terms) + _LOST_BITS)
        if repeat and np.unique(terms).size > 2 * distinct.size:
            steps.append(float(np.median(np.diff(distinct))))
        if any(max(8 * own_bit, last_bit / 64) <= step <= 16 * last_bit for step in steps):
            return 16 * last_bit
    return 0.0


def _dies_away(values: NDArray[Any]) -> bool:
    """Whether the values have no second peak, going down from the largest decade by decade."""
    decades = np.log10(np.abs(values).astype(np.float64))
    counts = np.bincount((decades[-1] - decades).astype(int))
    counts = counts[np.argmax(counts[:3]) :]
    return bool((counts <= 2 * np.minimum.accumulate(counts) + 20).all() and counts.size > 3)


def _unused_bits(values: NDArray[Any]) -> float:
    """The median number of zeros that end a value's significand."""
    bits = values.view(f"u{values.itemsize}") | 1 << np.finfo(values.dtype).nmant
    return float(np.median(np.bitwise_count(~bits & (bits - 1))))


def _border(small: NDArray[Any], large: NDArray[Any]) -> float:
    """Just above the smaller population, whose largest values the sample may have missed."""
    return min(2 * abs(float(small[-1])), abs(float(large[0])))


def _median(group: NDArray[Any]) -> float:
    return abs(float(group[(group.size - 1) // 2])) / 2 + abs(float(group[group.size // 2])) / 2


def _scale(group: NDArray[Any]) -> float:
    """The median, or more for a population so wide that its largest terms dwarf that."""
    return max(_median(group), abs(float(group[(group.size - 1) * 9 // 10])) / 4)


def _is_constant(group: NDArray[Any]) -> bool:
    return bool(abs(group[0]) == abs(group[-1]))


def _both_signs(values: NDArray[Any]) -> bool:
    return bool((values < 0).any() and (values > 0).any())
