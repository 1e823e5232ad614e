"""Where a field's values lie in memory: as a kernel's arguments, and in a sweep's arrays.

Plain arrays are (levels, columns), and run on pointwise.cuh. The others are strided: in blocks of
nproma columns, or with the level fastest. kernels/fused_strided.cuh gives their layout.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import as_strided

from _fusion.program import EXTRA_LEVELS, MOST_FIELDS, PROFILES, Program, temporary
from autotune import AutotuneError, Case, Scalar, icon
from autotune.icon import Array

ROWS = {space: "(levels + 1)" if extra else "levels" for space, extra in EXTRA_LEVELS.items()}


def pitch_name(layout: str | None, space: str) -> str:
    return "half_pitch" if (layout, space) == ("level", "half") else "pitch"


def stride_name(field: str) -> str:
    return f"{field}_stride"


@dataclass(frozen=True)
class Storage:
    """Only nproma is read from the size, so that an exported launcher can vary the rest."""

    case: Case
    program: Program

    @property
    def nproma(self) -> int:
        return self.case.size["nproma"]

    @property
    def level_fastest(self) -> bool:
        return self.case.layout == "level"

    @property
    def strided(self) -> bool:
        return self.level_fastest or self.nproma > 0

    @property
    def adjacent(self) -> int:
        """How many columns of a strided array lie side by side on each level."""
        return 1 if self.level_fastest else self.nproma

    @property
    def most_fields(self) -> int:
        """Of one kernel. In blocks, each takes a stride beside its pointer."""
        return MOST_FIELDS // 2 if self.nproma else MOST_FIELDS

    @cached_property
    def pitches(self) -> dict[str, Scalar]:
        """The arguments that all kernels take."""
        if not self.strided:
            return {"pitch": icon.pitch_argument(), "scratch_pitch": Scalar(icon.pitch(), np.int64)}
        rows = {"pitch": "nproma"}
        if self.level_fastest:
            rows = {"pitch": ROWS["full"], "half_pitch": ROWS["half"]}
        padded = {name: f"({row} + padding)" for name, row in rows.items()}
        return {name: Scalar(row, np.int64, dense=row) for name, row in padded.items()}

    @cached_property
    def arguments(self) -> dict[str, Scalar]:
        """The pitches, and each field's stride from block to block."""
        arguments = dict(self.pitches)
        for number, name in enumerate(filter(self.has_stride, self.program.arguments)):
            pitch = pitch_name(self.case.layout, self._space(name))
            # An export tells strides apart by their formulas, and padded sweeps by their values.
            swept = f"({self._block(name, self.pitches[pitch].formula)} + {number} * padding)"
            arguments[stride_name(name)] = Scalar(swept, np.int64, dense=self._block(name, pitch))
        if taken := arguments.keys() & self.program.fields.keys():
            raise AutotuneError(
                f"The field {min(taken)} needs another name: with such arrays, a stride has it."
            )
        return arguments

    def has_stride(self, name: str) -> bool:
        has_columns = self._space(name) not in (*PROFILES, "scalar")
        return self.nproma > 0 and has_columns and not temporary(name)

    def steps(self, name: str) -> tuple[int | str, int | str, int | str]:
        """To the next level, column and block: each a number, or the name of an argument."""
        space = self._space(name)
        if space in PROFILES:
            return 1, 0, 0
        pitch: int | str = pitch_name(self.case.layout, space)
        block: int | str = stride_name(name) if self.has_stride(name) else 0
        if temporary(name) and self.strided:
            rows = self.case.evaluate(ROWS.get(space, "1"))
            pitch, block = rows if self.level_fastest else self.nproma, rows * self.nproma
        elif temporary(name):
            pitch = "scratch_pitch"
        if space == "surface":
            return 0, 1, block
        return (1, pitch, block) if self.level_fastest else (pitch, 1, block)

    def shape(self, name: str) -> tuple[str, ...]:
        """In a sweep, as formulas. A strided array has one axis, and ends with its last block."""
        space = self._space(name)
        rows = (ROWS[space],) if space in ROWS else ()
        if space in PROFILES:
            return rows
        if not self.strided:
            return (*rows, icon.pitch())
        if temporary(name):
            return (*rows, f"{icon.BLOCKS} * (nproma or columns)")
        block = self._block(name, self.pitches[pitch_name(self.case.layout, space)].formula)
        if not self.nproma:
            return (block,)
        return (f"({icon.BLOCKS} - 1) * {self.arguments[stride_name(name)].formula} + {block}",)

    @property
    def plain_case(self) -> Case:
        """The case with the same columns in plain arrays, those that fill the last block too."""
        columns = self.case.evaluate(f"{icon.BLOCKS} * (nproma or columns)")
        return replace(self.case, size={**self.case.size, "columns": columns, "nproma": 0})

    def packed(self, name: str, plain: Array, gaps: float) -> Array:
        """An array of the plain case, as this case holds it."""
        if not self.strided or self._space(name) in PROFILES:
            return plain
        array = np.full(self.case.evaluate(*self.shape(name)), gaps, plain.dtype)
        view = self._view(name, array)
        view[...] = plain[..., : self.plain_case.size["columns"]].reshape(view.shape)
        return array

    def unpacked(self, name: str, array: Array) -> Array:
        """The reverse of ``packed``, but for the padding."""
        if not self.strided or self._space(name) in PROFILES:
            return array
        rows = self._view(name, array).reshape(-1, self.plain_case.size["columns"])
        return rows if self._space(name) in ROWS else rows[0]

    def _view(self, name: str, array: Array) -> Array:
        """As (levels, blocks, columns of a block)."""
        formulas = (
            self.arguments[s].formula if isinstance(s, str) else s for s in self.steps(name)
        )
        level, column, block = (self.case.evaluate(str(f)) * array.itemsize for f in formulas)
        extents = (ROWS.get(self._space(name), "1"), icon.BLOCKS, "nproma or columns")
        return as_strided(array, [*map(self.case.evaluate, extents)], (level, block, column))

    def _block(self, name: str, pitch: str) -> str:
        """The length of one block, as a formula."""
        space, columns = self._space(name), "(nproma or columns)"
        if space == "surface":
            return columns
        return f"{columns if self.level_fastest else ROWS[space]} * {pitch}"

    def _space(self, name: str) -> str:
        return self.program.fields[name].space
