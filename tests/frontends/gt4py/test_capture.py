"""A stored capture of two kernels from examples/gt4py_model.py. Nothing here needs GT4Py."""

import dataclasses
import json
import re
import runpy
import shutil
import sys
import types
import warnings
from pathlib import Path

import numpy as np
import pytest

import autotune
from autotune.frontends.gt4py import outcome, tuning
from autotune.frontends.gt4py.export import module_text
from autotune.frontends.gt4py.model.kernels import CannotVary
from autotune.frontends.gt4py.model.recorder import TYPES
from autotune.frontends.gt4py.model.store import Store
from autotune.frontends.gt4py.problem import as_production_builds
from autotune.frontends.gt4py.records import read_capture
from autotune.problem.covering import covering
from autotune.problem.planner import Planner
from autotune.problem.source import snapshot
from autotune.results.naming import usual_name
from tests.frontends.gt4py.test_models import VARIANT
from tests.toolchains import compiler_or_skip

STORED = Path(__file__).with_name("capture-v1")


@pytest.fixture
def step(tmp_path):
    shutil.copytree(STORED, folder := tmp_path / "step")
    (folder / "dace/runtime/include").mkdir(parents=True)
    return folder


def kernel_of(folder, program):
    return next(folder.glob(f"kernels/{program}_*"))


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize("program", ["diffusion", "mixing"])
def test_variants_have_the_bits_of_the_kernel_as_built(spec, tmp_path, program):
    problem = autotune.load_problem(kernel_of(STORED, program))
    space = Planner(problem, problem.case()).space
    some = [space.default, *covering(space)[:8]]
    few = dataclasses.replace(problem, restrictions=[lambda c: {n: c[n] for n in some[0]} in some])
    sweep = autotune.tune(few, device=spec, cache=tmp_path)
    assert (sweep.measured > 7, sweep.failures) == (True, ())


def test_the_smallest_kernels_are_left_out_only_while_their_sum_is_small():
    times = {"a": 970, "b": 12, "c": 9, "d": 6, "e": 3}
    records = {name: types.SimpleNamespace(total_ms=time) for name, time in times.items()}
    assert outcome.negligible(records) == {"c", "d", "e"}


def test_one_wrong_bit_fails_a_variant(tmp_path):
    problem = autotune.load_problem(kernel_of(STORED, "diffusion"))

    def source(case, config):
        text = problem.source(case, config)
        assert "= 4.0;" in text
        return text if config["as_built"] else text.replace("= 4.0;", "= 4.000000000000001;")

    sweep = autotune.tune(dataclasses.replace(problem, source=source), budget=3, cache=tmp_path)
    assert (sweep.best.config["as_built"], sweep.failed) == (1, 2)


def test_the_commands_take_a_capture(run, step, tmp_path, monkeypatch):
    assert "not tuned" in run("step", step)[0]
    assert "has not been tuned" in run("export", step, "--format=gt4py", "-o", tmp_path, code=1)[1]
    edit(kernel_of(step, "mixing"), reason="it is <odd>", calls=30)
    # GT4Py's name for an operator that is called directly. A sweep's file drops the underscores.
    kernel_of(step, "diffusion").rename(step / "kernels/__field_operator_diffused_0618de.kernel")

    # Every variant counts as faster, so that both rounds are held whatever the emulator's times.
    def variants(results):
        return [row for row in results.ranking().tolist() if not results.config(row)["as_built"]]

    monkeypatch.setattr(outcome, "_faster", variants)
    (tuned,) = run("tune", step, "--budget=3", "--json")[0]["steps"]
    fixed, varied = tuned["kernels"]
    assert (fixed["remark"], fixed["tuned_ms"]) == ("it is <odd>", None)
    (final,) = map(autotune.load, (step / outcome.PRODUCTION).glob("*.json"))
    assert varied["tuned_ms"] == min(final.settled_time_ms[variants(final)])
    assert tuned["saved_ms"] == pytest.approx(3 * (varied["time_ms"] - varied["tuned_ms"]))

    # The capture is of another GPU, whose time for the kernel that was left says nothing here.
    (step / "notes-2027-01-02.json").write_text("[]")
    assert "1 of its 2 kernels were timed there" in run("step", step)[0]
    assert tuned["untimed"] == 1
    (step / "notes-2027-01-02.json").unlink()
    edit(kernel_of(step, "mixing"), gpu=tuned["label"])
    assert ": the kernels take" in run("step", step)[0]

    assert varied["problem"].lstrip("_") in run("top", step)[0]
    assert len(run("analyze", step, "--json")[0]["spaces"]) == 1
    run("report", step, "-o", tmp_path, "--repeats=0")
    assert "<td>it is &lt;odd&gt;</td>" in (tmp_path / "index.html").read_text()
    export = ["export", step, "--format=gt4py", "--device=cpu", "-o"]
    assert "not been tuned on MI300A" in run(*export, tmp_path, "--device=MI300A")[1]
    assert "would hide a module" in run(*export, tmp_path / "gt4py.py", code=2)[1]
    assert "cannot import" in run(*export, tmp_path / "class.py", code=2)[1]
    assert "'as_built': 0" in (tmp_path / "tuned.py").read_text()

    shutil.rmtree(step / outcome.PRODUCTION)
    assert "not timed as production builds" in run(*export, tmp_path)[1]
    assert "'as_built': 0" not in (tmp_path / "tuned.py").read_text()


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_the_stand_in_for_daces_headers_has_every_type_that_is_captured(target):
    sizes = (f"sizeof({name}) == {np.dtype(kind).itemsize}" for name, kind in TYPES.items())
    skipping = (
        f"sizeof(true ? {name}() : dace::math::nan) == sizeof({name})"
        for name in ("float", "double")
    )
    checks = "".join(f"static_assert({check});\n" for check in (*sizes, *skipping))
    text = f'#include "dace.cuh"\n{checks}__global__ void f(float* a) {{ *a = dace::math::nan; }}'
    unit = snapshot(text, "kernel.cu", Path(outcome.__file__).parent).unit({}, ["f"])
    assert compiler_or_skip(target).compile(unit).symbols


def test_every_launch_is_counted_on_disk_at_once_and_a_later_process_counts_on(tmp_path):
    record = json.loads(kernel_of(STORED, "mixing").read_text())
    record = {name: value for name, value in record.items() if name not in ("calls", "time_ms")}
    first = Store(tmp_path, dry_run=False)
    first.add("a", record)
    for time_ms in (9.0, 1.5, 0.25) * 40:
        first.program_calls["mixing"] += 2
        first.count("a", "mixing", time_ms)
    (read,) = read_capture(tmp_path).values()
    assert (read.calls, read.program_calls, read.time_ms) == (120, 240, 1.5)
    second = Store(tmp_path, dry_run=False)
    assert "a" in second
    second.count("a", "mixing", 30.0)
    (read,) = read_capture(tmp_path).values()
    assert (read.calls, read.program_calls, read.time_ms) == (121, 240, 1.5)


@pytest.mark.parametrize(
    ("captured_on", "tuned_on", "same"),
    [("AMD Instinct MI300A", "AMD Instinct MI300A (228 CUs)", True), ("", "NVIDIA H100", False)],
)
def test_a_time_from_the_model_holds_for_its_own_gpu_alone(step, captured_on, tuned_on, same):
    edit(file := kernel_of(step, "mixing"), gpu=captured_on, time_ms=1.5)
    untuned = outcome._outcome(file.stem, read_capture(step)[file], tuned_on, None, None, "")
    assert untuned.time.time_ms == (1.5 if same else None)


def test_a_programs_variants_have_its_calls_and_can_be_told_apart(run, step):
    edit(file := kernel_of(step, "mixing"), calls=3, program_calls=8)
    edit(Path(shutil.copy(file, file.with_stem("mixing_0"))), calls=5, program_calls=9)
    rows = [line.split() for line in run("step", step)[0].splitlines() if "mixing" in line]
    assert [rows[0][:2], *(row[1:3] for row in rows[1:])] == [
        ["mixing", "9"],
        ["(mixing_0)", "5"],
        [f"({file.stem})", "3"],
    ]


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_inspect_compiles_a_variant(run, target):
    compiler_or_skip(target)
    config = ",".join(f"{name}={value}" for name, value in VARIANT.items())
    printed = run("inspect", kernel_of(STORED, "diffusion"), "--target", target, "--config", config)
    assert "map_10_fieldop" in printed[0]


def test_nightly_takes_a_captures_kernels(run, step):
    plan = 'format = 1\nproblems = ["kernels/mixing*"]\ndevices = ["cpu"]\n[search]\nbudget = 2\n'
    (step / "plan.toml").write_text(plan)
    (cell,) = run("nightly", step / "plan.toml", "--json")[0]["cells"]
    assert cell["time_ms"] > 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "format version 2"),
        ({"calls": "many"}, "not a captured kernel"),
        ({"extents": [5]}, "damaged"),
        ({"reason": "it is odd"}, "cannot be varied: it is odd"),
        (
            {"arrays": [{"name": "a", "written": 0, "itemsize": 8, "bytes": 8, "content": "../a"}]},
            "not a",
        ),
    ],
)
def test_a_damaged_kernel_is_refused(step, changes, message):
    edit(file := kernel_of(step, "mixing"), **changes)
    with pytest.raises(autotune.AutotuneError, match=message):
        autotune.load_problem(file)


def test_a_kernel_that_got_no_time_says_so(run, step, monkeypatch):
    monkeypatch.setattr(tuning, "_SHORTEST_S", 1e-9)
    (tuned,) = run("tune", step, "--time-limit=1e-9", "--json")[0]["steps"]
    assert {each["remark"] for each in tuned["kernels"]} == {"not tuned: no time was left for it"}


def test_what_cannot_be_captured_or_tuned_says_why(run, step, tmp_path):
    assert "is not empty" in run("capture", "-o", step, "--", "true", code=2)[1]
    assert "Cannot run" in run("capture", "-o", tmp_path / "a", "--", tmp_path / "b", code=2)[1]
    assert "tuned alone" in run("tune", step, "--no-verify", code=2)[1]
    for file in (step / "arrays").iterdir():
        file.write_bytes(b"cut")
    assert "missing or cut short" in run("tune", step, code=2)[1]


def test_a_models_own_sitecustomize_still_runs_and_a_signal_is_its_status(
    run, tmp_path, monkeypatch
):
    (tmp_path / "sitecustomize.py").write_text("import os; os.kill(os.getpid(), 15)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    run("capture", "-o", tmp_path / "step", "--", sys.executable, "-c", "", code=128 + 15)


@pytest.mark.parametrize(
    ("old", "new"),
    [("double __tlet_result;", "__syncthreads();"), ("(32 * blockIdx.x)", "(64 * blockIdx.x)")],
)
def test_a_kernel_of_another_form_is_not_varied(old, new):
    kernel = read_capture(STORED)[kernel_of(STORED, "diffusion")].kernel
    assert old in kernel.definition
    with pytest.raises(CannotVary, match="its threads"):
        _ = dataclasses.replace(kernel, definition=kernel.definition.replace(old, new)).point


def test_a_key_follows_the_formula_and_not_the_range():
    kernel = read_capture(STORED)[kernel_of(STORED, "diffusion")].kernel

    def key(old, new):
        assert old in kernel.definition
        return dataclasses.replace(kernel, definition=kernel.definition.replace(old, new)).key

    assert key("(ny - 2)", "1203") == key("gtir_tmp_", "gtir_tmp_1") == kernel.key
    assert kernel.key not in (key("= 4.0;", "= 4.5;"), key("arg0 + __tlet", "arg0 - __tlet"))


def compiled_in(kernel, columns, rows, levels):
    """The kernel as DaCe writes it for a range that is known."""
    text = kernel.definition
    for name, last in {"(ny - 2)": columns, "(nx - 2)": rows, "(nz - 1)": levels - 1}.items():
        text = text.replace(name, str(last))
    return dataclasses.replace(kernel, definition=text)


@pytest.fixture
def module(tmp_path, monkeypatch):
    """An export for one GPU, with a variant for large meshes and one for small ones."""
    (some,) = outcome.outcomes(STORED).values()
    (each,) = (each for each in some if each.record.program == "diffusion")
    kernel, each.record.extents = each.record.kernel, [1000, 320, 80]
    each.record.kernel = compiled_in(kernel, *each.record.extents)
    variants = [VARIANT | {"levels_per_thread": n} for n in (20, 1)]
    gpus = {"One": [dataclasses.replace(each, variants=variants)]}
    (file := tmp_path / "tuned.py").write_text(module_text(gpus))
    monkeypatch.setitem(sys.modules, "gt4py", types.SimpleNamespace(__version__="0.9"))
    monkeypatch.setitem(sys.modules, "autotune", None)
    with pytest.warns(UserWarning, match="GT4Py 0.9 is not supported.*run as built"):
        names = runpy.run_path(str(file), run_name="tuned")
    return names["_editor_for"].__globals__, kernel


def built(module, *extents):
    """The levels that a thread takes, if the kernel is replaced, and why it is not."""
    names, kernel = module
    names["GPU"] = "One"
    launch = f"(void*){kernel.name}, dim3(1, 1, 1), dim3(32, 8, 1), {kernel.name}_args"
    source = f"{compiled_in(kernel, *extents).definition}cudaLaunchKernel({launch}"
    _, edited, reasons = names["_editor_for"]("diffusion", None).edit(None, "", source)
    return None if edited == source else int(re.search(r"l_ < (\d+);", edited)[1]), reasons


@pytest.mark.parametrize(
    ("extents", "run"), [((1000, 300, 80), 20), ((1000, 40, 80), 1), ((1000, 320, 65), 1)]
)
def test_other_meshes_and_levels_get_a_variant_that_suits_them(module, extents, run):
    assert built(module, *extents) == (run, [])


@pytest.mark.parametrize("rows", [20, 4000])
def test_a_distant_mesh_runs_as_built_and_says_so(module, rows):
    run, (reason,) = built(module, 1000, rows, 80)
    assert (run, "10 times larger or smaller" in reason) == (None, True)


@pytest.mark.parametrize("order", [1, -1])
def test_of_several_captures_the_nearest_in_size_serves(module, order):
    (large,) = (kernels := module[0]["WINNERS"]["One"]["diffusion"])
    medium = large | {"points": 1000 * 60 * 80, "variants": []}
    tiny = large | {"points": 1000 * 2 * 80, "variants": [VARIANT]}
    kernels[:] = [large, medium, tiny][::order]
    assert [built(module, 1000, rows, 80) for rows in (320, 60, 2)] == [
        (20, []),
        (None, []),
        (4, []),
    ]


def test_a_distant_capture_of_the_same_levels_does_not_hide_a_near_one(module):
    (large,) = (kernels := module[0]["WINNERS"]["One"]["diffusion"])
    kernels.append(large | {"points": 1000 * 2 * 65, "levels": 65})
    assert built(module, 1000, 320, 65) == (1, [])


@pytest.mark.parametrize(
    ("name", "swept_as"),
    [
        ("AMD Instinct MI300A", "AMD Instinct MI300A (228 CUs)"),
        ("AMD Radeon Graphics", "AMD gfx942 (228 CUs)"),
        ("", "AMD gfx942 (228 CUs)"),
    ],
)
def test_the_export_names_an_amd_gpu_as_sweeps_do(module, monkeypatch, name, swept_as):
    facts = {"name": name.encode(), "gcnArchName": b"gfx942:sramecc+:xnack-"}
    runtime = types.SimpleNamespace(getDevice=int, getDeviceProperties=lambda _: facts)
    cupy = types.SimpleNamespace(cuda=types.SimpleNamespace(runtime=runtime))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    assert module[0]["_current_gpu"]() == usual_name(swept_as)


def test_uniform_arrays_get_noise_for_the_last_check(step):
    for file in (step / "arrays").iterdir():
        file.write_bytes(bytes(file.stat().st_size))
    problem = as_production_builds(kernel_of(step, "diffusion"), [])
    (field,) = problem.inputs(problem.case(), np.random.default_rng(0)).values()
    assert 0 < field.view("f8").min() < field.view("f8").max() < 1e-3


def test_an_unknown_gpu_is_told_once(module):
    names, _ = module
    names["GPU"] = "Another"
    with warnings.catch_warnings(record=True, action="always") as said:
        assert [names["_editor_for"]("diffusion", None) for _ in range(2)] == [None, None]
    assert [str(each.message) for each in said] == [
        "tuned: nothing was tuned on Another, so all kernels run as built."
    ]
