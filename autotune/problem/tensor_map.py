"""Tensor maps: how the tensor memory accelerator of an NVIDIA GPU sees an array."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from autotune.errors import AutotuneError
from autotune.problem.arguments import Count

ALIGNMENT_BYTES = 16
SWIZZLES = (0, 32, 64, 128)
_LONGEST_BOX = 256
# The driver's numbers for the types that it tells apart. Any other moves as bits of its size.
_TYPES = {"int32": 3, "int64": 5, "float16": 6, "float32": 7, "float64": 8, "bfloat16": 9}
_BITS = {1: 0, 2: 1, 4: 2, 8: 4}


@dataclass(frozen=True)
class TensorMap:
    """An argument of a launch that the kernel takes as ``const __grid_constant__ CUtensorMap``.

    ``shape`` is the part of ``array`` that copies may touch, and ``box`` what one copy moves, both
    in C order. ``strides`` count values, for all axes but the last; by default there are no gaps.
    ``swizzle`` is 0, 32, 64 or 128 bytes. Each count is a number or a formula.

    Example:
        >>> TensorMap("a", ("m", "k"), box=("tile_m", 64), strides=["a_pitch"], swizzle=128)
    """

    array: str
    shape: Sequence[Count]
    _: KW_ONLY
    box: Sequence[Count]
    strides: Sequence[Count] | None = None
    swizzle: Count = 0

    def __post_init__(self) -> None:
        given = (self.shape, self.box, () if self.strides is None else self.strides)
        if not all(isinstance(counts, list | tuple) for counts in given):
            raise AutotuneError(f"The tensor map of '{self.array}' needs lists of counts.")
        rank = len(self.shape)
        strides = rank - 1 if self.strides is None else len(self.strides)
        if not 1 <= rank <= 5 or (len(self.box), strides) != (rank, rank - 1):
            raise AutotuneError(
                f"The tensor map of '{self.array}' has {rank} axes, {len(self.box)} in its box, "
                f"and {strides} strides.",
                "Give one to five axes, as many in the box, and one stride less.",
            )

    @property
    def all_strides(self) -> Sequence[Count]:
        if self.strides is not None:
            return self.strides
        later = (self.shape[axis:] for axis in range(1, len(self.shape)))
        return [" * ".join(f"({extent})" for extent in extents) for extents in later]


@dataclass(frozen=True)
class ResolvedTensorMap:
    """A tensor map with its formulas evaluated. All that it lacks is the array's address."""

    array: str
    dtype: str
    itemsize: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]
    swizzle: int

    @property
    def type_number(self) -> int:
        return _TYPES.get(self.dtype, _BITS[self.itemsize])

    def fault(self) -> str | None:
        """Why no GPU can take it, if so."""
        row_bytes = self.box[-1] * self.itemsize
        rules = {
            "values of 1, 2, 4 or 8 bytes": self.itemsize in _BITS,
            "extents from 1 to 2^32": all(1 <= n <= 2**32 for n in self.shape),
            f"strides of a multiple of {ALIGNMENT_BYTES} bytes": all(
                step > 0 and step * self.itemsize % ALIGNMENT_BYTES == 0 for step in self.strides
            ),
            f"a box of 1 to {_LONGEST_BOX} values each way": all(
                1 <= n <= _LONGEST_BOX for n in self.box
            ),
            "a swizzle of 0, 32, 64 or 128": self.swizzle in SWIZZLES,
            f"a box whose rows are a multiple of {ALIGNMENT_BYTES} bytes, and within the swizzle": (
                row_bytes % ALIGNMENT_BYTES == 0 and row_bytes <= (self.swizzle or row_bytes)
            ),
        }
        broken = (rule for rule, holds in rules.items() if not holds)
        return next(
            (f"the rule that the tensor map of '{self.array}' has {r}" for r in broken), None
        )
