"""Running assignments in NumPy, and drawing test values on which rounding does them no harm."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from _fusion.formula import evaluate
from _fusion.program import Program
from autotune import AutotuneError
from autotune.icon import Array, Arrays

TOLERANCE = 1024  # machine epsilons, of a value plus the median of its field

_SHAKE = 256  # machine epsilons: wide enough to tip a comparison that rounding could
_TRIALS = 4
_ROUNDS = 100


def shape_of(space: str, levels: int, columns: int) -> tuple[int, ...]:
    shapes = {"full": (levels, columns), "half": (levels + 1, columns), "surface": (columns,)}
    return {**shapes, "profile": (levels,), "scalar": ()}[space]


def scalar(program: Program, name: str) -> float:
    """Not the middle of its range, which by default is 1 and would hide a missing factor."""
    field = program.fields[name]
    return field.low + 0.625 * (field.high - field.low)


def run(
    program: Program, given: Mapping[str, Any], rounded: Callable[[Any], Any] = lambda x: x
) -> dict[str, Array]:
    """Every assignment in turn, in float64."""
    values = {name: np.asarray(given[name], np.float64) for name in program.inputs}
    values |= {n: v[:, None] for n, v in values.items() if program.fields[n].space == "profile"}
    with np.errstate(all="ignore"):
        for assignment in program.assignments:
            values[assignment.target] = evaluate(assignment.formula, values, rounded)
    return {name: values[name] for name in program.outputs}


def draw(
    program: Program, levels: int, columns: int, dtype: np.dtype[Any], rng: np.random.Generator
) -> Arrays:
    """Points at which an output is NaN, infinite or ill-conditioned are drawn again."""

    def drawn(name: str) -> Array:
        field = program.fields[name]
        if field.space == "scalar":
            return np.asarray(scalar(program, name), dtype)
        shape = shape_of(field.space, levels, columns)
        return rng.uniform(field.low, field.high, shape).astype(dtype)

    given = {name: drawn(name) for name in program.inputs}
    for attempt in range(_ROUNDS):
        unsound = {
            name: np.broadcast_to(points, shape_of(program.fields[name].space, levels, columns))
            for name, points in _unsound(program, given, dtype, rng).items()
            if points.any()
        }
        if not unsound:
            return given
        for output, points in unsound.items():
            for name, values in given.items():
                space = program.fields[name].space
                if space == program.fields[output].space:
                    given[name] = np.where(points, drawn(name), values)
                elif space == "surface" and attempt % 10 == 9:  # The fault may be the column's.
                    given[name] = np.where(points.any(axis=0), drawn(name), values)
    last = next(a for a in reversed(program.assignments) if a.target == next(iter(unsound)))
    raise AutotuneError(
        f"The result of {last} cannot be verified: in {dtype} it is NaN, infinite or mostly "
        "rounding error on the test values.",
        "Those lie between 0.5 and 1.5 unless you declare a range, as in 't: full(250, 300)'.",
    )


def _unsound(
    program: Program, given: Arrays, dtype: np.dtype[Any], rng: np.random.Generator
) -> dict[str, Array]:
    """Where each output moves too far when every intermediate result is shaken."""
    limits = np.finfo(dtype)
    shake = _SHAKE * float(limits.eps)

    def shaken(value: Array) -> Array:
        value = np.where(abs(value) < limits.tiny, 0, value)
        value = np.where(abs(value) > limits.max, value * np.inf, value)
        return np.asarray(value * (1 + shake * rng.choice([-1, 1], np.shape(value))))

    trials = [run(program, given, shaken) for _ in range(_TRIALS)]
    unsound = {}
    for name, exact in run(program, given).items():
        sizes = abs(exact[np.isfinite(exact) & (exact != 0)])
        allowed = shake * TOLERANCE / 8 * (abs(exact) + (np.median(sizes) if sizes.size else 0))
        with np.errstate(all="ignore"):
            near = [abs(trial[name] - exact) <= allowed for trial in trials]
        unsound[name] = ~np.all(near, axis=0)
    return unsound
