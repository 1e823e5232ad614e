"""A problem's formulas as C++, and which entries of the size its Python functions read instead."""

import ast
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

from autotune.errors import AutotuneError
from autotune.problem.arguments import Scratch
from autotune.problem.callbacks import call
from autotune.problem.config import Config
from autotune.problem.expression import Builder, parse
from autotune.problem.planner import Planner

# All values are doubles. Those hold every count exactly, and a result out of range stays so.
_BITS = "double(whole({}) %s whole({}))"
_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "({} + {})",
    ast.Sub: "({} - {})",
    ast.Mult: "({} * {})",
    ast.Div: "({} / {})",
    ast.FloorDiv: "floor({} / {})",
    ast.Mod: "({0} - {1} * floor({0} / {1}))",
    ast.Pow: "pow({}, {})",
    ast.LShift: "({} * exp2({}))",
    ast.RShift: "floor({} / exp2({}))",
    ast.BitAnd: _BITS % "&",
    ast.BitOr: _BITS % "|",
    ast.BitXor: _BITS % "^",
    ast.And: "({0} ? {1} : {0})",
    ast.Or: "({0} ? {0} : {1})",
    ast.Not: "double(!{})",
    ast.USub: "(-{})",
    ast.UAdd: "{}",
    ast.Invert: "(-{} - 1)",
    ast.Eq: "{} == {}",
    ast.NotEq: "{} != {}",
    ast.Lt: "{} < {}",
    ast.LtE: "{} <= {}",
    ast.Gt: "{} > {}",
    ast.GtE: "{} >= {}",
}
_GROUPS = (ast.Tuple, ast.List, ast.Set)


@dataclass(frozen=True)
class Printer:
    """``variables`` have C++ text by name, and all else is worked out from the ``constants``.

    ``parts`` have the text for whole parts of a formula, by their ``ast.dump``.
    """

    constants: Mapping[str, Any]
    variables: Mapping[str, str]
    parts: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, formula: object) -> str:
        """A formula or a number as a C++ expression of type double."""
        if not isinstance(formula, str):
            return _number(formula)
        try:
            return self._text(self._tree(formula))
        except TypeError:
            raise AutotuneError(
                f"The formula {formula!r} cannot be written in C++: text depends on the size.",
                "Give a function in its place, and export each size with --size.",
            ) from None

    def replacing(self, formula: str, text: str) -> "Printer":
        return replace(self, parts={**self.parts, ast.dump(self._tree(formula)): text})

    def _tree(self, formula: str) -> ast.expr:
        return parse(formula, [*self.constants, *self.variables], "formula").tree

    def _varies(self, node: ast.expr) -> bool:
        return any(
            (isinstance(part, ast.Name) and part.id in self.variables)
            or (self.parts and ast.dump(part) in self.parts)
            for part in ast.walk(node)
        )

    def _value(self, node: ast.expr) -> Any:
        try:
            return Builder(self.constants).build(node, 0)(self.constants)
        except (ArithmeticError, ValueError):  # Perhaps in a branch that is never taken.
            return math.nan

    def _text(self, node: ast.expr) -> str:
        if not self._varies(node):
            return _number(self._value(node))
        if text := self.parts.get(ast.dump(node)):
            return text
        match node:
            case ast.Name(id=name):
                return self.variables[name]
            case ast.UnaryOp(op=op, operand=operand):
                return _OPERATORS[type(op)].format(self._text(operand))
            case ast.BinOp(left=left, op=op, right=right):
                return _OPERATORS[type(op)].format(self._text(left), self._text(right))
            case ast.BoolOp(op=op, values=[first, *rest]):
                others = ast.BoolOp(op, rest) if rest[1:] else rest[0]
                return _OPERATORS[type(op)].format(self._text(first), self._text(others))
            case ast.IfExp(test=test, body=yes, orelse=no) if not self._varies(test):
                return self._text(yes if self._value(test) else no)
            case ast.IfExp(test=test, body=yes, orelse=no):
                return "({} ? {} : {})".format(*map(self._text, (test, yes, no)))
            case ast.Compare(left=left, ops=ops, comparators=others):
                pairs = zip(ops, pairwise([left, *others]), strict=True)
                return f"double({' && '.join(self._test(op, *pair) for op, pair in pairs)})"
            case ast.Call(func=ast.Name(id="min" | "max" as name), args=parts):
                items = parts[0].elts if isinstance(parts[0], _GROUPS) else parts
                return f"std::{name}({{{', '.join(map(self._text, items))}}})"
            case ast.Call(func=ast.Name(id=name), args=[part]):
                return f"{'fabs' if name == 'abs' else name}({self._text(part)})"
        raise TypeError

    def _test(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> str:
        if not isinstance(op, ast.In | ast.NotIn):
            return _OPERATORS[type(op)].format(self._text(left), self._text(right))
        if not isinstance(right, _GROUPS):
            raise TypeError
        among = " || ".join(self._test(ast.Eq(), left, item) for item in right.elts) or "false"
        return f"{'!' * isinstance(op, ast.NotIn)}({among})"


def _number(value: Any) -> str:
    if isinstance(value, str):
        raise TypeError
    number = float(value)
    return (
        "double(NAN)"
        if not math.isfinite(number)
        else f"({number!r})"
        if number < 0
        else repr(number)
    )


def sizes_read(planner: Planner, config: Config, *functions: str) -> set[str]:
    """The entries of the size that these of the problem's functions look at."""
    size = _Watched(planner.case.size)
    case = replace(planner.case, size=size)
    for name in functions:
        if callable(function := getattr(planner.problem, name)):
            more = () if name in ("parameters", "arguments") else (config,)
            answer = call(f"{name}()", function, case, *more)
            for argument in answer.values() if name == "arguments" else ():
                if isinstance(argument, Scratch) and callable(argument.shape):
                    call("A scratch array's shape", argument.shape, config)
    return size.read


class _Watched(Mapping[str, int]):
    def __init__(self, size: Mapping[str, int]) -> None:
        self.read: set[str] = set()
        self._size = size

    def __getitem__(self, name: str) -> int:
        value = self._size[name]
        self.read.add(name)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._size)

    def __len__(self) -> int:
        return len(self._size)
