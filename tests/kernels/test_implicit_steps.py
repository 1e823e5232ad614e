"""The whole implicit steps as a caller sees them. tests/frontends/gt4py holds them to ICON4Py."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autotune
from autotune.problem.arrays import make_workload
from autotune.problem.planner import Planner
from tests.kernels import bare

STEPS = ("implicit_predictor", "implicit_corrector")
CELLS, EDGES = 64, 96  # whole cache lines, so that the test data have no padding
FUSED = {"fused": 1, "block_size_x": 16, "fast_division": 1, "kept_fields": 2}


@functools.cache
def prepared(name):
    problem = autotune.load_problem(name)
    planner = Planner(problem, problem.case(size={"cells": CELLS, "levels": 9}))
    buffers = make_workload(planner).buffers
    numbers = {n: a.item() for n, a in planner.arguments.items() if isinstance(a, np.generic)}
    numbers = {n: value for n, value in numbers.items() if n != "cells" and "pitch" not in n}
    return autotune.kernel(name, device="cpu", config=FUSED), buffers, numbers


def call(name, **changes):
    kernel, buffers, numbers = prepared(name)
    arrays = {b.name: np.array(b.model * 0 - 7 if b.initial is None else b.model) for b in buffers}
    return kernel(**(arrays | numbers | changes))


@settings(max_examples=15)
@given(st.sampled_from(STEPS), st.lists(st.integers(0, CELLS), min_size=2, max_size=2).map(sorted))
def test_a_range_changes_no_bits_and_nothing_outside_it(name, ends):
    whole, inside = call(name), slice(*ends)
    part = call(name, start_cell_index_nudging=ends[0], end_cell_index_local=ends[1])
    for output in ("next_w", "next_rho", "next_exner", "next_theta_v"):
        np.testing.assert_array_equal(part[output][:, inside], whole[output][:, inside])
        assert (np.delete(part[output], inside, axis=1) == -7).all()


def test_arrays_may_have_more_levels_than_are_used():
    fields = {b.name: b.model for b in prepared("implicit_predictor")[1]}
    longer = {
        "current_rho": np.pad(fields["current_rho"], [(0, 1), (0, 0)], constant_values=np.nan),
        "wgtfacq_c": np.pad(fields["wgtfacq_c"], [(6, 1), (0, 0)], constant_values=np.nan),
    }
    np.testing.assert_equal(call("implicit_predictor", **longer), call("implicit_predictor"))


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("precision", ["mixed", "mixed:ddqz_z_half,exner_dynamical_increment"])
def test_mixed_precision_has_pitches_of_its_own(spec, name, precision):
    bare.check(spec, name, 3, size={"cells": 70, "edges": 100, "levels": 7}, precision=precision)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"end_cell_index_halo_lvl1": CELLS + 1}, "from 0 to 64"),
        ({"vertical_start_index_model_top": 1}, "vertical_start_index_model_top is 1"),
        ({"flat_level_index_plus1": 0}, "from 1 to 10"),
        ({"c2e": np.full((3, CELLS), EDGES)}, "none may be above 95"),
        ({"rho_at_cells_on_half_levels": np.ones((9, CELLS))}, r"call for \(10, 64\)"),
        ({"wgtfacq_c": np.ones((5, CELLS))}, r"call for \(9, 64\)"),
        ({"current_rho": np.ones((9, CELLS), "f")}, "'current_rho' holds float32"),
    ],
)
def test_a_call_that_cannot_be_right_is_refused(changes, message):
    with pytest.raises(autotune.AutotuneError, match=message):
        call("implicit_predictor", **changes)
