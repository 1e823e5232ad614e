"""Whether a configuration may run at a size on a device, with its problem or without."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from autotune.deploy.index import Query, ResultIndex
from autotune.deploy.summary import SweepSummary
from autotune.errors import AutotuneError
from autotune.problem.case import PRECISIONS, Case, Limits, computed_in
from autotune.problem.config import Config, Value
from autotune.problem.restrictions import rule_for
from autotune.problem.space import Space


class Rules(Protocol):
    """``space`` has the restrictions and, where they are known, the value lists."""

    space: Space

    def admit(self, config: Config) -> dict[str, Value] | None:
        """The configuration in the problem's own terms, or None if it is not legal."""

    def defaults(self) -> Sequence[Config]:
        """The configurations to fall back on, best first. They need not be legal."""


def rules_for(index: ResultIndex, query: Query, limits: Limits) -> Rules:
    if index.problem:
        return _ProblemRules(index.planner(query, limits).space)
    return _StoredRules(index.distinct_headers, query, limits)


@dataclass
class _ProblemRules:
    """Admits exactly the configurations that a sweep of this case would try."""

    space: Space

    def admit(self, config: Config) -> dict[str, Value] | None:
        if config.keys() < self.space.parameters.keys():
            config = {**self.defaults()[0], **config}
        admitted = {}
        for name, values in self.space.parameters.items():
            if config.get(name) not in values:
                return None
            admitted[name] = values[values.index(config[name])]
        return None if self.space.broken_by(admitted) else admitted

    def defaults(self) -> Sequence[Config]:
        try:
            return [self.space.default]
        except AutotuneError:
            # The declared default does not fit this case, though something else may.
            return [Space(self.space.parameters, self.space.rules).default]


class _StoredRules:
    """Checks what results alone can tell: stored restrictions, and the limits on a block."""

    def __init__(self, sweeps: Sequence[SweepSummary], query: Query, limits: Limits) -> None:
        self._limits = limits
        self._sweeps = sweeps
        facts = {}
        if computed_in(query.precision or "") in PRECISIONS:
            facts = Case(**vars(query), files={}, limits=limits).facts()
        names = [name for e in self._sweeps for name in e.names]
        rules = []
        for text in dict.fromkeys(text for e in sweeps for text in e.restrictions):
            with suppress(AutotuneError):  # It names a function, which only the problem has.
                rules.append(rule_for(text, names, facts))
        self.space = Space({}, rules)

    def admit(self, config: Config) -> dict[str, Value] | None:
        lower = {name.lower(): value for name, value in config.items()}
        given = (lower.get(f"block_size_{axis}", 1) for axis in "xyz")
        block = [extent if isinstance(extent, int) else 1 for extent in given]
        if math.prod(block) > self._limits.max_threads or block[2] > self._limits.max_block[2]:
            return None
        rules = [rule for rule in self.space.rules if rule.names <= {*rule.facts, *config}]
        try:
            return None if self.space.broken_by(config, rules) else dict(config)
        except AutotuneError:
            return None

    def defaults(self) -> Sequence[Config]:
        return [e.default for e in self._sweeps if e.default]
