"""The whole path runs on the CPU device under a stand-in, and on a GPU under the real ncu."""

import json
import os
import pickle
import shutil
import signal
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from autotune import AutotuneError, load_problem
from autotune.cli.main import app
from autotune.diagnose.profile import profiler, program, run
from autotune.diagnose.profile.nsight import Nsight, read_report
from autotune.diagnose.profile.rocprof import Rocprof
from tests.cli.test_tune import autotune, problem_file
from tests.toys import cover, toy, with_variants

SEEN = ["fill_noise", "flush", "twice", "flush", "void twice(float const*, float*, int)"]
needs_ncu = pytest.mark.skipif(not shutil.which("ncu"), reason="Nsight Compute is not on the PATH")


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Gives the CPU device a profiler. Returns the file that records its command line."""
    source = Path(__file__).with_name("stand_in.py").read_text()
    for name in ("ncu", "rocprofv3"):
        (tmp_path / name).write_text(f"#!{sys.executable}\n{source}")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def install(kind, **script):
        record = tmp_path / "command.json"
        script = {"kernels": SEEN, "lacks": [], "record": str(record), **script}
        monkeypatch.setenv("STAND_IN", json.dumps(script))
        monkeypatch.setitem(run.PROFILERS, "cpu", kind)
        return record

    return install


@pytest.mark.parametrize("kind", [Nsight, Rocprof])
def test_the_command_gives_the_counters_of_the_last_run(stand_in, tmp_path, kind):
    record = stand_in(kind)
    file = problem_file(tmp_path, "toy(name='%h @x $(y)', bytes_moved=lambda case: 8000)")
    answer = CliRunner().invoke(app, ["profile", str(file), "--config", "block=128", "--json"])
    found = json.loads(answer.stdout)
    assert (found["profiler"], found["config"]) == (kind.name, {"block": 128})
    (kernel,) = found["kernels"]
    expected = {"name": "twice", "time_ms": 0.002, "memory_bytes": 10_000, "memory_gb_per_s": 5}
    expected |= {"compute_share": 0.3, "achieved_occupancy": 0.4}
    expected["memory_share"] = 0.7 if kind is Nsight else None
    assert {key: kernel[key] for key in expected} == pytest.approx(expected)
    for words in ("1.25× the least", "5 GB/s", "30.0%", "40.0%"):
        assert words in answer.stderr
    command = " ".join(json.loads(record.read_text()))
    assert ("--clock-control none" in command) == (kind is Nsight)
    assert not set("%@$") & set(command.replace(sys.executable, ""))


def test_the_watched_program_ends_with_one_run_on_the_verified_data(monkeypatch):
    """saxpy works in place, so its warm-up run must be undone."""
    memories = []

    class InProcess:
        name = "in process"

        def watch(self, command, folder):
            memories.append(program.run(pickle.loads((folder / command[-1]).read_bytes())).memory)
            return [profiler.Counters(name="saxpy")]

    monkeypatch.setitem(run.PROFILERS, "cpu", InProcess)
    run.profile(load_problem(Path(__file__).parents[3] / "examples/saxpy.py"), size={"n": 1000})
    x, y = (memories[0].buffers[name].initial for name in "xy")
    assert memories[0].download("y") == pytest.approx(2.5 * x + y)


def test_the_real_format_of_nsight_compute_is_read():
    """Printed by ncu 2025.3.1, with our options, from a sample report that it comes with."""
    text = Path(__file__).with_name("ncu-2025.3.csv").read_text()
    (launch,) = read_report(f"==PROF== Connected to process 1\n{text}")
    assert launch.name.startswith("transposeCoalesced(")
    assert (launch.time_ms, launch.memory_bytes) == pytest.approx((1.420832, 534_398_464))
    assert (launch.memory_share, launch.memory_system_share) == pytest.approx((0.6192, 0.9023))
    assert (launch.compute_share, launch.achieved_occupancy) == pytest.approx((0.226, 0.9389))
    with pytest.raises(AutotuneError, match="in us, not in ns"):
        read_report(text.replace('"ns"', '"us"'))


def test_each_launch_has_its_own_counters(stand_in):
    stand_in(Nsight, kernels=["flush", "twice", "twice"])
    found = run.profile(toy(launches=lambda case, config: [cover("twice", case, 64)] * 2))
    assert [launch.memory_bytes for launch in found.counters] == [5000, 10_000]
    assert found.memory_bytes == 15_000


@pytest.mark.parametrize(
    ("kind", "lacks"), [(Nsight, "dram__bytes_write.sum"), (Rocprof, "WRITE_SIZE")]
)
def test_a_counter_that_the_card_lacks_is_unknown_and_not_zero(stand_in, tmp_path, kind, lacks):
    stand_in(kind, lacks=[lacks])
    last = kind().watch(["true"], tmp_path)[-1]
    assert (last.memory_bytes, last.memory_gb_per_s) == (None, None)
    assert last.compute_share == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("kind", "script", "words"),
    [
        (Nsight, {"error": "ERR_NVGPUCTRPERM - no permission"}, "(?s)no permission.*NVreg_"),
        (Nsight, {"kernels": []}, "gave no counters"),
        (Rocprof, {"error": "no agents"}, "(?s)no agents.*--list-avail"),
    ],
)
def test_a_failing_profiler_is_quoted_with_a_remedy(stand_in, tmp_path, kind, script, words):
    stand_in(kind, **script)
    with pytest.raises(AutotuneError, match=words):
        kind().watch(["true"], tmp_path)


def test_another_kernels_counters_are_refused(stand_in):
    stand_in(Nsight, kernels=["twice", "not_twice"])
    with pytest.raises(AutotuneError, match="saw not_twice as the last"):
        run.profile(toy())


def test_a_wrong_configuration_is_not_profiled(stand_in):
    record = stand_in(Nsight)
    with pytest.raises(run.Unfit) as caught:
        run.profile(with_variants({"off": "y[i] += 1;"}))
    assert caught.value.failure.kind == "wrong_answer"
    assert not record.exists()


def test_a_profiler_that_hangs_is_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(profiler, "TIMEOUT_S", 0.1)
    with pytest.raises(AutotuneError, match="sleep was still running"):
        profiler.run_tool(["sleep", "600"], tmp_path)


def test_a_missing_profiler_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(AutotuneError, match="ncu is not on the PATH"):
        profiler.find_tool("ncu", [tmp_path], "")


def test_the_cpu_device_is_refused():
    answer = autotune("profile", "tridiagonal", "--json")
    assert answer.returncode == 2
    assert "needs a GPU" in json.loads(answer.stdout)["error"]


@pytest.mark.gpu
@needs_ncu
def test_nsight_compute_agrees_with_our_clock_and_our_count_of_bytes():
    request = ["tridiagonal", "--device", "cuda", "--precision", "float32", "--json"]
    config = "algorithm=hybrid,block_size_x=32,threads_per_column=16"
    answer = autotune("profile", *request, "--config", config)
    print(answer.stderr, answer.stdout)
    assert answer.returncode == 0
    found = json.loads(answer.stdout)
    (kernel,) = found["kernels"]
    assert kernel["time_ms"] == pytest.approx(found["time_ms"], rel=0.3)
    # Some of the output is still in the L2 when the kernel ends.
    assert kernel["memory_bytes"] == pytest.approx(found["bytes_moved"], rel=0.25)
    assert 0 < kernel["memory_share"] <= kernel["memory_system_share"] <= 1
    assert 0 < kernel["compute_share"] <= 1
    assert 0 < kernel["achieved_occupancy"] <= 1.02 * (kernel["occupancy"] or 1)
