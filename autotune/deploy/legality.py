"""Whether a configuration may run at a size on a device, with its problem or without."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from autotune.deploy.index import Query, ResultIndex
from autotune.deploy.summary import SweepSummary
from autotune.errors import AutotuneError
from autotune.problem.case import PRECISIONS, Case, Limits
from autotune.problem.config import Config, Value
from autotune.problem.expression import Expr, parse
from autotune.problem.planner import Planner


class Rules(Protocol):
    def admit(self, config: Config) -> dict[str, Value] | None:
        """The configuration in the problem's own terms, or None if it is not legal."""

    def defaults(self) -> Sequence[Config]:
        """The configurations to fall back on, best first. They need not be legal."""

    def pinned(self) -> frozenset[str]:
        """The names that a restriction looks at."""

    def values(self) -> Mapping[str, Sequence[Value]]:
        """The value lists of this case, if they are known."""


def rules_for(index: ResultIndex, query: Query, limits: Limits) -> Rules:
    if index.problem:
        return _ProblemRules(planner_for(index, query, limits))
    return _StoredRules(index.sweeps, query, limits)


def planner_for(index: ResultIndex, query: Query, limits: Limits) -> Planner:
    assert index.problem
    case = index.problem.case(
        size=query.size,
        precision=query.precision,
        layout=query.layout,
        files=index.files,
        limits=limits,
    )
    return Planner(index.problem, case)


class _ProblemRules:
    """Admits exactly the configurations that a sweep of this case would try."""

    def __init__(self, planner: Planner) -> None:
        self._planner = planner
        self._space = planner.space

    def admit(self, config: Config) -> dict[str, Value] | None:
        if config.keys() < self._space.parameters.keys():
            config = {**self.defaults()[0], **config}
        admitted = {}
        for name, values in self._space.parameters.items():
            if config.get(name) not in values:
                return None
            admitted[name] = values[values.index(config[name])]
        return None if self._space.broken_by(admitted) else admitted

    def defaults(self) -> Sequence[Config]:
        try:
            return [self._planner.space.default]
        except AutotuneError:
            # The declared default does not fit this case, though something else may.
            planner = Planner(replace(self._planner.problem, default=None), self._planner.case)
            return [planner.space.default]

    def pinned(self) -> frozenset[str]:
        return frozenset(name for rule in self._space.restrictions for name in rule.names)

    def values(self) -> Mapping[str, Sequence[Value]]:
        return self._space.parameters


class _StoredRules:
    """Checks what results alone can tell: stored restrictions, and the limits on a block."""

    def __init__(self, sweeps: Sequence[SweepSummary], query: Query, limits: Limits) -> None:
        self._limits = limits
        self._sweeps = [e for e in sweeps if not e.foreign]
        headers = [e.provenance for e in sweeps if e.provenance]
        self._facts: Mapping[str, Any] = {}
        if query.precision in PRECISIONS:
            case = Case(**vars(query), files={}, limits=limits)
            self._facts = case.facts()
        known = [*self._facts, *(name for e in self._sweeps for name in e.names)]
        self._rules: list[Expr] = []
        for text in dict.fromkeys(text for header in headers for text in header.restrictions):
            try:
                self._rules.append(parse(text, known))
            except AutotuneError:
                continue  # It names a function, which only the problem has.

    def admit(self, config: Config) -> dict[str, Value] | None:
        lower = {name.lower(): value for name, value in config.items()}
        given = (lower.get(f"block_size_{axis}", 1) for axis in "xyz")
        block = [extent if isinstance(extent, int) else 1 for extent in given]
        if math.prod(block) > self._limits.max_threads or block[2] > self._limits.max_block[2]:
            return None
        scope = {**self._facts, **config}
        try:
            holds = all(r.evaluate(scope) for r in self._rules if r.names <= scope.keys())
        except (ArithmeticError, TypeError, ValueError):
            return None
        return dict(config) if holds else None

    def defaults(self) -> Sequence[Config]:
        return [e.default for e in sorted(self._sweeps, key=lambda e: e.file) if e.default]

    def pinned(self) -> frozenset[str]:
        return frozenset(name for rule in self._rules for name in rule.names)

    def values(self) -> Mapping[str, Sequence[Value]]:
        return {}
