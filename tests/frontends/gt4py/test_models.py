"""Real GT4Py, DaCe and ICON4Py, from the capture to the tuned model. GT4PY_PYTHON has them."""

import dataclasses
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from autotune.frontends.gt4py.export import module_text
from autotune.frontends.gt4py.model.kernels import kernels_in
from autotune.frontends.gt4py.outcome import outcomes
from autotune.frontends.gt4py.problem import problem_of
from autotune.frontends.gt4py.records import read_capture
from autotune.problem.planner import Planner
from autotune.problem.source import snapshot
from tests.deploy import programs
from tests.toolchains import compiler_or_skip

HERE = Path(__file__).parent
EXAMPLE = programs.EXAMPLES / "gt4py_model.py"
VARIANT = {
    **{"as_built": 0, "block_size_x": 128, "block_size_y": 1, "levels_per_thread": 4},
    **{"levels_first": 1, "resident_threads": 512, "unroll_levels": 4, "streaming": 1},
}


@pytest.fixture
def python(tmp_path, monkeypatch):
    found = os.environ.get("GT4PY_PYTHON") or (importlib.util.find_spec("gt4py") and sys.executable)
    if not found:
        pytest.skip("GT4Py is not installed, and GT4PY_PYTHON names no Python that has it")
    (tmp_path / "sources").mkdir()
    monkeypatch.chdir(tmp_path)
    for name, value in {"LIFETIME": "persistent", "DIR": tmp_path}.items():
        monkeypatch.setenv(f"GT4PY_BUILD_CACHE_{name}", str(value))
    monkeypatch.setenv("KEEP_SOURCES", str(tmp_path / "sources"))
    # On a GPU, GT4Py may be among the packages that PYTHONPATH names.
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return [found, "-O"]


def output(*command, code=0):
    done = subprocess.run([*map(str, command)], capture_output=True, text=True)
    assert done.returncode == code, done.stderr[-3000:]
    return done.stdout, done.stderr


def autotune(*arguments, code=0):
    return output(sys.executable, "-m", "autotune", *arguments, code=code)


def export_with_variants(folder, gpu):
    """With a variant for every kernel, since the emulator's times would choose by chance."""
    (some,) = outcomes(folder).values()
    forced = [dataclasses.replace(each, variants=[VARIANT]) for each in some]
    Path("tuned.py").write_text(module_text({gpu: forced}))


def test_icon4pys_program_keeps_its_bits_on_another_rank(python, monkeypatch):
    monkeypatch.setenv("GT4PY_BUILD_JOBS", "1")  # In a process, as by default.
    model = [*python, HERE / "emulate.py", HERE / "icon_model.py"]
    printed, said = autotune("capture", "-o", "step", "--json", "--", *model, 50, 0)
    assert json.loads(printed)["programs"] == ["mo_intp_rbf_rbf_vec_interpol_vertex"]
    assert "MB more on disk" in said
    ((file, record),) = read_capture(Path("step")).items()
    assert (record.calls, record.extents) == (1, [50, 12])
    assert [a.name for a in record.arrays if not a.content] == ["p_u_out", "p_v_out"]
    assert "dace::math::nan" in record.kernel.definition
    problem = problem_of(file)
    assert Planner(problem, problem.case()).space.broken_by(VARIANT) is None

    monkeypatch.setenv("GT4PY_BUILD_JOBS_MODE", "serial")
    export_with_variants(Path("step"), "Stand-in")
    plain = output(*model, 61, 7)[0]
    ((kernel, _),) = kernels_in((source := next(Path("sources").iterdir())).read_text())
    tuned, said = output(*model, 61, 7, "--tuned")
    assert (tuned, "tuned:" in said) == (plain, False)
    assert "dim3(128, 1, 1)" in source.read_text()

    # What was exported, as production builds it for NVIDIA, and its kernel for AMD.
    headers = Path("step/dace/runtime/include").absolute()
    flags = ["-arch=sm_90", "-std=c++20", "--expt-relaxed-constexpr", "-DWITH_CUDA", f"-I{headers}"]
    programs.run(programs.tool("nvcc"), *flags, "-c", source, cwd=".")
    variant = kernel.variant(VARIANT)
    assert variant.definition in source.read_text()
    text = "\n".join(['#include "dace.cuh"', *variant.helpers, variant.definition])
    unit = snapshot(text, "kernel.cu", problem.folder).unit({}, [kernel.name])
    assert compiler_or_skip("gfx942").compile(unit).symbols


def test_a_plain_script_from_capture_to_export(python, monkeypatch):
    monkeypatch.setenv("GT4PY_BUILD_JOBS_MODE", "serial")
    model = [*python, HERE / "emulate.py", EXAMPLE, "--size", 12, 37, 9]
    twice_and_failing = ["sh", "-c", '"$@" --steps 2; "$@"; exit 7', "sh", *model]
    printed, _ = autotune("capture", "-o", "step", "--", *twice_and_failing, code=7)
    _, plain, summary = printed.splitlines()
    assert summary.startswith("5 kernels of 2 programs")
    records = read_capture(Path("step")).values()
    assert {(record.calls, record.program_calls) for record in records} == {(7, 7)}
    contents = [array.content for record in records for array in record.arrays if array.content]
    assert len([*Path("step/arrays").iterdir()]) == len(set(contents)) < len(contents)

    printed, said = autotune(
        "capture", "-o", "none", "--dry-run", "--program", "mix*", "--", *model
    )
    assert "2 kernels of 1 programs would take" in printed
    assert "leaves out diffusion" in said
    assert not Path("none").exists()

    export_with_variants(Path("step"), "Stand-in")
    text = Path("tuned.py").read_text() + "GPU = 'Stand-in'\n"
    changed = next(record.kernel.key for record in records if record.program == "mixing")
    Path("tuned.py").write_text(text.replace(changed, "another"))
    for _ in ("built", "from the cache"):
        tuned, said = output(*model, "--tuned")
        assert tuned.strip() == plain
        assert said.count("UserWarning: tuned: mixing has kernels that were not captured") == 1
    counts = {
        file.name: file.read_text().count("_point(int x_") for file in Path("sources").iterdir()
    }
    assert counts == {"diffusion_cuda.cu": 3, "mixing_cuda.cu": 1}


def test_gtfn_and_other_releases_are_refused_by_name(python):
    script = f"""
import runpy, gt4py.next as gtx
from gt4py.next.otf import runners
runners.SerialRunner.submit = lambda *_: exit()
runpy.run_path({str(EXAMPLE)!r})["mixing"].with_backend(gtx.gtfn_cpu).compile(offset_provider={{}})
"""
    serial = ["env", "GT4PY_BUILD_JOBS_MODE=serial", *python]
    Path("gtfn.py").write_text(script)
    assert "backend gtfn" in autotune("capture", "-o", "a", "--", *serial, "gtfn.py", code=2)[1]
    later = "import gt4py; gt4py.__version__ = '1.3.0'; import gt4py.next"
    said = autotune("capture", "-o", "b", "--", *python, "-c", later, code=2)[1]
    assert "GT4Py 1.3.0 is not supported" in said


@pytest.mark.gpu
def test_the_example_on_a_gpu(python):
    model = [*python, EXAMPLE, "--size", 400, 403, 61]
    plain = autotune("capture", "-o", "step", "--", *model)[0].splitlines()[0]
    (step,) = json.loads(autotune("tune", "step", "--device=cuda", "--json")[0])["steps"]
    remarks = {kernel["remark"] for kernel in step["kernels"]}
    assert remarks - {"too small to tune", "nothing is 4% faster"} == {""}
    autotune("export", "step", "--format", "gt4py", "-o", "tuned.py")
    tuned, said = output(*model, "--tuned")
    assert (tuned.strip(), "tuned:" in said) == (plain, False)
