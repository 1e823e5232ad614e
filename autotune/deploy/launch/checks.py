"""Checking a call's arrays and numbers against a problem's signature."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from autotune.deploy.launch.arrays import View, contiguous
from autotune.errors import AutotuneError
from autotune.problem.case import MIXED
from autotune.problem.definition import Problem
from autotune.problem.expression import parse
from autotune.problem.reals import finfo, is_inexact
from autotune.problem.signature import Form


def precision_of(views: Mapping[str, View], problem: Problem) -> str:
    """A mixed one if that fits; else that of most arrays, so that an error blames the odd one."""
    types = [view.dtype.name for view in views.values()]
    single = [name for name, view in views.items() if view.dtype == np.float32]
    if "float64" in types and single and set(single) <= set(problem.mixed):
        return MIXED + ",".join(single)
    return max(problem.precisions, key=types.count)


def value_of(stride: int | str, named: Mapping[str, int]) -> int:
    """A number, or a formula of the named strides."""
    return parse(stride, named).evaluate(named) if isinstance(stride, str) else stride


def check_array(
    name: str, view: View, form: Form, dtype: np.dtype[Any], written: bool, remedy: str
) -> None:
    """``remedy`` is for real values of another type."""
    if view.shape != form.shape:
        raise AutotuneError(
            f"'{name}' has the shape {view.shape}, but the other arrays call for {form.shape}."
        )
    # NumPy's arrays are copied anyway, so tables and masks may be of any whole-number type.
    convertible = view.on_host and not written and {view.dtype.kind, dtype.kind} <= set("iub")
    mask = view.dtype.kind == "b" and dtype == np.uint8
    if view.dtype != dtype and not (convertible or mask):
        cause = f"'{name}' holds {view.dtype}, but must hold {dtype}."
        raise AutotuneError(cause, remedy * is_inexact(dtype))
    if written and not view.writable:
        raise AutotuneError(f"'{name}' is read-only, but the kernel writes it.")


def check_values(name: str, array: NDArray[Any], form: Form, dtype: np.dtype[Any]) -> None:
    """Check that integers fit the kernel's type, and that a table's indices are in bounds."""
    if array.size and dtype.kind in "iu":
        least = np.iinfo(dtype).min if form.at_least is None else form.at_least
        most = np.iinfo(dtype).max if form.below is None else form.below - 1
        for value in (int(array.min()), int(array.max())):
            if not least <= value <= most:
                bound = f"above {most:,}" if value > most else f"below {least:,}"
                remedy = "" if form.below is None else "Indices count from 0."
                raise AutotuneError(f"'{name}' holds {value:,}; none may be {bound}.", remedy)


def named_strides(forms: Mapping[str, Form], views: Mapping[str, View]) -> dict[str, int]:
    """Each named stride, in values. What no device array settles is that of contiguous arrays."""
    found: dict[str, tuple[str, int]] = {}
    fixed = []
    for name, view in views.items():
        if view.on_host or 0 in view.shape:
            continue
        actual = _in_values(name, view)
        for axis, wanted in enumerate(forms[name].strides or contiguous(view.shape)):
            if view.shape[axis] == 1:
                continue
            if not _is_name(wanted):
                fixed.append((name, axis, actual[axis], wanted))
                continue
            first, stride = found.setdefault(wanted, (name, actual[axis]))
            if stride != actual[axis]:
                raise AutotuneError(
                    f"'{name}' has a {wanted} of {actual[axis]:,} values, "
                    f"but '{first}' of {stride:,}.",
                    "These arrays must share it: allocate them alike.",
                )
    strides = {stride: value for stride, (_, value) in found.items()}
    for form in forms.values():
        reach = 1
        for extent, wanted in zip(form.shape[::-1], (form.strides or ())[::-1], strict=False):
            if _is_name(wanted):
                strides.setdefault(wanted, reach)
            reach = max(reach, value_of(wanted, strides) * extent)
    for name, axis, stride, wanted in fixed:
        if stride != (right := value_of(wanted, strides)):
            raise AutotuneError(
                f"'{name}' has a stride of {stride:,} values along axis {axis}, not {right:,}.",
                "Copy it to C order: the last axis must be the fastest.",
            )
    return strides


def _is_name(stride: int | str) -> TypeGuard[str]:
    return isinstance(stride, str) and stride.isidentifier()


def scalar(name: str, value: float, model: np.generic) -> np.generic:
    """``value`` in the type that the kernel takes."""
    if model.dtype.kind in "iu":
        limits = np.iinfo(model.dtype.name)
        if not (isinstance(value, Integral) and limits.min <= int(value) <= limits.max):
            raise AutotuneError(
                f"{name} is {value!r}, which is not a whole number of {model.dtype}."
            )
    elif abs(value) > float(finfo(model.dtype).max) and abs(value) != math.inf:
        raise AutotuneError(f"{name} is {value!r}, which is too large for {model.dtype}.")
    converted: np.generic = model.dtype.type(value)
    return converted


def _in_values(name: str, view: View) -> list[int]:
    itemsize, reach = view.dtype.itemsize, view.dtype.itemsize
    for stride, extent in sorted(zip(view.strides, view.shape, strict=True)):
        if extent > 1 and (stride < reach or stride % itemsize):
            raise AutotuneError(
                f"'{name}' has the strides {view.strides}, in bytes, for the shape {view.shape}.",
                "Copy it: a reversed, broadcast or unaligned view cannot be used as it is.",
            )
        reach += stride * (extent - 1)
    return [stride // itemsize for stride in view.strides]
