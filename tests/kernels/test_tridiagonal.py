import dataclasses
import mmap

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune import tune
from autotune.paths import bundled
from autotune.problem.case import Limits
from autotune.problem.planner import Planner
from tests.kernels import harness
from tests.kernels.harness import PROBLEM, UNTOUCHED, check_variants, planner_for
from tests.toys import kinds

SPECS = ["cpu", "cpu:64", pytest.param("cuda", marks=pytest.mark.gpu)]
LEVELS = [1, 2, 3, 31, 33, 63, 137, 513, 1025, 4096]


@pytest.mark.parametrize("layout", ["column", "level"])
@pytest.mark.parametrize("levels", LEVELS)
@pytest.mark.parametrize("spec", SPECS)
def test_every_variant_agrees_with_scipy(spec, levels, layout):
    turn = LEVELS.index(levels) + (spec == "cpu:64")
    size = {"columns": [37, 1, 131][turn % 3] if levels < 500 else 19, "levels": levels}
    precision = ["float64", "float32"][turn % 2]
    configs = check_variants(spec, turn, size=size, precision=precision, layout=layout)
    # PCR keeps a whole column in shared memory, and the CPU device has AMD's 64 KiB.
    too_large = {"pcr"} if (levels, precision, spec) == (4096, "float64", "cpu:64") else set()
    assert {config["algorithm"] for config in configs} == {"thomas", "pcr", "hybrid"} - too_large


@pytest.mark.parametrize("layout", ["column", "level"])
@pytest.mark.parametrize("spec", SPECS)
def test_masks_strides_and_several_right_hand_sides(spec, layout):
    size = {
        "columns": 75,
        "levels": 45,
        "rhs": 3,
        "masked_percent": 40,
        "padding": 3,
        "element_gap": 7,
    }
    configs = check_variants(spec, size=size, layout=layout)
    assert len(configs) == (6 if layout == "level" else 3)


@settings(max_examples=8)
@given(
    size=st.fixed_dictionaries(
        {
            "columns": st.integers(1, 90),
            "levels": st.integers(1, 200),
            "rhs": st.sampled_from([1, 2, 7]),
            "masked_percent": st.sampled_from([0, 50, 99]),
            "padding": st.integers(0, 5),
            "element_gap": st.integers(0, 9),
        }
    ),
    layout=st.sampled_from(PROBLEM.layouts),
    precision=st.sampled_from(PROBLEM.precisions),
    spec=st.sampled_from(["cpu", "cpu:64"]),
)
def test_any_size_agrees_with_scipy(size, layout, precision, spec):
    assert check_variants(spec, size=size, layout=layout, precision=precision)


@pytest.mark.parametrize("layout", ["column", "level"])
@pytest.mark.parametrize("levels", [1, 2, 80])
def test_the_reference_agrees_with_scipy(levels, layout):
    size = {"columns": 4200, "levels": levels, "rhs": 2, "masked_percent": 80, "padding": 1}
    planner = planner_for("cpu", size=size, layout=layout)
    inputs = PROBLEM.inputs(planner.case, np.random.default_rng(1))
    reference = PROBLEM.reference(planner.case, inputs)["x"].filled(UNTOUCHED)
    expected = harness.scipy_solution(planner, inputs)
    np.testing.assert_allclose(reference, expected, rtol=0, atol=planner.arguments["x"].atol / 4)


def test_a_third_of_the_test_systems_are_only_weakly_dominant():
    planner = planner_for("cpu", size={"columns": 6}, precision="float32")
    inputs = PROBLEM.inputs(planner.case, np.random.default_rng(0))
    for column in range(6):
        a, b, c = (abs(inputs[n][harness.column_places(planner, column)][1:-1]) for n in "abc")
        assert np.all(b == a + c) if column % 3 == 0 else np.all(b > a + c + 0.4)


@pytest.mark.parametrize("levels", [3, 33, 80, 1025, 4096])
def test_a_pcr_that_skips_its_widest_round_fails_verification(levels, tmp_path):
    text = (bundled("kernels") / "tridiagonal.cu").read_text()
    truncated = text.replace("distance = (kLast + 1) / 2;", "distance = (kLast + 1) / 4;")
    assert truncated != text
    space = planner_for("cpu", size={"levels": levels}, precision="float32", layout="level").space
    pcr = next(space.config(point) for point in space if point[0] == "pcr")
    parameters = {name: [value] for name, value in pcr.items()}
    problem = dataclasses.replace(
        PROBLEM,
        source=lambda case, config: {"whole": text, "truncated": truncated}[config["text"]],
        parameters={"text": ["whole", "truncated"], **parameters},
        default=None,
    )
    size = {"columns": 7, "levels": levels}
    sweep = tune(problem, size=size, precision="float32", layout="level", cache=tmp_path)
    assert kinds(sweep) == {"whole": None, "truncated": "wrong_answer"}


@pytest.mark.parametrize("layout", ["column", "level"])
@pytest.mark.parametrize(("levels", "rhs"), [(1, 1), (80, 1), (4096, 1), (4096, 64)])
def test_the_default_is_thomas_and_all_else_fits_the_device(levels, rhs, layout):
    case = PROBLEM.case(
        size={"levels": levels, "rhs": rhs}, layout=layout, limits=Limits(warp_size=64)
    )
    planner = Planner(PROBLEM, case)
    space = planner.space
    assert space.default["algorithm"] == "thomas"
    assert planner.steps(space.default)[0].block == (64, 1, 1)
    for point in space:
        (step,) = planner.steps(space.config(point))
        assert np.prod(step.block) <= 1024
        assert step.shared_bytes <= 48 * 1024


@pytest.mark.hip
@pytest.mark.parametrize(("layout", "precision"), [("column", "float32"), ("level", "float64")])
def test_every_variant_agrees_with_scipy_through_hip(layout, precision):
    size = {"columns": 75, "levels": 45, "masked_percent": 20}
    assert check_variants("hip", size=size, layout=layout, precision=precision)


def test_the_number_of_columns_is_not_compiled_in():
    small, large = (planner_for("cpu", size={"columns": n}) for n in (5, 327_680))
    config = small.space.default
    assert small.plan(config).unit == large.plan(config).unit
    assert small.plan(config).digest != large.plan(config).digest


@pytest.mark.parametrize("layout", ["column", "level"])
def test_masked_columns_are_not_even_read(layout):
    """All are masked, and the inputs are null pointers."""
    size = {"columns": 40, "levels": 9, "masked_percent": 1}
    planner = planner_for("cpu", size=size, layout=layout)
    mask, x = np.zeros(40, np.uint8), np.full(planner.arguments["x"].shape, UNTOUCHED)
    addresses = dict.fromkeys([*"abcd", "scratch"], 0)
    addresses |= {"mask": mask.ctypes.data, "x": x.ctypes.data}
    for config in harness.variants(planner, np.random.default_rng(0)):
        harness.launch("cpu", planner, config, addresses)
        assert np.all(x == UNTOUCHED)


@pytest.mark.parametrize("layout", ["column", "level"])
def test_offsets_beyond_32_bits(layout):
    """The arrays are address space, of which only the pages that are touched take memory."""
    size = {"columns": 33, "levels": 5, "rhs": 2}
    planner = planner_for("cpu", size=size, precision="float32", layout=layout)
    level, column = np.ogrid[:5, :33]
    if layout == "column":
        strides = {"stride": 2**30 + 1, "rhs_stride": 2**33}
        at = level * strides["stride"] + column
    else:
        strides = {"stride": 2**27 + 1, "element_stride": 2**31 + 99, "rhs_stride": 2**33}
        at = column // 16 * strides["element_stride"] + column % 16 * strides["stride"] + level
    at = np.stack([at, at + strides["rhs_stride"]])
    no_reserve = 0x4000
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | no_reserve
    try:
        arrays = {n: np.frombuffer(mmap.mmap(-1, 2**36, flags=flags), np.float32) for n in "abcdx"}
    except OSError:
        pytest.skip("this system does not overcommit memory")
    arrays["scratch"] = np.zeros(5 * 33, np.float32)
    # The second difference of a constant column is zero but at its ends.
    solution = np.broadcast_to(column + np.array([1, 50])[:, None, None], at.shape)
    arrays["a"][at[0]], arrays["b"][at[0]], arrays["c"][at[0]] = -1, 2, -1
    arrays["d"][at[:, [0, -1]]] = solution[:, [0, -1]]
    addresses = {name: array.ctypes.data for name, array in arrays.items()}
    for config in harness.variants(planner, np.random.default_rng(0)):
        arrays["x"][at] = UNTOUCHED
        scalars = {name: np.int64(value) for name, value in strides.items()}
        harness.launch("cpu", planner, config, addresses, **scalars)
        np.testing.assert_allclose(arrays["x"][at], solution, rtol=1e-5)
