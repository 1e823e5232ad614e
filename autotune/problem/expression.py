"""Expressions in restrictions, launches and sizes. They read as Python, and are never run as it."""

import ast
import math
import operator
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, TypeAlias

from autotune.errors import AutotuneError, unknown

MAX_CHARACTERS = 2000
MAX_DEPTH = 100
MAX_BITS = 1024

Evaluate: TypeAlias = Callable[[Mapping[str, Any]], Any]


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and abs(base) > 1 and base.bit_length() * exponent > MAX_BITS:
        raise OverflowError("the power is too large")
    return base**exponent


def _shift(value: Any, places: Any) -> Any:
    if places > MAX_BITS:
        raise OverflowError("the shift is too large")
    return value << places


_ARITHMETIC: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
    ast.LShift: _shift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}
_COMPARISONS: dict[type[ast.AST], Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, group: item in group,
    ast.NotIn: lambda item, group: item not in group,
}
_UNARY: dict[type[ast.AST], Callable[[Any], Any]] = {
    ast.Not: operator.not_,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "min": min,
    "max": max,
    "ceil": math.ceil,
    "floor": math.floor,
    "log2": math.log2,
    "sqrt": math.sqrt,
}


@dataclass(frozen=True)
class Expr:
    """A checked expression: its syntax tree, the names that it reads, and a function of those."""

    tree: ast.expr
    names: frozenset[str]
    evaluate: Evaluate


def parse(text: str, known: Collection[str], what: str = "restriction") -> Expr:
    """Check an expression over the ``known`` names. ``what`` says in errors what it is."""
    if len(text) > MAX_CHARACTERS:
        raise AutotuneError(f"A {what} is longer than {MAX_CHARACTERS} characters.")
    try:
        builder, tree = Builder(known), syntax_tree(text)
        evaluate = builder.build(tree, 0)
    except AutotuneError as error:
        raise AutotuneError(f"In the {what} {text!r}: {error.cause}", error.remedy) from None
    return Expr(tree, frozenset(builder.names), evaluate)


def split(node: ast.expr) -> tuple[list[ast.expr], Callable[[Any], Any]]:
    """A checked node's operands, and the node as a function of a tuple of their values.

    An exception among those values is raised if the node needs that one.
    """
    operands: list[ast.expr] = []

    class OneLevel(Builder):
        def build(self, node: ast.expr, depth: int) -> Evaluate:
            if not depth:
                return super().build(node, depth)
            operands.append(node)
            return partial(_operand, len(operands) - 1)

    return operands, OneLevel(()).build(node, 0)


def _operand(place: int, values: Any) -> Any:
    if isinstance(values[place], Exception):
        raise values[place]
    return values[place]


def syntax_tree(text: str) -> ast.expr:
    try:
        return ast.parse(f"(\n{text}\n)" if "\n" in text else text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise AutotuneError(
            f"It is not an expression: {getattr(error, 'msg', error)}.",
            "Write it as in Python, with and, or, not and ==.",
        ) from None


class Builder:
    """Turns a tree into a function of its names, and refuses every node that it does not know."""

    remedy = f"Use arithmetic, comparisons and {', '.join(FUNCTIONS)}; or give a function instead."

    def __init__(self, known: Collection[str]) -> None:
        self.known = known
        self.names: set[str] = set()

    def check_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise AutotuneError(f"It is nested more than {MAX_DEPTH} deep.")

    def build(self, node: ast.expr, depth: int) -> Evaluate:
        self.check_depth(depth)

        def built(*nodes: ast.expr) -> list[Evaluate]:
            return [self.build(child, depth + 1) for child in nodes]

        match node:
            case ast.Constant(value=bool() | int() | float() | str() | None as value):
                return lambda _: value
            case ast.Name(id=name):
                if name not in self.known:
                    raise unknown("name", name, self.known)
                self.names.add(name)
                return operator.itemgetter(name)
            case ast.Tuple(elts=items) | ast.List(elts=items) | ast.Set(elts=items):
                parts = built(*items)
                group = {ast.Tuple: tuple, ast.List: list, ast.Set: set}[type(node)]
                return lambda scope: group(part(scope) for part in parts)
            case ast.UnaryOp(op=op, operand=operand):
                unary, (inner,) = _UNARY[type(op)], built(operand)
                return lambda scope: unary(inner(scope))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _ARITHMETIC:
                return _arithmetic(_ARITHMETIC[type(op)], *built(left, right))
            case ast.BoolOp(op=op, values=values):
                return _short_circuit(isinstance(op, ast.Or), built(*values))
            case ast.Compare(ops=ops) if all(type(op) in _COMPARISONS for op in ops):
                tests = [_COMPARISONS[type(op)] for op in ops]
                return _chain(tests, built(node.left, *node.comparators))
            case ast.IfExp(test=test, body=body, orelse=orelse):
                condition, yes, no = built(test, body, orelse)
                return lambda scope: yes(scope) if condition(scope) else no(scope)
            case ast.Call(func=ast.Name(id=name), args=args, keywords=[]) if name in FUNCTIONS:
                function, parts = FUNCTIONS[name], built(*args)
                return lambda scope: function(*(part(scope) for part in parts))
        try:
            words = repr(ast.unparse(node)[:200])
        except (RecursionError, ValueError):
            words = "Part of it"
        raise AutotuneError(f"{words} is not allowed.", self.remedy)


def _arithmetic(apply: Callable[[Any, Any], Any], left: Evaluate, right: Evaluate) -> Evaluate:
    def evaluate(scope: Mapping[str, Any]) -> Any:
        a, b = left(scope), right(scope)
        # Repeating or formatting a string could take any amount of memory.
        if not (isinstance(a, int | float) and isinstance(b, int | float)):
            raise TypeError(f"arithmetic needs numbers, not {a!r} and {b!r}")
        return apply(a, b)

    return evaluate


def _short_circuit(stop_at: bool, parts: list[Evaluate]) -> Evaluate:
    def evaluate(scope: Mapping[str, Any]) -> Any:
        for part in parts:
            if bool(value := part(scope)) == stop_at:
                break
        return value

    return evaluate


def _chain(tests: list[Callable[[Any, Any], Any]], operands: list[Evaluate]) -> Evaluate:
    def evaluate(scope: Mapping[str, Any]) -> bool:
        pairs = pairwise(operand(scope) for operand in operands)
        return all(test(*pair) for test, pair in zip(tests, pairs, strict=True))

    return evaluate
