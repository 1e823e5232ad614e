"""A script's arguments and constants, as the host holds them. None is ever written to."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from kernel_tuner.accuracy import Tunable
from numpy.typing import NDArray

from autotune.errors import AutotuneError, unknown
from autotune.frontends.kernel_tuner.formulas import evaluate
from autotune.problem.config import Config
from autotune.problem.source import digest

_SYMBOL = re.compile(r"[A-Za-z_]\w*(::[A-Za-z_]\w*)*", re.ASCII)


def on_host(value: Any) -> Any:
    """CuPy's and PyTorch's arrays become NumPy's. Anything else stays as it is."""
    if hasattr(value, "detach"):
        return value.detach().cpu().numpy()
    if hasattr(value, "__cuda_array_interface__") and hasattr(value, "get"):
        return value.get(order="A")
    return value


def _checked(what: str, given: Any) -> Any:
    if isinstance(given, Tunable):
        options = {key: _checked(f"{what}[{key!r}]", value) for key, value in given.items()}
        return Tunable(given.param_key, options)
    value = on_host(given)
    if not isinstance(value, np.ndarray | np.generic):
        raise AutotuneError(
            f"{what} is of type {type(value).__name__}, whose size in a kernel is not known.",
            "Give a NumPy, CuPy or PyTorch array, or a NumPy scalar such as np.int32(n).",
        )
    if value.dtype.hasobject or not value.dtype.isnative or not value.dtype.itemsize:
        raise AutotuneError(f"{what} holds {value.dtype}, which a kernel cannot take.")
    return np.asarray(value) if isinstance(value, np.ndarray) else value


def chosen(name: str, value: Any, config: Config) -> tuple[str, Any]:
    """What a configuration takes of a ``Tunable``, and its name. Anything else stays as it is."""
    while isinstance(value, Tunable):
        key = value.param_key
        option = config[key] if key in config else evaluate(f"The key of {name}", key, config)
        if option not in value:
            raise unknown(f"option of {name}:", str(option), map(str, value))
        name, value = f"{name}[{next(k for k in value if k == option)!r}]", value[option]
    return name, value


def answer_at(answer: Any, config: Config) -> Any:
    """The list, or each of its entries, may be a ``Tunable``."""
    entries = chosen("answer", answer, config)[1]
    if not isinstance(entries, list | tuple):
        return entries
    return [chosen(f"answer[{place}]", entry, config)[1] for place, entry in enumerate(entries)]


def _options_of(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Tunable):
        for key, option in value.items():
            yield from _options_of(f"{name}[{key!r}]", option)
    else:
        yield name, value


class Arguments:
    """``arrays`` are by place among the ``values``; ``constants`` are ready to upload.

    A value may be a ``Tunable``, until ``at`` has chosen from it.
    """

    def __init__(self, given: Sequence[Any], cmem_args: Mapping[str, Any] | None) -> None:
        if not isinstance(given, list | tuple):
            raise AutotuneError(f"arguments must be a list, not {type(given).__name__}.")
        if not isinstance(cmem_args, Mapping | None):
            raise AutotuneError(f"cmem_args must be a dict, not {type(cmem_args).__name__}.")
        self.names = [f"arguments[{place}]" for place in range(len(given))]
        self.values = [*map(_checked, self.names, given)]
        self.constants: dict[str, NDArray[Any]] = {}
        for name, value in (cmem_args or {}).items():
            if not (isinstance(name, str) and _SYMBOL.fullmatch(name)):
                raise AutotuneError(f"{name!r} in cmem_args is not the name of a variable.")
            self.constants[name] = np.array(_checked(f"{name} in cmem_args", value), order="C")

    def at(self, config: Config) -> Self:
        own = object.__new__(type(self))
        pairs = [chosen(*pair, config) for pair in zip(self.names, self.values, strict=True)]
        own.names, own.values = [name for name, _ in pairs], [value for _, value in pairs]
        own.constants = self.constants
        return own

    @cached_property
    def arrays(self) -> dict[int, NDArray[Any]]:
        return {i: v for i, v in enumerate(self.values) if isinstance(v, np.ndarray)}

    def every_array(self) -> Iterator[tuple[str, NDArray[Any]]]:
        """All that any configuration may be given, in the order in which a kernel sees them."""
        for pair in zip(self.names, self.values, strict=True):
            for name, value in _options_of(*pair):
                if isinstance(value, np.ndarray):
                    yield name, np.asarray(value.T if np.isfortran(value) else value, order="C")

    @property
    def passed(self) -> list[str | np.generic]:
        """As a launch takes them: arrays by name."""
        return [self.names[i] if i in self.arrays else v for i, v in enumerate(self.values)]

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
        return np.asarray(shaped.T if self.transposed(place) else shaped, order="C")

    def as_given(self, place: int, stored: NDArray[Any]) -> NDArray[Any]:
        return stored.T if self.transposed(place) else stored

    def transposed(self, place: int) -> bool:
        return bool(np.isfortran(self.arrays[place]))
