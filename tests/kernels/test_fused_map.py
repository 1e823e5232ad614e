"""Fusing users' assignments. Python itself, run on lines that the tests wrote, is the reference."""

import codecs
import random

import numpy as np
import pytest

import autotune
from autotune.problem.arrays import make_workload
from autotune.problem.parameters import choose_config
from autotune.problem.planner import Planner
from tests.kernels import bare
from tests.toolchains import compiler_or_skip

PROBLEM = autotune.load_problem("fused_map")


def planner(lines, **request):
    return Planner(PROBLEM, PROBLEM.case(files={"assignments": lines}, small=True, **request))


def kernels(lines, config=None):
    """The fields that each launch is given."""
    made = planner(lines)
    steps = made.steps(choose_config(made.space, config))
    return [{name for name in step.arguments if isinstance(name, str)} for step in steps]


@pytest.mark.filterwarnings("ignore:The assignment on")
@pytest.mark.parametrize("seed", range(8))
def test_any_grouping_gives_what_the_lines_give_in_order(spec, seed):
    dice, rng = random.Random(seed), np.random.default_rng(seed)
    shapes = {"s": (37,), "f": (3, 37), "h": (4, 37)}
    fields = {f"{kind}{n}": rng.random(shapes[kind]) for kind in shapes for n in range(3)}
    lines = [f"{name} += 1" for name in dice.sample(sorted(fields), 9)]
    head = ["s0, s1, s2: surface", "h0, h1, h2: half"]
    for n in range(14):
        target = dice.choice(sorted(fields))
        a, b, c = dice.choices([name for name in fields if name[0] in (target[0], "s")], k=3)
        at = dice.randrange(len(lines) + 1)
        lines.insert(at, f"_t{n} = {a} * 0.5 - {b} / 3")
        lines.insert(dice.randint(at + 1, len(lines)), f"{target} = {target} / 4 + _t{n} - {c}")
    expected = {name: field.copy() for name, field in fields.items()}
    exec("\n".join(lines), expected)

    for most, grouping in ((0, "in_order"), (2 + seed % 2 * 2, "shared_fields"), (1, "in_order")):
        config = {"assignments_per_kernel": most, "grouping": grouping}
        fused = autotune.kernel(
            PROBLEM, device=spec, files={"assignments": head + lines}, config=config
        )
        got = fused(**{name: field.copy() for name, field in fields.items()})
        assert got.keys() == fields.keys()
        for name, values in got.items():
            np.testing.assert_allclose(values, expected[name], rtol=0, atol=1e-13)


def test_every_function_means_what_it_does_in_numpy(spec):
    x, y = np.random.default_rng(0).uniform(0.1, 2, (2, 5, 33)).astype(np.float32)
    profile = np.arange(5, dtype=np.float32)
    lines = {
        "a = exp(-x) + log(y) * sqrt(x) - +y": np.exp(-x) + np.log(y) * np.sqrt(x) - y,
        "b = sin(x) / cos(y / 2) + tanh(x) ** 2 + y ** x": np.sin(x) / np.cos(y / 2)
        + np.tanh(x) ** 2
        + y**x,
        "c = max(x, y, 1) - min(x, 1 / 2) + abs(x - y)": np.fmax(np.fmax(x, y), 1)
        - np.fmin(x, 0.5)
        + abs(x - y),
        "d = x if 0.5 < x <= y or not y != x else -y": np.where((x > 0.5) & (x <= y), x, -y),
        "e = where(x >= 1 and y > 1, int, 2 * k)": np.where(
            (x >= 1) & (y > 1), 3, 2 * profile[:, None]
        ),
    }
    files = {"assignments": ["int: scalar", "k: profile", *lines]}
    got = autotune.kernel(PROBLEM, device=spec, files=files)(x=x, y=y, k=profile, int=3)
    for line, expected in lines.items():
        assert got[line[0]].dtype == np.float32
        np.testing.assert_allclose(got[line[0]], expected, rtol=2e-6, atol=2e-6)


def test_grouping_is_a_tunable():
    lines = ["a = p * q", "b = r * s", "c = p + q", "d = r + s"]
    assert kernels(lines) == [set("abcdpqrs")]
    assert kernels(lines, "assignments_per_kernel=2") == [set("abpqrs"), set("cdpqrs")]
    shared = kernels(lines, "assignments_per_kernel=2,grouping=shared_fields")
    assert shared == [set("acpq"), set("bdrs")]


def test_a_temporary_touches_memory_only_between_kernels():
    lines = ["_t = a * a", "b = _t + 1"]
    assert kernels(lines) == [{"a", "b"}]
    assert kernels(lines, "assignments_per_kernel=1") == [{"a", "_t"}, {"_t", "b"}]
    assert planner(lines).scratch_bytes(planner(lines).space.default) == {"_t": 0}


def test_it_says_why_it_cannot_fuse(tmp_path):
    def notes(lines):
        return PROBLEM.notes(planner(lines).case)

    assert notes(["a = b", "c = a"]) == []
    (note,) = notes(["w: half", "a = b", "w *= 2", "c = a"])
    assert "line 3 (w) is not fused with line 2 (a): it is on the half space" in note
    lines = ["s: surface", "a = b * s", "s *= 2", "c = a * s"]
    assert "line 4 (c) is not fused with line 2 (a): it must follow line 3 (s)" in notes(lines)[1]
    assert len(notes(["s, t: surface", "a = b", "s = 2 * t", "c = a * s"])) == 1
    (note,) = notes([f"c{n} = a{n} + b{n}" for n in range(200)])
    assert "line 167 (c166) is not fused with line 1 (c0): a kernel's parameters" in note
    with pytest.warns(UserWarning, match="is not fused") as caught:
        autotune.tune(PROBLEM, files={"assignments": lines}, budget=1, cache=tmp_path)
    assert len(caught) == 2


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_awkward_formulas_get_test_values_that_can_verify_them(precision):
    lines = [
        "t: full(230, 310)",
        "saturation = 611.2 * exp(17.62 * (t - 273.15) / (t - 30.03))",
        "pole = 1 / (a * b - c)",
        "half_undefined = log(a - b)",
        "step = 1 if a * b + c > 2 else 0",
        "constant = 3",
    ]
    bare.check("cpu", "fused_map", 2, files={"assignments": lines}, small=True, precision=precision)
    with pytest.raises(
        autotune.AutotuneError, match=r"line 1 \(x\) cannot be verified(?s:.*)range"
    ):
        make_workload(planner(["x = log(t - 200)"], precision=precision))


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["# nothing"], "has no assignments"),
        (["a = b", "c = b +"], "line 2: It is not an assignment"),
        (["a + b"], "not one assignment"),
        (["a = b; c = d"], "not one assignment"),
        (["a[0] = b"], "not one assignment"),
        (["a = b[i - 1]"], "not pointwise"),
        (["a = __import__('os').system('true')"], "not allowed"),
        (["a = b ^ 2"], "not allowed"),
        (["a = b < c"], "not allowed"),
        (["a = exp(b, c)"], "not allowed"),
        (["a = 1 if b else 2"], "not a condition"),
        (["a = 1e999"], "too large"),
        (["w: half", "a: full", "a = w"], "a is on the full space and w on the half one"),
        (["s: surface", "s = a"], "not pointwise"),
        (["dt: scalar", "dt = 2"], "can only be read"),
        (["a: edge"], "Unknown index space 'edge'"),
        (["a: full(3, 1)"], "not a range"),
        (["a = b", "b: half"], "declared after"),
        (["a = _t"], "read before it is assigned"),
        (["_t = a", "b = a"], "line 1: The temporary _t is never used"),
        (["pitch = a"], "another name"),
        (["θ = a"], "ASCII"),
        (["a = " + "-" * 200 + "b"], "nested"),
        (["a = b" + " + b" * 1000], "longer than"),
        (["a = b"] * 257, "more than 256"),
        (["#" * 300_000], "larger than 256 KiB"),
    ],
)
def test_a_mistake_is_reported_with_its_line(lines, message):
    with pytest.raises(autotune.AutotuneError, match=message):
        planner(lines)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r").replace(" ", "\u00a0").encode(),
        lambda text: ("# température\n" + text.replace("\n", " ; # é\n\t")).encode("cp1252"),
    ],
)
def test_a_file_reads_alike_however_it_was_saved(tmp_path, save):
    lines = ["w: half", "a = b * c", "w += 1"]
    (tmp_path / "lines.txt").write_bytes(save("\n".join(lines)))
    sources = (planner(given) for given in (lines, tmp_path / "lines.txt"))
    first, second = (made.source(made.space.default).text for made in sources)
    assert first == second


@pytest.mark.filterwarnings("ignore:The assignment on")
def test_a_temporary_of_numbers_and_scalars_suits_any_space():
    lines = ["s: surface", "w: half", "dt: scalar", "_g = 4", "_h = dt / _g", "_h *= 3"]
    lines += ["z = s / _g", "w += _h", "_g += a", "c = _g * _h"]
    got = autotune.kernel(PROBLEM, files={"assignments": lines})(
        s=np.full(5, 2.0), w=np.ones((4, 5)), a=np.ones((3, 5)), dt=8
    )
    expected = {"z": np.full(5, 0.5), "w": np.full((4, 5), 7.0), "c": np.full((3, 5), 30.0)}
    assert got.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_array_equal(got[name], values, strict=True)


def test_constants_that_build_on_each_other_keep_the_source_small():
    made = planner(["_k = 1", *["_k = _k * _k"] * 200, "c = a * _k"])
    assert len(made.plan(made.space.default).unit.text) < 20_000


def test_the_widest_kernel_compiles_for_amd():
    lines = [f"y{n} = " + " + ".join(f"a{n}_{m}" for m in range(99)) for n in range(5)]
    made = planner(lines)
    plan = made.plan(made.space.default)
    assert len(kernels(lines)[0]) == 500
    assert compiler_or_skip("gfx90a").compile(plan.unit).symbols
