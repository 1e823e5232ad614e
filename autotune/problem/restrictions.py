"""Restrictions, given as text or as functions, as rules over a configuration."""

import ast
import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from autotune.errors import AutotuneError, unknown
from autotune.problem.callbacks import explain
from autotune.problem.config import Config, describe
from autotune.problem.expression import parse

Restriction: TypeAlias = str | Callable[..., object]


@dataclass(frozen=True, eq=False)
class Rule:
    """A test of a configuration, which also sees the ``facts``.

    It reads ``names`` at most; one that ``takes_mapping`` may read far fewer. ``tree`` is its text,
    parsed.
    """

    label: str
    names: frozenset[str]
    evaluate: Callable[[Mapping[str, Any]], object]
    facts: Mapping[str, Any] = field(default_factory=dict)
    tree: ast.expr | None = None
    takes_mapping: bool = False

    def broken_by(self, config: Config) -> str | None:
        """What the configuration breaks, in words; None if the rule holds."""
        scope = {**self.facts, **config}
        try:
            return None if self.evaluate(scope) else f"the restriction {self.label!r}"
        except Exception as error:
            used = describe({name: value for name, value in scope.items() if name in self.names})
            raise AutotuneError(
                f"The restriction {self.label!r} raised {explain(error)} at {used}."
            ) from error


class DeviceLimit(Rule):
    """The rule that a configuration fits the device. ``exceeded`` names a limit that it breaks."""

    _exceeded: Callable[[Config], str | None]

    def __init__(self, exceeded: Callable[[Config], str | None], names: Collection[str]) -> None:
        super().__init__("", frozenset(names), lambda c: not exceeded(c), takes_mapping=True)
        self._exceeded = exceeded

    def broken_by(self, config: Config) -> str | None:
        return self._exceeded(config)


def rule_for(
    restriction: Restriction, parameters: Collection[str], facts: Mapping[str, Any]
) -> Rule:
    """A function takes parameters and facts by name, or all of them as one mapping."""
    known = [*parameters, *facts]
    if isinstance(restriction, str):
        expr = parse(restriction, known)
        return Rule(restriction, expr.names, expr.evaluate, facts, expr.tree)
    if not callable(restriction):
        raise AutotuneError(f"A restriction must be text or a function, not {restriction!r}.")
    signature = inspect.signature(restriction).parameters.values()
    names = [p.name for p in signature if p.default is p.empty or p.name in known]
    label = f"{getattr(restriction, '__name__', 'function')}({', '.join(names)})"
    if code := getattr(restriction, "__code__", None):
        label += f", line {code.co_firstlineno}"
    if len(names) == 1 and names[0] not in known:
        return Rule(label, frozenset(known), restriction, facts, takes_mapping=True)
    for name in names:
        if name not in known:
            raise unknown(f"argument of the restriction {label}:", name, known)
    return Rule(
        label, frozenset(names), lambda scope: restriction(**{n: scope[n] for n in names}), facts
    )
