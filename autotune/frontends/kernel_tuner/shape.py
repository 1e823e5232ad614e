"""A script's launch shape: problem_size, its divisors, the block and dynamic shared memory."""

import math
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from autotune.errors import AutotuneError, unknown
from autotune.frontends.dialect import BLOCK_NAMES, grid_covering
from autotune.frontends.kernel_tuner.formulas import evaluate
from autotune.problem.config import Config, describe

_DEFAULT_BLOCK = (256, 1, 1)


def block_names(given: Sequence[str] | None, parameters: Collection[str]) -> tuple[str, ...]:
    """The three parameters that size a block. The usual names count in any letter case."""
    if given is None:
        spellings = {name.lower(): name for name in parameters}
        return tuple(n if n in parameters else spellings.get(n, n) for n in BLOCK_NAMES)
    if not (
        isinstance(given, list | tuple)
        and len(given) <= len(BLOCK_NAMES)
        and all(isinstance(name, str) for name in given)
    ):
        raise AutotuneError(f"block_size_names must list up to three names, not {given!r}.")
    for name in given:
        if name not in parameters and name not in BLOCK_NAMES:
            warnings.warn(f"The block size {name} is not among the parameters.", stacklevel=3)
    return (*given, *BLOCK_NAMES[len(given) :])


@dataclass(frozen=True)
class ScriptShape:
    problem_size: Any
    divisors: tuple[Any, Any, Any]
    names: tuple[str, ...]
    smem_args: Mapping[str, Any] | None

    def __post_init__(self) -> None:
        if not isinstance(self.smem_args, Mapping | None):
            raise AutotuneError(f"smem_args must be a dict with a size, not {self.smem_args!r}.")
        for key in self.smem_args or ():
            if key != "size":
                raise unknown("key of smem_args:", key, ["size"])

    def block(self, config: Config) -> tuple[int, ...]:
        pairs = zip(self.names, _DEFAULT_BLOCK, strict=True)
        return tuple(_whole(name, config.get(name, default), config) for name, default in pairs)

    def grid(self, config: Config) -> tuple[int, ...]:
        size = self.problem_size
        size = evaluate("problem_size", size, config) if callable(size) else size
        extents = list(size) if isinstance(size, Iterable) and not isinstance(size, str) else [size]
        if not 1 <= len(extents) <= len(BLOCK_NAMES):
            raise AutotuneError(f"problem_size must have one to three entries, not {size!r}.")
        # A block that no parameter sizes has 256 threads, and yet divides nothing.
        divisors = [
            _product(f"grid_div_{axis}", config.get(name, 1) if given is None else given, config)
            for axis, given, name in zip("xyz", self.divisors, self.names, strict=True)
        ]
        return grid_covering([_whole("problem_size", n, config) for n in extents], divisors)

    def shared_bytes(self, config: Config) -> int:
        size = (self.smem_args or {}).get("size", 0)
        return _whole("The size in smem_args", size, config, least=0)


def threads_of(config: Config) -> int:
    """Threads per block. Only the parameters block_size_x, _y and _z count."""
    sizes = (config.get(name, 1) for name in BLOCK_NAMES)
    return math.prod(size for size in sizes if isinstance(size, int))


def _product(what: str, divisor: Any, config: Config) -> float:
    """Text is rounded down, and what a function gives is not."""
    if isinstance(divisor, str):
        return _whole(what, divisor, config)
    if isinstance(divisor, Iterable):
        return math.prod(_product(what, item, config) for item in divisor)
    value = evaluate(what, divisor, config)
    if not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise AutotuneError(f"{what} is {value!r} at {describe(config)}.", "Give a number above 0.")
    return float(value)


def _whole(what: str, formula: Any, config: Config, least: int = 1) -> int:
    value = evaluate(what, formula, config)
    if not (isinstance(value, Real) and least <= float(value) < math.inf):
        raise AutotuneError(
            f"{what} is {value!r} at {describe(config)}.", f"Give a number from {least} up."
        )
    return math.trunc(float(value))
