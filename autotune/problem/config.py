"""A configuration: one value for each tunable parameter."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

Value: TypeAlias = bool | int | float | str
# Values are typed loosely, since each problem knows which of its parameters are numbers.
Config: TypeAlias = Mapping[str, Any]


def config_key(values: Iterable[Value]) -> str:
    """The name of a configuration in a cache file, spelt as Kernel Tuner spells it."""
    return ",".join(map(str, values))


def key_of(config: Config) -> str:
    return config_key(config.values())


def describe(config: Config) -> str:
    """A configuration, or a size, as people read it."""
    return ", ".join(f"{name}={value}" for name, value in config.items())
