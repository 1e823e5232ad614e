"""Index ranges, pitches and the smallest sizes, for every problem in ICON's layout."""

import pytest

import autotune
from tests.kernels import bare


def test_every_problem_has_an_awkward_case():
    assert {*bare.AWKWARD, "tridiagonal"} == {problem.name for problem in autotune.problems()}


@pytest.mark.parametrize("name", bare.AWKWARD)
def test_unaligned_starts_and_ragged_ends(spec, name):
    bare.check_awkward_cases(spec, name)


@pytest.mark.parametrize("name", bare.AWKWARD)
def test_the_smallest_size(name):
    least = {"nx": 5, "ny": 5, "sent": 1, "cells": 2, "levels": 3 if "implicit" in name else 1}
    size = {
        key: least.get(key, 1) for key in bare.AWKWARD[name] if not key.endswith(("start", "end"))
    }
    bare.check("cpu:64", name, most=4, size=size | ({"columns": 3} if "sent" in size else {}))


@pytest.mark.parametrize("levels", [1, 2, 3, 31, 137, 1025, 3000])
@pytest.mark.parametrize("name", ["w_solver", "vertical_scan"])
def test_any_number_of_levels(spec, name, levels):
    precision = "float32" if levels in (3, 137) else "float64"
    bare.check(spec, name, most=4, size={"columns": 19, "levels": levels}, precision=precision)


@pytest.mark.parametrize("name", ["w_solver", "vertical_scan", "tridiagonal"])
def test_blocks_that_are_spread_over_the_row_take_every_column(spec, name):
    """Even the widest blocks fill each part of block_order.cuh twice, with some left over."""
    bare.check(spec, name, most=4, size={"columns": 6500, "levels": 5})


@pytest.mark.parametrize(
    ("size", "message"),
    [
        ("columns=10,horizontal_end=11", "from 1 to 10"),
        ("columns=10,horizontal_start=4,horizontal_end=4", "from 5 to 10"),
        ("R2B6", "Did you mean 'R02B06'"),
        ("R02B04,R02B05", "two sizes"),
    ],
)
def test_a_size_that_cannot_be_is_refused(size, message):
    with pytest.raises(autotune.AutotuneError, match=message):
        autotune.load_problem("exner").case(size=size)


def test_a_named_size_gives_each_problem_its_own_extents():
    def size(name, text):
        return autotune.load_problem(name).case(size=text).size

    assert size("w_solver", "levels=65, meteoswiss") == {
        **{"columns": 44_528, "levels": 65},
        **{"horizontal_start": 0, "horizontal_end": 44_528, "padding": 0, "nproma": 0},
    }
    assert [*size("nabla4", "R02B07").values()][:2] == [1_966_080, 655_362]
    assert size("divergence", "cells=20480") == size("divergence", "R02B04")


@pytest.mark.parametrize(
    "problem", [p for p in autotune.problems() if p.name != "gemm"], ids=lambda p: p.name
)
def test_the_default_is_the_launch_shape_of_gt4py(problem):
    column_by_column = ("tridiagonal", "w_solver", "vertical_scan", "surface_extrapolation")
    column_by_column += ("block_tridiagonal",)
    planner = bare.planner_for("cpu", problem, small=True)
    blocks = {step.block for step in planner.steps(planner.space.default)}
    assert blocks == {(64, 1, 1) if problem.name in column_by_column else (32, 8, 1)}
