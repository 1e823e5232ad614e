"""fused_map on models' fields: layouts, ranks, masks and neighbouring levels, against plain NumPy.

The tests hold fields as (levels, columns), and rearrange them for each call.
"""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import erf

import autotune
from autotune import AutotuneError
from autotune.deploy.launch.loaded import _kernels_of
from autotune.devices.discovery import open_device
from autotune.problem.arrays import make_workload
from tests.deploy.programs import Launcher
from tests.deploy.test_kernel import foreign
from tests.kernels import bare
from tests.kernels.test_fused_map import PROBLEM, kernels, planner
from tests.toolchains import compiler_or_skip

pytestmark = pytest.mark.filterwarnings("ignore:The assignment on")

LEVELS = 5
MODEL = [
    "w, flux: half",
    "z: profile",
    "mixing: half_profile",
    "rain: surface",
    "land: surface mask",
    "cloudy: mask",
    "open: half mask",
    "low: profile mask",
    "dt: scalar",
    "_gradient: half",
    "_gradient = 0 if first_level() or last_level() else t[k] - t[k - 1]",
    "flux = mixing * _gradient + (w[k + 1] if open else z[k - 1])",
    "smooth = t[k - 1] + t[k] / 2 - t[k + 1] * z[k + 1]",
    "t += dt * (flux[k + 1] - flux[k]) * (rain if land and not low else 1)",
    "slope = t[k + 1] - t if cloudy[k - 1] else cloudy * erf(t) + cbrt(-z)",
    "rain = min(rain + 1, math.inf if land else 1.5)",
]
MASKS = ("land", "cloudy", "open", "low")
PROFILES = ("z", "mixing", "low")


def state(columns, seed=0, dtype=np.float64):
    rng, full, half = np.random.default_rng(seed), (LEVELS, columns), (LEVELS + 1, columns)
    shapes = {"t": full, "smooth": full, "slope": full, "cloudy": full, "z": LEVELS, "low": LEVELS}
    shapes |= {"w": half, "flux": half, "open": half, "mixing": LEVELS + 1}
    shapes |= {"rain": columns, "land": columns}
    drawn = {name: rng.random(shape).astype(dtype) for name, shape in shapes.items()}
    return drawn | {name: drawn[name] < 0.5 for name in MASKS}


def model(fields, dt, horizontal=(0, None), vertical=(0, LEVELS)):
    """MODEL's outputs, a level at a time."""
    f = {name: array.astype(float) for name, array in fields.items()}
    i, full = slice(*horizontal), range(*vertical)

    def at(name, k):
        row = f[name][min(max(k, 0), len(f[name]) - 1)]
        return row if name in PROFILES else row[i]

    land, rain = f["land"][i] > 0, f["rain"][i]
    for k in range(full.start, full.stop + 1):
        gradient = at("t", k) - at("t", k - 1) if 0 < k < LEVELS else 0
        added = np.where(at("open", k), at("w", k + 1), at("z", k - 1))
        f["flux"][k, i] = at("mixing", k) * gradient + added
    for k in full:
        f["smooth"][k, i] = at("t", k - 1) + at("t", k) / 2 - at("t", k + 1) * at("z", k + 1)
    for k in full:
        weight = np.where(land & (at("low", k) == 0), rain, 1)
        f["t"][k, i] += dt * (at("flux", k + 1) - at("flux", k)) * weight
    for k in full:
        clear = at("cloudy", k) * erf(at("t", k)) - at("z", k) ** (1 / 3)
        f["slope"][k, i] = np.where(at("cloudy", k - 1), at("t", k + 1) - at("t", k), clear)
    f["rain"][i] = np.where(land, rain + 1, np.minimum(rain + 1, 1.5))
    return {name: f[name] for name in ("flux", "smooth", "t", "slope", "rain")}


def arranged(fields, layout, grid):
    """Copies of the fields as a model holds them, whose columns have the shape ``grid``."""

    def one(array):
        shaped = array.reshape(*array.shape[:-1], *grid)
        return np.moveaxis(shaped, 0, -1 if layout == "level" else -2) if array.ndim > 1 else shaped

    return {n: (a if n in PROFILES else one(a)).copy() for n, a in fields.items()}


def assert_alike(got, expected, atol=1e-13):
    assert got.keys() == expected.keys()
    for name, values in expected.items():
        assert got[name].shape == values.shape
        np.testing.assert_allclose(got[name], values, rtol=0, atol=atol, err_msg=name)


def ranges(extent):
    ends = st.lists(st.integers(0, extent), min_size=2, max_size=2).map(sorted)
    return st.just([0, extent]) | ends


@pytest.mark.parametrize(
    ("layout", "inner", "config"),
    [
        ("column", (36,), {"vector_width": 2, "items_per_thread": 2, "thread_mapping": "levels"}),
        ("column", (12,), {"items_per_thread": 4, "block_size_x": 64}),
        ("level", (3, 4), {"items_per_thread": 2, "block_size_x": 64}),
        ("level", (7,), {"assignments_per_kernel": 1}),
    ],
)
def test_any_rank_and_range_gives_what_numpy_does(spec, layout, inner, config):
    request = {"device": spec, "layout": layout, "files": {"assignments": MODEL}}
    fused = autotune.kernel(PROBLEM, config=config, **request)
    outers = [(), (1,)] if "vector_width" in config else [(), (2,), (9,)]
    outers += [(2, 3)] * (inner == (12,))

    @settings(max_examples=25)
    @given(st.sampled_from(outers), st.data())
    def check(outer, data):
        grid = (*outer, *inner)
        fields = state(columns := math.prod(grid), data.draw(st.integers(0, 99)))
        horizontal, vertical = data.draw(ranges(columns)), data.draw(ranges(LEVELS))
        names = [f"{axis}_{end}" for axis in ("horizontal", "vertical") for end in ("start", "end")]
        ends = dict(zip(names, horizontal + vertical, strict=True))
        got = fused(**arranged(fields, layout, grid), dt=0.25, **ends)
        expected = model(
            fields, 0.25, horizontal if vertical[0] < vertical[1] else (0, 0), vertical
        )
        assert_alike(got, arranged(expected, layout, grid))

    check()


@pytest.mark.parametrize(("layout", "shape"), [("column", (70,)), ("level", (9,))])
def test_one_axis_is_the_fastest_one(spec, layout, shape):
    a = np.random.default_rng(0).random(shape)
    files = {"assignments": ["b = a[k + 1] - 2 * a"]}
    got = autotune.kernel(PROBLEM, device=spec, layout=layout, files=files)(a=a)
    assert_alike(got, {"b": (np.append(a[1:], a[-1]) if layout == "level" else a) - 2 * a})


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_erf_cbrt_infinity_and_masks_of_any_whole_number(spec, dtype):
    x = np.linspace(-3, 3, 80, dtype=dtype).reshape(2, 40)
    m = np.arange(80).reshape(2, 40) % 3 * 100
    lines = ["m: mask", "a = erf(x) + cbrt(x) + m", "b = -np.inf if m else float('inf')"]
    got = autotune.kernel(PROBLEM, device=spec, files={"assignments": lines})(x=x, m=m)
    a = np.vectorize(lambda v: math.erf(v) + math.cbrt(v))(x.astype(float)) + (m != 0)
    assert_alike(got, {"a": a, "b": np.where(m, -np.inf, np.inf)}, 16 * np.finfo(dtype).eps)
    assert got["a"].dtype == dtype


def test_no_name_is_newly_taken_in_plain_arrays():
    lines = ["mask = inf + erf * k", "half_pitch = mask_stride + first_level + math"]
    names = ["inf", "erf", "k", "mask_stride", "first_level", "math"]
    with pytest.warns(UserWarning, match=r"inf is an input here\. For infinity, write math\.inf"):
        fused = autotune.kernel(PROBLEM, files={"assignments": lines})
    got = fused(**{name: np.full((2, 3), 2.0) for name in names})
    assert_alike(got, dict.fromkeys(["mask", "half_pitch"], np.full((2, 3), 6.0)))
    for request, name in ({"layout": "level"}, "half_pitch"), ({"size": "nproma=8"}, "mask_stride"):
        with pytest.raises(AutotuneError, match=f"{name} needs another name"):
            planner(lines, **request)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(*[st.sampled_from("abcd")] * 3, st.sampled_from("+-")), min_size=1),
    st.sampled_from(["0", "2", "4"]),
)
def test_no_kernel_reads_another_level_of_what_it_writes(picks, most):
    lines = [f"{a} = {b} + {c}[k {sign} 1]" for a, b, c, sign in picks if a != c] + ["x = y"]
    made = planner(lines)
    config = {**made.space.default, "assignments_per_kernel": int(most)}
    for kernel in made.source(config).text.split("__global__")[1:]:
        for name in "abcd":
            shifted = f"before_{name}" in kernel or f"after_{name}" in kernel
            assert not (shifted and f"Output{{p_{name}," in kernel)


def test_a_field_can_be_shifted_through_a_temporary(spec):
    lines = ["_t = t[k - 1]", "t = _t", "_u = 2 * t", "u = _u[k + 1]"]
    assert kernels(lines) == [{"t", "_t"}, {"_t", "t", "_u"}, {"_u", "u"}]
    with pytest.warns(UserWarning, match="writes a field that the other reads on another level"):
        fused = autotune.kernel(PROBLEM, device=spec, files={"assignments": lines})
    t = np.random.default_rng(0).random((20, 70))
    expected = {"t": t[[0, *range(19)]], "u": 2 * t[[*range(19), 18]]}
    assert_alike(fused(t=t.copy()), expected)
    with pytest.raises(AutotuneError, match=r"line 4 \(u\) reads _u\[k \+ 1\] beyond the vertical"):
        fused(t=t, vertical_end=19)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["t = t[k + 1]"], r"reads t\[k \+ 1\] while other threads write t"),
        (["t += t[k - 1]"], "other threads"),
        (["a = b[k + 2]"], "nor a field on a neighbouring level"),
        (["a = (b + c)[k + 1]"], "nor a field on a neighbouring level"),
        (["a = b[" + "-" * 900 + "k]"], "nested"),
        (["s: surface", "a = s[k]"], "s is on the surface space, which has no levels"),
        (["s: surface", "s = a[k]"], "s is on the surface space, which has no levels"),
        (["s: surface", "s = 1 if last_level() else 0"], "has no levels"),
        (["_g = 3", "a = _g[k - 1]"], "_g is a number"),
        (["_g = 3", "a = 1 if _g else 0"], "not a condition"),
        (["a = 1 if b[k + 1] else 0"], "not a condition"),
        (["a = first_level()"], "not allowed"),
        (["a = float('nan')"], "not allowed"),
        (["a = math.pi"], "not allowed"),
        (["z: half_profile", "a: full", "a = z"], "z on the half_profile one"),
        (["z: half_profile", "z = 1"], "can only be read"),
        (["m: mask", "m = a"], "m is a mask, which can only be read"),
        (["m: scalar mask"], "no scalar"),
        (["m: mask(0, 1)"], "no range"),
        (["_m: mask"], "cannot be a temporary"),
    ],
)
def test_a_mistake_is_reported_with_its_line(lines, message):
    with pytest.raises(AutotuneError, match=f"line {len(lines)}: .*{message}"):
        planner(lines)


def test_the_shipped_winners_are_of_the_column_layout_alone():
    def choice(**request):
        return autotune.best(problem=PROBLEM, device="H100", **request)

    for each in (choice(), choice(layout="column")):
        assert (each.match, each.stale, each.carried) == ("device", False, False)
    assert choice(layout="level").match == "default"


def test_a_call_says_which_array_is_wrong():
    fused = autotune.kernel(PROBLEM, layout="level", files={"assignments": MODEL})
    fields = arranged(state(12), "level", (3, 4))
    with pytest.raises(AutotuneError, match=r"'w' has the shape \(3, 4, 5\).* \(3, 4, 6\)"):
        fused(**fields | {"w": fields["smooth"].copy()}, dt=1)
    with pytest.raises(AutotuneError, match="'land' holds float64"):
        fused(**fields | {"land": np.ones((3, 4))}, dt=1)
    with pytest.raises(AutotuneError, match=r"shape \(5,\), not \(\[blocks"):
        autotune.kernel(PROBLEM, files={"assignments": MODEL})(t=np.ones(5))


@pytest.mark.parametrize(
    ("layout", "nproma", "precision"),
    [("column", 0, "float32"), ("column", 24, "float64"), ("level", 16, "float32")],
)
def test_a_sweep_has_a_reference_that_its_kernels_meet(spec, layout, nproma, precision):
    size = {**bare.AWKWARD["fused_map"], "nproma": nproma, "padding": 4}
    request = {"layout": layout, "precision": precision, "files": {"assignments": MODEL}}
    bare.check(spec, "fused_map", 3, size=size, **request)


def test_tune_verifies_infinities_and_quotients_of_differences(spec, tmp_path):
    quotient = "(t[k] - t[k - 1]) / (z[k] - z[k - 1])"
    lines = ["m: mask", "limit = math.inf if m else log(t[k + 1] - 0.6)", "slope: half"]
    guarded = [*lines, f"slope = 0 if first_level() or last_level() else {quotient}"]
    request = {"device": spec, "layout": "level", "budget": 2, "cache": tmp_path}
    sweep = autotune.tune(PROBLEM, files={"assignments": guarded}, size="columns=99", **request)
    assert (len(sweep.results), sweep.failures) == (2, ())
    with pytest.raises(AutotuneError, match=r"cannot be verified(?s:.*)first_level"):
        make_workload(planner([*lines, f"slope = {quotient}"], size="levels=3"))
    inner = "levels=5,vertical_start=1,vertical_end=4"
    make_workload(planner([*lines, f"slope = {quotient}"], size=inner))


@pytest.mark.hip
def test_device_fields_may_be_views_of_different_parents(request):
    """As ClimaCore's are: a parent is (elements, fields, j, i, levels)."""
    request.addfinalizer(_kernels_of.cache_clear)
    device, rng = open_device("hip"), np.random.default_rng(0)
    parents = [rng.random((3, 4, 2, 2, 5)), rng.random((3, 2, 2, 2, 6))]
    addresses = [device.allocate(parent.nbytes) for parent in parents]

    def view(which, field):
        device.upload(addresses[which], parents[which])
        part = parents[which][:, field]
        return foreign(addresses[which] + field * part[0].nbytes, part.shape, part.strides)

    files = {"assignments": ["w: half", "b = a * (w[k + 1] - w[k])"]}
    fused = autotune.kernel(PROBLEM, device="hip", layout="level", files=files, config={})
    fused(a=view(0, 1), b=view(0, 3), w=view(1, 1), stream=int(device._stream))
    device.download(addresses[0], got := np.empty_like(parents[0]))
    parents[0][:, 3] = parents[0][:, 1] * np.diff(parents[1][:, 1])
    np.testing.assert_allclose(got, parents[0], rtol=0, atol=1e-15)


@pytest.mark.parametrize(("layout", "nproma"), [(None, 0), ("column", 6), ("level", 6)])
def test_an_exported_launcher_takes_any_columns_and_strides(
    tmp_path, run, monkeypatch, layout, nproma
):
    monkeypatch.setenv("FAKE_NAME", "Tesla T4")
    monkeypatch.setenv("FAKE_ARCH", "sm_75")
    (file := tmp_path / "model.txt").write_text("\n".join(MODEL))
    request = ["--format=c", "--device=sm_75", "--precision=float64", f"--levels={LEVELS}"]
    request += [f"--layout={layout}", f"--size=nproma={nproma}"] if layout else []
    run(
        "export",
        "--problem=fused_map",
        f"--file=assignments={file}",
        *request,
        "-o",
        tmp_path / "c",
    )
    launcher, grid = Launcher(tmp_path / "c", "fused_map"), (7, 6) if nproma else (42,)
    size = {"columns": 42, "levels": LEVELS, "start": 2, "end": 39, "first": 1, "last": 4}
    assert launcher.prepare("float64", layout, {**size, "padding": 0, "nproma": nproma}) == 0

    arrays, call = arranged(fields := state(42), layout, grid), launcher.call
    assert {n: getattr(call.bytes, n) for n in arrays} == {n: a.nbytes for n, a in arrays.items()}
    if nproma:  # One field is the second of three in its parent.
        arrays["t"] = np.stack([arrays["t"]] * 3, axis=1)[:, 1]
        call.integers.t_stride = arrays["t"].strides[0] // 8
    scratch = {n: np.empty(getattr(call.bytes, n), np.uint8) for n, _ in call.arrays._fields_}
    for name, array in (scratch | arrays).items():
        setattr(call.arrays, name, array.ctypes.data)
    call.reals.dt = 0.25
    assert launcher.launch() == 0
    expected = arranged(model(fields, 0.25, (2, 39), (1, 4)), layout, grid)
    assert_alike({name: arrays[name] for name in expected}, expected)


@pytest.mark.parametrize("target", ["sm_90", "gfx90a"])
@pytest.mark.parametrize(("layout", "nproma"), [("column", 0), ("column", 32), ("level", 16)])
def test_every_form_compiles_for_both_vendors(target, layout, nproma):
    precision = "float32" if nproma else "float64"
    made = planner(MODEL, layout=layout, precision=precision, size={"nproma": nproma})
    assert "warning" not in compiler_or_skip(target).compile(made.plan(made.space.default).unit).log


@pytest.mark.parametrize(("nproma", "terms", "most"), [(0, 124, 500), (16, 249, 250)])
def test_the_widest_kernels_compile_for_amd(nproma, terms, most):
    term = "a{0}+a{0}[k-1]+a{0}[k+1]+b{0}" if most == 500 else "a{0}"
    sums = ["+".join(map(term.format, range(n, terms, 5))) for n in range(5)]
    lines = [f"y {'+' * bool(n)}= {text}" for n, text in enumerate(sums)]
    made = planner(lines, layout="level", size={"nproma": nproma})
    (step,) = (plan := made.plan(made.space.default)).steps
    assert 8 * len(step.arguments) <= 4096
    assert compiler_or_skip("gfx90a").compile(plan.unit).symbols
    wider = planner([*lines, "y += c + d + e + f"], layout="level", size={"nproma": nproma})
    assert f"room for only {most} fields" in PROBLEM.notes(wider.case)[0]
