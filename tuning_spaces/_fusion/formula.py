"""The right-hand side of an assignment. It reads as Python does, and is never run as Python."""

import ast
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from autotune import AutotuneError

MOST_DEPTH = 150


def _erf(value: Any) -> Any:
    from scipy.special import erf  # Few maps need it, and it is slow to import.

    return erf(value)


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
    "is_set": ("({} != 0)", lambda mask: np.not_equal(mask, 0)),
    "where": ("({} ? {} : {})", np.where),
    "square": ("fused::square({})", np.square),
    "abs": ("fabs({})", np.abs),
    "min": ("fmin({}, {})", np.fmin),
    "max": ("fmax({}, {})", np.fmax),
    "erf": ("erf({})", _erf),
    **{
        name: (f"{name}({{}})", getattr(np, name))
        for name in ("sqrt", "cbrt", "exp", "log", "sin", "cos", "tanh")
    },
}
UNARY = ("abs", "sqrt", "cbrt", "exp", "log", "erf", "sin", "cos", "tanh")
FUNCTIONS = (*UNARY, "min", "max", "where")
OFFSETS = {"k - 1": -1, "k": 0, "k + 1": 1}


@dataclass(frozen=True)
class Operation:
    name: str
    operands: tuple["Formula", ...]


@dataclass(frozen=True)
class Neighbour:
    """A field on level k + ``offset``, where k is the level that is being assigned."""

    name: str
    offset: int

    def __str__(self) -> str:
        return f"{self.name}[{list(OFFSETS)[self.offset + 1]}]"


@dataclass(frozen=True)
class Boundary:
    """1 on the first or the last level of the space that is being assigned, and 0 elsewhere."""

    last: bool


Variable = str | Neighbour | Boundary  # the first is a field's name
Formula = Operation | Variable | float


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
        case ast.Call(ast.Name(id=name), [operand], []) if name in UNARY:
            return of(name, operand)
        case ast.Attribute(ast.Name(id="math" | "np" | "numpy"), "inf") | ast.Call(
            ast.Name(id="float"), [ast.Constant(value="inf")], []
        ):
            return math.inf
        case ast.Call(ast.Name(id="float"), [ast.Constant(value="-inf")], []):
            return Operation("USub", (math.inf,))
        case ast.Subscript(ast.Name(id=name), index) if _text(index) in OFFSETS:
            return Neighbour(name, OFFSETS[_text(index)])
        case ast.Subscript():
            raise AutotuneError(
                f"{_text(node)!r} is not pointwise, nor a field on a neighbouring level.",
                "Name the whole field, or index it with [k - 1], [k] or [k + 1].",
            )
    raise AutotuneError(
        f"{_text(node)!r} is not allowed here.",
        f"Use + - * / **, 'a if x < y else b', math.inf, and {', '.join(FUNCTIONS)}.",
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
        case ast.Name() | ast.Subscript():
            return Operation("is_set", (number(node, depth + 1),))
        case ast.Call(ast.Name(id="first_level" | "last_level" as name), [], []):
            return Operation("is_set", (Boundary(name == "last_level"),))
    raise AutotuneError(
        f"{_text(node)!r} is not a condition.",
        "Join comparisons, masks, first_level() and last_level() with and, or and not.",
    )


def _text(node: ast.expr) -> str:
    try:
        return ast.unparse(node)
    except RecursionError:
        raise AutotuneError(f"It is nested more than {MOST_DEPTH} deep.", "Split it up.") from None


def _chained(name: str, parts: list[Formula]) -> Formula:
    return reduce(lambda left, right: Operation(name, (left, right)), parts)


def terms(formula: Formula) -> Iterator[Formula]:
    """The formula and all its parts, from left to right."""
    waiting = [formula]
    while waiting:
        yield (term := waiting.pop())
        waiting += reversed(term.operands) if isinstance(term, Operation) else ()


def variables_in(formula: Formula) -> list[Variable]:
    return list(dict.fromkeys(term for term in terms(formula) if isinstance(term, Variable)))


def names_in(formula: Formula) -> list[str]:
    """The fields that it reads, on any level."""
    fields = (each for each in variables_in(formula) if not isinstance(each, Boundary))
    return list(dict.fromkeys(each if isinstance(each, str) else each.name for each in fields))


def substituted(formula: Formula, known: Mapping[Any, Formula]) -> Formula:
    if isinstance(formula, Operation):
        return Operation(formula.name, tuple(substituted(x, known) for x in formula.operands))
    return known.get(formula, formula)


def as_code(formula: Formula, spelt: Callable[[Variable], str]) -> str:
    if isinstance(formula, Operation):
        return OPERATIONS[formula.name][0].format(*(as_code(x, spelt) for x in formula.operands))
    if isinstance(formula, Variable):
        return spelt(formula)
    return "fused::infinity()" if formula == math.inf else f"Real({formula!r})"


def evaluate(
    formula: Formula, values: Mapping[Variable, Any], rounded: Callable[[Any], Any]
) -> Any:
    """With NumPy. Each number that a kernel would have to round goes through ``rounded``."""
    if isinstance(formula, Variable):
        return values[formula]
    if not isinstance(formula, Operation):
        exact = math.ldexp(math.frexp(formula)[0], 24).is_integer()
        return np.float64(formula) if exact else rounded(np.float64(formula))
    operands = (evaluate(operand, values, rounded) for operand in formula.operands)
    result = OPERATIONS[formula.name][1](*operands)
    exact = formula.name in ("USub", "UAdd", "where", "abs", "min", "max") or result.dtype == bool
    return result if exact else rounded(result)
