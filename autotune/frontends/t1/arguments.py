"""A T1 file's Arguments and ReferenceArguments."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from autotune.errors import AutotuneError, unknown
from autotune.frontends.formula import Formula
from autotune.frontends.t1 import document
from autotune.frontends.t1.fill import Fill, data_file, file_bytes, fill_of
from autotune.problem.arguments import (
    Argument,
    Constant,
    InPlace,
    Input,
    Output,
    Scratch,
    Unchecked,
)

_INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]
_C_INTEGERS = {"char": 8, "short": 16, "int": 32, "long": 64, "longlong": 64}
_C_TYPES = {
    **{"half": "float16", "float": "float32", "double": "float64"},
    **{f"{u}{name}": f"{u}int{bits}" for name, bits in _C_INTEGERS.items() for u in ("", "u")},
}
# A type's scalar, and how many of them it has. So float16 is sixteen floats, but int8 is one byte.
_TYPES = {
    **{
        f"{name}{lanes if lanes > 1 else ''}": (scalar, lanes)
        for name, scalar in _C_TYPES.items()
        for lanes in (1, 2, 3, 4, 8, 16)
    },
    **{name: (name, 1) for name in ("bool", *_INTEGERS)},
    "custom": ("uint8", 0),
}
_MEMORY_TYPES = ("Scalar", "Vector", "Symbol")
_ACCESS_TYPES = ("ReadOnly", "WriteOnly", "ReadWrite")
_METHODS = ("SideBySideComparison", "SideBySideRelativeComparison")
_KTT_THRESHOLD = 1e-4
_MOST_TYPE_BYTES = 2**20


@dataclass
class T1Arguments:
    """``passed`` are those that the kernel takes; a Symbol is not among them."""

    declared: dict[str, Argument] = field(default_factory=dict)
    passed: list[str] = field(default_factory=list)
    inputs: dict[str, Fill] = field(default_factory=dict)
    references: dict[str, Fill] = field(default_factory=dict)


def arguments_of(
    kernel: document.KernelSpecification,
    constants: Mapping[str, Any],
    folder: Path,
    notes: list[str],
) -> T1Arguments:
    """Among the ``constants``, a parameter stands for its list of values."""
    references = {entry.target_name: entry for entry in kernel.reference_arguments}
    if len(references) < len(kernel.reference_arguments):
        raise AutotuneError("Two ReferenceArguments have the same TargetName.")
    found = T1Arguments()
    for place, entry in enumerate(kernel.arguments):
        name = entry.name or f"argument_{place}"
        if name in found.declared:
            raise AutotuneError(f"Arguments lists {name!r} twice.")
        what = f"the argument {name!r}"
        dtype, lanes = _checked_type(entry, what)
        found.passed += [name] * (entry.memory_type != "Symbol")
        if entry.memory_type == "Scalar":
            found.declared[name] = _by_value(fill_of(entry, what, lanes, dtype, constants, folder))
            continue
        count = lanes * _size(entry, what, dtype.itemsize * lanes, constants, folder)
        if entry.fill_type or entry.fill_value is not None or entry.access_type != "WriteOnly":
            found.inputs[name] = fill_of(entry, what, count, dtype, constants, folder)
        filled, reference = name in found.inputs, references.get(name)
        if entry.type == "custom" and (entry.access_type != "ReadOnly" or entry.output):
            notes.append(f"{name!r} is of a custom Type, so it is compared byte by byte.")
        if entry.memory_type == "Symbol" or entry.mem_type == "Constant":
            found.declared[name] = _constant(entry, what, count, dtype)
        elif entry.access_type == "ReadOnly" and not entry.output:
            found.declared[name] = Input(count, dtype)
        elif references and not reference:
            found.declared[name] = (Unchecked if filled else Scratch)(count, dtype)
            notes.append(f"ReferenceArguments has nothing for {name!r}, so it is not checked.")
        else:
            rtol, atol = _tolerances(reference, dtype)
            kind = InPlace if filled else Output
            found.declared[name] = kind(count, dtype, rtol=rtol, atol=atol)
            if reference:
                what = f"the reference of {name!r}"
                if reference.fill_type == "Random" and reference.random_seed is None:
                    raise AutotuneError(
                        f"No kernel could match {what}: Random, with no RandomSeed."
                    )
                found.references[name] = fill_of(reference, what, count, dtype, constants, folder)

    for name in references.keys() - found.references.keys():
        if name not in found.declared:
            raise unknown("TargetName", name, found.declared)
        raise AutotuneError(f"There is a reference for {name!r}, which the kernel does not write.")
    if not any(isinstance(argument, Output) for argument in found.declared.values()):
        raise AutotuneError(
            "None of the Arguments is written, so nothing could be verified.",
            "Give the kernel's result the AccessType WriteOnly or ReadWrite.",
        )
    return found


def _checked_type(entry: document.Argument, what: str) -> tuple[np.dtype[Any], int]:
    if entry.memory_type == "Local":
        raise AutotuneError(
            f"The MemoryType Local of {what} is OpenCL's.", "Give its bytes as SharedMemory."
        )
    for key, value, known in (
        ("Type", entry.type, _TYPES),
        ("MemoryType", entry.memory_type, _MEMORY_TYPES),
        ("AccessType", entry.access_type, _ACCESS_TYPES),
        ("MemType", entry.mem_type, ("Constant", "Global")),
    ):
        if value is not None and value not in known:
            raise unknown(f"{key} of {what}:", value, known)
    scalar, lanes = _TYPES[entry.type]
    dtype = np.dtype(scalar)
    if entry.type == "custom":
        if not 0 < (lanes := entry.type_size or 0) <= _MOST_TYPE_BYTES:
            raise AutotuneError(
                f"The Type of {what} is custom, so it needs a TypeSize.",
                f"Give the structure's size in bytes, from 1 to {_MOST_TYPE_BYTES:,}.",
            )
    elif entry.type_size not in (None, dtype.itemsize * lanes):
        raise AutotuneError(
            f"The TypeSize of {what} is {entry.type_size}, but a {entry.type} has "
            f"{dtype.itemsize * lanes} bytes."
        )
    if entry.memory_type == "Scalar" and entry.mem_type == "Constant":
        raise AutotuneError(
            f"The MemType Constant is not supported for a Scalar, as {what} is.",
            "Give it the MemoryType Symbol.",
        )
    return dtype, lanes


def _by_value(fill: Fill) -> np.generic:
    """A vector or a structure is passed as its bytes."""
    values = fill(np.random.default_rng(0))
    value: np.generic = values[0] if values.size == 1 else np.void(values.tobytes())
    return value


def _size(
    entry: document.Argument, what: str, nbytes: int, constants: Mapping[str, Any], folder: Path
) -> int:
    if entry.size is not None:
        return Formula(entry.size, f"the Size of {what}", constants).count({})
    if entry.fill_type == "BinaryRaw":
        return max(1, (file_bytes(data_file(entry, what, folder)) or 0) // nbytes)
    if entry.memory_type == "Symbol":
        return 1
    raise AutotuneError(f"There is no Size for {what}.")


def _constant(entry: document.Argument, what: str, count: int, dtype: np.dtype[Any]) -> Constant:
    if entry.access_type not in (None, "ReadOnly") or entry.output:
        raise AutotuneError(f"As constant memory, {what} must be ReadOnly.")
    if not re.fullmatch(r"[A-Za-z_]\w*(::[A-Za-z_]\w*)*", entry.name, re.ASCII):
        raise AutotuneError(f"As constant memory, {what} must have its variable's Name.")
    return Constant(count, dtype)


def _tolerances(
    reference: document.Reference | None, dtype: np.dtype[Any]
) -> tuple[float | None, float | None]:
    """rtol and atol. Unless the file says otherwise, half of the digits must agree.

    Configurations may add in another order, and T1 has no tolerance but a reference's.
    """
    method = reference.validation_method if reference else None
    threshold = reference.validation_threshold if reference else None
    if method == "AbsoluteDifference" and dtype.kind == "f" and threshold != 0:
        raise AutotuneError(
            "The ValidationMethod AbsoluteDifference, a limit on the sum of all differences, is "
            "not supported.",
            "Limit each difference, with SideBySideComparison.",
        )
    if method not in (None, "AbsoluteDifference", *_METHODS):
        raise unknown("ValidationMethod", method, _METHODS)
    if dtype.kind != "f":
        return None, None
    if method is None and threshold is None:
        return math.sqrt(np.finfo(dtype).eps), None
    threshold = _KTT_THRESHOLD if threshold is None else threshold
    return (threshold, _KTT_THRESHOLD) if method == _METHODS[1] else (0.0, threshold)
