"""Whole nights on the CPU device. Its times are noise, so stored ones are set where they matter."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import autotune
from autotune.cli.main import app
from tests.nightly.repository import commit, git
from tests.toolchains import compiler_or_skip
from tests.toys import DOUBLE

ROOT = Path(__file__).parents[2]
TOY = 'from tests.toys import toy\nprint("chatter")\nproblem = toy(source="toy.cu")\n'
KERNEL = "#ifdef BREAK\n#error broken by a flag\n#endif\n" + DOUBLE


@pytest.fixture(autouse=True)
def _own_signals():
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)


def run(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    return result.exit_code, json.loads(result.stdout)


def plan_in(folder, text, **files):
    for name, content in {"toy": TOY, **files}.items():
        (folder / f"{name}.py").write_text(content)
    (folder / "toy.cu").write_text(KERNEL)
    (folder / "plan.toml").write_text(text)
    return folder / "plan.toml"


def test_two_nights_measure_the_stored_winner(tmp_path, spec):
    plan = plan_in(tmp_path, f'problems = ["toy.py"]\nwinners = ["tuned"]\ndevices = ["{spec}"]')
    tuned = autotune.tune(tmp_path / "toy.py", device=spec, cache=tmp_path / "tuned").cache
    content = json.loads(tuned.read_text())
    next(f for f in content["autotune"]["finals"] if f["key"] == "128")["time_ms"] = 1e-6
    tuned.write_text(json.dumps(content))

    code, first = run("nightly", plan)
    (cell,) = first["cells"]
    assert (code, cell["verdict"], cell["match"]) == (0, "new", "device")
    results = autotune.load(Path(first["folder"], cell["file"]))
    assert (len(results), results.config(0), cell["config"]) == (1, {"block": 128}, {"block": 128})
    assert results.final_time_ms[0] == pytest.approx(cell["time_ms"], rel=1e-5)
    assert json.loads(tuned.read_text()) == content

    record = json.loads((file := Path(first["folder"], "run.json")).read_text())
    assert record["finished"]
    record["entries"][0]["reading"].update(time_ms=1e-15, samples_ms=[1e-15] * 9)
    file.write_text(json.dumps(record))
    code, second = run("nightly", plan)
    (cell,) = second["cells"]
    assert (code, cell["verdict"], cell["previous"]) == (1, "slower", Path(first["folder"]).name)
    assert "Regression" in Path(second["page"]).read_text()
    assert "slower" in Path(second["folder"], "summary.md").read_text()
    assert len(run("compare", first["folder"], second["folder"])[1]["comparisons"]) == 1


def test_revisions_and_flags_reach_the_compiler_and_failures_stop_nothing(tmp_path):
    old = commit(tmp_path, {"toy.py": TOY, "toy.cu": KERNEL.replace("2 * x", "3 * x")})
    git(tmp_path, "tag", "wrong")
    text = """
        problems = ["toy.py"]
        [[matrix]]
        problems = ["broken.py", "dies.py"]
        [[matrix]]
        flags = [["-DBREAK"]]
        [[matrix]]
        revisions = ["wrong", "working tree"]
        """
    dies = "import os\n" + TOY.replace("toy(", "toy(arguments=lambda case: os._exit(7), ")
    code, night = run("nightly", plan_in(tmp_path, text, broken="1 / 0", dies=dies))
    *failed, sound = night["cells"]
    causes = ["ZeroDivisionError", "exit status 7", "broken by a flag", "wrong_answer"]
    for cell, cause in zip(failed, causes, strict=True):
        assert (cell["verdict"], cause in cell["error"]) == ("failed", True)
    assert (code, sound["verdict"], sound["match"]) == (1, "new", "default")
    assert (failed[-1]["commit"], sound["commit"]) == (old, None)
    assert str(tmp_path) not in Path(night["folder"], "run.json").read_text()


def test_retuning_searches_within_the_plans_budget(tmp_path):
    plan = plan_in(tmp_path, 'problems = ["toy.py"]\nsizes = [{ n = 77 }]\nsearch.budget = 2')
    code, night = run("nightly", plan, "--retune")
    results = autotune.load(Path(night["folder"], night["cells"][0]["file"]))
    assert (code, len(results), results.provenance.size) == (0, 2, {"n": 77})


@pytest.mark.parametrize("target", ["cpu32", "sm_90"])
def test_builds_need_no_device_and_use_no_cache(tmp_path, target):
    compiler_or_skip(target)
    text = (
        f'problems = ["many.py"]\ndevices = []\ntargets = ["{target}"]\njobs = [1, 2]\nbinaries = 2'
    )
    many = "from tests.toys import *\nproblem = with_variants(dict(a='', b=';', c=';;'))"
    code, night = run("nightly", plan_in(tmp_path, text, many=many))
    assert (code, [cell["jobs"] for cell in night["cells"]]) == (0, [1, 2])
    for cell in night["cells"]:
        assert (cell["build"]["binaries"], cell["build"]["failed"]) == (2, 0)
        assert cell["build"]["compile_s"] > 0  # A cached binary counts as 0.


HANGS = "import time\n" + TOY.replace("toy(", "toy(arguments=lambda case: time.sleep(600), ")


def test_a_cell_that_hangs_is_ended(tmp_path):
    plan = plan_in(tmp_path, 'problems = ["hangs.py"]\ncell_timeout_s = 0.5', hangs=HANGS)
    code, night = run("nightly", plan)
    assert (code, "cell_timeout_s" in night["cells"][0]["error"]) == (1, True)


def test_runs_cannot_overlap_and_an_interrupted_one_keeps_its_cells(tmp_path):
    plan = plan_in(tmp_path, 'problems = ["broken.py", "hangs.py"]', broken="", hangs=HANGS)
    command = [sys.executable, "-m", "autotune", "nightly", plan]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as first:
        try:
            next(line for line in first.stderr if line.startswith("1/2"))
            with pytest.raises(autotune.AutotuneError, match="Another run"):
                run("nightly", plan)
        finally:
            first.terminate()
            first.communicate()
    assert first.returncode == 143
    (file,) = tmp_path.glob("nightly/*/run.json")
    record = json.loads(file.read_text())
    assert (record["finished"], len(record["entries"])) == (False, 1)
    assert "interrupted" in (tmp_path / "nightly/index.html").read_text()


def test_checking_and_scheduling_write_nothing(tmp_path):
    plan = plan_in(tmp_path, 'problems = ["toy.py"]')
    before = sorted(tmp_path.iterdir())
    assert [cell["problem"] for cell in run("nightly", plan, "--check")[1]["cells"]] == ["toy.py"]
    line = run("nightly", plan, "--schedule", "cron", "--at", "3:15", "--retune")[1]["files"]
    assert line["crontab"].startswith("15 3 * * * ")
    assert line["crontab"].endswith("plan.toml --retune\n")
    units = run("nightly", plan, "--schedule", "systemd")[1]["files"]
    assert list(units) == ["autotune-plan.service", "autotune-plan.timer"]
    assert sorted(tmp_path.iterdir()) == before


def test_the_gpu_benchmark_runs():
    command = [sys.executable, "-m", "benchmarks.regression", "--device", "cpu", "--repeats", "1"]
    assert "planted: exit 1 in" in subprocess.check_output(command, cwd=ROOT, text=True)


@pytest.mark.parametrize("options", [[], ["--retune"]])
def test_with_no_reference_it_says_so_and_notices_a_changed_output(tmp_path, options):
    unproven = TOY.replace("toy(", "toy(reference=None, ")
    text = 'problems = ["toy.py"]\nthreshold_percent = 1e6\nsearch.budget = 1'
    plan = plan_in(tmp_path, text, toy=unproven)
    verdicts = []
    for factor in ("2", "2", "1"):
        (tmp_path / "toy.cu").write_text(KERNEL.replace("2 * x", f"{factor} * x"))
        code, night = run("nightly", plan, *options)
        verdicts.append((code, night["cells"][0]["verdict"]))
        texts = [Path(night["folder"], "summary.md").read_text(), Path(night["page"]).read_text()]
        assert all("There is no reference" in text for text in texts)
    assert verdicts == [(0, "new"), (0, "same"), (1, "changed")]
    assert all("The output has changed" in text for text in texts)
    assert " same</span>" not in texts[1]
