"""Every variant of the solver is backward stable on every nonsingular system."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import get_lapack_funcs

import autotune
from tests.kernels import harness, systems
from tests.kernels.harness import PROBLEM, UNTOUCHED

SPECS = ["cpu", "cpu:64", pytest.param("cuda", marks=pytest.mark.gpu)]


def backward_errors(a, b, c, d, x):
    """For each column, in epsilons: the largest residual, each over the size of its own row.

    That is never less than the normwise error, and does not depend on the rows' units.
    """
    eps = np.finfo(x.dtype).eps
    a, b, c, d, x = (array.astype(np.longdouble) for array in (a, b, c, d, x))
    a[0] = c[-1] = 0
    residual = a * np.roll(x, 1, 0) + b * x + c * np.roll(x, -1, 0) - d
    size = (abs(a) + abs(b) + abs(c)) * abs(x).max(0) + abs(d)
    return (abs(residual) / size).max(0) / eps


def gtsv(a, b, c, d):
    """LAPACK's solutions, in float64 on rows of size 1, so that it neither over- nor underflows."""
    a, b, c, d = (array.astype(np.longdouble) for array in (a, b, c, d))
    a[0] = c[-1] = 0
    a, b, c, d = (np.array([a, b, c, d]) / (abs(a) + abs(b) + abs(c))).astype(float)
    if len(b) == 1:
        return d / b
    solve = get_lapack_funcs("gtsv", dtype=float)
    columns = range(b.shape[1])
    return np.transpose([solve(a[1:, i], b[:, i], c[:-1, i], d[:, i])[3] for i in columns])


def drawn(kinds, rng, levels, columns, precision):
    """So many columns of each kind, shuffled, and the name of each column's kind."""
    parts = [kind(rng, (levels, columns), precision) for kind in kinds]
    order = rng.permutation(len(kinds) * columns)
    names = np.repeat([kind.__name__ for kind in kinds], columns)[order]
    a, b, c, d = np.concatenate(parts, axis=-1)[..., order].astype(precision)
    a[0] = c[-1] = np.nan
    return (a, b, c, d), names


def solutions(spec, layout, arrays, rng):
    """From each way through the kernel, with either division."""
    (levels, columns), precision = arrays[0].shape, arrays[0].dtype.name
    size = {"levels": levels, "columns": columns}
    planner = harness.planner_for(spec, size=size, precision=precision, layout=layout)
    at = np.transpose([harness.column_places(planner, i) for i in range(columns)])
    inputs = {name: np.full(planner.arguments[name].shape, np.nan, precision) for name in "abcd"}
    for name, array in zip("abcd", arrays, strict=True):
        inputs[name][..., at] = array
    for variant in harness.variants(planner, rng):
        for fast in (0, 1):
            config = {**variant, "fast_division": fast}
            x = harness.run(spec, planner, config, inputs)[0][0]
            assert np.all(np.delete(x, at) == UNTOUCHED), config
            yield config, x[at]


def check(spec, layout, precision, levels, seed, columns):
    rng = np.random.default_rng(seed)
    kinds = [*systems.NONSINGULAR, systems.singular]
    arrays, names = drawn(kinds, rng, levels, columns, precision)
    regular = names != "singular"
    given = [array[:, regular] for array in arrays]
    lapack = gtsv(*given)
    assert backward_errors(*given, lapack.astype(precision)).max() < 100
    well_conditioned = np.isin(names[regular], ["dominant", "scaled_systems", "scaled_solutions"])
    for config, x in solutions(spec, layout, arrays, rng):
        assert np.isnan(x[:, ~regular]).all(), config
        errors = backward_errors(*given, x[:, regular])
        assert errors.max() < 100, (names[regular][errors.argmax()], config)
        distance = abs(x[:, regular] - lapack).max(0) / abs(lapack).max(0)
        assert distance[well_conditioned].max() < 100 * np.finfo(precision).eps, config


@pytest.mark.parametrize("precision", PROBLEM.precisions)
@pytest.mark.parametrize("layout", PROBLEM.layouts)
@pytest.mark.parametrize("spec", SPECS)
def test_every_variant_is_backward_stable_at_80_levels(spec, layout, precision):
    check(spec, layout, precision, 80, len(spec), columns=300 if spec == "cuda" else 15)


@pytest.mark.parametrize("spec", SPECS)
def test_every_variant_is_backward_stable_at_any_number_of_levels(spec):
    @settings(max_examples=8 if spec == "cuda" else 3)
    @given(
        layout=st.sampled_from(PROBLEM.layouts),
        precision=st.sampled_from(PROBLEM.precisions),
        levels=st.integers(1, 200) | st.sampled_from([513, 2000]),
        seed=st.integers(0, 2**32),
    )
    def holds(layout, precision, levels, seed):
        check(spec, layout, precision, levels, seed, columns=15)

    holds()


@pytest.mark.parametrize("precision", PROBLEM.precisions)
@pytest.mark.parametrize("spec", ["cpu", SPECS[-1]])
def test_the_units_of_the_unknowns_cost_no_accuracy(spec, precision):
    rng = np.random.default_rng(0)
    a, b, c, d = np.array(systems.dominant(rng, (80, 60), precision), precision)
    reach = np.finfo(precision).maxexp // 3
    unit = (2.0 ** rng.integers(-reach, reach, d.shape)).astype(precision)
    scaled = a * np.roll(unit, 1, 0), b * unit, c * np.roll(unit, -1, 0), d
    for config, x in solutions(spec, "column", scaled, rng):
        assert abs(x * unit - gtsv(a, b, c, d)).max() < 100 * np.finfo(precision).eps, config


@pytest.mark.parametrize("algorithm", ["thomas", "hybrid"])
def test_a_call_pivots_for_each_right_hand_side_and_keeps_to_its_mask(algorithm):
    rng = np.random.default_rng(0)
    a, b, c, _ = systems.random(rng, (23, 40), "float64")
    d, mask = rng.standard_normal((3, 23, 40)), np.arange(40) % 3 > 0
    parts = {"thomas": 1, "hybrid": 4}[algorithm]
    config = {"algorithm": algorithm, "block_size_x": 32, "threads_per_column": parts}
    x = np.full_like(d, UNTOUCHED)
    solve = autotune.kernel("tridiagonal", config=config, device="cpu")
    solve(a=a, b=b, c=c, d=d, x=x, mask=mask.astype(np.uint8))
    assert np.all(x[..., ~mask] == UNTOUCHED)
    for side, solution in zip(d, x, strict=True):
        assert backward_errors(a, b, c, side, solution)[mask].max() < 100


@pytest.mark.parametrize("precision", PROBLEM.precisions)
def test_dominant_systems_never_need_the_slow_way(precision):
    """With pivoting made to give NaN, the sweep's own systems are still solved."""
    source = harness.edited_source("pivoting.cuh", "if (is_singular(system))", "if (true)")
    size = {"columns": 99, "levels": 191}
    planner = harness.planner_for("cpu", source, size=size, precision=precision)
    rng = np.random.default_rng(0)
    inputs = PROBLEM.inputs(planner.case, rng)
    for config in harness.variants(planner, rng):
        assert not np.isnan(harness.run("cpu", planner, config, inputs)[0]).any(), config
    inputs["b"][0] = 0
    assert np.isnan(harness.run("cpu", planner, planner.space.default, inputs)[0][0, 0])
