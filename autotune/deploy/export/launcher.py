"""A launcher in C++ for the exported cases of any problem.

Grids, scratch sizes and scalars come from Python functions of the size. They are evaluated here,
for each exported size, and written out as numbers; the launcher refuses every other size.
"""

import math
from dataclasses import dataclass, field
from typing import Any, TypeGuard

import numpy as np

from autotune.deploy.export.kernels import Variant, variant_of
from autotune.deploy.export.lookup import Lookup, render
from autotune.deploy.export.table import Row, Scope
from autotune.deploy.export.text import identifiers
from autotune.errors import AutotuneError
from autotune.problem.arguments import Input, Output
from autotune.problem.callbacks import call
from autotune.problem.config import describe
from autotune.problem.launch import Dim3
from autotune.problem.planner import Planner, shape_of
from autotune.problem.signature import Call

_REALS = {"<f4": "float", "<f8": "double"}


@dataclass(frozen=True)
class Enqueue:
    """One kernel launch in the generated code.

    An argument is an array's name and "", a scalar's name and type, or None and C++ text.
    """

    kernel: int
    grid: Dim3
    block: Dim3
    shared_bytes: int
    arguments: tuple[tuple[str | None, str], ...]


@dataclass(frozen=True)
class LauncherCase:
    """The kernels, launches and arguments of one configuration at one size.

    The caller may change ``reals``, and those of the ``integers`` that are ``free``.
    """

    title: str
    variant: Variant
    array_bytes: tuple[tuple[str, int], ...]
    reals: tuple[tuple[str, str], ...]
    integers: tuple[tuple[str, int], ...]
    free: tuple[str, ...]
    steps: tuple[Enqueue, ...]


@dataclass
class Builds:
    """Preprocessor conditions that say which builds need a case or a variant."""

    number: int
    conditions: dict[str, None] = field(default_factory=dict)

    @property
    def condition(self) -> str:
        return " || \\\n    ".join(self.conditions)


def launcher_files(lookup: Lookup, header: str) -> dict[str, str]:
    """Generate the launcher's sources. ``header`` names the lookup's header beside them."""
    table, p = lookup.table, lookup.prefix
    scopes = [
        (number, scope)
        for number, scope in enumerate(table.scopes)
        if scope.target.vendor in ("NVIDIA", "AMD") and scope.rows
    ]
    if not table.index.problem or not scopes:
        return {}
    codes = identifiers(scope.architecture for _, scope in scopes if scope.architecture)
    recipes: dict[LauncherCase, Builds] = {}
    variants: dict[Variant, Builds] = {}
    needs: dict[str, dict[str, None]] = {}
    vendors, cases = {}, []
    for number, scope in scopes:
        code = codes.get(scope.architecture, scope.target.vendor)
        vendors[code] = scope.target.vendor
        condition = f"{p.upper()}_FOR_{code}_"
        numbers = []
        for row in scope.rows:
            recipe = _recipe(lookup, scope, row)
            for builds in (
                recipes.setdefault(recipe, Builds(len(recipes))),
                variants.setdefault(recipe.variant, Builds(len(variants))),
            ):
                builds.conditions[condition] = None
            needs.setdefault(code, {})[recipe.variant.name] = None
            numbers.append(recipes[recipe].number)
        cases.append((number, condition, numbers))

    facts = {
        "header": header,
        "arrays": identifiers(name for r in recipes for name, _ in r.array_bytes),
        "reals": identifiers(name for r in recipes for name, _ in r.reals),
        "integers": identifiers(name for r in recipes for name, _ in r.integers),
        "free": [n for n in next(iter(recipes)).free if all(n in r.free for r in recipes)],
        "recipes": recipes,
        "variants": variants,
        "cases": cases,
        "vendors": vendors,
        "needs": needs,
    }
    names = ("launch.h", "launch.cu", "launch.f90", "runtime.h", "build.mk")
    files = {f"{p}_{name}": render(f"{name}.j2", lookup, **facts) for name in names}
    for variant, builds in variants.items():
        files[f"{variant.name}.cu"] = render("kernel.cu.j2", lookup, v=variant, builds=builds)
        files.update(variant.headers)
    return files


def _recipe(lookup: Lookup, scope: Scope, row: Row) -> LauncherCase:
    query, config = row.query, row.choice.config
    planner = lookup.table.index.planner(query, scope.target.limits[0])
    plan = planner.plan(config)
    if plan.unit.variables:
        raise AutotuneError(
            f"A launcher cannot fill the constant memory '{plan.unit.variables[0]}'.",
            "Leave out --problem to export the header alone.",
        )
    array_bytes = dict(plan.scratch_bytes)
    shapes, reals, integers = {}, {}, {}
    for name, argument in planner.arguments.items():
        if isinstance(argument, Input | Output):
            shapes[name] = shape_of(name, argument.shape)
            array_bytes[name] = math.prod(shapes[name]) * planner.dtype(argument).itemsize
        elif isinstance(argument, np.floating) and _is_real(argument):
            reals[name] = repr(float(argument))
        elif _is_integer(argument) and not (argument.dtype == np.uintp and argument == 0):
            integers[name] = int(argument)

    free = tuple(name for name in _callers_scalars(planner, shapes) if name in integers)

    def passed(item: str | np.generic, value: str | np.generic) -> tuple[str | None, str]:
        if isinstance(value, str):
            return value, ""
        name = item if isinstance(item, str) else None
        if name in free:
            return name, f"{value.dtype.name}_t"
        return (name, _REALS[value.dtype.str]) if name in reals else (None, _literal(value))

    steps = tuple(
        Enqueue(
            plan.unit.kernels.index(step.kernel),
            step.grid,
            step.block,
            step.shared_bytes,
            tuple(map(passed, names, step.arguments)),
        )
        for step, names in zip(plan.steps, planner.argument_names(config), strict=True)
    )
    case = ", ".join(filter(None, [query.precision, query.layout, describe(query.size)]))
    return LauncherCase(
        title=case,
        variant=variant_of(plan.unit, scope.target, lookup.prefix),
        array_bytes=tuple((n, array_bytes[n]) for n in planner.arguments if n in array_bytes),
        reals=tuple(reals.items()),
        integers=tuple(integers.items()),
        free=free,
        steps=steps,
    )


def _callers_scalars(planner: Planner, shapes: dict[str, tuple[int, ...]]) -> list[str]:
    """The scalars that the problem's signature leaves to the caller."""
    signature, case = planner.problem.signature, planner.case
    told = Call(shapes, {}, case.layout, case.files)
    try:
        return list(call("signature()", signature, told).scalars) if signature else []
    except AutotuneError:
        return []


def _is_integer(value: object) -> "TypeGuard[np.integer[Any]]":
    return isinstance(value, np.integer) and abs(int(value)) < 2**63


def _is_real(value: np.generic) -> bool:
    return value.dtype.str in _REALS and math.isfinite(value.item())


def _literal(value: np.generic) -> str:
    """A C++ value with just the bytes that the tuner passed."""
    if _is_integer(value):
        return f"{value.dtype.name}_t({int(value)})"
    if _is_real(value):
        return f"{_REALS[value.dtype.str]}({value.item()!r})"
    return f"Bytes<{value.nbytes}>{{{{{', '.join(map(str, value.tobytes()))}}}}}"
