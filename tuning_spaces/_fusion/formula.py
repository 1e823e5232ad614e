"""The right-hand side of an assignment. It reads as Python does, and is never run as Python."""

import ast
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from autotune import AutotuneError

MOST_DEPTH = 150

# Each operation's spelling in C++, and what NumPy does for it.
OPERATIONS: dict[str, tuple[str, Callable[..., Any]]] = {
    "Add": ("({} + {})", np.add),
    "Sub": ("({} - {})", np.subtract),
    "Mult": ("({} * {})", np.multiply),
    "Div": ("({} / {})", np.divide),
    "Pow": ("pow({}, {})", np.power),
    "USub": ("(-{})", np.negative),
    "UAdd": ("(+{})", np.positive),
    "Lt": ("({} < {})", np.less),
    "LtE": ("({} <= {})", np.less_equal),
    "Gt": ("({} > {})", np.greater),
    "GtE": ("({} >= {})", np.greater_equal),
    "Eq": ("({} == {})", np.equal),
    "NotEq": ("({} != {})", np.not_equal),
    "And": ("({} && {})", np.logical_and),
    "Or": ("({} || {})", np.logical_or),
    "Not": ("(!{})", np.logical_not),
    "where": ("({} ? {} : {})", np.where),
    "square": ("fused::square({})", np.square),
    "abs": ("fabs({})", np.abs),
    "min": ("fmin({}, {})", np.fmin),
    "max": ("fmax({}, {})", np.fmax),
    **{
        name: (f"{name}({{}})", getattr(np, name))
        for name in ("sqrt", "exp", "log", "sin", "cos", "tanh")
    },
}
FUNCTIONS = ("abs", "sqrt", "exp", "log", "sin", "cos", "tanh", "min", "max", "where")


@dataclass(frozen=True)
class Operation:
    name: str
    operands: tuple["Formula", ...]


Formula = Operation | str | float  # the last two are a field's name and a constant


def number(node: ast.expr, depth: int = 0) -> Formula:
    """Check a parsed expression that must give a number."""
    if depth > MOST_DEPTH:
        raise AutotuneError(f"It is nested more than {MOST_DEPTH} deep.", "Split it up.")

    def of(name: str, *nodes: ast.expr) -> Operation:
        return Operation(name, tuple(number(child, depth + 1) for child in nodes))

    match node:
        case ast.Name(id=name):
            return name
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            if not abs(value) <= 1e308:
                raise AutotuneError("It has a number that is too large.")
            return float(value)
        case ast.BinOp(left=left, op=ast.Pow(), right=ast.Constant(value=2)):
            return of("square", left)
        case ast.BinOp(left=left, op=op, right=right) if type(op).__name__ in OPERATIONS:
            return of(type(op).__name__, left, right)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as op, operand=operand):
            return of(type(op).__name__, operand)
        case ast.IfExp(test, yes, no) | ast.Call(ast.Name(id="where"), [test, yes, no], []):
            return Operation("where", (_condition(test, depth + 1), *of("", yes, no).operands))
        case ast.Call(ast.Name(id="min" | "max" as name), [_, _, *more] as args, []):
            return _chained(name, [number(child, depth + 1 + len(more)) for child in args])
        case ast.Call(ast.Name(id=name), [operand], []) if name in FUNCTIONS[:-3]:
            return of(name, operand)
        case ast.Subscript():
            raise AutotuneError(
                f"{ast.unparse(node)!r} is not pointwise.",
                "Name the whole field. A neighbour's value cannot be read.",
            )
    raise AutotuneError(
        f"{ast.unparse(node)!r} is not allowed here.",
        f"Use + - * / **, 'a if x < y else b', and {', '.join(FUNCTIONS)}.",
    )


def _condition(node: ast.expr, depth: int) -> Formula:
    match node:
        case ast.Compare(left, ops, others) if all(type(op).__name__ in OPERATIONS for op in ops):
            pairs = pairwise(number(child, depth + 1 + len(ops)) for child in (left, *others))
            names = (type(op).__name__ for op in ops)
            return _chained("And", [*map(Operation, names, pairs)])
        case ast.BoolOp(op, values):
            parts = [_condition(value, depth + len(values)) for value in values]
            return _chained(type(op).__name__, parts)
        case ast.UnaryOp(ast.Not(), operand) if depth < MOST_DEPTH:
            return Operation("Not", (_condition(operand, depth + 1),))
    raise AutotuneError(
        f"{ast.unparse(node)!r} is not a condition.", "Join comparisons with and, or and not."
    )


def _chained(name: str, parts: list[Formula]) -> Formula:
    return reduce(lambda left, right: Operation(name, (left, right)), parts)


def names_in(formula: Formula) -> list[str]:
    if isinstance(formula, Operation):
        return [name for operand in formula.operands for name in names_in(operand)]
    return [formula] if isinstance(formula, str) else []


def size_of(formula: Formula) -> int:
    return 1 + sum(map(size_of, formula.operands)) if isinstance(formula, Operation) else 1


def substituted(formula: Formula, known: Mapping[str, Formula]) -> Formula:
    if isinstance(formula, Operation):
        return Operation(formula.name, tuple(substituted(x, known) for x in formula.operands))
    return known.get(formula, formula) if isinstance(formula, str) else formula


def as_code(formula: Formula, prefix: str) -> str:
    if isinstance(formula, Operation):
        return OPERATIONS[formula.name][0].format(*(as_code(x, prefix) for x in formula.operands))
    return prefix + formula if isinstance(formula, str) else f"Real({formula!r})"


def evaluate(formula: Formula, values: Mapping[str, Any], rounded: Callable[[Any], Any]) -> Any:
    """With NumPy. Each number that a kernel would have to round goes through ``rounded``."""
    if isinstance(formula, str):
        return values[formula]
    if not isinstance(formula, Operation):
        exact = math.ldexp(math.frexp(formula)[0], 24).is_integer()
        return np.float64(formula) if exact else rounded(np.float64(formula))
    operands = (evaluate(operand, values, rounded) for operand in formula.operands)
    result = OPERATIONS[formula.name][1](*operands)
    exact = formula.name in ("USub", "UAdd", "where", "abs", "min", "max") or result.dtype == bool
    return result if exact else rounded(result)
