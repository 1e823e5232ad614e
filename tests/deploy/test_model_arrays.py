"""Arrays as models hold them: in blocks or elements, in place, shared, and in mixed precision."""

import dataclasses
import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import solve_banded

import autotune
from autotune import Form, Input, Launch, Output, Problem, Scalar, Signature
from autotune.problem.arrays import make_workload
from autotune.problem.planner import Planner
from tests.deploy.programs import Launcher, export
from tests.deploy.test_launcher import as_swept, device  # noqa: F401

HYBRID = {"algorithm": "hybrid", "block_size_x": 16, "threads_per_column": 4}
VARIANTS = [
    ("column", {"algorithm": "thomas"}),
    ("column", {**HYBRID, "algorithm": "pcr"}),
    ("column", {**HYBRID, "streaming": 2}),
    ("level", {**HYBRID, "staged": 1}),
    ("level", {**HYBRID, "use_shuffle": 1}),
    ("level", {**HYBRID, "block_size_x": 32, "threads_per_column": 1}),
]


def systems(rng, shape):
    a, c, d = rng.uniform(-1, 1, (3, *shape))
    return {"a": a, "b": rng.uniform(3, 4, shape), "c": c, "d": d}


def solution(arrays, axis):
    def solved(abcd):
        a, b, c, d = np.split(abcd, 4)
        return solve_banded((1, 1), [np.roll(c, 1), b, np.roll(a, -1)], d)

    joined = np.concatenate([arrays[name].astype(float) for name in "abcd"], axis)
    return np.apply_along_axis(solved, axis, joined)


def moved(spec, array):
    return pytest.importorskip("cupy").asarray(array) if spec == "cuda" else array.copy()


def back(array):
    return array.get() if hasattr(array, "get") else array


@functools.cache
def solver(spec, layout):
    return autotune.kernel("tridiagonal", device=spec, layout=layout, config=HYBRID)


@pytest.mark.parametrize(
    ("layout", "axis", "others"), [("column", 1, 2), ("level", 2, 2), ("level", 3, 3)]
)
def test_a_column_has_the_same_bits_in_any_blocks_and_range(spec, layout, axis, others):
    @settings(max_examples=15)
    @given(st.lists(st.integers(1, 7), min_size=others, max_size=others), st.data())
    def check(grid, data):
        columns, rng = int(np.prod(grid)), np.random.default_rng(grid)
        start = data.draw(st.integers(0, columns))
        end = data.draw(st.integers(start, columns))
        top = data.draw(st.integers(0, 2))
        flat = systems(rng, (columns, 13))
        inner = {name: array[:, top : top + 11] for name, array in flat.items()}
        plain = back(solver(spec, "level")(**inner)["x"])
        np.testing.assert_allclose(plain, solution(inner, 1), rtol=0, atol=1e-14)

        def held(array):
            return np.ascontiguousarray(np.moveaxis(array.reshape(*grid, 13), -1, axis))

        expected = np.full((columns, 13), -7.0)
        x = moved(spec, held(expected))
        expected[start:end, top : top + 11] = plain[start:end]
        solver(spec, layout)(
            **{name: moved(spec, held(array)) for name, array in flat.items()},
            x=x,
            horizontal_start=start,
            horizontal_end=end,
            vertical_start=top,
            vertical_end=top + 11,
        )
        np.testing.assert_array_equal(back(x), held(expected))

    check()


@pytest.mark.parametrize(("layout", "config"), VARIANTS)
@pytest.mark.parametrize("form", ["in place", "single x"])
def test_columns_that_need_pivoting_are_right_where_x_cannot_be_worked_in(
    spec, layout, config, form
):
    rng, axis = np.random.default_rng(0), int(layout == "level")
    arrays = systems(rng, (45, 11))
    arrays["b"][::4, 0] = arrays["b"][1::9, 5] = 0
    arrays = {n: np.ascontiguousarray(np.moveaxis(a, 1, axis)) for n, a in arrays.items()}
    x = solution(arrays, axis)
    given = {name: moved(spec, array) for name, array in arrays.items()}
    d = given["d"] = moved(spec, np.stack([arrays["d"], -2 * arrays["d"]]))
    out = d if form == "in place" else d.astype(np.float32)
    solve = autotune.kernel("tridiagonal", device=spec, layout=layout, config=config)
    assert solve(**given, x=out)["x"] is out
    rtol = 0 if form == "in place" else 2**-24
    np.testing.assert_allclose(back(out), [x, -2 * x], rtol=rtol, atol=1e-10)


def test_in_place_is_told_apart_from_other_calls_and_from_a_partial_overlap(spec):
    arrays = systems(np.random.default_rng(0), (11, 40))
    x, given = solution(arrays, 0), {name: moved(spec, array) for name, array in arrays.items()}
    solve, other = solver(spec, "column"), moved(spec, np.zeros((11, 40)))
    solve(**given, x=other)
    solve(**given, x=given["d"], horizontal_end=0)
    np.testing.assert_array_equal(back(given["d"]), arrays["d"])
    solve(**given, x=given["d"][:])
    np.testing.assert_array_equal(back(given["d"]), back(other))
    np.testing.assert_allclose(back(other), x, rtol=0, atol=1e-14)

    both = moved(spec, np.ones((12, 40)))
    for wrong in ({"d": both[1:], "x": both[:-1]}, {"x": given["b"]}):
        with pytest.raises(autotune.AutotuneError, match="'x' overlaps"):
            solve(**given | wrong)


@pytest.mark.parametrize(
    ("layout", "shape", "axis", "shared"),
    [
        ("column", (11, 37), 0, "abc"),
        ("column", (3, 11, 5), 1, "ac"),
        ("level", (2, 3, 3, 11), 3, "abc"),
    ],
)
def test_coefficients_may_be_one_column_for_all(spec, layout, shape, axis, shared):
    rng = np.random.default_rng(0)
    arrays, column = systems(rng, shape), systems(rng, (11,))
    column["b"][0] = 0  # so that all pivot
    along = [-1 if each == axis else 1 for each in range(len(shape))]
    spread = {name: np.broadcast_to(column[name].reshape(along), shape) for name in shared}
    given = arrays | {name: column[name] for name in shared}
    x = solver(spec, layout)(**{name: moved(spec, array) for name, array in given.items()})["x"]
    np.testing.assert_allclose(back(x), solution(arrays | spread, axis), rtol=0, atol=1e-12)


def test_a_range_that_may_mean_two_things_is_refused():
    column, d = systems(np.random.default_rng(0), (11,)), np.ones((3, 11, 10))
    with pytest.raises(autotune.AutotuneError, match="Give d and x 4 axes"):
        solver("cpu", "column")(**column | {"d": d}, horizontal_end=8)
    for sides, end, solved in ((d[:, None], 8, 24), (d, 25, 25)):
        x = solver("cpu", "column")(**column | {"d": sides}, horizontal_end=end)["x"]
        assert np.count_nonzero(x) == 11 * solved


def test_blocks_that_must_be_dense_take_no_padding():
    with pytest.raises(autotune.AutotuneError, match="cannot take nproma=32"):
        autotune.load_problem("w_solver").case(size="nproma=32,padding=8")


@pytest.mark.gpu
def test_a_field_of_a_climacore_array_is_used_where_it_lies():
    import cupy

    arrays = systems(np.random.default_rng(0), (7, 4, 4, 11))
    parent = cupy.asarray(np.stack([*arrays.values(), arrays["d"]], axis=1))
    fields = {name: parent[:, n] for n, name in enumerate("abcdx")}
    solver("cuda", "level")(**fields)
    np.testing.assert_allclose(fields["x"].get(), solution(arrays, 3), rtol=0, atol=1e-14)
    with pytest.raises(autotune.AutotuneError, match="stride of 44 values along axis 1, not 33"):
        solver("cuda", "level")(**{name: field[:, :, :3] for name, field in fields.items()})


def test_mixed_precision_computes_in_float64(spec):
    arrays = systems(np.random.default_rng(0), (11, 37))
    arrays |= {name: arrays[name].astype(np.float32) for name in "cad"}
    x = solver(spec, "column")(**{name: moved(spec, array) for name, array in arrays.items()})["x"]
    np.testing.assert_allclose(back(x), solution(arrays, 0), rtol=0, atol=1e-14)


@pytest.mark.parametrize(
    ("name", "single", "numbers"),
    [
        ("w_solver", "inv_dz,dz_half,w_surface", {"dt": 10.0, "last_damped_level": 2}),
        ("vertical_scan", "dz,pressure", {}),
    ],
)
@pytest.mark.parametrize("threads", [1, 3])
def test_the_other_column_kernels_take_blocks_and_mixed_precision(
    spec, name, single, numbers, threads
):
    problem = autotune.load_problem(name)
    size = {"columns": 96, "levels": 11, "horizontal_start": 5, "horizontal_end": 90}
    buffers = make_workload(Planner(problem, problem.case(size=size, precision=f"mixed:{single}")))
    algorithms = problem.parameters(problem.case())["algorithm"]
    config = {"algorithm": algorithms[threads > 1], "threads_per_column": threads}
    kernel = autotune.kernel(name, device=spec, config=config)

    def held(array):
        if array.shape[-1] != 96:
            return array
        return np.ascontiguousarray(np.stack(np.split(array, 8, axis=-1)))

    def outputs(form):
        given = {each.name: moved(spec, form(each.model)) for each in buffers.buffers}
        for each in buffers.buffers:
            if each.initial is None:
                given[each.name][...] = 0
        return kernel(**given, **numbers, horizontal_start=5, horizontal_end=90)

    flat, blocked = outputs(np.asarray), outputs(held)
    for each in (each for each in buffers.buffers if each.initial is None):
        assert not each.tolerance.misses(back(flat[each.name]).ravel(), each.expected.ravel()).any()
        np.testing.assert_array_equal(back(blocked[each.name]), held(back(flat[each.name])))


CASES = [
    ("tridiagonal", "column", "mixed:a,b,c", "nproma=24,skip_first=3,skip_last=7,in_place=1"),
    ("tridiagonal", "level", "mixed:x", "nproma=9,shared_a=1,shared_c=1,rhs=2"),
    ("w_solver", None, "mixed:inv_dz", "nproma=52,horizontal_start=9"),
    ("vertical_scan", None, "float32", "nproma=51"),
]


@pytest.mark.parametrize(("name", "layout", "precision", "size"), CASES)
def test_each_form_can_be_tuned(spec, tmp_path, name, layout, precision, size):
    case = {"size": f"columns=100,levels=9,{size}", "layout": layout, "precision": precision}
    sweep = autotune.tune(name, device=spec, budget=4, cache=tmp_path, **case)
    assert sweep.best and not sweep.failures  # noqa: PT018
    choice = autotune.best(tmp_path, problem=name, device=spec, **case)
    assert (choice.match, choice.precision, choice.carried) == ("device", precision, False)


@pytest.mark.usefixtures("device")
@pytest.mark.parametrize(("name", "layout", "precision", "size"), CASES)
def test_one_launcher_takes_each_form_at_any_columns(tmp_path, name, layout, precision, size):
    problem = autotune.load_problem(name)
    case = problem.case(size=f"columns=100,levels=9,{size}", layout=layout, precision=precision)
    form = [f"{n}={case.size[n]}" for n, entry in problem.dimensions.items() if entry.structural]
    request = {"levels": [9], "sizes": [",".join(form)], "precision": precision, "layout": layout}
    export((), "c", tmp_path, problem, ["T4"], **request)
    launcher = Launcher(tmp_path, name)
    arrays, buffers = as_swept(launcher, Planner(problem, case))
    assert launcher.launch() == 0
    for each in (each for each in buffers if each.expected is not None):
        written = ... if each.untouched is None else ~each.untouched
        got, wanted = arrays[each.name][written], each.expected[written]
        assert not each.tolerance.misses(got.ravel(), wanted.ravel()).any()
    if name != "tridiagonal":  # These take the pitch for the length of a block.
        launcher.call.integers.pitch += 1
        assert "larger than its layout allows" in launcher.explain(launcher.launch())


def test_a_mixed_precision_is_carried_over_from_float64():
    plain = autotune.best(problem="tridiagonal", device="H100")
    mixed = autotune.best(problem="tridiagonal", device="H100", precision="mixed:c, a")
    assert (mixed.config, mixed.carried, mixed.precision) == (plain.config, True, "mixed:a,c")
    assert (
        autotune.best(problem="tridiagonal", device="H100", size="in_place=1").config
        == plain.config
    )


SCALE = Problem(
    name="scale",
    source="""__global__ void scale(const X* x, const REAL* factor, Y* y, int n) {
      if (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n) y[i] = factor[i] * x[i];
    }""",
    size={"n": 100},
    mixed=["x", "y"],
    parameters={"block": [32, 64]},
    defines=lambda case, _: {"REAL": case.ctype, "X": case.ctype_of("x"), "Y": case.ctype_of("y")},
    arguments={"x": Input("n"), "factor": Input("n"), "y": Output("n"), "n": Scalar("n", np.int32)},
    launches=Launch("scale", "ceil(n / block)", "block"),
    reference=lambda case, inputs: {"y": inputs["factor"] * inputs["x"]},
    signature=lambda call: Signature(
        {"n": call.shape("x", "n")[0]}, dict.fromkeys(("x", "factor", "y"), Form(call.shapes["x"]))
    ),
)


def test_mixed_alone_names_every_array_that_it_can():
    assert SCALE.case(precision="mixed").precision == "mixed:x,y"


def test_a_users_problem_declares_mixed_precision(tmp_path):
    assert autotune.tune(SCALE, precision="mixed:y", cache=tmp_path).best
    scale, x = autotune.kernel(SCALE, cache=tmp_path), np.linspace(0, 1, 50)
    single = x.astype(np.float32)
    np.testing.assert_array_equal(scale(x=single, factor=x)["y"], single * x)
    with pytest.raises(autotune.AutotuneError, match="'factor' holds float32, but must hold f"):
        scale(x=x, y=x + 1, factor=single)


@pytest.mark.parametrize(
    ("problem", "precision", "message"),
    [
        (SCALE, "mixed:factor", "array for mixed precision: 'factor'"),
        (SCALE, "half", "mixed:x,y"),
        (dataclasses.replace(SCALE, mixed=[]), "mixed", "precision 'mixed'"),
        (dataclasses.replace(SCALE, mixed=[]), "mixed:x", "precision 'mixed:x'"),
        (dataclasses.replace(SCALE, mixed=["z"]), "mixed:z", "argument in mixed: 'z'"),
    ],
)
def test_a_precision_that_the_problem_lacks_is_refused(problem, precision, message):
    with pytest.raises(autotune.AutotuneError, match=message):
        Planner(problem, problem.case(precision=precision))
