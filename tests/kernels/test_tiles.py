"""kernels/column_tile.cuh: every pitch, start and allowed grid gives the same bits."""

from dataclasses import replace

import numpy as np
import pytest

import autotune
from autotune.problem.arrays import make_workload
from autotune.problem.planner import Planner
from tests.kernels import bare
from tests.kernels.harness import UNTOUCHED, planner_for

COLUMNS = 150
PARALLEL = {"block_size_x": 32, "threads_per_column": 3}
VARIANTS = [
    ("w_solver", {"algorithm": "hybrid", **PARALLEL}),
    ("w_solver", {"algorithm": "thomas"}),
    ("vertical_scan", {"algorithm": "parallel", **PARALLEL}),
    ("vertical_scan", {"algorithm": "serial"}),
]


@pytest.mark.parametrize("precision", ["float64", "float32"])
@pytest.mark.parametrize(("name", "wanted"), VARIANTS)
def test_each_value_of_the_range_is_written_and_no_other(spec, name, wanted, precision):
    def outputs(padding, start, end, least=False):
        size = {"columns": COLUMNS, "levels": 11, "padding": padding}
        size |= {"horizontal_start": start, "horizontal_end": end}
        planner = planner_for(spec, autotune.load_problem(name), size=size, precision=precision)
        config = {**planner.space.default, **wanted}
        plan, buffers = planner.plan(config), make_workload(planner).buffers
        if least:
            grid = (-((start - end) // config["block_size_x"]), 1, 1)
            plan = replace(plan, steps=(replace(plan.steps[0], grid=grid),))
        written = {b.name: np.full_like(b.model, UNTOUCHED) for b in buffers if b.initial is None}
        arrays = bare.run(spec, plan, {b.name: b.initial for b in buffers} | written)
        return np.vstack([arrays[name] for name in written])

    whole, rng = outputs(0, 0, COLUMNS), np.random.default_rng(0)
    assert not (whole[:, :COLUMNS] == UNTOUCHED).any()
    for padding in range(9):
        start, end = sorted(rng.choice(COLUMNS + 1, 2, replace=False).tolist())
        for least in (False, True):
            found = outputs(padding, start, end, least)
            np.testing.assert_array_equal(found[:, start:end], whole[:, start:end])
            assert (np.delete(found, np.s_[start:end], axis=1) == UNTOUCHED).all()


def test_the_grid_follows_the_pitch():
    problem = autotune.load_problem("vertical_scan")
    planner = Planner(problem, problem.case(size={"columns": 639, "levels": 4}))
    grids = [planner.steps(planner.space.default, {"pitch": n})[0].grid[0] for n in (640, 639)]
    assert grids == [10, 11]  # Tiles of 64 columns, and then of 61 that are their own.
