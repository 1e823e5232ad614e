"""How a problem is called on a user's own arrays, through ``autotune.kernel``."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral
from pathlib import Path

from autotune.errors import AutotuneError


@dataclass(frozen=True)
class Form:
    """What an array must look like.

    ``strides`` count values. Each is a number, the name of the kernel's scalar argument that takes
    it, or a formula of such names; arrays that name the same one must agree. None is for a
    contiguous array. The kernel gets the address of the value at the index ``first``. The values
    of a table of indices must be ``at_least`` one number and ``below`` another. ``origin`` is the
    level at which a GT4Py field's domain must begin.
    """

    shape: tuple[int, ...]
    strides: tuple[int | str, ...] | None = None
    _: KW_ONLY
    first: tuple[int, ...] = ()
    at_least: int | None = None
    below: int | None = None
    origin: int = 0


@dataclass(frozen=True)
class Signature:
    """What a call's shapes imply. A ``size`` of None means that there is nothing to do.

    ``scalars`` are the kernel's that a caller may give, each with its default or None. ``derived``
    are those that follow from the call: numbers, or expressions of the named strides.
    """

    size: Mapping[str, int] | None
    arrays: Mapping[str, Form]
    scalars: Mapping[str, float | None] = field(default_factory=dict)
    derived: Mapping[str, int | str] = field(default_factory=dict)


class Call:
    """What a problem's ``signature`` is told: the shapes of the given arrays, and the numbers.

    ``single`` are the arrays that hold float32 in a mixed precision.
    """

    def __init__(
        self,
        shapes: Mapping[str, tuple[int, ...]],
        numbers: Mapping[str, object],
        layout: str | None,
        files: Mapping[str, Path],
        places: Mapping[str, object] | None = None,
        single: Collection[str] = (),
        alignments: Mapping[str, int] | None = None,
    ) -> None:
        self.shapes = shapes
        self.single = single
        self.layout = layout
        self.files = files
        self.options: set[str] = set()
        self._numbers = numbers
        self._places = places or {}
        self._alignments = alignments or {}

    def alignment(self, name: str) -> int:
        """The power of two, up to 16, of which the address of every row of an array is a multiple.

        An array that the call makes or copies is dense, and gets 16: its rows' length decides.
        """
        return self._alignments.get(name, 16)

    def same(self, name: str, other: str) -> bool:
        """Whether both were given, as the very same values in memory."""
        return name in self._places and self._places[name] == self._places.get(other)

    def shape(self, name: str, *axes: str) -> tuple[int, ...]:
        """The shape of an array that must be given, with these axes."""
        wanted = f"({', '.join(axes)})"
        if name not in self.shapes:
            what = "is a number" if name in self._numbers else "is missing"
            raise AutotuneError(f"'{name}' {what}.", f"Give an array of {wanted}.")
        if len(self.shapes[name]) != len(axes):
            raise AutotuneError(f"'{name}' has the shape {self.shapes[name]}, not {wanted}.")
        return self.shapes[name]

    def option(self, name: str, default: int | None, minimum: int, maximum: int) -> int:
        """A whole number that shapes the launch, such as the end of an index range.

        With a default of None it must be given.
        """
        self.options.add(name)
        value = self._numbers.get(name, default)
        if not (isinstance(value, Integral) and minimum <= int(value) <= maximum):
            raise AutotuneError(
                f"{name} is {'missing' if value is None else repr(value)}.",
                f"Give a whole number from {minimum:,} to {maximum:,}.",
            )
        return int(value)
