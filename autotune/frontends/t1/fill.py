"""The content of a T1 argument. It is checked when the file is read, and made when it is needed."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from autotune.errors import AutotuneError, unknown
from autotune.frontends.formula import Formula
from autotune.frontends.t1.document import Filled

MAX_GENERATED = 2**24

Fill: TypeAlias = Callable[[np.random.Generator], NDArray[Any]]

_CHUNK = 2**16
_FILL_TYPES = ("Constant", "Random", "Generator", "BinaryRaw")
_REFUSED = {"Script": "a T1 file is data, and is never run", "BinaryHDF": "HDF5 is not read"}


def fill_of(
    entry: Filled,
    what: str,
    count: int,
    dtype: np.dtype[Any],
    constants: Mapping[str, Any],
    folder: Path,
) -> Fill:
    """``what`` names the entry in messages."""
    match entry.fill_type:
        case "Constant" | None if isinstance(entry.fill_value, list):
            parts = [
                scalar_of(replace(entry, fill_value=part), what, dtype, constants)
                for part in entry.fill_value
            ]
            if not parts or count % len(parts):
                raise AutotuneError(
                    f"The FillValue of {what} lists {len(parts)} values, which do not fill {count}."
                )
            return lambda _: np.tile(np.array(parts, dtype), count // len(parts))
        case "Constant" | None:
            value = scalar_of(entry, what, dtype, constants)
            return lambda _: np.full(count, value, dtype)
        case "Random":
            return _random(entry, what, count, dtype, constants)
        case "Generator":
            return _generated(_data_source(entry, what), what, count, dtype, constants)
        case "BinaryRaw":
            return _raw(data_file(entry, what, folder), what, count, dtype)
        case kind if kind in _REFUSED:
            raise AutotuneError(
                f"The FillType {kind} of {what} is not supported: {_REFUSED[kind]}.",
                "Write the values with NumPy's tofile, and give that file as BinaryRaw.",
            )
    raise unknown(f"FillType of {what}:", entry.fill_type, _FILL_TYPES)


def scalar_of(
    entry: Filled, what: str, dtype: np.dtype[Any], constants: Mapping[str, Any]
) -> np.generic:
    if entry.fill_value is None:
        raise AutotuneError(f"There is no FillValue for {what}.")
    where = f"the FillValue of {what}"
    if isinstance(entry.fill_value, list):
        raise AutotuneError(f"Only the FillType Constant takes a list as {where}.")
    value: np.generic = _held(
        [Formula(entry.fill_value, where, constants).value({})], where, dtype
    )[0]
    return value


def data_file(entry: Filled, what: str, folder: Path) -> Path:
    return folder / _data_source(entry, what).replace("\\", "/")


def file_bytes(file: Path) -> int | None:
    """None for a file that is not there. Only a sweep needs it: ``inspect`` does without."""
    return file.stat().st_size if os.path.isfile(file) else None  # noqa: PTH113 (for long names)


def _data_source(entry: Filled, what: str) -> str:
    if not entry.data_source:
        raise AutotuneError(f"The FillType {entry.fill_type} of {what} needs a DataSource.")
    return entry.data_source


def _random(
    entry: Filled, what: str, count: int, dtype: np.dtype[Any], constants: Mapping[str, Any]
) -> Fill:
    """Uniform from 0 up to FillValue, as in KTT. With one sign, no sum cancels to mere rounding."""
    end = (
        0 if entry.fill_value is None else scalar_of(entry, what, np.dtype(float), constants).item()
    )
    if dtype.kind == "f":
        _held([end], f"the FillValue of {what}", dtype)
    else:
        _held([min(end, 0), max(end - 1, 0)], f"the FillValue of {what}", dtype)
    seed = entry.random_seed

    def draw(rng: np.random.Generator) -> NDArray[Any]:
        rng = rng if seed is None else np.random.default_rng(seed % 2**64)
        if dtype.kind != "f":
            return rng.integers(min(int(end), 0), max(int(end), 2 * (end >= 0)), count, dtype)
        values = rng.random(count, np.float64 if dtype.itemsize == 8 else np.float32)
        values *= end or 1
        return values.astype(dtype, copy=False)

    return draw


def _generated(
    text: str, what: str, count: int, dtype: np.dtype[Any], constants: Mapping[str, Any]
) -> Fill:
    where = f"the DataSource of {what}"
    formula = Formula(text, where, constants, ["i"])
    if count > MAX_GENERATED:
        raise AutotuneError(
            f"A Generator fills at most {MAX_GENERATED:,} values, and {what} has {count:,}.",
            "Give them in a file, as BinaryRaw.",
        )

    def generate(_: np.random.Generator) -> NDArray[Any]:
        array = np.empty(count, dtype)
        for start in range(0, count, _CHUNK):
            places = range(start, min(start + _CHUNK, count))
            values = [formula.value({"i": i}) for i in places]
            array[start : places.stop] = _held(values, where, dtype)
        return array

    return generate


def _raw(file: Path, what: str, count: int, dtype: np.dtype[Any]) -> Fill:
    def check() -> bool:
        if (nbytes := file_bytes(file)) not in (None, count * dtype.itemsize):
            raise AutotuneError(
                f"{file} has {nbytes:,} bytes, but {what} takes {count * dtype.itemsize:,}."
            )
        return nbytes is not None

    def read(_: np.random.Generator) -> NDArray[Any]:
        if not check():
            raise AutotuneError(f"The DataSource of {what}, {file}, does not exist.")
        return np.fromfile(file, dtype, count)

    check()
    return read


def _held(values: list[Any], where: str, dtype: np.dtype[Any]) -> NDArray[Any]:
    """NumPy would wrap, cut or parse what does not fit."""
    if dtype.kind == "f":
        least, most = -float(np.finfo(dtype).max), float(np.finfo(dtype).max)
    else:
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    fractions = dtype.kind == "f"
    for value in values:
        fits = isinstance(value, int | float) and least <= value <= most
        if not (fits and (fractions or value % 1 == 0)):
            raise AutotuneError(f"{dtype} cannot hold {value!r:.80}, from {where}.")
    return np.array(values, dtype)
