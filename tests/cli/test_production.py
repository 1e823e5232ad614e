"""best and export, as a user runs them."""

import ast
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import autotune
from tests.deploy.sweeps import A100, EMULATOR, H100, H200, scaling, store, winning
from tests.results.files import document, write

ROOT = Path(__file__).parents[2]
FORMATS = ["c", "fortran", "json", "wisdom", "gt4py"]


@pytest.fixture
def results(tmp_path):
    store(tmp_path / "results", H100, winning(96))
    store(tmp_path / "results", H100, winning(32), columns=50)
    store(tmp_path / "results", A100, winning(128))
    return tmp_path / "results"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_best_prints_the_match_and_the_configuration(run, results):
    answer, _ = run("best", results, "--device", "GH200", "--size", "columns=60", "--json")
    assert (answer["config"], answer["match"]) == ({"block": 32}, "architecture")
    assert answer["evidence"][0]["size"] == {"columns": 50, "levels": 80}
    text, _ = run("best", results, "--device", "H100", "--device", "A100")
    assert "most portable configuration for H100, A100" in text


def test_from_a_sweep_on_the_emulator_to_best_and_stale(run, tmp_path):
    for name in ("saxpy.py", "saxpy.cu"):
        (tmp_path / name).write_text((ROOT / "examples" / name).read_text() + "\n")
    problem, results = tmp_path / "saxpy.py", tmp_path / "results"
    tuned, _ = run("tune", problem, "--budget", 2, "--cache", results, "--json")
    problem.write_text(problem.read_text() + "print('a problem file may print')\n")
    answer, _ = run("best", results, "--problem", problem, "--json")
    assert (answer["match"], answer["stale"]) == ("device", False)
    assert answer["config"] == tuned["best"]["config"]
    (tmp_path / "saxpy.cu").write_text("// edited\n" + (tmp_path / "saxpy.cu").read_text())
    assert run("best", results, "--problem", problem, "--json")[0]["stale"]
    command = ["export", results, "--problem", problem, "--format=c", "-o", tmp_path / "out"]
    answer, notes = run(*command, "--json")
    assert answer["stale"]
    assert "every GPU gets the default" in notes


def test_nothing_legal_is_no_and_bad_input_is_an_error(run, results, tmp_path):
    file = write(tmp_path / "wide.json", document({"block_size_x": [2048]}, [1.0]))
    assert "legal" in run("best", file, "--device", "H100", "--json", code=1)[0]["error"]
    run("export", file, "--format=json", "-o", tmp_path / "out.json", code=1)
    for arguments, cause in [
        ([tmp_path / "absent.json"], "absent.json"),
        ([], "nothing to choose from"),
        ([results, "--size", "depth=3"], "Unknown size"),
        ([results, "--timing", "warm"], "no usable warm results"),
    ]:
        assert cause in run("best", *arguments, "--device=H100", "--json", code=2)[0]["error"]
        assert cause in run("export", *arguments, "--format=c", "-o", tmp_path / "o", code=2)[1]
    assert not (tmp_path / "o").exists()


def test_an_export_never_replaces_its_input(run, tmp_path):
    file = write(tmp_path / "cache.json", document())
    for source in (file, tmp_path):
        assert "exists already" in run("export", source, "--format=json", "-o", file, code=2)[1]


@pytest.mark.parametrize("kind", FORMATS)
def test_the_same_input_gives_the_same_bytes(run, results, tmp_path, kind):
    files = sorted(results.iterdir())
    run("export", *files, "--format", kind, "-o", tmp_path / "one")
    results.rename(moved := tmp_path / "moved")
    run("export", *sorted(moved.iterdir(), reverse=True), "--format", kind, "-o", tmp_path / "two")
    assert contents(tmp_path / "one") == contents(tmp_path / "two")
    assert files[0].name.encode() in b"".join(contents(tmp_path / "one").values())


def test_a_launcher_is_the_same_from_another_process_and_is_not_rewritten(run, tmp_path):
    command = [
        "export",
        "--problem=tridiagonal",
        "--format=c",
        "--size=columns=20480",
        "--device=H200",
    ]
    run(*command, "-o", tmp_path / "tuned.h")
    before = {file: file.stat().st_mtime_ns for file in tmp_path.iterdir()}
    environment = {**os.environ, "PYTHONHASHSEED": "7"}
    again = [sys.executable, "-m", "autotune", *command, "-o", tmp_path / "tuned.h"]
    subprocess.run(again, cwd=ROOT, env=environment, check=True, capture_output=True)
    assert {file: file.stat().st_mtime_ns for file in tmp_path.iterdir()} == before
    assert '#include "tuned.h"' in (tmp_path / "tridiagonal_launch.h").read_text()


def test_several_problems_share_a_file(run, results, tmp_path):
    write(results / "other.json", document())
    run("export", results, "--format=json", "-o", tmp_path / "all.json")
    problems = json.loads((tmp_path / "all.json").read_text())["problems"]
    assert [each["problem"] for each in problems] == ["scaling", "stencil"]
    run("export", results, "--format=c", "-o", tmp_path / "all.h")
    program = '#include "all.h"\nscaling_size one; stencil_size other;'
    command = ["gcc", "-fsyntax-only", "-xc", "-"]
    subprocess.run(command, input=program.encode(), cwd=tmp_path, check=True)


def test_wisdom_has_what_kernel_launcher_reads(run, results, tmp_path):
    store(results, H200, winning(32), levels=9)
    store(results, EMULATOR, winning(64))
    assert (
        "2 wisdom files" in run("export", results, "--format=wisdom", "-o", "x.wisdom", code=2)[1]
    )
    run("export", results, "--format=wisdom", "-o", tmp_path / "out")
    assert set(contents(tmp_path / "out")) == {"scaling_levels9.wisdom", "scaling_levels80.wisdom"}
    lines = (tmp_path / "out/scaling_levels80.wisdom").read_text().splitlines()
    header, *records = map(json.loads, lines)
    assert header == {
        "version": "1.0",
        "objective": "time",
        "tunable_parameters": ["block"],
        "key": "scaling_levels80",
        "problem_size_names": ["columns", "levels"],
    }
    found = {(r["environment"]["device_name"], *r["problem_size"]): r["config"] for r in records}
    assert found[H100, 1000, 80] == [96]
    assert found[H100, 50, 80] == [32]
    assert found[A100, 1000, 80] == [128]
    assert {record["time"] for record in records} == {1.0}
    assert [64] not in found.values()


def test_an_index_range_that_follows_the_size_needs_no_key_of_its_own(run, tmp_path):
    sizes = ["--size=columns=100", "--size=columns=200", "--precision=float64"]
    run("export", "--problem=exner", *sizes, "--device=H200", "--format=wisdom", "-o", tmp_path)
    header = json.loads((tmp_path / "exner.wisdom").read_text().splitlines()[0])
    assert header["problem_size_names"] == ["columns", "levels"]


def test_a_problems_name_cannot_lead_out_of_the_folder(run, tmp_path):
    file = store(tmp_path, H100, winning(32), problem=scaling(name="../up\n"))
    for kind in FORMATS:
        answer, _ = run("export", file, "--format", kind, "-o", tmp_path / kind, "--json")
        assert {Path(name).parent for name in answer["files"]} == {tmp_path / kind}


def test_gt4py_gets_what_maps_and_is_told_the_rest(run, tmp_path):
    parameters = {"block_size_x": [32, 256], "block_size_y": [1, 4], "tile": [2]}
    parameters |= {"compiler_max_registers": [80], "unroll_levels": [8]}
    write(tmp_path / "in/a.json", document(parameters, [2, 1, 2, 2], device_name=H100))
    write(tmp_path / "in/b.json", document(parameters, [2, 2, 1, 2], device_name=A100))
    _, notes = run("export", tmp_path / "in", "--format=gt4py", "-o", tmp_path / "options.py")
    assert (
        "stencil are not passed on to GT4Py: compiler_max_registers, tile, unroll_levels." in notes
    )
    document_ = ast.literal_eval(ast.parse((tmp_path / "options.py").read_text()).body[1].value)
    entries = {entry["device"]: entry for entry in document_["problems"][0]["entries"]}
    assert entries[H100]["optimization_args"] == {"gpu_block_size": [32, 4, 1], "gpu_maxnreg": 80}
    assert entries[A100]["optimization_args"]["gpu_block_size"] == [256, 1, 1]
    assert entries[A100]["unmapped"] == {"tile": 2, "unroll_levels": 8}


def test_the_study_scores_a_choice_on_the_device_that_was_left_out(tmp_path):
    for name, times in [(H100, [1, 4, 2, 8]), (A100, [5, 1, 2, 8]), ("MI250X", [4, 4, 2, 1])]:
        write(tmp_path / f"{name}.json", document({"b": [1, 2, 3, 4]}, times, device_name=name))
    command = [sys.executable, "analysis/fallback.py", tmp_path, "-o", tmp_path]
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    table = subprocess.check_output(command, cwd=ROOT, env=environment, text=True)
    assert "| stencil | H100 | all others | vendor | 100% | 25% |" in table
    assert "| stencil | MI250X | all others | portable | 50% | 50% |" in table
    assert (tmp_path / "left-out.png").is_file()


def test_a_t1_file_can_be_the_problem_but_gets_no_launcher_for_constant_memory(run, tmp_path):
    problem, results = Path(__file__).parents[2] / "examples/blur.json", tmp_path / "results"
    sweep = autotune.tune(problem, budget=2, cache=results)
    assert autotune.best(results, problem=problem, device="cpu").config == sweep.best.config
    request = ["export", results, "--device", "H100", "--format", "c", "-o", tmp_path / "tuned"]
    assert "constant memory 'weights'" in run(*request, "--problem", problem, code=2)[1]
    run(*request)
    assert [file.suffix for file in (tmp_path / "tuned").iterdir()] == [".h"]
