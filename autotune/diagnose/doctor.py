"""What works on this machine, what does not, and what to install."""

import getpass
import os
import platform
import re
import socket
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import metadata
from pathlib import Path
from typing import Literal

from autotune.compile.pool import CompilePool
from autotune.devices import host
from autotune.devices.device import DeviceInfo
from autotune.devices.discovery import check_spec
from autotune.diagnose.profile.nsight import Nsight
from autotune.diagnose.profile.rocprof import Rocprof
from autotune.diagnose.self_test import self_test, trials
from autotune.errors import AutotuneError, unknown
from autotune.frontends.catalog import built_in_files, load_problem, problems
from autotune.measure.worker import Worker, describe_devices
from autotune.problem.config import describe
from autotune.problem.definition import Problem
from autotune.problem.source import snapshot
from autotune.results.records import Failure

VARIANTS_ON_A_GPU = 12
VARIANTS_ON_THE_CPU = 3

_PACKAGES = re.compile(
    r"portable-autotune|kernel-tuner|numpy|cupy.*|cuda-bindings|nvidia-cuda-nvrtc.*|hip-python"
)
# These hide GPUs, keep launches from queueing, or change what a GPU claims to be.
_VARIABLES = (
    *("AUTOTUNE_DEVICE", "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
    *("CUDA_LAUNCH_BLOCKING", "HIP_LAUNCH_BLOCKING", "AMD_SERIALIZE_KERNEL", "AMD_DIRECT_DISPATCH"),
    *("HSA_XNACK", "HSA_OVERRIDE_GFX_VERSION"),
)
# For each compiler: how its targets begin, and one to try where no device names any.
_COMPILERS = {"NVRTC": ("sm_", "sm_90"), "hiprtc": ("gfx", "gfx942"), "g++": ("cpu", "cpu32")}
_PROBE = '#include "portable.cuh"\n__global__ void probe(int* p) { *p = portable::shuffle(*p, 0); }'
# Schedulers put these into CUDA_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES.
_UUID = re.compile(r"(?:(?<=GPU-)|(?<=MIG-))[0-9a-fA-F]{4}[0-9a-fA-F-]*")
_REPORT_IT = "Please report this, with the output of autotune doctor."


@dataclass(frozen=True)
class Check:
    """``absent`` is for what this machine can do without."""

    name: str
    status: Literal["ok", "absent", "failed"]
    detail: str
    remedy: str = ""


def examine(specs: Sequence[str] = (), names: Sequence[str] = ()) -> Iterator[Check]:
    """Each check as soon as it is made, for the devices and problems named or for all.

    Nothing names a user, a host or a card.
    """
    for name in names:
        if name not in built_in_files():
            raise unknown("built-in problem", name, built_in_files())
    for check in _checks(specs, [load_problem(name) for name in names] or problems()):
        yield replace(check, detail=_anonymous(check.detail), remedy=_anonymous(check.remedy))


def _checks(specs: Sequence[str], tested: Sequence[Problem]) -> Iterator[Check]:
    devices, troubles = _named_devices(specs) if specs else _all_devices()
    yield from _machine()
    yield from troubles
    yield from map(_device, devices)
    compilers = dict(_compilers(devices, every_vendor=not specs))
    yield from compilers.values()
    yield from _profilers(devices)
    ready = [device for device in devices if compilers[device.target].status == "ok"]
    if devices and not ready:
        yield Check("self-test", "failed", "no device has a working compiler")
    for device in ready:
        for problem in tested:
            chosen = list(trials(problem))
            if device.emulated and not specs:
                # The emulators are slow, and share all but their warp size: they split the trials.
                chosen = chosen[:1] if device.limits.warp_size == 32 else chosen[-1:]
            for trial in chosen:
                yield _self_test(problem, device, *trial)


def _named_devices(specs: Sequence[str]) -> tuple[list[DeviceInfo], list[Check]]:
    devices, checks = {}, []
    for spec in specs:
        check_spec(spec)
        try:
            with Worker(spec) as worker:
                devices[worker.info.spec] = worker.info
        except AutotuneError as error:
            checks.append(Check(f"device {spec}", "failed", error.cause, error.remedy))
    return list(devices.values()), checks


def _all_devices() -> tuple[list[DeviceInfo], list[Check]]:
    try:
        devices, reasons = describe_devices()
    except AutotuneError as error:
        devices, reasons = [], [str(error)]
    checks = [Check("GPU", "failed", *reason.split("\n", 1)) for reason in reasons]
    if not reasons and all(device.vendor == "CPU" for device in devices):
        remedy = "If there should be one, check that nvidia-smi or rocminfo shows it."
        checks.append(Check("GPU", "absent", "no driver shows an NVIDIA or AMD GPU", remedy))
    return devices, checks


def _machine() -> Iterator[Check]:
    system = f"{platform.system()} {platform.release().partition('-')[0]}, {platform.machine()}"
    yield Check(
        "system", "ok", f"{system}, {host.cores()} cores, Python {platform.python_version()}"
    )
    installed = {
        re.sub(r"[_.]", "-", package.name or "").lower(): package.version
        for package in reversed(list(metadata.distributions()))
    }
    names = sorted(filter(_PACKAGES.fullmatch, installed))
    yield Check("packages", "ok", ", ".join(f"{name} {installed[name]}" for name in names))
    if settings := [f"{name}={os.environ[name]}" for name in _VARIABLES if name in os.environ]:
        yield Check("environment", "ok", " ".join(settings))


def _device(device: DeviceInfo) -> Check:
    facts = [device.name]
    if device.vendor != "CPU":
        facts += [
            device.target,
            f"driver {device.driver}",
            f"warp {device.limits.warp_size}",
            f"{device.limits.max_shared_bytes / 2**10:g} KiB shared",
            f"{device.l2_bytes / 2**20:g} MiB cache",
            f"{device.free_bytes / 1e9:.1f} of {device.memory_bytes / 1e9:.1f} GB free",
        ]
    return Check(f"device {device.spec}", "ok", ", ".join(facts))


def _compilers(devices: Sequence[DeviceInfo], every_vendor: bool) -> Iterator[tuple[str, Check]]:
    """A compiler may be missing unless a GPU, or a device that was asked for, needs it."""
    for name, (prefix, example) in _COMPILERS.items():
        theirs = [device for device in devices if device.target.startswith(prefix)]
        needed = any(device.vendor != "CPU" or not every_vendor for device in theirs)
        targets = [device.target for device in theirs] or [example] * every_vendor
        for target in dict.fromkeys(targets):
            yield target, _compiler(f"{name} for {target}", target, needed)


def _compiler(name: str, target: str, needed: bool) -> Check:
    # The comment keeps the binary cache from answering for the compiler.
    source = snapshot(f"{_PROBE} // {os.urandom(8).hex()}", "probe.cu", Path(__file__).parent)
    try:
        with CompilePool(target, jobs=1) as pool:
            outcome = pool.submit(source.unit({}, ["probe"])).result().outcome
    except AutotuneError as error:
        return Check(name, "failed" if needed else "absent", error.cause, error.remedy)
    if isinstance(outcome, Failure):
        detail = f"{pool.info.version} gave a {outcome.kind}: {outcome.message}"
        return Check(name, "failed", detail, f"Install a release that supports {target}.")
    return Check(name, "ok", pool.info.version)


def _profilers(devices: Sequence[DeviceInfo]) -> Iterator[Check]:
    for vendor, profiler in (("NVIDIA", Nsight), ("AMD", Rocprof)):
        if any(device.vendor == vendor for device in devices):
            try:
                yield Check(profiler().name, "ok", "found, for autotune profile")
            except AutotuneError as error:
                yield Check(profiler.name, "absent", error.cause, error.remedy)


def _self_test(
    problem: Problem, device: DeviceInfo, precision: str, layout: str | None, timing: str
) -> Check:
    name = f"self-test on {device.spec}"
    what = ", ".join(filter(None, [problem.name, precision, layout, timing]))
    most = VARIANTS_ON_THE_CPU if device.emulated else VARIANTS_ON_A_GPU
    try:
        sweep = self_test(problem, device, precision, layout, timing, most)
    except AutotuneError as error:
        return Check(name, "failed", f"{what}: {error.cause}", error.remedy or _REPORT_IT)
    except Exception as error:  # A fault of our own is what a report is for.
        return Check(name, "failed", f"{what}: {type(error).__name__}: {error}", _REPORT_IT)
    # A variant that this device has no room for is no fault, so long as another one runs.
    faults = [
        f"{describe(sweep.results.config(row))}: {failure.kind}: {failure.message}"
        for row, failure in sweep.results.failures.items()
        if failure.kind != "does_not_fit" or not sweep.best
    ]
    detail = f"{what}: {sweep.measured - sweep.failed} of {sweep.measured} verified and timed"
    if faults:
        return Check(name, "failed", "\n".join([detail, *faults]), _REPORT_IT)
    if problem.bytes_moved and not sweep.copy_gb_per_s:
        remedy = "It needs 2 GiB of the device's memory. Check what else is using it."
        return Check(name, "failed", f"{detail}, but the copy rate cannot be measured", remedy)
    if sweep.failed:
        detail += "; the rest do not fit"
    if sweep.copy_gb_per_s and not device.emulated:
        detail += f"; copy rate {sweep.copy_gb_per_s:,.0f} GB/s"
    return Check(name, "ok", detail)


def _anonymous(text: str) -> str:
    """Messages from compilers and loaders quote paths, and those name the user or the host."""
    text = _UUID.sub("UUID", text)
    if len(home := os.path.expanduser("~")) > 1:  # noqa: PTH111 - Path.home() may raise
        text = re.sub(rf"(?<![\w/.-]){re.escape(home)}(?![\w.-])", "~", text)
    machine = socket.gethostname()
    names = {machine: "HOST", machine.partition(".")[0]: "HOST"}
    with suppress(KeyError, OSError):
        names[getpass.getuser()] = "USER"
    for name, mask in names.items():
        if name:
            text = re.sub(rf"(?<![^\W_]){re.escape(name)}(?![^\W_])", mask, text)
    return text
