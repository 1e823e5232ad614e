"""The two implicit steps, as the data that a model's exported module launches them from."""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from autotune.deploy.choice import NothingFits
from autotune.deploy.export.table import build_table
from autotune.deploy.loading import open_indexes
from autotune.deploy.targets import identify, meant_by
from autotune.problem.arguments import Input, Output
from autotune.problem.config import Config
from autotune.problem.planner import Planner, shape_of
from autotune.problem.signature import Call
from autotune.problem.source import Source
from autotune.results.naming import usual_name

PROGRAMS = {
    f"implicit_{step}": f"vertically_implicit_solver_at_{step}_step"
    for step in ("predictor", "corrector")
}
_CELLS = 2**20 * 5  # which every block divides
_INCLUDE = re.compile(r'^#include "([^"\n]+)"$', re.MULTILINE)


def solvers_for(
    sources: Sequence[Path], devices: Sequence[str], levels: Sequence[int]
) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """The solvers by ICON4Py's program, and notes. Only GPUs that have tuned them get them."""
    solvers: dict[str, dict[str, Any]] = {}
    notes: list[str] = []
    for name, program in PROGRAMS.items():
        (index,) = open_indexes(sources, name)
        problem = index.problem
        assert problem
        gpus = [*index.gpus]
        if devices and "all" not in devices:
            meant = [meant_by(identify(each), gpus) for each in devices]
            gpus = [gpu for gpu in gpus if all(meant) and any(gpu in each for each in meant)]
        if not gpus:
            raise NothingFits(f"{name} has not been tuned on such a GPU.", _remedy(levels))
        single = any(sweep.precision == "float32" for sweep in index.sweeps)
        builds: dict[tuple[str, int, str], dict[str, Any]] = {}
        counts = levels or [problem.case().size["levels"]]
        for precision, count in product(("float64", "mixed", *["float32"] * single), counts):
            case = problem.case(size={"cells": _CELLS, "levels": count}, precision=precision)
            planner = Planner(problem, case)
            table = build_table(index, gpus, precision=case.precision, levels=[count])
            for gpu in gpus:
                rows = (row for scope in table.scopes if scope.target == gpu for row in scope.rows)
                choice = next((row.elsewhere for row in rows), None)
                if not choice or choice.match == "default":
                    raise NothingFits(
                        f"Nothing that was tuned for {name} fits {gpu.label} at {count} levels.",
                        _remedy([count]),
                    )
                notes += choice.notes
                builds[usual_name(gpu.name), count, precision] = _build(planner, choice.config)
        assert planner.fixed_source
        solvers[program] = {"source": _whole(planner.fixed_source), "builds": builds}
    return solvers, [*dict.fromkeys(notes)]


def _remedy(levels: Sequence[int]) -> str:
    sizes = "".join(f" --size levels={count}" for count in levels[:1])
    return f"Run 'autotune tune {' '.join(PROGRAMS)}{sizes}' on it."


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
        "parameters": [
            (n, "uint64" if isinstance(v, str) else np.asarray(v).dtype.name) for n, v in values
        ],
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
