"""A problem's parameters: checking their value lists, and reading a configuration from text."""

import math
import re
from collections.abc import Iterable, Mapping

import numpy as np

from autotune.errors import AutotuneError, unknown
from autotune.problem.config import Value, describe
from autotune.problem.definition import Parameters
from autotune.problem.space import Space

# An entry of a cache file holds these beside the parameters.
_RESERVED = frozenset(
    {"time", "times", "timestamp", "autotune", "__error__"}
    | {
        f"{stage}_time"
        for stage in ("compile", "verification", "benchmark", "strategy", "framework")
    }
)


def checked_parameters(
    declared: Parameters, size: Mapping[str, int]
) -> dict[str, tuple[Value, ...]]:
    if not isinstance(declared, Mapping) or not declared:
        raise AutotuneError("'parameters' must give at least one name with its list of values.")
    parameters = {}
    for name, values in declared.items():
        if not (isinstance(name, str) and name.isidentifier() and name.isascii()):
            raise AutotuneError(f"{name!r} cannot name a parameter: it must be a C identifier.")
        if name in _RESERVED or name in size:
            raise AutotuneError(f"The parameter {name!r} needs another name: that one is taken.")
        if isinstance(values, str | set | frozenset) or not isinstance(values, Iterable):
            raise AutotuneError(f"The values of {name} must be a list, not {values!r}.")
        plain = tuple(v.item() if isinstance(v, np.generic) else v for v in values)
        for value in plain:
            if not (
                isinstance(value, int | str) or (isinstance(value, float) and math.isfinite(value))
            ):
                raise AutotuneError(f"{name} has the value {value!r}.", "Give numbers or text.")
        if not plain:
            raise AutotuneError(f"The parameter {name} has no values.")
        if min(len(set(plain)), len(set(map(str, plain)))) < len(plain):
            raise AutotuneError(f"The parameter {name} lists a value twice.")
        parameters[name] = plain
    return parameters


def choose_config(space: Space, text: str | None) -> dict[str, Value]:
    """The default configuration, changed as ``a=1,b=2`` says.

    Restrictions hold, since a kernel may rely on them. The device's limits are left to the caller,
    who may want to explain them.
    """
    config = {**space.default, **named_values(text, space.parameters)}
    if broken := space.broken_by(config, space.restrictions):
        raise AutotuneError(f"The configuration ({describe(config)}) breaks {broken}.")
    return config


def named_values(text: str | None, parameters: Mapping[str, Iterable[Value]]) -> dict[str, Value]:
    """The values that ``a=1,b=2`` names, each once and from its parameter's list."""
    config: dict[str, Value] = {}
    for item in re.split(r",(?=\s*\w+\s*=)", (text or "").strip(" ,")) if text else []:
        name, equals, word = (part.strip() for part in item.partition("="))
        if not equals:
            raise AutotuneError(f"--config cannot read {item!r}.", "Write it as a=1,b=2.")
        if name not in parameters:
            raise unknown("parameter", name, parameters)
        spellings = {str(value): value for value in parameters[name]}
        if word not in spellings:
            raise unknown(f"value of {name}:", word, spellings)
        if name in config:
            raise AutotuneError(f"--config gives {name} twice.")
        config[name] = spellings[word]
    return config
