"""The executor for one GPU: a worker, and a pool of compilers that runs ahead of it."""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

import numpy as np

from autotune.compile.compiler import Binary, CompilerInfo
from autotune.compile.instructions import matrix_instructions
from autotune.compile.pool import Compiled, CompilePool
from autotune.devices import host
from autotune.devices.device import DeviceInfo
from autotune.errors import AutotuneError
from autotune.measure.ceiling import matrix_unit
from autotune.measure.executor import GpuShare
from autotune.measure.method import Task
from autotune.measure.support import support_unit
from autotune.measure.trial import measure
from autotune.measure.worker import PATIENCE_S, KernelFault, OutOfTime, Worker
from autotune.measure.workspace import Job
from autotune.problem.plan import Plan
from autotune.problem.reals import HALVES
from autotune.problem.source import CompileUnit
from autotune.problem.workload import Workload
from autotune.results.records import Ceilings, Failure
from autotune.results.store import Measurement

_CEILINGS_TIMEOUT_S = 60.0
_TICK_S = 0.2


class GpuExecutor:
    """Making one starts its worker, and waits for nothing."""

    shares: tuple[GpuShare, ...] = ()

    def __init__(self, spec: str, jobs: int | None = None) -> None:
        self.worker = Worker(spec)
        self.jobs = jobs or host.cores()
        self._half: np.dtype[Any] | None = None
        self._queue: list[tuple[Task, Future[Compiled]]] = []

    @property
    def device(self) -> DeviceInfo:
        return self.worker.info

    @property
    def compiler(self) -> CompilerInfo:
        return self._pool.info

    @property
    def compiled(self) -> int:
        return self._pool.compiled - bool(self._support.result().compile_ms)

    @property
    def room(self) -> int:
        return self._pool.look_ahead - len(self._queue)

    def choose_compiler(self, samples: Sequence[CompileUnit]) -> None:
        self._pool.choose(samples)

    def binary(self, unit: CompileUnit | None = None) -> Binary:
        """The binary of a plan that has been measured, or else of the support kernels."""
        pool = self._pool
        future = pool.submit(unit) if unit else self._support
        if isinstance(outcome := future.result().outcome, Failure):
            raise AutotuneError(f"The tuner's own kernels do not compile: {outcome.message}")
        return outcome

    def extend(self, factory: Callable[[Any], object]) -> None:
        self.worker.extend(factory)

    def ask(self, method: str) -> Any:
        return self.worker.call("ask", method, timeout_s=PATIENCE_S)

    def load(self, workload: Workload) -> None:
        types = (buffer.model.dtype for buffer in workload.buffers)
        self._half = next((dtype for dtype in types if dtype in HALVES), None)
        plan = workload.answered_by
        job = Job(self.binary(plan.unit), plan.steps, plan.scratch_bytes) if plan else None
        self.worker.load(self.binary(), workload, job)

    def prefetch(self, plans: Iterable[Plan]) -> None:
        self._pool.guess(plan.unit for plan in plans)

    def submit(self, tasks: Sequence[Task]) -> None:
        self._queue += [(task, self._compile(task.plan)) for task in tasks]

    def collect(self, best_ms: float, left_s: float) -> list[Measurement]:
        """Whichever has compiled goes first, so that one slow compilation stalls nothing."""
        deadline, futures = time.monotonic() + left_s, [future for _, future in self._queue]
        if left_s <= 0:
            raise OutOfTime
        if not any(future.done() for future in futures):
            wait(futures, min(left_s, _TICK_S), FIRST_COMPLETED)
        if (ready := next((i for i, each in enumerate(futures) if each.done()), None)) is None:
            return []
        task, future = self._queue.pop(ready)
        try:
            return measure(self.worker, [(task, future.result())], best_ms, deadline)
        except OutOfTime as ending:
            ending.cut_off = [task.config] if ending.was_running else []
            raise

    def cancel(self) -> None:
        self._queue.clear()
        self._pool.cancel_waiting()

    def compare(self, tasks: Sequence[Task], usual_ms: float) -> list[Measurement]:
        futures = [self._compile(task.plan) for task in tasks]
        entries = [(task, future.result()) for task, future in zip(tasks, futures, strict=True)]
        return measure(self.worker, entries, usual_ms)

    def calibrate(self, tasks: Iterable[tuple[Task, float | None]]) -> None:
        """One GPU is on its own scale."""

    def ceilings(
        self, precision: str, timing: str, bytes_moved: int | None, plan: Plan
    ) -> Ceilings | None:
        with suppress(KernelFault):
            request = ("ceilings", precision, timing, bytes_moved, self._matrix_kernel(plan))
            return self.worker.call(*request, timeout_s=_CEILINGS_TIMEOUT_S)  # type: ignore[no-any-return]
        return None

    def copy_rate(self) -> float | None:
        try:
            return float(self.worker.call("copy_rate", timeout_s=_CEILINGS_TIMEOUT_S))
        except KernelFault:
            return None
        finally:
            self.worker.loaded = False

    def abort(self) -> None:
        """From another thread: make the call in progress end soon, whatever it waits for."""
        self.worker.abort()
        if "_pool" in vars(self):
            self._pool.close()

    def close(self) -> None:
        self.worker.close()
        if "_pool" in vars(self):
            self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _pool(self) -> CompilePool:
        pool = CompilePool(self.device.target, self.jobs)
        self._support = pool.submit_own(support_unit())
        return pool

    def _matrix_kernel(self, plan: Plan) -> Binary | None:
        """For a plan that gives values of 16 bits to the matrix units."""
        if self._half is None or isinstance(own := self._compile(plan).result().outcome, Failure):
            return None
        if not any(
            matrix_instructions(own, step.kernel, self.device.target) for step in plan.steps
        ):
            return None
        outcome = self._pool.submit_own(matrix_unit(self.device, self._half)).result().outcome
        return outcome if isinstance(outcome, Binary) else None

    def _compile(self, plan: Plan) -> Future[Compiled]:
        limits = (step.exceeds(self.device.limits) for step in plan.steps)
        if not (limit := next(filter(None, limits), None)):
            return self._pool.submit(plan.unit)
        refused: Future[Compiled] = Future()
        refused.set_result(Compiled(Failure("does_not_fit", f"it breaks {limit}")))
        return refused
