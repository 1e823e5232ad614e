"""Default tolerances catch wrong small outputs, and pass sums that are taken in another order."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import erf

from autotune.compile.compiler import compiler_for
from autotune.devices.discovery import open_device
from autotune.measure.memory import Memory
from autotune.measure.support import SupportKernels, support_unit
from autotune.measure.verification import Verifier
from autotune.problem.tolerance import default_rtol, default_tolerance
from autotune.problem.workload import Buffer

seeded = settings(max_examples=25, derandomize=True, deadline=None)
seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)
patterns = st.sampled_from(["stretch", "interleaved", "scattered"])


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def passes(request):
    """The device's verdict, which the host must share."""
    device = open_device(request.param)
    support = SupportKernels(device, compiler_for(device.info.target).compile(support_unit()))

    def verdict(got, want, *inputs):
        got, want = got.ravel(), want.astype(got.dtype).ravel()
        rtol = default_rtol(want.dtype, want.size, inputs)
        tolerance = default_tolerance(want, want.dtype, rtol, inputs)
        memory = Memory(support, [Buffer("y", None, want, None, tolerance)], {})
        verifier = Verifier(support, memory)
        failure = verifier.verify(lambda: device.upload(memory.live["y"].address, got))
        verifier.free()
        memory.free()
        assert (failure is None) == (not tolerance.misses(got, want).any())
        return failure is None

    return verdict


def some(rng, count, share, pattern):
    places = np.arange(count)
    if pattern == "scattered":
        places = rng.permutation(count)
    return places % 100 < 100 * share if pattern == "interleaved" else places < share * count


def in_turn(terms):
    """One after another, as a loop or atomics add."""
    return np.cumsum(terms, axis=-1, dtype=terms.dtype)[..., -1]


@seeded
@given(
    rng=seeds,
    count=st.sampled_from([1000, 30_000, 400_000]),
    share=st.sampled_from([0.05, 0.1, 0.4, 0.6, 0.97]),
    pattern=patterns,
    ratio=st.sampled_from([1e-4, 1e-5, 1e-6, 1e-9, 1e-20]),
    scale=st.sampled_from([1e-8, 1, 1e12]),
    signed=st.booleans(),
    dtype=st.sampled_from(["f4", "f8", "c8"]),
    factor=st.sampled_from([0, 1.01, -1]),
)
def test_wrong_small_outputs_fail(
    passes, rng, count, share, pattern, ratio, scale, signed, dtype, factor
):
    small = some(rng, count, share, pattern)
    values = rng.normal(size=count) if signed else rng.uniform(0.5, 1.5, count)
    want = (scale * values * np.where(small, ratio, 1)).astype(dtype)
    assert passes(want * (1 + 4 * np.finfo(dtype).eps), want)
    assert not passes(np.where(small, factor * want, want), want)


@pytest.mark.parametrize("ratio", [1e-7, 3e-8])
def test_outputs_of_the_size_of_rounding_count_if_inputs_or_signs_vouch_for_them(passes, ratio):
    rng = np.random.default_rng(0)
    small = some(rng, 5000, 0.4, "scattered")
    x = (rng.normal(size=5000) * np.where(small, ratio, 1)).astype("f4")
    assert not passes(np.where(small, 0, 2 * x), 2 * x, x)
    assert not passes(np.where(small, 0, abs(x)), abs(x))


@seeded
@given(rng=seeds, decades=st.sampled_from([9, 16, 30]), signed=st.booleans())
def test_values_spread_over_many_decades_are_each_checked(passes, rng, decades, signed):
    scales = 10 ** rng.uniform(-decades, 0, (5000, 1))
    terms = (scales * rng.uniform(-1 if signed else 0, 1, (5000, 16))).astype("f4")
    got, want = in_turn(terms), terms.sum(axis=1, dtype="f8")
    assert passes(got, want, terms)
    assert not passes(np.where(abs(want) < np.quantile(abs(want), 0.2), 0, got), want, terms)


def test_small_whole_numbers_among_large_positive_values_are_not_taken_for_rounding(passes):
    rng = np.random.default_rng(0)
    small = some(rng, 1000, 0.4, "scattered")
    want = np.where(small, rng.integers(1, 4, 1000), rng.uniform(1e6, 2e6, 1000)).astype("f4")
    assert not passes(np.where(small, 0, want), want)


def test_small_float16_outputs_are_checked(passes):
    want = np.random.default_rng(0).uniform(0.5, 1.5, 1000) * np.tile([100, 0.01], 500)
    assert not passes(np.where(want < 1, 0, want).astype("f2"), want)


@pytest.mark.parametrize("share", [0.001, 0.7])
@pytest.mark.parametrize("place", [-1, -2])
def test_fill_values_excuse_nothing(passes, share, place):
    want = np.where(np.arange(1000) < 1000 * share, 1e20, np.arange(1000) % 2).astype("f4")
    got = want.copy()
    got[place] += 0.01
    assert not passes(got, want)


def test_a_few_values_among_millions_of_zeros_set_the_tolerance(passes):
    want = np.zeros(5_000_000, "f4")
    want[[7, 4_999_999]] = 1e-8, 2e-8
    assert passes(want + np.float32(1e-15), want)
    assert not passes(want + np.float32(1e-11), want)


@seeded
@given(
    rng=seeds,
    shape=st.sampled_from([(1, 50_000), (16, 65_536), (300, 4096), (20_000, 49), (300_000, 5)]),
    signed=st.booleans(),
    dtype=st.sampled_from(["f4", "f8"]),
)
def test_dot_products_pass_in_any_order_and_fused(passes, rng, shape, signed, dtype):
    a, b = rng.uniform(-1 if signed else 0, 1, (2, *shape)).astype(dtype)
    fused = (a.astype("g") * b).sum(axis=1)
    assert passes(in_turn(a * b), fused, a, b)
    assert passes((a * b).sum(axis=1), in_turn((a * b)[:, ::-1]), a, b)
    assert not passes(in_turn((a * b)[:, : shape[1] * 99 // 100]), fused, a, b)


def test_a_sum_of_a_million_passes_in_blocks_and_fails_without_its_tail(passes):
    terms = np.random.default_rng(0).uniform(0.5, 1.5, 10**6).astype("f4")
    want = terms.sum(dtype="f8", keepdims=True)
    assert passes(in_turn(terms.reshape(1, -1, 64).sum(axis=2)), want, terms)
    assert not passes(terms[:-70].sum(keepdims=True), want, terms)


@pytest.mark.parametrize(("dtype", "depth"), [("f2", 256), ("f4", 64), ("f4", 8192), ("c8", 512)])
def test_matrix_products_pass(passes, dtype, depth):
    rng = np.random.default_rng(depth)
    a, b = (rng.normal(size=(2, depth, 128)) * (1 + 2j if dtype == "c8" else 1)).astype(dtype)
    total = np.zeros((128, 128), np.result_type(dtype, "f4"))
    for row, column in zip(a.astype(total.dtype), b, strict=True):
        total += np.outer(row, column)
    assert passes(total.astype(dtype), a.T.astype(np.result_type(dtype, "f8")) @ b, a, b)


@seeded
@given(
    rng=seeds,
    share=st.sampled_from([0, 0.1, 0.4, 0.9]),
    pattern=patterns,
    ratio=st.sampled_from([1e-2, 1e-3, 1e-4, 1e-6]),
)
def test_large_sums_that_cancel_among_small_ones_pass(passes, rng, share, pattern, ratio):
    scales = np.where(some(rng, 300_000, share, pattern), ratio, 1)
    terms = (rng.normal(size=(300_000, 5)) * scales[:, None]).astype("f4")
    assert passes(in_turn(terms), in_turn(terms[:, ::-1]), terms)


@seeded
@given(
    rng=seeds,
    share=st.sampled_from([0.01, 0.4, 0.9]),
    pattern=patterns,
    how=st.sampled_from(["opposites", "no mean", "orthogonal"]),
    precision=st.sampled_from(["f4", "f8"]),
    factor=st.sampled_from([1, 0.37]),
)
def test_sums_that_are_built_to_cancel_pass(passes, rng, share, pattern, how, precision, factor):
    a, weights, built = rng.normal(size=(4000, 32)), np.ones(32), some(rng, 4000, share, pattern)
    if how == "opposites":
        a[built, 16:] = -a[built, :16]
    else:
        weights = rng.normal(size=32) if how == "orthogonal" else weights
        a[built] -= np.outer(a[built] @ weights, weights) / (weights @ weights)
    a, weights = a.astype("f4"), weights.astype("f4")
    want = (a.astype(precision) * weights).sum(axis=1) * factor
    assert passes(in_turn(a * weights) * factor, want, a, weights)


@seeded
@given(rng=seeds, flat=st.sampled_from(["nowhere", "constant", "linear"]), wide=st.booleans())
def test_stencils_pass_where_the_field_is_flat(passes, rng, flat, wide):
    field = rng.normal(size=20_000)
    if flat != "nowhere":
        field[:8000] = rng.normal() + np.linspace(0, flat == "linear", 8000)
    field = field.astype("f4")
    windows = np.lib.stride_tricks.sliding_window_view(field, 5)
    weights = np.array([-1, 16, -30, 16, -1], "f4")
    want = (windows.astype("f8" if wide else "f4") * weights).sum(axis=1) / 12
    assert passes(in_turn(windows[:, ::-1] * (weights / 12)), want, field)


@pytest.mark.parametrize(
    ("dtype", "mean", "factor"), [*product(["f4", "f8"], [0, 280], [1, 0.25]), ("f4", 280, 0.3)]
)
@pytest.mark.parametrize("wide", [False, True])
def test_the_laplacian_of_a_smooth_field_passes_in_any_order(passes, dtype, mean, factor, wide):
    y, x = np.mgrid[0:6:300j, 0:9:300j]
    field = (mean + 10 * np.sin(x) * np.cos(y)).astype(dtype)
    centre = -4 * field[1:-1, 1:-1]
    terms = np.stack(
        [field[2:, 1:-1], field[:-2, 1:-1], field[1:-1, 2:], field[1:-1, :-2], centre], axis=-1
    )
    want = factor * in_turn(terms.astype("g" if wide else dtype))
    got = factor * in_turn(terms[..., ::-1])
    assert passes(got, want, field)
    assert not passes(got * 1.2, want, field)


def test_coarse_outputs_that_are_no_differences_are_held_to_their_own_size(passes):
    x = np.random.default_rng(0).uniform(0, 50, 50_000).astype("f4")
    for want in np.floor(x), (x > 25).astype("f4"), x.astype("f2").astype("f4"):
        assert not passes(want * np.float32(1.001), want, x)


@pytest.mark.parametrize("spread", [1, 2, 4])
def test_a_tail_that_dies_away_by_cancelling_passes(passes, spread):
    x = np.random.default_rng(0).normal(0, spread, 200_000).astype("f4")
    got, want = (v / 2 * (1 + erf(v / 2**0.5)) for v in (x, x.astype("f8")))
    assert passes(got, want, x)
    assert not passes(np.where(x < -3, 0, got), want, x)
