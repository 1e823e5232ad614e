"""A script's arguments and constants, as the host holds them. None is ever written to."""

import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from kernel_tuner.accuracy import Tunable
from numpy.typing import NDArray

from autotune.errors import AutotuneError
from autotune.problem.source import digest

_SYMBOL = re.compile(r"[A-Za-z_]\w*(::[A-Za-z_]\w*)*", re.ASCII)


def on_host(what: str, value: Any) -> Any:
    """CuPy's and PyTorch's arrays become NumPy's. Anything else stays as it is."""
    if isinstance(value, Tunable):
        raise AutotuneError(
            f"{what} is a {type(value).__name__}, which is not supported.",
            "Call tune_kernel once for each of its arrays.",
        )
    if hasattr(value, "detach"):
        return value.detach().cpu().numpy()
    if hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):
        return value.get(order="A")
    return value


def _checked(what: str, given: Any) -> Any:
    value = on_host(what, given)
    if not isinstance(value, np.ndarray | np.generic):
        raise AutotuneError(
            f"{what} is of type {type(value).__name__}, whose size in a kernel is not known.",
            "Give a NumPy, CuPy or PyTorch array, or a NumPy scalar such as np.int32(n).",
        )
    if value.dtype.hasobject or not value.dtype.isnative or not value.dtype.itemsize:
        raise AutotuneError(f"{what} holds {value.dtype}, which a kernel cannot take.")
    return np.asarray(value) if isinstance(value, np.ndarray) else value


def name_of(place: int) -> str:
    return f"arguments[{place}]"


class Arguments:
    """``arrays`` are by place among the ``values``; ``constants`` are ready to upload."""

    def __init__(self, given: Sequence[Any], cmem_args: Mapping[str, Any] | None) -> None:
        if not isinstance(given, list | tuple):
            raise AutotuneError(f"arguments must be a list, not {type(given).__name__}.")
        if not isinstance(cmem_args, Mapping | None):
            raise AutotuneError(f"cmem_args must be a dict, not {type(cmem_args).__name__}.")
        self.values = [_checked(name_of(place), value) for place, value in enumerate(given)]
        self.arrays = {i: v for i, v in enumerate(self.values) if isinstance(v, np.ndarray)}
        self.constants: dict[str, NDArray[Any]] = {}
        for name, value in (cmem_args or {}).items():
            if not (isinstance(name, str) and _SYMBOL.fullmatch(name)):
                raise AutotuneError(f"{name!r} in cmem_args is not the name of a variable.")
            self.constants[name] = np.array(_checked(f"{name} in cmem_args", value), order="C")

    @property
    def passed(self) -> list[str | np.generic]:
        """As a launch takes them: arrays by name."""
        return [name_of(i) if i in self.arrays else value for i, value in enumerate(self.values)]

    @cached_property
    def digest(self) -> str:
        """Scripts draw their data at random, so only shapes, types and whole numbers count."""
        return digest(
            [
                (value.dtype.str, value.shape, isinstance(value, np.integer) and int(value))
                for value in [*self.values, *self.constants.values()]
            ]
        )

    def as_stored(self, place: int, array: NDArray[Any]) -> NDArray[Any]:
        """An array of this argument's size, in the order in which the kernel sees the argument."""
        shaped = array.reshape(self.arrays[place].shape)
        return np.asarray(shaped.T if self._transposed(place) else shaped, order="C")

    def as_given(self, place: int, stored: NDArray[Any]) -> NDArray[Any]:
        return stored.T if self._transposed(place) else stored

    def _transposed(self, place: int) -> bool:
        return bool(np.isfortran(self.arrays[place]))
