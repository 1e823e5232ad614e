"""Running assignments in NumPy, and drawing test values on which rounding does them no harm."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from _fusion.formula import Boundary, Variable, evaluate
from _fusion.program import EXTRA_LEVELS, PROFILES, Program
from autotune import AutotuneError
from autotune.icon import Array, Arrays

TOLERANCE = 1024  # machine epsilons, of a value plus the median of its field

_SHAKE = 256  # machine epsilons: wide enough to tip a comparison that rounding could
_TRIALS = 4
_ROUNDS = 100
_AT_THE_ENDS = (
    " A difference between levels is 0 at the ends of a column: before dividing by one, test for"
    " first_level() and last_level()."
)


@dataclass(frozen=True)
class Levels:
    """How many full levels there are, and the range of them that is assigned."""

    count: int
    start: int
    end: int

    def of(self, space: str) -> Array:
        """The number of each level of a space, shaped (levels, 1)."""
        return np.arange(self.count + EXTRA_LEVELS[space])[:, None]

    def in_range(self, space: str) -> Array:
        if space not in EXTRA_LEVELS:
            return np.array(True)
        return (self.start <= self.of(space)) & (self.of(space) < self.end + EXTRA_LEVELS[space])


def shape_of(space: str, levels: int, columns: int) -> tuple[int, ...]:
    rows = (levels + EXTRA_LEVELS[space],) if space in EXTRA_LEVELS else ()
    return rows if space in (*PROFILES, "scalar") else (*rows, columns)


def scalar(program: Program, name: str) -> float:
    """Not the middle of its range, which by default is 1 and would hide a missing factor."""
    field = program.fields[name]
    return field.low + 0.625 * (field.high - field.low)


def run(
    program: Program,
    given: Mapping[str, Any],
    levels: Levels,
    rounded: Callable[[Any], Any] = lambda x: x,
) -> dict[str, Array]:
    """Every assignment in turn, in float64."""
    values = {name: np.asarray(given[name], np.float64) for name in program.inputs}
    values |= {n: v[:, None] for n, v in values.items() if program.fields[n].space in PROFILES}

    def read(variable: Variable, space: str) -> Array:
        if isinstance(variable, str):
            return values[variable]
        level = levels.of(space)
        if isinstance(variable, Boundary):
            return np.asarray(level == level[-1 if variable.last else 0])
        # What was computed from surfaces and scalars alone has one row for all levels.
        rows = np.atleast_2d(values[variable.name])
        return rows.take(level[:, 0] + variable.offset, axis=0, mode="clip")

    with np.errstate(all="ignore"):
        for a in program.assignments:
            result = evaluate(a.formula, {v: read(v, a.space) for v in a.variables}, rounded)
            if a.target in program.indexed and a.target in program.inputs:
                result = np.where(levels.in_range(a.space), result, values[a.target])
            values[a.target] = result
    return {name: values[name] for name in program.outputs}


def draw(
    program: Program, levels: Levels, columns: int, dtype: np.dtype[Any], rng: np.random.Generator
) -> Arrays:
    """Points at which an output is NaN, ill-conditioned or infinite by accident are redrawn."""

    def shape(name: str) -> tuple[int, ...]:
        return shape_of(program.fields[name].space, levels.count, columns)

    def drawn(name: str) -> Array:
        field = program.fields[name]
        if field.space == "scalar":
            return np.asarray(scalar(program, name), dtype)
        if field.mask:
            return rng.integers(0, 2, shape(name), np.uint8)
        return rng.uniform(field.low, field.high, shape(name)).astype(dtype)

    given = {name: drawn(name) for name in program.inputs}
    for attempt in range(_ROUNDS):
        unsound = {
            name: np.broadcast_to(points, shape(name))
            for name, points in _unsound(program, given, levels, dtype, rng).items()
            if points.any()
        }
        if not unsound:
            return given
        for output, points in unsound.items():
            for name, values in given.items():
                space = program.fields[name].space
                if program.indexed and values.ndim == points.ndim == 2:
                    given[name] = np.where(_around(points, len(values)), drawn(name), values)
                elif space == program.fields[output].space:
                    given[name] = np.where(points, drawn(name), values)
                elif space == "surface" and attempt % 10 == 9:  # The fault may be the column's.
                    given[name] = np.where(points.any(axis=0), drawn(name), values)
    last = next(a for a in reversed(program.assignments) if a.target == next(iter(unsound)))
    raise AutotuneError(
        f"The result of {last} cannot be verified: in {dtype} it is NaN, infinite or mostly "
        "rounding error on the test values.",
        "Those lie between 0.5 and 1.5 unless you declare a range, as in 't: full(250, 300)'."
        + _AT_THE_ENDS * bool(program.indexed),
    )


def _around(points: Array, rows: int) -> Array:
    """These points and those on the two neighbouring levels, in a field with so many rows."""
    padded = np.pad(points, ((1, 2), (0, 0)))
    return np.asarray(padded[:rows] | padded[1 : rows + 1] | padded[2 : rows + 2])


def _unsound(
    program: Program, given: Arrays, levels: Levels, dtype: np.dtype[Any], rng: np.random.Generator
) -> dict[str, Array]:
    """Where each output moves too far when every intermediate result is shaken."""
    limits = np.finfo(dtype)
    shake = _SHAKE * float(limits.eps)

    def shaken(value: Array) -> Array:
        value = np.where(abs(value) < limits.tiny, 0, value)
        value = np.where(abs(value) > limits.max, value * np.inf, value)
        return np.asarray(value * (1 + shake * rng.choice([-1, 1], np.shape(value))))

    trials = [run(program, given, levels, shaken) for _ in range(_TRIALS)]
    unsound = {}
    for name, exact in run(program, given, levels).items():
        sizes = abs(exact[np.isfinite(exact) & (exact != 0)])
        allowed = shake * TOLERANCE / 8 * (abs(exact) + (np.median(sizes) if sizes.size else 0))
        with np.errstate(all="ignore"):
            near = [abs(trial[name] - exact) <= allowed for trial in trials]
        sound = np.all(near, axis=0)
        if program.has_infinity:
            same = np.all([trial[name] == exact for trial in trials], axis=0)
            sound = np.where(np.isinf(exact), same, sound)
        if program.indexed:  # A range may be there to keep clear of the ends.
            sound = sound | ~levels.in_range(program.fields[name].space)
        unsound[name] = ~sound
    return unsound
