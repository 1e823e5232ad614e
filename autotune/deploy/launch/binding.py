"""Resolving a call's shapes, types and strides into a case, a configuration and launches."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import mul
from typing import Any

import numpy as np

from autotune.deploy.choice import Choice
from autotune.deploy.launch import checks
from autotune.deploy.launch.arrays import View, alignment_of, contiguous, places
from autotune.errors import AutotuneError, unknown
from autotune.problem.arguments import InPlace, Input, Output
from autotune.problem.callbacks import call
from autotune.problem.case import Case
from autotune.problem.config import Config
from autotune.problem.definition import Problem
from autotune.problem.launch import ResolvedLaunch
from autotune.problem.plan import Plan
from autotune.problem.planner import Planner
from autotune.problem.signature import Call, Form, Signature

Chooser = Callable[[Planner], tuple[Config, Choice | None]]


@dataclass(frozen=True, kw_only=True)
class Binding:
    """A resolved call. It serves all that differ only in addresses and ``free`` scalars.

    ``arrays`` are those that the kernel takes; an address counts from the start of the caller's.
    ``launches`` are the plan's with their scalars by name, so that each call can give its own. An
    empty range has no ``plan``.
    """

    forms: Mapping[str, Form]
    arrays: Mapping[str, View]
    outputs: Sequence[str]
    options: frozenset[str]
    free: Mapping[str, float | None]
    scalars: Mapping[str, np.generic]
    plan: Plan | None
    launches: Sequence[ResolvedLaunch]
    choice: Choice | None

    def values(self, numbers: Mapping[str, float]) -> dict[str, np.generic]:
        """All scalars, by name."""
        values = dict(self.scalars)
        for name, default in self.free.items():
            if (value := numbers.get(name, default)) is None:
                raise AutotuneError(f"The number '{name}' is missing.")
            values[name] = checks.scalar(name, value, values[name])
        return values


def resolve(
    problem: Problem,
    views: Mapping[str, View],
    numbers: Mapping[str, float],
    usual: Case,
    choose: Chooser,
) -> Binding:
    """``usual`` gives the layout, the input files and the device's limits."""
    assert problem.signature
    layout, files, limits = usual.layout, usual.files, usual.limits
    shapes = {name: view.shape for name, view in views.items()}
    precision = checks.precision_of(views, problem)
    single = replace(usual, precision=precision).single
    alignments = {name: alignment_of(view) for name, view in views.items()}
    told = Call(shapes, numbers, layout, files, places(views), single, alignments)
    signature = call("signature()", problem.signature, told)
    _check_names(problem.name, signature, told, numbers)
    case = problem.case(
        size=signature.size, precision=precision, layout=layout, files=files, limits=limits
    )
    planner = Planner(problem, case)

    remedy = f"{problem.name} takes {' or '.join(problem.precisions)}."
    if any(view.dtype == case.dtype for view in views.values()):
        remedy = "Give it the type of the other arrays."
    dtypes, outputs = {}, []
    for name, form in signature.arrays.items():
        argument = planner.arguments[name]
        if not isinstance(argument, Input | Output):
            continue  # This call has no use for it.
        written = isinstance(argument, Output)
        if name in views:
            checks.check_array(name, views[name], form, planner.dtype(argument), written, remedy)
        elif isinstance(argument, Input | InPlace):
            if signature.size is None:
                continue
            raise AutotuneError(f"'{name}' is missing.", f"Give an array of {form.shape}.")
        dtypes[name] = planner.dtype(argument)
        outputs += [name] * written
    forms = {name: signature.arrays[name] for name in dtypes}
    strides = checks.named_strides(forms, {name: views[name] for name in forms if name in views})

    scalars = _scalars(planner, signature, strides)
    plan, launches, choice = None, [], None
    if signature.size is not None:
        config, choice = choose(planner)
        plan = planner.plan(config)
        launches = planner.steps_by_name(config, scalars)
    return Binding(
        forms=forms,
        arrays={name: _unplaced(forms[name], dtype, strides) for name, dtype in dtypes.items()},
        outputs=outputs,
        options=frozenset(told.options),
        free=signature.scalars,
        scalars=scalars,
        plan=plan,
        launches=launches,
        choice=choice,
    )


def _check_names(
    problem: str, signature: Signature, told: Call, numbers: Mapping[str, Any]
) -> None:
    scalars = [*signature.scalars, *sorted(told.options)]
    for name in (*told.shapes, *numbers):
        if name not in signature.arrays and name not in scalars:
            raise unknown(f"argument of {problem}:", name, [*signature.arrays, *scalars, "stream"])
        if (name in numbers) != (name in scalars):
            raise AutotuneError(
                f"'{name}' must be {'a number' if name in scalars else 'an array'}."
            )


def _unplaced(form: Form, dtype: np.dtype[Any], named: Mapping[str, int]) -> View:
    strides = form.strides or contiguous(form.shape)
    in_bytes = tuple(checks.value_of(stride, named) * dtype.itemsize for stride in strides)
    return View(sum(map(mul, form.first, in_bytes)), form.shape, in_bytes, dtype, True, False)


def _scalars(
    planner: Planner, signature: Signature, strides: Mapping[str, int]
) -> dict[str, np.generic]:
    scalars = {n: a for n, a in planner.arguments.items() if isinstance(a, np.generic)}
    derived = {n: checks.value_of(value, strides) for n, value in signature.derived.items()}
    if signature.size is None:  # The planner then has the default size, which may lack some.
        strides = {name: value for name, value in strides.items() if name in scalars}
    for name in (*strides, *derived, *signature.scalars):
        if name not in scalars:
            raise unknown("scalar argument in signature():", name, scalars)
    settled = {**strides, **derived}
    return scalars | {n: checks.scalar(n, value, scalars[n]) for n, value in settled.items()}
