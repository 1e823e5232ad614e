"""Restrictions, as text or as functions, and the combinations of values that pass them."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from autotune.errors import AutotuneError, unknown
from autotune.problem.callbacks import explain
from autotune.problem.config import Value, describe
from autotune.problem.definition import Restriction
from autotune.problem.expression import parse

_MISSPELT = (
    "The restriction {!r} compares its argument with a value. That argument is no parameter's "
    "name, and so holds them all as a dict."
)


@dataclass(frozen=True)
class Rule:
    label: str
    names: frozenset[str]
    evaluate: Callable[[Mapping[str, Any]], object]

    def holds(self, scope: Mapping[str, Any]) -> bool:
        try:
            return bool(self.evaluate(scope))
        except Exception as error:
            used = describe({name: value for name, value in scope.items() if name in self.names})
            raise AutotuneError(
                f"The restriction {self.label!r} raised {explain(error)} at {used}."
            ) from error


class _Everything(dict[str, Any]):
    """What a function gets for a lone argument that names nothing, which may be a misspelling."""

    def __init__(self, scope: Mapping[str, Any], label: str) -> None:
        super().__init__(scope)
        self.label = label

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Value):
            warnings.warn(_MISSPELT.format(self.label), stacklevel=2)
        return super().__eq__(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


def rule_for(restriction: Restriction, known: Sequence[str]) -> Rule:
    if isinstance(restriction, str):
        expression = parse(restriction, known)
        return Rule(restriction, expression.names, expression.evaluate)
    if not callable(restriction):
        raise AutotuneError(f"A restriction must be text or a function, not {restriction!r}.")
    signature = inspect.signature(restriction).parameters.values()
    names = [p.name for p in signature if p.default is p.empty or p.name in known]
    label = f"{getattr(restriction, '__name__', 'function')}({', '.join(names)})"
    if code := getattr(restriction, "__code__", None):
        label += f", line {code.co_firstlineno}"
    if len(names) == 1 and names[0] not in known:
        return Rule(label, frozenset(known), lambda scope: restriction(_Everything(scope, label)))
    for name in names:
        if name not in known:
            raise unknown(f"argument of the restriction {label}:", name, known)
    return Rule(label, frozenset(names), lambda scope: restriction(**{n: scope[n] for n in names}))


def passing(
    parameters: Mapping[str, Sequence[Value]], facts: Mapping[str, Any], rules: Sequence[Rule]
) -> Iterator[dict[str, Value]]:
    """Walk the product depth first, applying each rule as soon as its names have values."""
    names = list(parameters)
    due: list[list[Rule]] = [[] for _ in range(len(names) + 1)]
    for rule in rules:
        due[max((i + 1 for i, name in enumerate(names) if name in rule.names), default=0)].append(
            rule
        )
    scope = dict(facts)

    def walk(depth: int, raised: bool) -> Iterator[dict[str, Value]]:
        try:
            if not all(rule.holds(scope) for rule in due[depth]):
                return
        except AutotuneError:
            raised = True  # It may be guarded by an earlier rule that is not yet due.
        if depth == len(names):
            if not raised or all(rule.holds(scope) for rule in rules):
                yield {name: scope[name] for name in names}
            return
        for value in parameters[names[depth]]:
            scope[names[depth]] = value
            yield from walk(depth + 1, raised)

    return walk(0, raised=False)


def culprit(
    parameters: Mapping[str, Sequence[Value]], facts: Mapping[str, Any], rules: Sequence[Rule]
) -> str:
    """The first restriction that, together with those before it, leaves nothing."""
    for count, rule in enumerate(rules[:-1], start=1):
        try:
            if next(passing(parameters, facts, rules[:count]), None) is None:
                return rule.label
        except AutotuneError:
            continue  # It relies on a later restriction to keep some values away.
    return rules[-1].label
