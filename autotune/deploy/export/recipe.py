"""One configuration's arguments and launches as C++ expressions of the size.

A dimension that one of the problem's Python functions reads cannot vary: a recipe holds what the
function gave, and serves that value alone.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autotune.deploy.export.formulas import Printer, sizes_read
from autotune.deploy.export.kernels import Variant, variant_of
from autotune.deploy.export.text import identifiers
from autotune.deploy.targets import TargetDevice
from autotune.errors import AutotuneError
from autotune.problem.arguments import Input, Output, Scalar, Scratch, Unchecked
from autotune.problem.callbacks import call
from autotune.problem.config import Config
from autotune.problem.expression import parse
from autotune.problem.launch import NO_CLUSTER, Launch, Passed
from autotune.problem.planner import Planner, shape_of
from autotune.problem.reals import HALVES
from autotune.problem.signature import Call
from autotune.problem.tensor_map import SWIZZLES, ResolvedTensorMap

_REALS = {"<f4": "float", "<f8": "double"}
_UNSET = {"reals": "NAN", "integers": "kUnset"}
_FUNCTIONS = ("source", "defines", "flags", "arguments", "launches")
# What a kernel with no signature may assume of an array's address.
_ALIGNMENT = 16
_ENCODE = "queue.tensor_map"


@dataclass(frozen=True)
class Member:
    """A member of the call's ``arrays``, ``reals`` or ``integers``, with the value that it gets.

    For an array that is its bytes, and for a stride its least and its most. The caller may change
    a real, and an integer that is ``free``.
    """

    group: str
    name: str
    value: str
    free: bool = False
    stride: bool = False
    written: bool = False
    alignment: int = 0


@dataclass(frozen=True)
class Enqueue:
    kernel: int
    grid: tuple[str, ...]
    block: tuple[str, ...]
    shared_bytes: str
    arguments: tuple[str, ...]
    cluster: tuple[str, ...] = ()
    blocks_per_multiprocessor: str = ""

    @property
    def has_tensor_maps(self) -> bool:
        return any(text.startswith(_ENCODE) for text in self.arguments)


@dataclass(frozen=True)
class Recipe:
    """``fixed`` has the members of the size that cannot vary, with their values."""

    variant: Variant
    fixed: tuple[tuple[str, int], ...]
    members: tuple[Member, ...]
    steps: tuple[Enqueue, ...]


class RecipeWriter:
    """``names`` are the identifiers of all arguments that any recipe of the export has."""

    def __init__(self, planner: Planner, config: Config, names: Mapping[str, str]) -> None:
        self._planner, self._config, self._names = planner, config, names
        self._dimensions = identifiers(planner.case.size)
        constants = {**planner.case.facts(), **config}
        self._fixed = sizes_read(planner, config, *_FUNCTIONS)
        for launch in planner.launches(config):
            for scalar in self._passed(launch):
                if isinstance(scalar, Scalar) and not _group(planner.dtype(scalar)):
                    self._fixed |= parse(str(scalar.formula), constants).names
        free = {n: m for n, m in self._dimensions.items() if n not in self._fixed}
        self._print = Printer(constants, {n: f"double(call.size.{m})" for n, m in free.items()})

    def recipe(self, target: TargetDevice, prefix: str) -> Recipe:
        plan = self._planner.plan(self._config)
        if plan.unit.variables:
            raise AutotuneError(
                f"A launcher cannot fill the constant memory '{plan.unit.variables[0]}'.",
                "Leave out --problem to export the header alone.",
            )
        members = {member.name: member for member in self._members()}
        strides = {n: f"double(call.integers.{self._names[n]})" for n in self._planner.strides}
        grid = replace(self._print, variables={**self._print.variables, **strides})
        steps = []
        for launch, step in zip(self._planner.launches(self._config), plan.steps, strict=True):
            items = self._planner.declared if launch.arguments is None else launch.arguments
            passed = zip(items, self._passed(launch), step.arguments, strict=True)
            steps.append(
                Enqueue(
                    plan.unit.kernels.index(step.kernel),
                    tuple(map(grid, _listed(launch.grid))),
                    tuple(map(self._print, _listed(launch.block))),
                    self._print(launch.shared_bytes),
                    tuple(self._argument(members, grid, *each) for each in passed),
                    tuple(map(self._print, _listed(launch.cluster))) * (step.cluster != NO_CLUSTER),
                    self._print(launch.blocks_per_multiprocessor)
                    * bool(step.blocks_per_multiprocessor),
                )
            )
        size = self._planner.case.size
        return Recipe(
            variant_of(plan.unit, target, prefix),
            tuple((m, size[n]) for n, m in self._dimensions.items() if n in self._fixed),
            tuple(members.values()),
            tuple(steps),
        )

    def _members(self) -> Iterator[Member]:
        """The scalars come first, since the bytes of arrays follow from the strides."""
        planner, callers = self._planner, self._callers_scalars()
        strides = shapes = self._print
        for name, value in planner.arguments.items():
            if isinstance(value, np.generic) and value.dtype in HALVES:
                raise AutotuneError(
                    f"A launcher cannot pass the scalar '{name}' in {value.dtype}.",
                    "Make it a float32, here and in the kernel.",
                )
            if not isinstance(value, np.generic) or not (group := _group(value.dtype, value)):
                continue
            declared, member = planner.declared[name], self._names[name]
            scalar = declared if isinstance(declared, Scalar) else None
            if scalar and scalar.dense and group == "integers":
                bounds = f"{strides(scalar.dense)}, {strides(scalar.most)}"
                yield Member(group, member, bounds, free=True, stride=True)
                text = f"double(call.integers.{member})"
                strides = replace(strides, variables={**strides.variables, name: text})
                shapes = shapes.replacing(str(scalar.formula), text)
            elif callers is not None and name in callers:
                default = (
                    _UNSET[group]
                    if callers[name] is None
                    else repr(value.dtype.type(callers[name]).item())
                )
                yield Member(group, member, default, free=True)
            elif scalar:
                number = self._print(str(scalar.formula))
                yield Member(group, member, _converted(number, value.dtype))
            else:  # With no signature, any such real may be a test value.
                unknown = group == "reals" and callers is None
                yield Member(group, member, _UNSET[group] if unknown else repr(value.item()))
        for name, array in planner.declared.items():
            if isinstance(array, Input | Output | Scratch):
                shape = array.shape(self._config) if callable(array.shape) else array.shape
                extents = map(self._print if isinstance(array, Scratch) else shapes, _listed(shape))
                dtype = planner.dtype(array)
                yield Member(
                    "arrays",
                    self._names[name],
                    f"check.as<size_t>({' * '.join([*extents, f'{dtype.itemsize}.0'])})",
                    written=isinstance(array, Output | Scratch | Unchecked),
                    alignment=dtype.alignment if planner.problem.signature else _ALIGNMENT,
                )

    def _callers_scalars(self) -> Mapping[str, float | None] | None:
        """The scalars that the problem's signature leaves to the caller, if it can be asked."""
        signature, case = self._planner.problem.signature, self._planner.case
        arrays = {n: a for n, a in self._planner.arguments.items() if isinstance(a, Input | Output)}
        shapes = {name: shape_of(name, array.shape) for name, array in arrays.items()}
        with suppress(AutotuneError):
            told = Call(shapes, case.size, case.layout, case.files)
            return call("signature()", signature, told).scalars if signature else None
        return None

    def _passed(self, launch: Launch) -> list[Any]:
        declared = self._planner.declared
        items = declared if launch.arguments is None else launch.arguments
        return [declared[item] if isinstance(item, str) else item for item in items]

    def _argument(
        self,
        members: Mapping[str, Member],
        strided: Printer,
        item: Any,
        declared: Any,
        value: Passed,
    ) -> str:
        if isinstance(value, ResolvedTensorMap):
            parts = (declared.shape, [*declared.all_strides, 1], declared.box)
            lists = ", ".join(f"{{{', '.join(map(strided, part))}}}" for part in parts)
            kind = f"{value.type_number}, {value.itemsize}, {SWIZZLES.index(value.swizzle)}"
            return f"{_ENCODE}(call.arrays.{self._names[value.array]}, {kind}, {lists})"
        if isinstance(value, str):
            return f"call.arrays.{self._names[value]}"
        if member := isinstance(item, str) and members.get(self._names.get(item, "")):
            return _converted(f"call.{member.group}.{member.name}", value.dtype)
        if isinstance(declared, Scalar) and _group(value.dtype):
            return _converted(self._print(str(declared.formula)), value.dtype)
        if _group(value.dtype, value):
            return f"{_REALS.get(value.dtype.str) or f'{value.dtype.name}_t'}({value.item()!r})"
        return f"Bytes<{value.nbytes}>{{{{{', '.join(map(str, value.tobytes()))}}}}}"


def _listed(counts: Any) -> Sequence[Any]:
    return counts if isinstance(counts, list | tuple) else [counts]


def _group(dtype: np.dtype[Any], value: Any = 1) -> str | None:
    """Where the call keeps such a scalar. None for a null pointer, and for what is only bytes."""
    if dtype.kind in "iu":
        null = dtype == np.uintp and value == 0
        return None if null or abs(int(value)) >= 2**63 else "integers"
    return "reals" if dtype.str in _REALS and math.isfinite(value) else None


def _converted(number: str, dtype: np.dtype[Any]) -> str:
    if dtype.str in _REALS:
        return f"{_REALS[dtype.str]}({number})"
    return f"check.as<{dtype.name}_t>({number})"
