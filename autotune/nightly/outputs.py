"""A few numbers that stand for a kernel's output, to notice a change from one run to the next.

A problem with no reference is checked against its own default configuration, so an edit that
changes every configuration's answer alike passes that check.
"""

from collections.abc import Iterable, Mapping

import numpy as np
from msgspec import Struct

from autotune.problem.reals import BFLOAT16
from autotune.problem.workload import Buffer

PARTS = 32
# What the sums themselves may round away, with another NumPy or processor.
_ROUNDING = 1e-12


class OutputMeans(Struct, frozen=True):
    """Weighted means of an output's parts, and how far its tolerance lets each of them move.

    These are stored in a run's record.
    """

    means: tuple[float, ...]
    margins: tuple[float, ...]


def means_of(buffers: Iterable[Buffer]) -> dict[str, OutputMeans]:
    return {buffer.name: _means(buffer) for buffer in buffers if buffer.expected is not None}


def changed_outputs(old: Mapping[str, OutputMeans], new: Mapping[str, OutputMeans]) -> list[str]:
    """The names of the outputs that differ between two runs by more than their tolerance."""
    return [name for name in new if name in old and not _agree(old[name], new[name])]


def _means(buffer: Buffer) -> OutputMeans:
    assert buffer.expected is not None
    values, tolerance = buffer.expected.reshape(-1), buffer.tolerance
    if values.dtype == BFLOAT16:
        values = values.astype(np.float32)
    if values.dtype.kind not in "iuf":
        values = values.view(values.real.dtype if values.dtype.kind == "c" else np.uint8)
    # Unequal weights show values that have changed places. This generator's stream is frozen.
    random, means, margins = np.random.RandomState(0), [], []
    for part in np.array_split(values, min(PARTS, values.size)):
        weights = random.uniform(0, 1 / part.size, part.size) * np.isfinite(part)
        finite = np.nan_to_num(part.astype(np.float64), posinf=0, neginf=0)
        means.append(float(weights @ finite))
        allowed = tolerance.atol_at(part) + (tolerance.rtol + _ROUNDING) * np.abs(finite)
        margins.append(float(np.nan_to_num(weights @ allowed)))
    return OutputMeans(tuple(means), tuple(margins))


def _agree(old: OutputMeans, new: OutputMeans) -> bool:
    if len({len(old.means), len(old.margins), len(new.means), len(new.margins)}) > 1:
        return False
    parts = zip(old.means, new.means, old.margins, new.margins, strict=True)
    return all(abs(before - after) <= max(margins) for before, after, *margins in parts)
