"""The block solver against dense solves, on systems that are easy, hard and singular."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autotune
from autotune.paths import bundled
from autotune.problem.planner import Planner
from tests.deploy.programs import Launcher, export
from tests.deploy.sweeps import H100, store
from tests.deploy.test_kernel import amd, foreign  # noqa: F401
from tests.deploy.test_launcher import device  # noqa: F401
from tests.kernels import bare, harness
from tests.kernels import block_systems as systems
from tests.kernels.harness import UNTOUCHED
from tests.toolchains import compiler_or_skip

PROBLEM = autotune.load_problem("block_tridiagonal")
HYBRID = {"algorithm": "hybrid", "block_size_x": 16, "threads_per_column": 3, "staging": "plain"}


def variants(spec, planner, rng):
    """A valid configuration, drawn at random, for each way through the kernel."""
    space, chosen = planner.space, {}
    for config in map(space.config, space.sample(len(space), rng)):
        staging = config["staging"] if spec == "cuda" else config["staging"] != "none"
        chosen.setdefault((config["algorithm"], staging), config)
    return list(chosen.values())


def solutions(spec, layout, arrays, rng, problem=PROBLEM):
    """Each variant's, for arrays in the level layout's shapes. It must touch nothing else."""
    (count, levels, m), precision = arrays[3].shape, arrays[3].dtype.name
    size = {"columns": count + 5, "levels": levels, "m": m, "padding": 1}
    size |= {"horizontal_start": 3, "horizontal_end": count + 3}
    planner = harness.planner_for(spec, problem, size=size, precision=precision, layout=layout)

    def in_range(field, values):
        return (field if layout == "level" else field.T)[3 : count + 3, :values]

    given = {"x": np.full(planner.arguments["x"].shape, UNTOUCHED, precision)}
    for name, array in zip("abcd", arrays, strict=True):
        given[name] = np.full(planner.arguments[name].shape, np.nan, precision)
        in_range(given[name], array[0].size)[...] = array.reshape(count, -1)
    for config in variants(spec, planner, rng):
        after = bare.run(spec, planner.plan(config), given)
        x = in_range(after["x"], levels * m).reshape(count, levels, m).copy()
        in_range(after["x"], levels * m)[...] = UNTOUCHED
        assert all(after[name].tobytes() == given[name].tobytes() for name in given), config
        yield config, x


def check(spec, layout, precision, levels, m, seed, columns=6):
    rng, eps = np.random.default_rng(seed), np.finfo(precision).eps
    kinds = [*systems.NONSINGULAR, systems.singular, systems.singular]
    arrays, names = systems.drawn(kinds, rng, (columns, levels, m), precision)
    regular, easy = names != "singular", np.isin(names, systems.WELL_CONDITIONED)
    dense = systems.dense_solution(*(array[easy] for array in arrays))
    for config, x in solutions(spec, layout, arrays, rng):
        assert np.isnan(x[~regular]).all(), config
        errors = systems.backward_errors(*(array[regular] for array in (*arrays, x)))
        assert errors.max() < 100, (names[regular][errors.argmax()], config)
        distance = abs(x[easy] - dense).max((1, 2)) / abs(dense).max((1, 2))
        assert distance.max() < 100 * eps, (names[easy][distance.argmax()], config)


@pytest.mark.parametrize(
    ("layout", "precision", "m"),
    [
        *(("level", "float64", 3), ("level", "float32", 2)),
        *(("column", "float64", 2), ("column", "float32", 3)),
    ],
)
def test_every_variant_is_backward_stable_at_63_levels(spec, layout, precision, m):
    check(spec, layout, precision, 63, m, seed=m)


@pytest.mark.parametrize(("layout", "levels"), [("level", 1), ("column", 2), ("level", 1100)])
def test_the_shallowest_and_very_deep_columns(spec, layout, levels):
    rng = np.random.default_rng(0)
    kinds = [systems.dominant, systems.permuted, systems.singular]
    arrays, names = systems.drawn(kinds, rng, (3, levels, 2), "float64")
    regular = names != "singular"
    for config, x in solutions(spec, layout, arrays, rng):
        assert np.isnan(x[~regular]).all(), config
        assert systems.backward_errors(*(each[regular] for each in (*arrays, x))).max() < 100


@pytest.mark.parametrize("spec", ["cpu:64", pytest.param("cuda", marks=pytest.mark.gpu)])
@settings(max_examples=4)
@given(
    layout=st.sampled_from(PROBLEM.layouts),
    precision=st.sampled_from(PROBLEM.precisions),
    levels=st.integers(3, 140),
    m=st.integers(2, 3),
    seed=st.integers(0, 2**32),
)
def test_every_variant_is_backward_stable_at_any_size(spec, layout, precision, levels, m, seed):
    check(spec, layout, precision, levels, m, seed, columns=3)


@pytest.mark.parametrize(("precision", "m"), [("float64", 2), ("float32", 3)])
def test_usual_systems_never_need_the_slow_way(precision, m):
    """With pivoting made to give NaN, they are still solved."""
    header = (bundled("kernels") / "block_pivoting.cuh").read_text()
    header = header.replace("if (is_singular(system))", "if (true)")
    source = header + (bundled("kernels") / "block_tridiagonal.cu").read_text()
    rng = np.random.default_rng(0)
    kinds = [systems.dominant, systems.tensor_diffusion, systems.stiff_coupling, systems.permuted]
    arrays, names = systems.drawn(kinds, rng, (20, 63, m), precision)
    case = PROBLEM.case(size={"columns": 30, "m": m}, layout="level", precision=precision)
    swept = PROBLEM.inputs(case, rng)
    arrays = [
        np.concatenate([array, swept[name].reshape(-1, *array.shape[1:])])
        for name, array in zip("abcd", arrays, strict=True)
    ]
    slow = np.r_[names == "permuted", np.zeros(30, bool)]
    problem = dataclasses.replace(PROBLEM, source=source)
    for config, x in solutions("cpu", "level", arrays, rng, problem):
        np.testing.assert_array_equal(np.isnan(x).any((1, 2)), slow, str(config))


@pytest.mark.parametrize(("precision", "m"), [("float64", 3), ("float32", 2)])
def test_the_units_of_the_unknowns_cost_no_accuracy(spec, precision, m):
    rng, reach = np.random.default_rng(0), np.finfo(precision).maxexp // 3
    (a, b, c, d), _ = systems.drawn([systems.dominant], rng, (40, 30, m), precision)
    unit = (2.0 ** rng.integers(-reach, reach, d.shape)).astype(precision)[:, :, None]
    scaled = a * np.roll(unit, 1, 1), b * unit, c * np.roll(unit, -1, 1), d
    dense = systems.dense_solution(a, b, c, d)
    for config, x in solutions(spec, "level", scaled, rng):
        assert abs(x * unit[:, :, 0] - dense).max() < 100 * np.finfo(precision).eps, config


@pytest.mark.parametrize("m", [2, 3])
def test_the_reference_is_a_dense_solve(m):
    case = PROBLEM.case(size={"columns": 7, "levels": 40, "m": m}, layout="level")
    fields = PROBLEM.inputs(case, np.random.default_rng(0))
    a, b, c = (fields[name].reshape(7, 40, m, m) for name in "abc")
    dense = systems.dense_solution(a, b, c, fields["d"].reshape(7, 40, m)).reshape(7, -1)
    atol = Planner(PROBLEM, case).arguments["x"].atol
    np.testing.assert_allclose(PROBLEM.reference(case, fields)["x"], dense, rtol=0, atol=atol)


def held(layout, array):
    return array if layout == "level" else np.moveaxis(array, 0, -1)


@pytest.mark.parametrize(("layout", "m"), [("level", 3), ("column", 2)])
def test_a_call_takes_m_and_its_range_from_the_arguments(spec, layout, m):
    kinds = [systems.dominant, systems.permuted]
    (a, b, c, d), _ = systems.drawn(kinds, np.random.default_rng(0), (20, 9, m), "float64")
    expected = systems.dense_solution(a, b, c, d)
    b[7, 3, 0, 1], c[8, 0, 1, 1] = np.inf, np.nan
    expected[:5], expected[7:9], expected[33:] = 0, np.nan, 0

    given = {name: held(layout, array) for name, array in zip("abcd", (a, b, c, d), strict=True)}
    solve = autotune.kernel("block_tridiagonal", layout=layout, device=spec, config=HYBRID)
    x = solve(**given, horizontal_start=5, horizontal_end=33)["x"]
    np.testing.assert_allclose(x, held(layout, expected), rtol=0, atol=1e-13)


def padded_system(layout):
    """Arrays with 3 more levels or columns, the index of the part that counts, and its solution."""
    arrays, _ = systems.drawn([systems.dominant], np.random.default_rng(0), (20, 9, 2), "float64")
    part = np.s_[:, :9] if layout == "level" else np.s_[..., :20]
    wholes = {}
    for name, array in zip("abcdx", (*arrays, np.zeros((20, 9, 2))), strict=True):
        more = np.zeros((array.ndim, 2), int)
        more[int(layout == "level"), 1] = 3
        wholes[name] = held(layout, np.pad(array, more, constant_values=UNTOUCHED)).copy()
    expected = wholes["x"].copy()
    expected[part] = held(layout, systems.dense_solution(*arrays))
    return wholes, part, expected


@pytest.mark.parametrize("layout", PROBLEM.layouts)
def test_padded_device_arrays_are_used_where_they_lie(amd, layout):  # noqa: F811
    wholes, part, expected = padded_system(layout)
    views = {}
    for name, whole in wholes.items():
        amd.upload(start := amd.allocate(whole.nbytes), whole)
        views[name] = foreign(start, whole[part].shape, whole.strides, int(amd._stream))
    autotune.kernel("block_tridiagonal", layout=layout, device="hip", config=HYBRID)(**views)
    amd.download(start, wholes["x"])
    np.testing.assert_allclose(wholes["x"], expected, rtol=0, atol=1e-13)


def store_winner(folder, config, **case):
    """A made-up sweep of one configuration."""
    config = {"unroll_levels": 1, "resident_threads": 0, "prefetch_columns": 0, **config}
    parameters = {name: [config[name]] for name in PROBLEM.parameters(PROBLEM.case())}
    problem = dataclasses.replace(PROBLEM, parameters=parameters, default=config)
    store(folder, H100, [1], problem=problem, **case)


@pytest.mark.usefixtures("device")
def test_one_launcher_takes_both_layouts_with_the_callers_pitches(tmp_path):
    for layout in PROBLEM.layouts:
        store_winner(tmp_path / "results", HYBRID, layout=layout, levels=9)
    export(tmp_path / "results", "c", tmp_path, PROBLEM, ["T4"], levels=[9])
    launcher = Launcher(tmp_path, "block_tridiagonal")
    call, size = launcher.call, PROBLEM.case(size={"columns": 20, "levels": 9}).size
    for layout, pitches in (
        ("column", {"pitch": 23}),
        ("level", {"pitch": 48, "vector_pitch": 24}),
    ):
        wholes, _, expected = padded_system(layout)
        assert launcher.prepare("float64", layout, size) == 0
        assert call.bytes.scratch == 0
        for name, whole in wholes.items():
            setattr(call.arrays, name, whole.ctypes.data)
        for name, pitch in pitches.items():
            setattr(call.integers, name, pitch)
        assert launcher.launch() == 0
        np.testing.assert_allclose(wholes["x"], expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("layout", PROBLEM.layouts)
@pytest.mark.parametrize("gpu", ["H100", "MI300A"])
def test_a_winner_carries_over_to_other_levels_and_entries(tmp_path, layout, gpu):
    store_winner(tmp_path, {**HYBRID, "block_size_x": 8, "threads_per_column": 16}, layout=layout)
    for size in ("levels=10", "levels=80", "levels=200", "m=3", "levels=137,m=3"):
        choice = autotune.best(tmp_path, problem=PROBLEM, device=gpu, layout=layout, size=size)
        assert (choice.carried, choice.config["algorithm"]) == (True, "hybrid"), size


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_the_largest_entries_fit_the_registers(run, target):
    compiler_or_skip(target)
    config = "algorithm=hybrid,block_size_x=4,threads_per_column=16,staging=plain"
    case = ("--layout=level", "--size=m=3", f"--config={config}")
    (kernel,) = run("inspect", PROBLEM.name, f"--target={target}", *case, "--json")[0]["kernels"]
    assert (kernel["spill_bytes"], kernel["local_bytes"]) == (0, 0)


@pytest.mark.parametrize(
    ("layout", "matrices", "vectors", "message"),
    [
        ("level", (5, 9, 4, 4), (5, 9, 4), "entries are 4 x 4"),
        ("level", (5, 9, 2, 3), (5, 9, 2), "entries are 2 x 3"),
        ("column", (5, 9, 3, 3), (5, 9, 3), "entries are 9 x 3"),
        ("level", (5, 9), (5, 9), r"not \(columns, levels, m, m\)"),
        ("level", (5, 9, 3, 3), (5, 9, 2), r"'d' has the shape .* call for \(5, 9, 3\)"),
    ],
)
def test_wrong_shapes_are_refused(layout, matrices, vectors, message):
    solve = autotune.kernel("block_tridiagonal", layout=layout)
    with pytest.raises(autotune.AutotuneError, match=message):
        solve(**{name: np.ones(matrices) for name in "abc"}, d=np.ones(vectors))


def test_it_does_not_solve_in_place():
    b, d = np.ones((5, 9, 2, 2)), np.ones((5, 9, 2))
    with pytest.raises(autotune.AutotuneError, match="overlap"):
        autotune.kernel("block_tridiagonal", layout="level")(a=b, b=b, c=b, d=d, x=d)
