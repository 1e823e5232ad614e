"""Our HIP host code, over real hip-python and hiprtc and a stand-in for the runtime."""

import gc
import json
import os
import re
import subprocess
import sys
import threading
import time
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pytest

import autotune
from autotune import AutotuneError, tune
from autotune.devices import discovery
from autotune.devices.device import DeviceFault
from autotune.devices.discovery import describe_devices, open_device
from autotune.frontends.capacity import check_capacity
from autotune.measure.support import SupportKernels, support_unit
from autotune.measure.timing import Timer, method_on
from autotune.problem.launch import ResolvedLaunch
from autotune.problem.planner import Planner
from autotune.problem.source import snapshot
from tests.kernels.harness import compiler
from tests.stand_in import runtime as status
from tests.stand_in.runtime import Card
from tests.toys import kinds, toy, with_variants

pytestmark = pytest.mark.usefixtures("stand_in")

ROOT = Path(__file__).parents[2]
MIB = 2**20
COUNT = """__constant__ int step = 1;
__global__ void __launch_bounds__(64) count(int* total) { atomicAdd(total, step); }"""
_binaries = {}


def compiled(device, unit=None):
    unit = unit or snapshot(COUNT, "count.cu", Path()).unit({}, ["count"], variables=["step"])
    key = device.info.target, unit.digest
    if key not in _binaries:
        _binaries[key] = compiler(device.info.target).compile(unit)
    return _binaries[key]


def counting(device, total, grid=(1, 1, 1), block=(64, 1, 1)):
    kernel = device.load(compiled(device))["count"]
    assert device.locate(kernel, compiled(device).variables["step"])[1] == 4
    return device.bind(kernel, ResolvedLaunch("count", grid, block, ()), [np.uint64(total)])


def use_everything(device):
    """Makes every call that the device has, and returns what the kernel counted."""
    total = np.zeros(1, np.int32)
    device.upload(address := device.allocate(4), total)
    work = counting(device, address)
    start = device.mark()
    work()
    device.capture(work)()
    stop = device.mark()
    del work
    assert device.wait_for(int(device._stream))
    device.download(address, total)
    device.elapsed_ms(start, stop)
    device.free(address)
    return total[0]


def timer_on(device):
    support = SupportKernels(device, compiled(device, support_unit()))
    return support, Timer(support)


def described(stand_in, monkeypatch, card):
    from tests.stand_in.library import describe_as_hip_does

    monkeypatch.setattr(stand_in, "cards", [card])
    return describe_as_hip_does(0)


def test_the_description_is_read_from_the_device(stand_in, monkeypatch):
    info = described(stand_in, monkeypatch, Card(name="Some card", compute_units=228))
    assert (info.spec, info.kind, info.vendor, info.emulated) == ("hip:0", "hip", "AMD", False)
    assert (info.architecture, info.target) == ("gfx942", "gfx942:sramecc+:xnack-")
    assert (info.name, info.multiprocessors) == ("Some card (228 CUs)", 228)
    assert info.uuid == "GPU-0123456789abcdef"
    assert "HIP 6.3.42134" in info.driver
    assert astuple(info.limits)[:5] == (64, 1024, 65536, (1024,) * 3, (2**31 - 1, 65536, 65536))
    assert info.free_bytes <= info.memory_bytes == status.MEMORY_BYTES


@pytest.mark.parametrize("name", ["", "AMD Radeon Graphics"])
def test_a_card_with_no_name_of_its_own_is_named_by_its_architecture(name, stand_in, monkeypatch):
    info = described(stand_in, monkeypatch, Card(name=name, compute_units=38, uuid=b""))
    assert (info.name, info.uuid) == ("AMD gfx942 (38 CUs)", "")


@pytest.mark.parametrize(
    ("target", "mib"), [("gfx90a:xnack+", 4), ("gfx942", 256), ("gfx950", 256), ("gfx1100", 128)]
)
def test_the_cache_to_flush_includes_the_infinity_cache(target, mib, stand_in, monkeypatch):
    assert described(stand_in, monkeypatch, Card(target=target)).l2_bytes == mib * MIB


@pytest.mark.parametrize("apu", [Card(integrated=True), Card(name="AMD Instinct MI300A")])
@pytest.mark.parametrize("short", ["host", "device"])
def test_an_integrated_gpu_must_hold_the_hosts_arrays_too(apu, short, stand_in, monkeypatch):
    """The case takes 1.5 GB on the device, and 0.4 GB on the host."""
    problem = toy()
    planner = Planner(problem, problem.case(size={"n": 2**25}, precision="float32"))
    free = {"host": 2**40, "device": 2**40, short: 6 * 2**28}
    monkeypatch.setattr("autotune.devices.host.memory_bytes", lambda: (2**40, free["host"]))
    monkeypatch.setattr(status, "MEMORY_BYTES", free["device"])
    check_capacity(planner, described(stand_in, monkeypatch, Card(name="AMD Instinct MI300X")))
    with pytest.raises(AutotuneError, match=r"needs 1\.9 GB.*has 1\.6 GB free"):
        check_capacity(planner, described(stand_in, monkeypatch, apu))


def test_two_devices_in_one_process_keep_to_their_own_gpus():
    first, second = open_device("hip"), open_device("hip:1")
    assert (first.info.limits.warp_size, second.info.limits.warp_size) == (64, 32)
    assert [use_everything(device) for device in (first, second, first)] == [128] * 3
    with pytest.raises(DeviceFault, match="hipErrorNoBinaryForGpu"):
        second.load(compiled(first))


def test_code_for_another_wave_size_is_refused(stand_in, monkeypatch):
    monkeypatch.setattr(stand_in, "cards", [Card(wave=32)])
    device = open_device("hip")
    with pytest.raises(DeviceFault, match="waves of 64; the device reports 32"):
        device.load(compiled(device))


def test_launches_that_hip_forbids_are_refused_before_they_reach_it():
    device = open_device("hip")
    with pytest.raises(DeviceFault, match="launch bounds allow 64"):
        counting(device, 0, block=(128, 1, 1))
    assert counting(device, 0, grid=(2**26 - 1, 1, 1))
    with pytest.raises(DeviceFault, match="4,294,967,296 threads") as caught:
        counting(device, 0, grid=(2**26, 1, 1))
    assert (caught.value.kind, caught.value.fatal) == ("does_not_fit", False)


def test_it_frees_what_it_takes(stand_in):
    gc.collect()
    before = stand_in.held()
    device = open_device("hip")
    for _ in range(3):
        use_everything(device)
        assert stand_in.held() - before == {"stream": 1, "host memory": 1, "event": 2}
    replay = device.capture(counting(device, device.allocate(4)))
    del device
    replay()
    assert len(stand_in.held() - before) == 7
    del replay
    assert stand_in.held() == before


def test_a_module_and_a_graph_outlive_the_work_that_is_still_queued(stand_in):
    device, total, held_up = open_device("hip"), np.zeros(1, np.int32), threading.Event()
    device.upload(address := device.allocate(4), total)
    stand_in.hold_up(held_up)
    device.capture(counting(device, address))()
    counting(device, address)()
    held_up.set()
    device.download(address, total)
    assert total[0] == 128


CALLS = sorted(name for name in dir(status.Runtime) if name.startswith("hip"))
AT_THE_END = {"hipDeviceSynchronize", "hipEventDestroy", "hipHostFree", "hipStreamDestroy"}


def test_the_stand_in_has_just_the_calls_that_are_made(stand_in):
    stand_in.called.clear()
    use_everything(open_device("hip:1"))
    assert sorted(stand_in.called) == CALLS


@pytest.mark.parametrize("function", [name for name in CALLS if name not in AT_THE_END])
def test_every_status_is_checked(function, stand_in, monkeypatch):
    gc.collect()
    before = stand_in.held()
    monkeypatch.setattr(stand_in, "failures", {function: status.UNKNOWN})
    with pytest.raises((DeviceFault, AutotuneError)) as caught:
        use_everything(open_device("hip:1"))
    assert f"{function.removesuffix('R0600')} gave hipErrorUnknown" in str(caught.value)
    stand_in.failures.clear()
    del caught
    gc.collect()
    assert len(stand_in.held() - before) == function.endswith(("Free", "Unload", "Destroy"))


@pytest.mark.parametrize(
    ("code", "kind", "fatal"),
    [
        (status.OUT_OF_MEMORY, "does_not_fit", False),
        (status.OUT_OF_RESOURCES, "does_not_fit", False),
        (status.ILLEGAL_ADDRESS, "illegal_address", True),
        (status.LAUNCH_FAILURE, "launch_error", True),
        (4321, "launch_error", True),  # newer than the bindings
    ],
)
def test_a_failed_launch_is_classified_and_ends_the_capture(
    code, kind, fatal, stand_in, monkeypatch
):
    device = open_device("hip")
    work = counting(device, device.allocate(4))
    monkeypatch.setattr(stand_in, "failures", {"hipModuleLaunchKernel": code})
    with pytest.raises(DeviceFault) as caught:
        device.capture(work)
    assert (caught.value.kind, caught.value.fatal) == (kind, fatal)
    stand_in.failures.clear()
    assert use_everything(device) == 128


def test_the_gate_holds_a_sample_until_all_of_it_is_queued():
    device = open_device("hip")
    support, timer = timer_on(device)
    word, seen = np.zeros(1, np.uint64), []

    def dawdling():
        before = int(word[0])
        support.fill(word.ctypes.data, 8, before + 1)()
        time.sleep(0.05)
        seen.append(int(word[0]) - before)

    assert len(timer.cold(dawdling, 1)) == 1
    assert (seen[-1], word[0]) == (0, len(seen))


@pytest.mark.parametrize(
    ("version", "graph"), [(60342134, False), (60443483, False), (60443484, True), (70051831, True)]
)
def test_a_warm_sample_has_no_graph_before_rocm_6_4_2(stand_in, monkeypatch, version, graph):
    monkeypatch.setattr(stand_in, "version", version)
    support, timer = timer_on(open_device("hip"))
    stand_in.called.clear()
    assert len(timer.warm(support.fill(support.device.allocate(8), 8, 0), 2)) == 2
    assert ("hipGraphLaunch" in stand_in.called) == graph
    assert ("graph" in method_on(support.device.info, "warm")) == graph


def test_the_gate_holds_all_runs_of_a_warm_sample_that_has_no_graph(monkeypatch):
    support, timer = timer_on(open_device("hip"))
    monkeypatch.setattr(support.device, "elapsed_ms", lambda *_: 0.25)
    word, seen = np.zeros(1, np.uint64), []

    def dawdling():
        support.fill(word.ctypes.data, 8, len(seen) + 1)()
        time.sleep(0.02)
        seen.append(int(word[0]))

    assert timer.warm(dawdling, 1) == [0.25 / 4]
    assert (seen[-4:], word[0]) == ([len(seen) - 4] * 4, len(seen))


def test_a_gpu_with_no_uuid_is_known_by_its_place_on_the_bus(stand_in, monkeypatch):
    monkeypatch.setattr(stand_in, "cards", [Card(uuid=b"", pci_bus=bus) for bus in (3, 0xC1)])
    assert [open_device(f"hip:{i}").info.pci_address for i in (0, 1)] == [
        "0000:03:00",
        "0000:c1:00",
    ]


def test_blocking_launches_are_refused(stand_in, monkeypatch):
    support, timer = timer_on(open_device("hip"))
    monkeypatch.setattr(stand_in, "blocking", True)
    monkeypatch.setattr("autotune.measure.timing._GATE_POLLS", 1000)
    with pytest.raises(AutotuneError, match="HIP_LAUNCH_BLOCKING"):
        timer.cold(support.fill(support.device.allocate(8), 8, 0), 1)


def test_a_gpu_that_cannot_be_used_is_never_passed_over_in_silence(stand_in, monkeypatch):
    monkeypatch.setattr(discovery, "_nvidia_gpus", lambda: 0)
    assert open_device("auto").info.spec == "hip:0"
    assert [info.spec for info in describe_devices()[0]] == ["hip:0", "hip:1", "cpu", "cpu:64"]
    with pytest.raises(AutotuneError, match=r"no hip:2: this process sees 2 AMD"):
        open_device("hip:2")

    monkeypatch.setattr(stand_in, "cards", [])  # as under ROCR_VISIBLE_DEVICES=
    assert open_device("auto").info.spec == "cpu"

    monkeypatch.setitem(sys.modules, "autotune.devices.hip_runtime", None)
    with pytest.raises(AutotuneError, match=r"(?s)hip-python does not load.*pip install"):
        open_device("auto")
    monkeypatch.setattr(os, "access", lambda *_: False)
    usable, (reason,) = describe_devices()
    assert "render or video" in reason
    assert [info.spec for info in usable] == ["cpu", "cpu:64"]


def test_the_compilers_version_is_its_release():
    assert re.fullmatch(r"HIP [\d.]+, clang [\d.]+", compiler("gfx942").info.version)


@pytest.mark.parametrize(("spec", "timing"), [("hip", "cold"), ("hip:1", "warm")])
def test_a_whole_sweep_of_the_solver(spec, timing, tmp_path):
    options = {"size": {"columns": 40, "levels": 9}, "layout": "level", "budget": 3}
    sweep = tune("tridiagonal", device=spec, timing=timing, cache=tmp_path, **options)
    assert (sweep.measured, sweep.failures) == (3, ())
    assert min(sweep.best.time_ms, sweep.copy_gb_per_s) > 0
    facts = autotune.load(sweep.cache).provenance
    assert facts.compiler.name == "hiprtc"
    assert f"--offload-arch={sweep.device.target}" in facts.compiler.flags
    assert facts.device.warp_size == {"hip": 64, "hip:1": 32}[spec]


def test_a_sweep_survives_bad_kernels_and_cannot_pass_for_a_gpus(tmp_path):
    bodies = {
        "wild": "((volatile float*)64)[i] = 1;",
        "syntax": "this is not C++;",
        "wrong": "if (i == 777) y[i] *= 1.001f;",
        "past_the_end": "if (i == 0) y[n] = 1;",
        "endless": "for (volatile int forever = 1; forever;) {}",
        "sound": "",
    }
    sweep = tune(with_variants(bodies), device="hip", cache=tmp_path, kernel_timeout=3)
    assert kinds(sweep) == {
        "wild": "illegal_address",
        "syntax": "compile_error",
        "wrong": "wrong_answer",
        "past_the_end": "out_of_bounds",
        "endless": "timeout",
        "sound": None,
    }
    assert any("Memory access fault" in failure.message for failure in sweep.failures)

    assert sweep.results.emulated
    assert "Stand-in" in sweep.cache.name.replace("_", "-")
    publish = [sys.executable, "-m", "benchmarks.publish", tmp_path]
    answer = subprocess.run(publish, cwd=ROOT, capture_output=True, text=True)
    assert "is not a finished sweep on a GPU" in answer.stderr


def test_a_runtime_error_in_a_worker_is_stored_with_its_call(tmp_path, monkeypatch):
    from tests.stand_in.library import FAILURES

    monkeypatch.setenv(FAILURES, json.dumps({"hipEventElapsedTime": status.LAUNCH_FAILURE}))
    problem = toy(parameters={"block": [64, 128]})
    sweep = tune(problem, device="hip", timing="warm", cache=tmp_path)
    assert kinds(sweep) == {64: "launch_error", 128: "launch_error"}
    assert sweep.failures[0].message == "hipEventElapsedTime gave hipErrorLaunchFailure"
