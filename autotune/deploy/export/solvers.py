"""The two implicit steps, as the data that a model's exported module launches them from."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from autotune.deploy.best import targets_of
from autotune.deploy.choice import NothingFits
from autotune.deploy.export.table import build_table
from autotune.deploy.loading import open_indexes
from autotune.deploy.targets import usual_name
from autotune.problem.arguments import Input, Output
from autotune.problem.config import Config
from autotune.problem.planner import Planner, shape_of
from autotune.problem.signature import Call
from autotune.problem.source import Source

PROGRAMS = {
    f"implicit_{step}": f"vertically_implicit_solver_at_{step}_step"
    for step in ("predictor", "corrector")
}
_CELLS = 2**20 * 5  # which every block divides
_INCLUDE = re.compile(r'^#include "([^"\n]+)"$', re.MULTILINE)


def solvers_for(
    sources: Sequence[Path], devices: Sequence[str], levels: Sequence[int]
) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """The solvers by ICON4Py's program, and notes. An untuned default replaces nothing."""
    solvers, notes = {}, []
    for name, program in PROGRAMS.items():
        (index,) = open_indexes(sources, name)
        problem = index.problem
        assert problem
        targets = targets_of(index, devices) if devices and "all" not in devices else []
        single = any(sweep.precision == "float32" for sweep in index.sweeps)
        builds: dict[tuple[str, int, str], dict[str, Any]] = {}
        for precision in ("float64", "mixed", *["float32"] * single):
            usual = problem.case(precision=precision)
            counts = levels or [usual.size["levels"]]
            table = build_table(index, targets, precision=usual.precision, levels=counts)
            notes += [note for row in table.rows for note in row.choice.notes]
            for scope in table.scopes:
                for row in scope.rows if scope.device else ():
                    if row.elsewhere and row.elsewhere.match != "default":
                        size = {"cells": _CELLS, "levels": row.query.size["levels"]}
                        planner = Planner(problem, problem.case(size=size, precision=precision))
                        key = (usual_name(scope.device), size["levels"], precision)
                        builds.setdefault(key, _build(planner, row.elsewhere.config))
        if not builds:
            raise NothingFits(
                f"{name} has not been tuned on such a GPU.",
                f"Run 'autotune tune {' '.join(PROGRAMS)}' on it.",
            )
        assert planner.fixed_source
        solvers[program] = {"source": _whole(planner.fixed_source), "builds": builds}
    return solvers, [*dict.fromkeys(notes)]


def _build(planner: Planner, config: Config) -> dict[str, Any]:
    plan = planner.plan(config)
    values = zip(planner.declared, plan.steps[0].arguments, strict=True)
    return {
        "macros": "".join(re.findall(r"(?m)^#define .*\n", plan.unit.text.partition("#line")[0])),
        "launches": [
            {
                "kernel": step.kernel,
                "columns": _CELLS // step.grid[0],
                "block": step.block,
                "shared_bytes": step.shared_bytes,
            }
            for step in plan.steps
        ],
        "scratch_bytes": plan.scratch_bytes["scratch"] // _CELLS,
        "parameters": [(n, "uint64" if isinstance(v, str) else v.dtype.name) for n, v in values],
        "arrays": dict(_arrays(planner)),
    }


def _arrays(planner: Planner) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each array's type, entities, pitch and the rows that are used, from the signature."""
    case, signature = planner.case, planner.problem.signature
    arrays = {n: a for n, a in planner.arguments.items() if isinstance(a, Input | Output)}
    shapes = {name: shape_of(name, array.shape) for name, array in arrays.items()}
    assert signature
    for name, form in signature(Call(shapes, {}, None, {}, single=case.single)).arrays.items():
        of = next(n for n in ("cells", "edges", "levels") if case.size[n] == form.shape[-1])
        has_rows = form.strides or of == "levels"
        yield (
            name,
            {
                "dtype": planner.dtype(arrays[name]).name,
                "written": isinstance(arrays[name], Output),
                "of": of,
                "rows": (form.origin, form.origin + form.shape[0]) if has_rows else None,
                "pitch": form.strides and form.strides[0],
            },
        )


def _whole(source: Source) -> str:
    """One text, with each header in the place of its first include."""
    headers = dict(source.headers)

    def inlined(text: str) -> str:
        return _INCLUDE.sub(lambda line: inlined(headers.pop(line[1], "")), text)

    return inlined(source.text)
