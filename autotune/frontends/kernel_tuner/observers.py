"""Kernel Tuner's observers, in the worker. They watch runs of their own, apart from the timing."""

import io
import math
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from types import SimpleNamespace
from typing import Any

import cloudpickle
from kernel_tuner.core import instantiate_observer
from kernel_tuner.observers.observer import ContinuousObserver, OutputObserver, PrologueObserver

from autotune.compile.compiler import Usage
from autotune.devices.device import Device, DeviceFault, DeviceInfo, Work
from autotune.errors import AutotuneError
from autotune.frontends.kernel_tuner.arrays import answer_at
from autotune.measure.worker_main import WorkerService
from autotune.measure.workspace import Job
from autotune.problem.callbacks import explain
from autotune.problem.config import Config

_LEAST_CONTINUOUS_S = 1.0
# Long enough that the pause between two batches does not lower the power that is read.
_BATCH_MS = 200.0
_GRAPH_RUNS = 200


def environment(
    info: DeviceInfo, iterations: int, compiler_options: Sequence[str] | None
) -> dict[str, Any]:
    """The device as Kernel Tuner describes one."""
    limits = info.limits
    return {
        "device_name": info.name,
        "uuid": info.uuid or None,
        "compute_capability": info.architecture.removeprefix("sm_"),
        "driver_version": info.driver,
        "iterations": iterations,
        "compiler_options": compiler_options,
        "device_properties": {
            "WarpSize": limits.warp_size,
            "MaxThreadsPerBlock": limits.max_threads,
            "MaxSharedMemoryPerBlockOptin": limits.max_shared_bytes,
            "MultiProcessorCount": info.multiprocessors,
        },
    }


class Backend:
    """What an observer finds in ``self.dev``."""

    def __init__(self, device: Device, iterations: int) -> None:
        info = device.info
        self.env = environment(info, iterations, None)
        self.name = info.name
        self.max_threads = info.limits.max_threads
        self.iterations = iterations
        self.units = {"time": "ms"}
        self.synchronize = device.synchronize

    def describe(self, usage: Usage | None) -> None:
        """``func`` has what PyCUDA's and CuPy's kernels tell of themselves. The CPU has none."""
        facts = {}
        if usage:
            self.num_regs = facts["num_regs"] = usage.registers
            facts |= {
                "shared_size_bytes": usage.shared_bytes,
                "local_size_bytes": usage.local_bytes,
            }
        self.func = SimpleNamespace(**facts, attributes=facts)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"dev.{name} is not supported on this device")


class Observers:
    def __init__(self, service: WorkerService, parcel: bytes, paths: Sequence[str]) -> None:
        """``paths`` are the script's, where the modules of its observers are found."""
        self._service = service
        self._device = service.device
        self._printed = io.StringIO()
        sys.path += [path for path in paths if path not in sys.path]
        with self._reporting():
            given, self._answer, options, iterations = cloudpickle.loads(parcel)
            self._backend = Backend(self._device, iterations)
            kind, _, number = self._device.info.spec.partition(":")
            if number and kind != "cpu":
                options["device"] = int(number)
            self._all = [instantiate_observer(observer, options) for observer in given]
            for observer in self._all:
                if getattr(observer, "nvml_kwargs", {}).get("use_locked_clocks"):
                    raise AutotuneError(
                        "use_locked_clocks is not supported: a crash would leave the clocks set.",
                        "Set them with nvidia-smi before tuning.",
                    )
                observer.register_device(self._backend)
        self._prologue = [o for o in self._all if isinstance(o, PrologueObserver)]
        apart = (PrologueObserver, ContinuousObserver)
        self._each_run = [o for o in self._all if not isinstance(o, apart)]
        self._continuous = list(filter(None, map(_continuous_part, self._all)))
        self._of_output = [o for o in self._all if isinstance(o, OutputObserver)]

    def watch_output(self) -> bool:
        return bool(self._of_output)

    def observe(
        self, job: Job, config: Config, timed: Mapping[str, Any], shown: Mapping[int, bool]
    ) -> tuple[dict[str, Any], str]:
        """What they add to the result ``timed``, and what they printed.

        ``shown`` has the places of the outputs, and for each whether it is stored transposed.
        """
        found: dict[str, Any] = {}
        workspace = self._service.workspace
        work, restore = workspace.bind(job), workspace.memory.restore_written
        self._backend.describe(job.binary.usage.get(job.steps[0].kernel))
        with self._reporting():
            for observer in self._all:
                observer.register_configuration(dict(config))
            if self._of_output:  # The arrays are as this configuration's last check left them.
                output: list[Any] = [None] * len(names := job.steps[0].arguments)
                for place, transposed in shown.items():
                    (array,) = self._service.fetch([str(names[place])])
                    output[place] = array.T if transposed else array
                for observer in self._of_output:
                    observer.process_output(answer_at(self._answer, config), output)
            for observer in self._prologue:
                restore()
                self._watch([observer], work, lambda: False, hooks=False)
                found.update(observer.get_results())
            for _ in range(self._backend.iterations if self._each_run else 0):
                restore()
                self._watch(self._each_run, work, lambda: False)
            for observer in self._each_run:
                found.update(observer.get_results())
            if self._continuous:
                self._run_continuously(work, {**found, **timed})
            for observer in self._continuous:
                found.update(observer.get_results())
        printed, self._printed = self._printed.getvalue(), io.StringIO()
        return found, printed

    def _run_continuously(self, work: Work, so_far: dict[str, Any]) -> None:
        """From a graph, so that the host keeps up and is free to read its sensors."""
        for observer in self._continuous:
            observer.results = so_far
        span_s = max(_LEAST_CONTINUOUS_S, *(o.continuous_duration for o in self._continuous))
        total = math.ceil(_BATCH_MS / so_far["time"])
        runs = min(total, _GRAPH_RUNS)
        replay = self._device.capture(_repeated(work, runs))
        end = time.monotonic() + span_s
        batch = _repeated(replay, total // runs)
        self._watch(self._continuous, batch, lambda: time.monotonic() < end)

    def _watch(
        self, observers: Sequence[Any], work: Work, again: Callable[[], bool], hooks: bool = True
    ) -> None:
        """``hooks`` are those that come while the kernel runs."""
        self._device.synchronize()
        for observer in observers:
            observer.before_start()
        running = self._started(work)
        for observer in observers if hooks else ():
            observer.after_start()
        while hooks:
            for observer in observers:
                observer.during()
            if not running():
                if not again():
                    break
                running = self._started(work)
        self._device.synchronize()
        for observer in observers:
            observer.after_finish()

    def _started(self, work: Work) -> Callable[[], bool]:
        """Enqueue the work. The answer tells, without waiting, whether it is still running."""
        mailbox = self._device.mailbox()
        if mailbox is None:
            work()
            return lambda: False
        address, words = mailbox
        words[:] = 0
        work()
        self._service.support.fill(address, words.nbytes, 1)()
        return lambda: not words[0]

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            with redirect_stdout(self._printed):
                yield
        except (AutotuneError, DeviceFault):
            raise
        except Exception as error:
            raise AutotuneError(
                f"An observer raised {explain(error)}.",
                "Observers run beside the device, in another process: see docs/kernel-tuner.md.",
            ) from None


def _continuous_part(observer: Any) -> Any:
    if isinstance(observer, ContinuousObserver):
        return observer
    return getattr(observer, "continuous_observer", None)


def _repeated(work: Work, times: int) -> Work:
    def repeated() -> None:
        for _ in range(times):
            work()

    return repeated
