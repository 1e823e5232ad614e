"""The driver's side of a worker, the process that holds a device."""

import math
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, Self

from numpy.typing import NDArray

from autotune.compile.compiler import Binary
from autotune.devices.device import DeviceFault, DeviceInfo
from autotune.errors import AutotuneError
from autotune.measure.lending import Lender
from autotune.measure.memory import without_poison
from autotune.measure.workspace import Job, Verdict
from autotune.problem.config import Config
from autotune.problem.workload import Workload
from autotune.process import Child, ChildDied
from autotune.results.records import WRONG_ANSWERS, Failure

_MODULE = "autotune.measure.worker_main"
# For calls that may take long by design, such as a copy of all the arrays.
PATIENCE_S = 600.0
_UNLOAD_S = 10.0
# ROCm reports a bad address by printing one of these and aborting the process.
_ROCM_BAD_ADDRESS = ("Memory access fault by GPU", "HSA_STATUS_ERROR_MEMORY_")


class KernelFault(Exception):
    """A configuration has failed. The worker can go on, in a new process if need be."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure)
        self.failure = failure


class OutOfTime(Exception):
    """The time limit has passed. It ended the configurations in ``cut_off``, through no fault."""

    def __init__(self, was_running: bool = False, cut_off: Sequence[Config] = ()) -> None:
        super().__init__()
        self.was_running = was_running
        self.cut_off = cut_off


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
    """One device in a process of its own, which is replaced when a kernel ruins it.

    A process that only ran well-behaved kernels gives back its arrays and is kept for the next one.
    """

    def __init__(self, spec: str) -> None:
        self.loaded = False
        self._spec = spec
        self._child: Child | None = Child.reuse(_MODULE, spec)
        self._contents: tuple[Binary, Workload] | None = None
        self._answering: Job | None = None
        self._extension: Callable[[Any], object] | None = None
        self._reusable, self._aborted = True, False

    @cached_property
    def info(self) -> DeviceInfo:
        info: DeviceInfo = self._set_up("open", self._spec)
        return info

    def load(self, support: Binary, workload: Workload, answering: Job | None = None) -> None:
        """Put arrays on the device, now and in every process that takes this one's place.

        ``answering`` is the job of the workload's ``answered_by``.
        """
        there = self.loaded and self._contents and self._contents[1].buffers is workload.buffers
        self._contents, self._answering = (support, workload), answering
        if there and answering:
            self._set_up("adopt", answering, workload.answer_bits)
        elif self.loaded:  # A second reference must hold in another process too, as after a crash.
            self._discard()
        self.ready()

    def extend(self, factory: Callable[[Any], object]) -> None:
        """Make ``factory(service)`` in the process. ``call("ask", method, ...)`` reaches it."""
        self._extension, self._reusable = factory, False
        self._set_up("extend", factory)

    def ready(self) -> Child:
        """Start a process if the last one is gone, and put the arrays on the device."""
        if self._aborted:
            raise OutOfTime
        if self._child is None:
            self._child = Child(_MODULE, self._spec)
            self._set_up("open", self.info.spec)
            if self._extension:
                self._set_up("extend", self._extension)
        if self._contents and not self.loaded:
            support, workload = self._contents
            self._child.answer = lender = Lender(workload, self._child.folder / "window")
            self._set_up("load", support, lender.lent)
            if self._answering:
                self._set_up("adopt", self._answering, workload.answer_bits)
            self.loaded = True
        return self._child

    def verify(self, job: Job, keep_scratch: bool, timeout_s: float, deadline: float) -> Verdict:
        verdict: Verdict = self.call(
            "verify", job, keep_scratch, timeout_s=timeout_s, deadline=deadline
        )
        if verdict.failure and verdict.failure.kind not in (*WRONG_ANSWERS, "does_not_fit"):
            self._reusable = False
        return verdict

    def time(
        self, job: Job, timing: str, count: int, timeout_s: float, deadline: float
    ) -> list[float]:
        return list(self.call("time", job, timing, count, timeout_s=timeout_s, deadline=deadline))

    def fetch(self, names: Sequence[str], masked: bool = False) -> list[NDArray[Any]]:
        """Arrays as the last run left them. A new process would lack those, so none is tried.

        With ``masked``, what was never written is masked. That happens here, since pickling a
        masked array copies it several times.
        """
        ask = partial(self.call, timeout_s=PATIENCE_S, retry=False)
        arrays: list[NDArray[Any]] = ask("fetch", names)
        return [*map(without_poison, arrays, ask("poisons", names))] if masked else arrays

    def call(
        self,
        method: str,
        *arguments: object,
        timeout_s: float,
        deadline: float = math.inf,
        retry: bool = True,
    ) -> Any:
        """Call a method of ``WorkerService``. Raises KernelFault for what a kernel did."""
        child = self.ready()
        if (left_s := deadline - time.monotonic()) <= 0:
            raise OutOfTime
        try:
            # A moment's grace, since abandoning a sound kernel costs a new worker.
            return child.call(method, *arguments, timeout_s=min(timeout_s, left_s + 1))
        except DeviceFault as fault:
            self._reusable = False
            if fault.fatal:
                self._discard()
            failure = Failure(fault.kind, fault.message)
        except TimeoutError:
            self._discard()
            if left_s + 1 < timeout_s:
                raise OutOfTime(was_running=True) from None
            failure = Failure("timeout", f"still running after {timeout_s:g} s")
        except ChildDied as death:
            self._discard()
            if retry and death.signal == signal.SIGKILL:  # sent from outside
                return self.call(
                    method, *arguments, timeout_s=timeout_s, deadline=deadline, retry=False
                )
            bad_address = death.signal in (signal.SIGSEGV, signal.SIGBUS)
            bad_address |= any(words in str(death) for words in _ROCM_BAD_ADDRESS)
            failure = Failure("illegal_address" if bad_address else "crash", str(death))
        raise KernelFault(failure)

    def abort(self) -> None:
        """From another thread: end the call in progress, and start no further process."""
        self._aborted = True
        if child := self._child:
            child.kill()

    def close(self) -> None:
        child, opened = self._child, "info" in vars(self)
        # A GPU in exclusive mode takes one process, and the caller's own may be next.
        if child and self._reusable and opened and not (child.busy or self.info.exclusive):
            with suppress(DeviceFault, ChildDied, TimeoutError):
                child.call("unload", timeout_s=_UNLOAD_S)
                child.park()
                self._child = None
        self._discard()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _discard(self) -> None:
        if self._child:
            self._child.close()
        self._child, self.loaded = None, False

    def _set_up(self, method: str, *arguments: object) -> Any:
        assert self._child
        try:
            return self._child.call(method, *arguments)
        except DeviceFault as fault:
            cause = fault.message
        except (ChildDied, MemoryError) as death:
            cause = f"its worker died ({death})"
        self._reusable = False
        raise AutotuneError(
            f"Cannot prepare the device {self._spec}: {cause}",
            "Check that it has memory free, or choose a smaller --size.",
        )
