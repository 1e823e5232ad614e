"""The few compilations that show which compiler a whole space needs."""

import re
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from autotune.errors import AutotuneError
from autotune.problem.config import Config
from autotune.problem.plan import Plan
from autotune.problem.source import CompileUnit
from autotune.problem.space import Space

# Headers of the user's own have been renamed, and start with a number.
_INCLUDE = r'#\s*include\s*(?:<|"(?!\d+-))[^\n]*'
_CONDITIONAL_INCLUDE = re.compile(r"#\s*(?:el)?if\b([^\n]*)(?:(?!#\s*endif).)*?#\s*include", re.S)
_LOOKED_AT = 32


def samples_of(space: Space, plan: Callable[[Config], Plan]) -> list[CompileUnit]:
    """The default's unit, and one for each other way in which configurations include headers."""
    default = plan(space.default).unit
    texts = [default.text, *(text for _, text in default.headers)]
    conditions = " ".join(found for text in texts for found in _CONDITIONAL_INCLUDE.findall(text))
    switches = space.parameters.keys() & re.findall(r"\w+", conditions)

    def way(config: Config, unit: CompileUnit) -> tuple[object, ...]:
        return *(config[name] for name in switches), *re.findall(_INCLUDE, unit.text)

    units = {way(space.default, default): default}
    for config in map(space.config, space.sample(_LOOKED_AT, np.random.default_rng(0))):
        with suppress(AutotuneError):  # If the sweep comes to it, it will say so.
            unit = plan(config).unit
            units.setdefault(way(config, unit), unit)
    return [*units.values()]
