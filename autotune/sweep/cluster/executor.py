"""The executor for many GPUs of one model: dealing tasks out, and putting times on one scale.

A GPU's times are multiplied by the file's time for a common configuration over its own. That is
exact only for kernels that the same thing binds, which is why the final is held on one GPU.
"""

import math
import warnings
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from autotune.compile.compiler import CompilerInfo
from autotune.devices.device import DeviceInfo
from autotune.errors import AutotuneError
from autotune.measure.executor import GpuShare
from autotune.measure.method import Task
from autotune.measure.stopping import Turns
from autotune.measure.worker import OutOfTime
from autotune.problem.config import Config, key_of
from autotune.problem.plan import Plan
from autotune.problem.source import CompileUnit
from autotune.problem.workload import Workload
from autotune.results.records import Ceilings
from autotune.results.store import Measurement, rounded
from autotune.sweep.cluster.agent import GpuLost, Report
from autotune.sweep.cluster.pool import TICK_S, Gpu, GpuPool
from autotune.sweep.cluster.transport import Transport

SUSPECT_FACTOR = 1.25
WARM_UP_S = 0.2
# Enough to fill an agent's slice of time when nothing needs compiling.
_LEAST_HELD = 32


def cluster_executors(transport: Transport, specs: Sequence[str]) -> Iterator["ClusterExecutor"]:
    """One for each model among the transport's GPUs. Those go when the next is asked for."""
    pool = GpuPool(transport, {spec.partition(":")[0] for spec in specs})
    pool.wait_for_gpus()
    done = set()
    while gpus := [gpu for gpu in pool.alive() if gpu.model not in done]:
        done.add(model := gpus[0].model)
        yield ClusterExecutor(pool, model)
        for gpu in pool.alive(model):
            pool.dismiss(gpu)


class ClusterExecutor:
    """What one GPU must do alone goes to the lead. If that is lost, another does it all again."""

    def __init__(self, pool: GpuPool, model: Hashable) -> None:
        self._pool, self._model = pool, model
        self._lead = pool.alive(model)[0]
        self._compiler = self._lead.opened.compiler
        self._preparations: list[tuple[Any, ...]] = []  # Calls that every GPU needs first.
        self._common: tuple[Task, float] | None = None
        self._waiting: deque[Task] = deque()
        self._arrived: list[Measurement] = []
        self._cut_off: list[Config] = []

    @property
    def device(self) -> DeviceInfo:
        return self._lead.opened.device

    @property
    def compiler(self) -> CompilerInfo:
        return self._compiler

    @property
    def jobs(self) -> int:
        return sum(gpu.opened.jobs for gpu in self._alive())

    @property
    def compiled(self) -> int:
        return sum(gpu.compiled for gpu in self._members())

    @property
    def room(self) -> int:
        """Twice what the GPUs hold, so that ``_deal`` sees the end coming."""
        return max(0, 2 * sum(map(_capacity, self._alive() or [self._lead])) - self._outstanding())

    @property
    def shares(self) -> tuple[GpuShare, ...]:
        return tuple(GpuShare(gpu.name, gpu.measured, gpu.scale) for gpu in self._members())

    def choose_compiler(self, samples: Sequence[CompileUnit]) -> None:
        self._compiler = self._on_lead("settle_compiler", samples)
        self._preparations.append(("settle_compiler", samples, self._compiler))
        self._lead.prepared += 1

    def extend(self, factory: Callable[[Any], object]) -> None:
        self._prepare("extend", factory)

    def ask(self, method: str) -> Any:
        return self._on_lead("ask", method)

    def load(self, workload: Workload) -> None:
        self._pool.transport.share(workload)
        self._prepare("load")

    def prefetch(self, plans: Iterable[Plan]) -> None:
        """Nobody knows which GPU would get them."""

    def submit(self, tasks: Sequence[Task]) -> None:
        self._waiting += tasks

    def collect(self, best_ms: float, left_s: float) -> list[Measurement]:
        """Each task is answered exactly once: a GPU that is given up is never heard again."""
        for gpu in self._members():
            if gpu.gone:
                self._waiting.extendleft(reversed(gpu.held.values()))
                gpu.held.clear()
        if left_s > 0:
            self._pool.wait_for(lambda: bool(self._alive()))
            self._enlist()
            self._deal(best_ms, left_s)
        elif not any(gpu.on_reply and gpu.held for gpu in self._alive()):
            raise OutOfTime(cut_off=self._cut_off)
        self._pool.poll(min(left_s, TICK_S) if left_s > 0 else TICK_S)
        arrived, self._arrived = self._arrived, []
        return arrived

    def cancel(self) -> None:
        self._waiting.clear()
        for gpu in self._alive():
            if gpu.held and not gpu.on_reply:
                gpu.held.clear()
                self._pool.send(gpu, lambda _: None, "cancel")

    def compare(self, tasks: Sequence[Task], usual_ms: float) -> list[Measurement]:
        return list(self._on_lead("compare", tasks, usual_ms))

    def calibrate(self, tasks: Iterable[tuple[Task, float | None]]) -> tuple[Task, float] | None:
        for task, stored_ms in tasks:
            method = replace(task.method, stopping=Turns(7, 3, 1500), warm_up_s=WARM_UP_S)
            common = replace(task, method=method)
            if (own := self.compare([common], stored_ms or math.inf))[0].time_ms:
                self._common = common, stored_ms or own[0].time_ms
                self._set_scale(self._lead, self._common[1], own)
                break
        else:
            message = "The GPUs are not calibrated: the default and every other one tried fail."
            warnings.warn(message, stacklevel=2)
        self._pool.wait_for_stragglers(self._enlist)
        return self._common

    def ceilings(
        self, precision: str, timing: str, bytes_moved: int | None, plan: Plan
    ) -> Ceilings | None:
        ceilings: Ceilings | None = self._on_lead("ceilings", precision, timing, bytes_moved, plan)
        return ceilings

    def copy_rate(self) -> float | None:
        rate: float | None = self._on_lead("copy_rate")
        return rate

    def _alive(self) -> list[Gpu]:
        return self._pool.alive(self._model)

    def _members(self) -> list[Gpu]:
        """All that there have been, the lost ones too."""
        return [gpu for _, gpu in sorted(self._pool.gpus.items()) if gpu.model == self._model]

    def _outstanding(self) -> int:
        return len(self._waiting) + sum(len(gpu.held) for gpu in self._members())

    def _prepare(self, *call: object) -> None:
        # A second workload takes the place of the first.
        if call in self._preparations[-1:]:
            for gpu in self._members():
                gpu.prepared = min(gpu.prepared, len(self._preparations) - 1)
        else:
            self._preparations.append(call)
        self._on_lead("cancel")  # Any call makes the lead catch up, and shows whether it can.

    def _on_lead(self, method: str, *arguments: object) -> Any:
        while True:
            self._pool.wait_for(lambda: bool(self._alive()))
            # The GPU nearest to the file's scale gives times most like the stored ones.
            self._lead = min(
                self._alive(), key=lambda gpu: abs(math.log(gpu.scale)) if gpu.scale else math.inf
            )
            with suppress(GpuLost):
                for call in self._preparations[self._lead.prepared :]:
                    self._pool.call(self._lead, *call)
                    self._lead.prepared += 1
                return self._pool.call(self._lead, method, *arguments)

    def _enlist(self) -> bool:
        """Bring each new GPU a step nearer to work. The answer is whether any is still new."""
        new = [gpu for gpu in self._alive() if gpu.scale is None]
        for gpu in new:
            if gpu.on_reply:
                continue
            if gpu.prepared < len(self._preparations):
                self._pool.send(gpu, lambda _: None, *self._preparations[gpu.prepared])
                gpu.prepared += 1
            elif self._common is None:
                gpu.scale = 1.0
            else:
                task, time_ms = self._common
                on_reply = partial(self._set_scale, gpu, time_ms)
                self._pool.send(gpu, on_reply, "compare", [task], time_ms)
        return any(gpu.scale is None for gpu in new)

    def _set_scale(self, gpu: Gpu, time_ms: float, measurements: Sequence[Measurement]) -> None:
        (own,) = measurements
        if failure := own.notes.failure:
            cause = f"it fails what another GPU passed ({failure.kind}: {failure.message})."
            self._pool.dismiss(gpu, AutotuneError(cause))
            return
        gpu.scale = scale = float(f"{time_ms / (own.time_ms or time_ms):.5g}")
        if max(scale, 1 / scale) > SUSPECT_FACTOR and not gpu.opened.device.emulated:
            warnings.warn(
                f"{gpu.label} takes {1 / scale:.2f} times as long as the GPU that set the scale. "
                "Is one of them throttled, or shared with another job?",
                stacklevel=2,
            )

    def _deal(self, best_ms: float, left_s: float) -> None:
        """No GPU gets more than its share of what is left, so that all end together."""
        gpus, outstanding = [gpu for gpu in self._alive() if gpu.scale], self._outstanding()
        for gpu in gpus:
            if gpu.on_reply or not gpu.scale:
                continue
            room = min(_capacity(gpu), -(-outstanding // len(gpus))) - len(gpu.held)
            tasks = [self._waiting.popleft() for _ in range(min(room, len(self._waiting)))]
            gpu.held.update((key_of(task.config), task) for task in tasks)
            if gpu.held:
                on_reply = partial(self._receive, gpu)
                self._pool.send(gpu, on_reply, "advance", tasks, best_ms / gpu.scale, left_s)

    def _receive(self, gpu: Gpu, report: Report) -> None:
        gpu.compiled = report.compiled
        self._cut_off += report.cut_off
        for measurement in report.measurements:
            task = gpu.held.pop(key_of(measurement.config))
            gpu.measured += task.method.stopping.wanted([], math.inf) > 0
            self._arrived.append(_scaled(measurement, gpu))


def _capacity(gpu: Gpu) -> int:
    return max(_LEAST_HELD, gpu.opened.room)


def _scaled(measurement: Measurement, gpu: Gpu) -> Measurement:
    scale = gpu.scale if measurement.time_ms and gpu.scale else 1.0
    return replace(
        measurement,
        notes=msgspec.structs.replace(measurement.notes, card=gpu.name, scale=scale),
        time_ms=measurement.time_ms and rounded([measurement.time_ms * scale])[0],
        samples_ms=rounded([sample * scale for sample in measurement.samples_ms]),
    )
