"""The two implicit steps against real ICON4Py, through autotune.kernel and through the export."""

import ast
import json
import os
from pathlib import Path

import pytest

from autotune import load_problem
from autotune.problem.planner import Planner
from autotune.problem.source import snapshot
from tests.frontends.gt4py.test_models import HERE, autotune, output, python  # noqa: F401
from tests.toolchains import compiler_or_skip

EXPORT = ("export", "--format=gt4py", "--fused-solver", "-o", "tuned.py")


def made_up_winners(device):
    """One step in one launch, and the other in several."""
    winners = []
    for fused, name in enumerate(("implicit_corrector", "implicit_predictor")):
        problem = load_problem(name)
        planner = Planner(problem, problem.case())
        config = {**planner.space.default, "fused": fused, "block_size_x": 32 - 16 * fused}
        facts = {"problem": name, "device": device, "architecture": "sm_90", "config": config}
        facts |= {"precision": "float64", "layout": None, "size": planner.case.size, "time_ms": 1}
        facts |= {"timing": "cold", "configurations_measured": 60, "space_size": 60}
        facts |= {"source_hash": planner.source(config).digest[:12]}
        winners.append({**facts, "plan": planner.plan(config).digest})
    Path("winners.json").write_text(json.dumps({"format": 1, "winners": winners}))
    return "winners.json"


def test_every_switch_gives_what_icon4py_gives(python, spec, monkeypatch):  # noqa: F811
    """Most of the time is GT4Py's, which builds the two programs for the CPU."""
    gpu = "NVIDIA H100 80GB HBM3"
    if spec == "cuda":
        gpu = pytest.importorskip("cupy").cuda.runtime.getDeviceProperties(0)["name"].decode()
    autotune(*EXPORT, made_up_winners(gpu), "--levels=11")
    monkeypatch.setenv("PYTHONPATH", str(HERE.parents[2]), prepend=os.pathsep)
    monkeypatch.setenv("PATH", str(Path(python[0]).parent), prepend=os.pathsep)
    monkeypatch.setenv("GT4PY_CMAKE_BUILD_TYPE", "debug")
    worst = json.loads(output(python[0], HERE / "icon_solvers.py", spec, "kernel", "tuned")[0])
    assert worst.keys() == {"kernel", "tuned"}
    assert max(error for error, _ in worst.values()) < 1e-11, worst


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
def test_the_exported_sources_compile_on_their_own(target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    autotune(*EXPORT, made_up_winners("NVIDIA H200"))
    text = Path("tuned.py").read_text()
    solvers = ast.literal_eval(
        text.rpartition("\nSOLVERS = ")[2].removesuffix("replace_solvers()\n")
    )
    for solver in solvers.values():
        assert [*solver["builds"]] == [("NVIDIA H200", 80, each) for each in ("float64", "mixed")]
        for build in solver["builds"].values():
            kernels = [launch["kernel"] for launch in build["launches"]]
            unit = snapshot(build["macros"] + solver["source"], "k.cu", tmp_path).unit({}, kernels)
            assert compiler_or_skip(target).compile(unit).symbols.keys() == {*kernels}


@pytest.mark.parametrize(
    ("option", "words"),
    [("--device=GH200", "has not been tuned"), ("--levels=80,900", "--size levels=900")],
)
def test_what_was_not_tuned_is_refused(tmp_path, monkeypatch, option, words):
    monkeypatch.chdir(tmp_path)
    said = autotune(*EXPORT, made_up_winners("NVIDIA H200"), option, code=1)[1]
    assert words in " ".join(said.split())
    assert not Path("tuned.py").exists()
