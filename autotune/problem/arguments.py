"""A kernel's arguments, declared before any memory is taken for them.

A ``dtype`` of None means the case's precision. A shape's extents are numbers, or formulas of the
size. A scalar is a NumPy scalar, such as ``np.int32(n)``, or a ``Scalar``.
"""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from autotune.errors import AutotuneError
from autotune.problem.config import Config

# A whole number, or a formula that gives one.
Count: TypeAlias = int | str
Shape: TypeAlias = Count | tuple[Count, ...]


@dataclass(frozen=True)
class Input:
    """An array that the kernel reads, and must leave as it is."""

    shape: Shape
    dtype: DTypeLike | None = None


@dataclass(frozen=True)
class Constant(Input):
    """An input that also fills the ``__constant__`` variable of its name."""


@dataclass(frozen=True)
class Unchecked(Input):
    """An array that is restored like an in-place one, and may hold anything after a run."""


@dataclass(frozen=True)
class Output:
    """An array that the kernel writes.

    A value passes if ``|got - want| <= atol + rtol * |want|``. ``rtol`` defaults to 100 machine
    epsilons (4 for 16 bits, more for long sums), and ``atol`` to ``rtol`` times the median of the
    reference's values of about that size. Integers must be equal. Where the reference is a masked
    array, masked values must not be written.
    """

    shape: Shape
    dtype: DTypeLike | None = None
    _: KW_ONLY
    rtol: float | None = None
    atol: float | None = None

    def __post_init__(self) -> None:
        for value in (self.rtol, self.atol):
            if value is not None and not (isinstance(value, Real) and 0 <= value < math.inf):
                raise AutotuneError(
                    f"A tolerance must be a finite number from 0 up, not {value!r}."
                )


@dataclass(frozen=True)
class InPlace(Output):
    """An array that the kernel reads and overwrites. It is restored before every check."""


@dataclass(frozen=True)
class Scratch:
    """Working memory with no content before or after. Its shape may depend on the configuration."""

    shape: Shape | Callable[[Config], Shape]
    dtype: DTypeLike | None = None


@dataclass(frozen=True)
class Scalar:
    """A number from a formula of the size and the parameters, such as ``Scalar("n", np.int32)``.

    A stride has ``dense``: its least value, as a formula of the size and of earlier strides. An
    exported launcher takes that, unless its caller gives a larger one, up to ``most``.
    """

    formula: str
    dtype: DTypeLike | None = None
    _: KW_ONLY
    dense: str | None = None
    most: Count = 2**62


Argument: TypeAlias = Input | Output | Scratch | np.generic
