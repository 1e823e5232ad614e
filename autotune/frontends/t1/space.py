"""A T1 file's ConfigurationSpace: value lists, restrictions and the default."""

from collections.abc import Mapping, Sequence
from typing import Any

from autotune.errors import AutotuneError, unknown
from autotune.frontends.formula import Condition, Formula
from autotune.frontends.t1.document import ConfigurationSpace, Parameter
from autotune.problem.config import Config, Value, describe

MAX_PARAMETERS = 200

_TYPES = ("int", "uint", "float", "bool", "string")


def parameters_of(
    space: ConfigurationSpace, constants: Mapping[str, Any]
) -> dict[str, list[Value]]:
    if not 1 <= len(space.tuning_parameters) <= MAX_PARAMETERS:
        raise AutotuneError(f"TuningParameters must list from 1 to {MAX_PARAMETERS} parameters.")
    parameters: dict[str, list[Value]] = {}
    for parameter in space.tuning_parameters:
        name = parameter.name
        if not (name.isidentifier() and name.isascii()):
            raise AutotuneError(f"The parameter's Name {name!r} is not a C identifier.")
        if name in parameters:
            raise AutotuneError(f"TuningParameters lists {name!r} twice.")
        if parameter.type not in _TYPES:
            raise unknown(f"Type of the parameter {name}:", parameter.type, _TYPES)
        values = parameter.values
        if isinstance(values, str):
            values = Formula(values, f"the Values of {name}", constants).value({})
        values = values if isinstance(values, list) else [values]
        if not values:
            raise AutotuneError(f"The parameter {name} has no Values.")
        # Lists that are joined often share an end, as in [16, 32] + list(range(32, 257, 32)).
        parameters[name] = list(dict.fromkeys(_typed(parameter, value) for value in values))
    return parameters


def default_of(
    space: ConfigurationSpace,
    parameters: Mapping[str, Sequence[Value]],
    conditions: Sequence[Condition],
    notes: list[str],
) -> Config | None:
    """Other tuners never check a Default, so published ones are often outside their own space."""
    given = {}
    for parameter in space.tuning_parameters:
        value = parameter.default
        value = value[0] if isinstance(value, list) and len(value) == 1 else value
        values = parameters[parameter.name]
        if matches := [v for v in values if v == value or str(v) == value]:
            given[parameter.name] = matches[0]
        elif value is not None:
            notes.append(
                f"The Default of {parameter.name}, {value!r}, is not among its Values, so "
                f"{values[0]!r} takes its place."
            )
    if not given:
        return None
    config = {name: values[0] for name, values in parameters.items()} | given
    for condition in conditions:
        if not condition(**config):
            notes.append(
                f"The default ({describe(config)}) breaks the condition {condition.text!r}, so "
                "the first valid configuration takes its place."
            )
            return None
    return config


def _typed(parameter: Parameter, value: Value) -> Value:
    match parameter.type, value:
        case ("string", str()) | ("bool", bool()):
            return value
        case "bool", int() if value in (0, 1):
            return value
        case "float", int() | float():
            return value
        case "int" | "uint", int() | float() if value % 1 == 0:
            if value >= 0 or parameter.type == "int":
                return value if isinstance(value, int) else int(value)
    raise AutotuneError(
        f"The parameter {parameter.name} has the Type {parameter.type}, but the value {value!r}."
    )
