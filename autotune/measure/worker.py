"""The driver's side of a worker. Whatever a kernel does to it becomes a Failure."""

import math
import signal
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from autotune.compile.compiler import Binary
from autotune.devices.device import DeviceFault, DeviceInfo
from autotune.errors import AutotuneError
from autotune.measure.workspace import Job, Verdict
from autotune.problem.workload import Buffer
from autotune.process import Child, ChildDied
from autotune.results.records import Ceilings, Failure

_MODULE = "autotune.measure.worker_main"
# ROCm reports a bad address by printing one of these and aborting the process.
_ROCM_BAD_ADDRESS = ("Memory access fault by GPU", "HSA_STATUS_ERROR_MEMORY_")


class OutOfTime(Exception):
    """The sweep's time limit has passed. The configuration in flight is not to blame."""


class CutShort(OutOfTime):
    """It was still running a second later, and its worker was ended."""


def describe_devices() -> tuple[list[DeviceInfo], list[str]]:
    """The usable devices, and why any other GPU is not."""
    child = Child(_MODULE)
    try:
        found: tuple[list[DeviceInfo], list[str]] = child.call("devices")
    except ChildDied as death:
        raise AutotuneError(f"Looking for devices crashed: {death}") from None
    finally:
        child.close()
    return found


def list_devices() -> list[DeviceInfo]:
    """The devices that ``tune`` can use here, GPUs first."""
    return describe_devices()[0]


class Worker:
    """One device in a process of its own, which is replaced when a kernel ruins it."""

    module = _MODULE

    def __init__(self, spec: str) -> None:
        self.deadline = math.inf
        self.buffers: Sequence[Buffer] = ()
        self._spec = spec
        self._child: Child | None = Child(self.module)
        self._workload: tuple[object, ...] = ()
        self._loaded = False
        self._aborted = False

    @cached_property
    def info(self) -> DeviceInfo:
        info: DeviceInfo = self._set_up("open", self._spec)
        return info

    def assign(
        self, support: Binary, buffers: Sequence[Buffer], scratch: Mapping[str, np.dtype[Any]]
    ) -> None:
        self._workload = (support, buffers, scratch)
        self.buffers = buffers

    def ready(self) -> Child:
        """Start a process if the last one is gone, and put the arrays on the device."""
        if self._aborted:
            raise OutOfTime
        if self._child is None:
            self._child = Child(self.module)
            self._set_up("open", self.info.spec)
        if not self._loaded:
            self._set_up("load", *self._workload)
            self._loaded = True
        return self._child

    def verify(self, job: Job, timeout_s: float) -> Verdict:
        answer: Verdict | Failure = self._guarded(timeout_s, "verify", job)
        return Verdict(answer) if isinstance(answer, Failure) else answer

    def verify_again(self, job: Job, timeout_s: float) -> Failure | None:
        """Straight after the timing, on the scratch that it left: a kernel may keep state.

        The deadline waits for this one run, lest the timings be lost.
        """
        deadline, self.deadline = self.deadline, math.inf
        try:
            failure: Failure | None = self._guarded(timeout_s, "verify_again", job)
        finally:
            self.deadline = deadline
        return failure and Failure(failure.kind, f"after it was timed: {failure.message}")

    def outputs(self) -> Mapping[str, np.ndarray[Any, Any]]:
        """What the job that was last verified wrote, masked where it wrote nothing."""
        arrays: Mapping[str, np.ndarray[Any, Any]] = self._set_up("outputs")
        return arrays

    def time(self, job: Job, mode: str, count: int, timeout_s: float) -> list[float] | Failure:
        answer: list[float] | Failure = self._guarded(
            timeout_s * (count + 2), "time", job, mode, count
        )
        return answer

    def ceilings(self, precision: str, mode: str, bytes_moved: int | None) -> Ceilings | None:
        answer: Ceilings | Failure = self._guarded(60, "ceilings", precision, mode, bytes_moved)
        return None if isinstance(answer, Failure) else answer

    def copy_rate(self) -> float | None:
        """GB/s; None on a device with no room for the copy. This ends the process."""
        answer = self._guarded(60, "copy_rate")
        self.close()
        return None if isinstance(answer, Failure) else float(answer)

    def abort(self) -> None:
        """From another thread: end the call in progress, and start no further process."""
        self._aborted = True
        if child := self._child:
            child.kill()

    def close(self) -> None:
        if self._child:
            self._child.close()
        self._child, self._loaded = None, False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _set_up(self, method: str, *arguments: object) -> Any:
        assert self._child
        try:
            return self._child.call(method, *arguments)
        except DeviceFault as fault:
            cause = fault.message
        except (ChildDied, MemoryError) as death:
            cause = f"its worker died ({death})"
        raise AutotuneError(
            f"Cannot prepare the device {self._spec}: {cause}",
            "Check that it has memory free, or choose a smaller --size.",
        )

    def _guarded(
        self, timeout_s: float, method: str, *arguments: object, retry: bool = True
    ) -> Any:
        child = self.ready()
        left_s = self.deadline - time.monotonic()
        if left_s <= 0:
            raise OutOfTime
        try:
            # A moment's grace, since abandoning a sound kernel costs a new worker.
            return child.call(method, *arguments, timeout_s=min(timeout_s, left_s + 1))
        except DeviceFault as fault:
            if fault.fatal:
                self.close()
            return Failure(fault.kind, fault.message)
        except TimeoutError:
            self.close()
            if left_s + 1 < timeout_s:
                raise CutShort from None
            return Failure("timeout", f"still running after {timeout_s:g} s")
        except ChildDied as death:
            self.close()
            if retry and death.signal == signal.SIGKILL:  # sent from outside
                return self._guarded(timeout_s, method, *arguments, retry=False)
            bad_address = death.signal in (signal.SIGSEGV, signal.SIGBUS)
            bad_address |= any(words in str(death) for words in _ROCM_BAD_ADDRESS)
            return Failure("illegal_address" if bad_address else "crash", str(death))
