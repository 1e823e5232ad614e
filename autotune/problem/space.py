"""The configurations that pass a problem's restrictions and fit the device."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from autotune.errors import AutotuneError, unknown
from autotune.problem.callbacks import call
from autotune.problem.config import Config, Value, config_key, describe
from autotune.problem.definition import Parameters, Restriction
from autotune.problem.plan import Planner
from autotune.problem.restrictions import Rule, culprit, passing, rule_for

MAX_PRODUCT = 100_000_000
MAX_CONFIGURATIONS = 1_000_000

# An entry of a cache file holds these beside the parameters.
_RESERVED = frozenset(
    {"time", "times", "timestamp", "autotune", "__error__"}
    | {
        f"{stage}_time"
        for stage in ("compile", "verification", "benchmark", "strategy", "framework")
    }
)


@dataclass(frozen=True)
class Space:
    """``points`` are the valid configurations' values, in the order of ``parameters``."""

    parameters: Mapping[str, tuple[Value, ...]]
    points: Sequence[tuple[Value, ...]]
    default: Config
    restrictions: tuple[str, ...]

    def config(self, point: Iterable[Value]) -> dict[str, Value]:
        return dict(zip(self.parameters, point, strict=True))


def build_space(planner: Planner) -> Space:
    problem, facts = planner.problem, planner.case.facts()
    parameters, rules = declared_space(planner)

    points = []
    exceeded: Counter[str] = Counter()
    for config in passing(parameters, facts, rules):
        if limit := exceeded_limit(planner, config):
            exceeded[limit] += 1
        else:
            points.append(tuple(config.values()))
        if len(points) > MAX_CONFIGURATIONS:
            raise AutotuneError(
                f"{problem.name} has more than {MAX_CONFIGURATIONS:,} valid configurations.",
                "Shorten the value lists, or add restrictions.",
            )
    if not points:
        cause = " or ".join(exceeded) or f"the restriction {culprit(parameters, facts, rules)!r}"
        raise AutotuneError(
            f"No configuration of {problem.name} is left: the last ones break {cause}.",
            "Loosen it, or widen the value lists.",
        )
    if len({config_key(point) for point in points}) < len(points):
        raise AutotuneError("Values with commas give two configurations the same cache key.")
    default = _default(planner, parameters, rules) or dict(zip(parameters, points[0], strict=True))
    return Space(parameters, points, default, tuple(rule.label for rule in rules))


def restricted(
    parameters: Mapping[str, Sequence[Any]], restrictions: Sequence[Restriction]
) -> list[tuple[Any, ...]]:
    """The combinations that pass, for value lists that come with no problem."""
    rules = [rule_for(item, list(parameters)) for item in restrictions]
    kept = islice(passing(parameters, {}, rules), MAX_CONFIGURATIONS + 1)
    points = [tuple(config.values()) for config in kept]
    if len(points) > MAX_CONFIGURATIONS:
        raise AutotuneError(
            f"More than {MAX_CONFIGURATIONS:,} configurations are valid.",
            "Shorten the value lists, or add restrictions.",
        )
    if not points:
        raise AutotuneError(
            "No configuration is left: the last ones break the restriction "
            f"{culprit(parameters, {}, rules)!r}.",
            "Loosen it, or widen the value lists.",
        )
    return points


def choose_config(planner: Planner, text: str | None) -> dict[str, Value]:
    """The default configuration, changed as ``a=1,b=2`` says.

    Restrictions hold, since a kernel may rely on them. The device's limits are left to the caller,
    who may want to explain them.
    """
    parameters, rules = declared_space(planner)
    config = dict(_default(planner, parameters, rules) or build_space(planner).default)
    for item in re.split(r",(?=\s*\w+\s*=)", (text or "").strip(" ,")) if text else []:
        name, equals, word = (part.strip() for part in item.partition("="))
        if not equals:
            raise AutotuneError(f"--config cannot read {item!r}.", "Write it as a=1,b=2.")
        if name not in parameters:
            raise unknown("parameter", name, parameters)
        spellings = {str(value): value for value in parameters[name]}
        if word not in spellings:
            raise unknown(f"value of {name}:", word, spellings)
        config[name] = spellings[word]
    if broken := broken_rule(planner, rules, config):
        raise AutotuneError(f"The configuration ({describe(config)}) breaks {broken}.")
    return config


def idle_parameters(planner: Planner, space: Space) -> list[str]:
    """Those that change neither source nor launch, in a sample of the space: most likely typos."""
    valid, idle = set(space.points), []
    sample = space.points[:: 1 + len(space.points) // 50]
    for i, (name, values) in enumerate(space.parameters.items()):
        moved = ((point, (*point[:i], v, *point[i + 1 :])) for point in sample for v in values[:8])
        pairs = [pair for pair in moved if pair[0] != pair[1] and pair[1] in valid]
        digests = ({planner.plan(space.config(point)).digest for point in pair} for pair in pairs)
        if pairs and all(len(both) == 1 for both in digests):
            idle.append(name)
    return idle


def declared_space(planner: Planner) -> tuple[dict[str, tuple[Value, ...]], list[Rule]]:
    case, declared = planner.case, planner.problem.parameters
    parameters = _checked_parameters(
        call("parameters()", declared, case) if callable(declared) else declared, case.size
    )
    known = [*parameters, *case.facts()]
    return parameters, [rule_for(item, known) for item in planner.problem.restrictions]


def broken_rule(planner: Planner, rules: Sequence[Rule], config: Config) -> str | None:
    scope = {**planner.case.facts(), **config}
    return next(
        (f"the restriction {rule.label!r}" for rule in rules if not rule.holds(scope)), None
    )


def exceeded_limit(planner: Planner, config: Config) -> str | None:
    limits = planner.case.limits
    return next(filter(None, (step.exceeds(limits) for step in planner.steps(config))), None)


def _default(
    planner: Planner, parameters: Mapping[str, Sequence[Value]], rules: Sequence[Rule]
) -> Config | None:
    """The declared default. A parameter that it leaves out takes its first value."""
    declared = planner.problem.default
    if declared is None:
        return None
    given = call("default()", declared, planner.case) if callable(declared) else declared
    if not isinstance(given, Mapping):
        raise AutotuneError(f"The default configuration must be a dict by name, not {given!r}.")
    config = {name: values[0] for name, values in parameters.items()}
    for name, value in given.items():
        if name not in parameters:
            raise unknown("parameter in the default configuration:", name, parameters)
        if value not in parameters[name]:
            raise AutotuneError(
                f"The default configuration has {name}={value!r}, which is not among its values.",
                "Add the value, or change the default.",
            )
        config[name] = parameters[name][parameters[name].index(value)]
    if broken := broken_rule(planner, rules, config) or exceeded_limit(planner, config):
        raise AutotuneError(f"The default configuration ({describe(config)}) breaks {broken}.")
    return config


def _checked_parameters(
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
    if (product := math.prod(map(len, parameters.values()))) > MAX_PRODUCT:
        raise AutotuneError(
            f"The value lists combine in {product:,} ways; the limit is {MAX_PRODUCT:,}.",
            "Shorten them.",
        )
    return parameters
