"""Testing a rule on many configurations at once, with Python's own arithmetic.

A column holds its distinct values, and for each row the place of its value among them. Python is
called once for each distinct combination of operands, and NumPy spreads the answers over the rows.
"""

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from autotune.problem.expression import split
from autotune.problem.restrictions import DeviceLimit, Rule

Mask: TypeAlias = NDArray[np.bool_]
Bounds: TypeAlias = tuple[Any, Any]

_DENSE_CODES = 2**22
_ROUNDING = 1e-9


class Column(NamedTuple):
    """Row i has ``values[places[i]]``. An exception stands for a value that could not be had."""

    values: Sequence[Any]
    places: NDArray[np.integer[Any]]


class RuleOutcome(NamedTuple):
    """The rows that a rule does not fail, and those where it raises. If ``final``, it is done."""

    passed: Mask
    raised: Mask
    final: bool


@dataclass(frozen=True)
class Batch:
    """``count`` configurations, in which the parameters that have no column are still open."""

    parameters: Mapping[str, Sequence[Any]]
    columns: Mapping[str, Column]
    count: int

    def test(self, rule: Rule) -> RuleOutcome:
        """Apply a rule as far as the open parameters allow."""
        passed, raised = np.ones(self.count, bool), np.zeros(self.count, bool)
        waits = not rule.names.isdisjoint(self.parameters.keys() - self.columns.keys())
        if not self.count or (
            waits and isinstance(rule, DeviceLimit)
        ):  # It comes after all others.
            return RuleOutcome(passed, raised, final=not waits)
        if waits and rule.tree:
            with np.errstate(all="ignore"):
                return RuleOutcome(passed & self._may_hold(rule.tree, rule), raised, final=False)
        if (column := self._column(rule.tree, rule) if rule.tree else self._calls(rule)) is None:
            return RuleOutcome(passed, raised, final=False)
        passed = np.array([*map(bool, column.values)])[column.places]
        raised = np.array([isinstance(value, Exception) for value in column.values])[column.places]
        return RuleOutcome(passed, raised, final=True)

    def _may_hold(self, node: ast.expr, rule: Rule) -> Mask | bool:
        """False where no values of the open parameters could help, judging by sums and products."""
        match node:
            case ast.BoolOp(op=junction, values=parts):
                masks = np.broadcast_arrays(*(self._may_hold(part, rule) for part in parts))
                return np.asarray(
                    (np.all if isinstance(junction, ast.And) else np.any)(masks, axis=0)
                )
            case ast.Compare(left=left, ops=ops, comparators=others):
                hopeless: Any = False
                bounds = [self._bounds(operand, rule) for operand in (left, *others)]
                for op, (a, b) in zip(ops, pairwise(bounds), strict=True):
                    if isinstance(op, ast.Lt | ast.LtE | ast.Eq):
                        hopeless = hopeless | (a[0] > b[1] + _ROUNDING * abs(b[1]))
                    if isinstance(op, ast.Gt | ast.GtE | ast.Eq):
                        hopeless = hopeless | (b[0] > a[1] + _ROUNDING * abs(a[1]))
                return np.asarray(np.logical_not(hopeless))
        return True

    def _bounds(self, node: ast.expr, rule: Rule) -> Bounds:
        """The least and the most that each row can give. NaN is for unknown."""
        names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
        if not names & (self.parameters.keys() - self.columns.keys()):
            values, places = self._column(node, rule)
            exact = _floats(values)[places]
            return exact, exact
        match node:
            case ast.Name(id=name):
                return _floats(self.parameters[name]).min(), _floats(self.parameters[name]).max()
            case ast.BinOp(left=left, op=ast.Add() | ast.Mult() as op, right=right):
                combine = np.add if isinstance(op, ast.Add) else np.multiply
                a, b = self._bounds(left, rule), self._bounds(right, rule)
                corners = np.broadcast_arrays(*(combine(x, y) for x in a for y in b))
                return np.min(corners, axis=0), np.max(corners, axis=0)
        return math.nan, math.nan

    def _column(self, node: ast.expr, rule: Rule) -> Column:
        if isinstance(node, ast.Name):
            if node.id in self.parameters:
                return self.columns[node.id]
            return Column([rule.facts[node.id]], np.zeros(self.count, np.uint8))
        operands, combine = split(node)
        columns = [self._column(operand, rule) for operand in operands]
        values, places = self._apply(combine, columns)
        # Equal results become one value, which keeps the tables of later operations small.
        spellings = [*map(repr, values)]
        distinct = dict(zip(spellings, values, strict=True))
        place_of = {spelling: place for place, spelling in enumerate(distinct)}
        merged = np.array([place_of[spelling] for spelling in spellings], np.intp)
        return Column([*distinct.values()], merged[places])

    def _calls(self, rule: Rule) -> Column | None:
        """None if it needs an open parameter. One that takes a mapping shows which as it runs."""
        known = [name for name in self.parameters if name in rule.names]
        names = [] if rule.takes_mapping else known

        scope = _Scope(rule.facts, known)
        partial_scope = _PartialScope(scope)  # type: ignore[abstract]
        function, update = rule.evaluate, scope.update

        # These two run for every distinct row, where even a keyword for zip costs a tenth.
        def with_all(values: Sequence[Any]) -> bool:
            update(zip(names, values))  # noqa: B905
            return bool(function(scope.copy()))

        def with_some(values: Sequence[Any]) -> bool:
            update(zip(names, values))  # noqa: B905
            try:
                holds = bool(function(partial_scope))
            except Exception:  # It may want a real dict.
                scope.need_all()
            return scope.need_all() if scope.missed else holds  # A bare except may hide a miss.

        while self.columns.keys() >= set(names):
            try:
                evaluate = with_all if names == known else with_some
                values, places = self._apply(evaluate, [self.columns[name] for name in names])
            except _Unread as unread:
                names = [name for name in known if name in names or name in unread.args]
                scope.missed = False
            else:
                distinct = {value: place for place, value in enumerate(dict.fromkeys(values))}
                return Column([*distinct], np.array([*map(distinct.get, values)], np.intp)[places])
        return None

    def _apply(self, function: Callable[[Any], Any], columns: Sequence[Column]) -> Column:
        codes, span = np.zeros(self.count, np.intp), 1
        for values, places in columns:
            if span * len(values) > 2**62:
                codes, span = np.unique(codes, return_inverse=True)[1], self.count
            if len(values) > 1:
                codes, span = codes * len(values) + places, span * len(values)
        if span <= min(_DENSE_CODES, 16 * self.count):  # Marking is quicker than sorting.
            table = np.full(span, -1)
            table[codes] = np.arange(self.count)
            rows, codes = table[table >= 0], (np.cumsum(table >= 0) - 1)[codes]
        else:
            _, rows, codes = np.unique(codes, return_index=True, return_inverse=True)
        operands = [
            np.fromiter(values, object)[places[rows]].tolist() for values, places in columns
        ]
        results = []
        for values in zip(*operands, strict=True) if columns else [()]:
            try:
                results.append(function(values))
            except Exception as error:
                results.append(error.with_traceback(None))
        return Column(results, codes)


def _floats(values: Sequence[Any]) -> NDArray[np.float64]:
    return np.array(
        [v if isinstance(v, int | float) and abs(v) < 2**53 else math.nan for v in values], "d"
    )


class _Unread(BaseException):
    """A function wants these parameters too. No Exception, so that it is seldom swallowed."""


class _Scope(dict[str, Any]):
    def __init__(self, facts: Mapping[str, Any], parameters: Sequence[str]) -> None:
        super().__init__(facts)
        self.parameters, self.missed = parameters, False

    def __missing__(self, name: str) -> NoReturn:
        self.missed |= name in self.parameters
        raise _Unread(name) if name in self.parameters else KeyError(name)

    def need_all(self) -> NoReturn:
        self.missed = True
        raise _Unread(*self.parameters)


class _PartialScope(Mapping[str, Any]):
    """A view of a scope through which no parameter can be missed unnoticed, as by get()."""

    # As slots, these are the scope's own methods, with no Python call in between.
    __slots__ = ("__getitem__", "__iter__", "__len__", "__repr__")
    __class__ = dict  # type: ignore[assignment]  # for isinstance

    def __init__(self, scope: _Scope) -> None:
        for name in self.__slots__:
            setattr(self, name, scope.__getitem__ if name == "__getitem__" else scope.need_all)
