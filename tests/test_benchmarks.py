"""The benchmarks that can take the CPU device still run. No time is judged here."""

import pytest

import autotune
from autotune.paths import bundled
from benchmarks import drop_in, kernels, kills, placement, report, spaces, waiting


def test_the_kernel_benchmark_sweeps_once_and_prints_a_row(tmp_path, capsys):
    options = ["--cache", str(tmp_path), "--device", "cpu", "--only", "surface_extrapolation"]
    kernels.main(options)
    (file,) = tmp_path.glob("*.json")
    written = file.stat().st_mtime_ns
    kernels.main(options)
    assert file.stat().st_mtime_ns == written
    printed = capsys.readouterr().out
    row = "| surface_extrapolation, float64 | 5,000 |"
    assert printed.count("CPU emulator") == printed.count(row) == 2


def test_the_placement_benchmark_prints_a_row_for_each_layout(capsys):
    placement.main(["--device", "cpu", "--only", "tridiagonal", "rayleigh_damping"])
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith("|")]
    names = [row.split("|")[1].strip() for row in rows[2:]]
    assert names == ["tridiagonal, column", "tridiagonal, level", "rayleigh_damping"]


def test_the_report_benchmark_makes_a_problem_of_each_file(tmp_path):
    report.write_files(tmp_path / "files", count := len([*bundled("cache").glob("*.gz")]) + 1)
    assert len(autotune.analyze(tmp_path / "files").groups) == count


def rows_of(capsys):
    lines = capsys.readouterr().out.splitlines()
    return [line.strip("| ").split(" | ") for line in lines if line.startswith("|")]


def test_the_spaces_benchmark_lists_the_same_set_as_kernel_tuner(capsys):
    spaces.main(["listing", "--small", "--repeats", "1"])
    rows = rows_of(capsys)[2:]
    assert [row[1] for row in rows] == ["Kernel Tuner", "ours"] * 2
    assert len({row[2] for row in rows}) == 1


def test_the_spaces_benchmark_gets_a_first_result_among_a_trillion_points(capsys):
    spaces.main(["first", "--strategies", "random_sample", "--repeats", "1"])
    ((_, _, small, large, _),) = rows_of(capsys)[2:]
    assert small.endswith(" MB")
    assert large.endswith(" MB")


def test_the_waiting_benchmark_runs_the_command_and_the_script(capsys):
    waiting.main(["--small", "--problems", "surface_extrapolation", "--calls", "2"])
    command, script = rows_of(capsys)[2::3]
    assert (command[:2], command[3]) == (["surface_extrapolation", "ours"], "2")
    assert script[:2] == ["ours", "2"]


def test_the_drop_in_benchmark_takes_a_rate_and_times_two_winners_again(monkeypatch):
    monkeypatch.setenv("AUTOTUNE_DEVICE", "cpu")
    arguments, options = drop_in.call_of("in_place", small=True)
    first = {name: values[0] for name, values in arguments[4].items()}
    configs = [first, first | {"threads": 512}]
    times = drop_in.in_turns(arguments, options, configs)
    assert {mode: len(times_ms) for mode, times_ms in times.items()} == {"cold": 2, "warm": 2}
    two = {"threads": [128, 512], "items": [1]}
    run = drop_in.run(autotune.tune_kernel, (*arguments[:4], two), options)
    assert run.valid == {(128, 1), (512, 1)}


def test_the_kill_benchmark_finds_no_fault(capsys):
    kills.main(["--kills", "2"])
    rows = rows_of(capsys)[2:]
    assert sum(int(count) for row in rows for count in row[2:6]) == 2
    assert {row[-1] for row in rows} == {"0"}


@pytest.mark.parametrize(
    ("after", "printed"),
    [
        ({}, ""),
        ({32: "0.2"}, ""),
        ({32: "0.1"}, "done=2\n"),
        ({32: "0.1"}, "block_size_x=64, time=0.1ms\n"),
    ],
)
def test_the_kill_benchmark_notices_a_lost_result(after, printed):
    with pytest.raises(kills.Fault):
        kills.check_kept({32: "0.1"}, after, printed)
