"""Formulas of T1 files and scripts: what restrictions may hold, and lists. None is ever run."""

import ast
import inspect
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from autotune.errors import AutotuneError
from autotune.problem.config import Value, describe
from autotune.problem.expression import FUNCTIONS, MAX_BITS, Builder, Evaluate, parse, syntax_tree
from autotune.problem.restrictions import Restriction

MAX_CHARACTERS = 100_000
MAX_STEPS = 1_000_000

_TRUTH = {"true": True, "false": False}
_MODULES = ("math", "np", "numpy")
_SEQUENCES = (list, tuple, range)


class Formula:
    """``where`` is its place in the file. ``constants`` are known now, and ``variables`` later."""

    def __init__(
        self,
        term: object,
        where: str,
        constants: Mapping[str, Any],
        variables: Collection[str] = (),
    ) -> None:
        text = str(term)
        self._label = f"{where} ({text if len(text) <= 80 else text[:77] + '...'!r})"
        self._builder = _ListBuilder({**_TRUTH, **constants}, variables)
        try:
            if len(text) > MAX_CHARACTERS:
                raise AutotuneError(f"It is longer than {MAX_CHARACTERS:,} characters.")
            self._evaluate = self._builder.build(syntax_tree(text), 0)
        except AutotuneError as error:
            raise AutotuneError(f"In {self._label}: {error.cause}", error.remedy) from None
        self.names = frozenset(self._builder.names)

    def value(self, scope: Mapping[str, Any]) -> Any:
        self._builder.steps = 0
        try:
            return self._evaluate(scope)
        except (ArithmeticError, TypeError, ValueError, IndexError) as error:
            raise self._error(f"fails: {str(error)[:200]}", scope) from None

    def count(self, scope: Mapping[str, Any], least: int = 1) -> int:
        value = self.value(scope)
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        if not isinstance(value, int):
            raise self._error(f"gives {value!r:.80}, not a whole number", scope)
        if not least <= value < 2**63:
            raise self._error(f"gives {value}, which is outside {least} to 2**63", scope)
        return int(value)

    def _error(self, what: str, scope: Mapping[str, Any]) -> AutotuneError:
        used = describe({name: value for name, value in scope.items() if name in self.names})
        return AutotuneError(f"{self._label} {what}{f', at {used}' if used else ''}.")


class Condition:
    """A formula as a restriction. It is a function of the parameters that it names."""

    def __init__(self, text: str, constants: Mapping[str, Any], parameters: Collection[str]):
        self.text = text
        self._formula = Formula(text, "the condition", constants, parameters)
        self._names = [name for name in parameters if name in self._formula.names]
        self.__name__ = f"{text} on "
        self.__signature__ = inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in self._names]
        )

    def __call__(self, /, **config: Value) -> object:
        return self._formula.value(config)

    @property
    def restriction(self) -> Restriction:
        """The text where that is a restriction too, since stored results can then apply it."""
        try:
            parse(self.text, self._names)
        except AutotuneError:
            return self
        return self.text


class _ListBuilder(Builder):
    """Lists are flat, and each item made or read is a step, which limits time and memory."""

    remedy = "Use arithmetic, comparisons, lists, comprehensions, and range, list, min, max or len."

    def __init__(self, constants: Mapping[str, Any], variables: Collection[str]) -> None:
        super().__init__([*variables, *constants])
        self.steps = 0
        self._constants = {k: v for k, v in constants.items() if k not in variables}
        self._bound: list[str] = []

    def build(self, node: ast.expr, depth: int) -> Evaluate:
        self.check_depth(depth)

        def built(*nodes: ast.expr) -> list[Evaluate]:
            return [self.build(child, depth + 1) for child in nodes]

        match node:
            case ast.Name(id=name) if name in self._bound:
                return lambda scope: scope[name]
            case ast.Name(id=name) if name in self._constants:
                return lambda _: self._counted(self._constants[name])
            case ast.List(elts=items) | ast.Tuple(elts=items):
                parts = built(*items)
                return lambda scope: self._counted([_item(part(scope)) for part in parts])
            case ast.ListComp() | ast.GeneratorExp():
                return self._comprehension(node, depth)
            case ast.BinOp(left=left, op=ast.Add() | ast.Mult() as op, right=right):
                combine = _sum if isinstance(op, ast.Add) else _product
                a, b = built(left, right)
                return lambda scope: self._counted(combine(a(scope), b(scope)))
            case ast.Subscript(value=whole, slice=ast.Slice(lower=lower, upper=upper, step=step)):
                a, *ends = built(
                    whole, *(end or ast.Constant(None) for end in (lower, upper, step))
                )
                return lambda scope: a(scope)[slice(*(end(scope) for end in ends))]
            case ast.Subscript(value=whole, slice=index):
                a, b = built(whole, index)
                return lambda scope: a(scope)[b(scope)]
            case ast.Call(func=func, args=args, keywords=[]) if _function_name(func) in _FUNCTIONS:
                function, parts = _FUNCTIONS[_function_name(func)], built(*args)
                return lambda scope: self._counted(function(*(part(scope) for part in parts)))
        return super().build(node, depth)

    def _comprehension(self, node: ast.ListComp | ast.GeneratorExp, depth: int) -> Evaluate:
        loops = []
        for loop in node.generators:
            if not isinstance(loop.target, ast.Name) or loop.is_async:
                raise AutotuneError("Each 'for' of a comprehension must set one name.")
            depth += 1
            source = self.build(loop.iter, depth)
            self._bound.append(loop.target.id)
            loops.append((loop.target.id, source, [self.build(test, depth) for test in loop.ifs]))
        element = self.build(node.elt, depth)
        del self._bound[-len(loops) :]
        cost = sum(isinstance(part, ast.expr) for part in ast.walk(node))

        def items(level: int, scope: dict[str, Any]) -> Iterator[Any]:
            if level == len(loops):
                yield _item(element(scope))
                return
            name, source, tests = loops[level]
            for value in source(scope):
                self._spend(cost)
                scope[name] = value
                if all(test(scope) for test in tests):
                    yield from items(level + 1, scope)

        return lambda scope: list(items(0, dict(scope)))

    def _counted(self, value: Any) -> Any:
        if isinstance(value, _SEQUENCES):
            self._spend(len(value))
            return list(value)
        if isinstance(value, int) and value.bit_length() > MAX_BITS:
            raise OverflowError("a number is too large")
        return value

    def _spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise OverflowError(f"it takes more than {MAX_STEPS:,} steps")


def _function_name(node: ast.expr) -> str:
    match node:
        case ast.Attribute(value=ast.Name(id=module), attr=name) if module in _MODULES:
            return name if name in FUNCTIONS else ""
        case ast.Name(id=name):
            return name
    return ""


def _item(value: Any) -> Any:
    if not isinstance(value, int | float | str):
        raise TypeError(f"a list holds numbers and text, not {type(value).__name__}")
    return value


def _numbers(*values: Any) -> None:
    for value in values:
        if not isinstance(value, int | float):
            hint = "; take one of its values, as with max()" * isinstance(value, list)
            raise TypeError(f"arithmetic needs numbers, not {type(value).__name__}{hint}")


def _sum(a: Any, b: Any) -> Any:
    if not (isinstance(a, list) and isinstance(b, list)):
        _numbers(a, b)
    return a + b


def _product(a: Any, b: Any) -> Any:
    _numbers(a, b)
    return a * b


def _round(value: float, digits: int | None = None) -> float:
    if digits is not None and abs(digits) > 100:
        raise OverflowError("round() is given too many digits")
    return round(value, digits)


def _pow(base: Any, exponent: Any) -> Any:
    _numbers(base, exponent)
    if abs(base) > 1 and math.log2(abs(base)) * exponent > MAX_BITS:
        raise OverflowError("the power is too large")
    return base**exponent


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **FUNCTIONS,
    "range": range,
    "list": list,
    "tuple": list,
    "sorted": sorted,
    "reversed": lambda values: values[::-1],
    "len": len,
    "sum": sum,
    "int": int,
    "float": float,
    "round": _round,
    "pow": _pow,
}
