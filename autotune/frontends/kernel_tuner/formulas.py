"""A script's value lists, and its formulas over them. Text is parsed, and never run as Python."""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from functools import lru_cache
from typing import Any

import numpy as np
from constraint import Constraint, FunctionConstraint, Problem

from autotune.errors import AutotuneError, unknown
from autotune.frontends.formula import Condition, Formula
from autotune.problem.callbacks import call
from autotune.problem.config import Config
from autotune.problem.restrictions import Restriction

# A result or a macro has these names already.
_TAKEN = ("time", "times", "timestamp", "autotune", "grid_size_x", "grid_size_y", "grid_size_z")


def plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def value_lists(tune_params: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    """A copy with Python's numbers in place of NumPy's."""
    if not isinstance(tune_params, Mapping) or not tune_params:
        raise AutotuneError("tune_params must give at least one name with its list of values.")
    lists = {}
    for name, values in tune_params.items():
        if not isinstance(name, str) or name in _TAKEN:
            raise AutotuneError(f"{name!r} cannot name a parameter.", "Choose another name.")
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise AutotuneError(f"The values of {name} must be a list, not {values!r}.")
        # np.float32(0.1) is spelt 0.1 in a macro and in a cache's keys, and must stay so.
        spelt = (float(str(v)) if isinstance(v, np.floating) else plain(v) for v in values)
        try:
            lists[name] = list(dict.fromkeys(spelt))
        except TypeError as error:
            raise AutotuneError(
                f"A value of {name} cannot be a parameter's: {error}.",
                "Give numbers, text or tuples.",
            ) from None
        if not lists[name]:
            raise AutotuneError(f"The parameter {name} has no values.")
    return lists


def evaluate(what: str, formula: Any, scope: Config) -> Any:
    """The value of a function of the configuration, of text over its names, or of a constant."""
    if callable(formula):
        return call(what, formula, dict(scope))
    if not isinstance(formula, str):
        return formula
    parsed = _parsed(formula, what, tuple(scope))
    return parsed.value({name: plain(scope[name]) for name in parsed.names})


@lru_cache(maxsize=256)
def _parsed(text: str, what: str, names: tuple[str, ...]) -> Formula:
    return Formula(text, what[0].lower() + what[1:], {}, names)


def metric_functions(metrics: Mapping[str, Any] | None) -> dict[str, Callable[[Config], Any]]:
    """Each metric as a function of a result, which holds the metrics before it."""
    if not isinstance(metrics, Mapping | None):
        raise AutotuneError(f"metrics must be a dict by name, not {metrics!r}.")

    def function(name: str, formula: Any) -> Callable[[Config], Any]:
        if not (callable(formula) or isinstance(formula, str)):
            raise AutotuneError(f"The metric {name} must be text or a function, not {formula!r}.")
        return lambda result: evaluate(f"The metric {name}", formula, result)

    return {name: function(name, formula) for name, formula in (metrics or {}).items()}


def restrictions_of(given: Any, names: Sequence[str]) -> list[Restriction]:
    """Each form that Kernel Tuner takes, as one that a problem takes."""
    if given is None:
        return []
    return [_rule(item, names) for item in (given if isinstance(given, list | tuple) else [given])]


def _rule(item: Any, names: Sequence[str]) -> Restriction:
    if isinstance(item, tuple) and len(item) in (2, 3) and isinstance(item[1], list | tuple):
        for name in item[1]:
            if name not in names:
                raise unknown("parameter in a restriction:", name, names)
        if not isinstance(item[0], str):
            return _by_position(item[0], item[1] or names)
        item = item[0]
    if isinstance(item, str):
        return Condition(item, {}, names).restriction
    if isinstance(item, Constraint):
        return _by_position(item, names)
    if callable(item):
        declared = inspect.signature(item).parameters.values()
        needed = [p.name for p in declared if p.default is p.empty]
        renamed = len(needed) == len(names) > 1 and not set(needed) <= set(names)
        if renamed or any(p.kind == p.VAR_POSITIONAL for p in declared):
            return _by_position(item, names)
    rule: Restriction = item
    return rule


def _by_position(test: Any, names: Sequence[str]) -> Restriction:
    def restriction(_configuration: Config) -> object:
        chosen = {name: _configuration[name] for name in names}
        if isinstance(test, FunctionConstraint):
            return test(list(names), {}, chosen)
        if not isinstance(test, Constraint):
            return test(*chosen.values())
        # Some constraints do their work only as a solver prepares them.
        alone = Problem()
        for name, value in chosen.items():
            alone.addVariable(name, [value])
        alone.addConstraint(deepcopy(test), list(names))
        return alone.getSolution()

    restriction.__name__ = getattr(test, "__name__", type(test).__name__)
    return restriction
