"""A script's kernel on a device: compiling ahead, checking, timing and observing."""

import math
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice
from statistics import fmean
from typing import Any

from numpy.typing import NDArray

from autotune.compile.pool import Compiled, CompilePool
from autotune.devices import host
from autotune.errors import AutotuneError
from autotune.frontends.kernel_tuner.answers import Answers
from autotune.frontends.kernel_tuner.arrays import Arguments, name_of
from autotune.frontends.kernel_tuner.flags import read_flags
from autotune.frontends.kernel_tuner.recipe import Kernel, Recipe
from autotune.frontends.kernel_tuner.worker import ScriptWorker
from autotune.frontends.tune import NO_GPU
from autotune.measure.support import support_unit
from autotune.measure.worker import OutOfTime
from autotune.measure.workspace import Job
from autotune.problem.config import Config
from autotune.problem.plan import Plan
from autotune.problem.source import digest
from autotune.results.records import Failure, KernelResources
from autotune.results.store import rounded
from autotune.sweep.evaluator import TIMEOUT_FACTOR

TIMING = "cold"
# A script has no option for this, so it is more patient than a sweep.
LEAST_TIMEOUT_S = 60.0
_AHEAD_A_JOB = 8


@dataclass
class Trial:
    """What became of one configuration. ``measured`` has its time and what observers found."""

    config: Config
    failure: Failure | None = None
    job: Job | None = None
    resources: tuple[KernelResources, ...] = ()
    measured: dict[str, Any] = field(default_factory=dict)
    compile_ms: float = 0.0
    verify_ms: float = 0.0
    benchmark_ms: float = 0.0


class Session:
    def __init__(self, stack: ExitStack, spec: str, kernel: Kernel, arguments: Arguments) -> None:
        """Open the device. Nothing is compiled or uploaded before ``load``."""
        self._stack = stack
        self._arguments = arguments
        self.worker = stack.enter_context(ScriptWorker(spec))
        self.info = info = self.worker.info
        if info.emulated and spec == "auto":
            warnings.warn(NO_GPU, stacklevel=3)
        flags = read_flags(kernel.compiler_options, info.target)
        self._recipe = Recipe(kernel, flags, info.target, arguments.passed, [*arguments.constants])
        self._best_ms = math.inf

    def load(
        self,
        answers: Answers,
        likely: Iterable[Config] = (),
        iterations: int = 1,
        observers: Sequence[Any] = (),
        observer_options: Config | None = None,
    ) -> None:
        """The compilers start on the ``likely`` first configurations while the arrays go up."""
        self._answers, self._iterations, self._observed = answers, iterations, bool(observers)
        self._pool = self._stack.enter_context(CompilePool(self.info.target, host.cores()))
        compiling = self._pool.submit(support_unit())
        self._guess(likely, self._pool.jobs - 1)
        support = compiling.result().outcome
        if isinstance(support, Failure):
            raise AutotuneError(f"The tuner's own kernels do not compile: {support.message}")
        self._output_observed = self._observed and self.worker.enlist(
            support, list(observers), observer_options, answers.answer, iterations
        )
        self.worker.assign(support, answers.buffers(compare=not self._output_observed), {})
        self.worker.ready()

    @property
    def timeout_s(self) -> float:
        scaled_s = TIMEOUT_FACTOR * self._best_ms / 1000
        return max(LEAST_TIMEOUT_S, scaled_s if math.isfinite(scaled_s) else 0)

    def digest(self, config: Config) -> str:
        """Changes with the source, macros, flags, launch shape and the sizes of the arguments."""
        plan = self._recipe.plan(config)
        (step,) = plan.steps
        shape = (step.grid, step.block, step.shared_bytes)
        return digest(plan.unit.digest, shape, self._arguments.digest)[:12]

    def checked(
        self, configs: Sequence[Config], likely: Iterable[Config] = (), timeout_s: float = 0
    ) -> Iterator[Trial]:
        """Compile and run each, in the order in which they are ready.

        Idle cores compile the ``likely`` next ones. Raises OutOfTime at the worker's deadline.
        """
        waiting = iter(configs)
        ahead: list[tuple[Config, Plan, Future[Compiled]]] = []
        for done in range(len(configs)):
            for config in islice(waiting, _AHEAD_A_JOB * self._pool.jobs - len(ahead)):
                plan = self._recipe.plan(config)
                ahead.append((config, plan, self._submitted(plan)))
            if not done:
                self._guess(likely, max(0, self._pool.jobs - len(configs)))
            left_s = self.worker.deadline - time.monotonic()
            futures = [future for *_, future in ahead]
            if left_s <= 0 or not wait(futures, min(left_s, 1e6), FIRST_COMPLETED).done:
                raise OutOfTime
            config, plan, future = ahead.pop([f.done() for f in futures].index(True))
            yield self._check(config, plan, future.result(), timeout_s or self.timeout_s)

    def measure(self, trial: Trial) -> None:
        """Time and observe the configuration that was checked last."""
        if trial.failure or not trial.job:
            return
        started = time.perf_counter()
        samples = self.worker.time(trial.job, TIMING, self._iterations, self.timeout_s)
        if isinstance(samples, Failure):
            trial.failure = samples
            return
        times = list(rounded(samples))
        timed = {"time": fmean(times), "times": times}
        seen = self.worker.observe(trial.job, trial.config, timed) if self._observed else ({}, "")
        if isinstance(seen, Failure):
            trial.failure = seen
            return
        print(seen[1], end="")
        trial.measured = {**seen[0], **timed}
        trial.benchmark_ms = (time.perf_counter() - started) * 1000
        self._best_ms = min(self._best_ms, fmean(times))

    def outputs(self, places: Sequence[int]) -> dict[int, NDArray[Any]] | Failure:
        """Arguments as the last check left them."""
        arrays = self.worker.fetch([name_of(place) for place in places])
        if isinstance(arrays, Failure):
            return arrays
        return {i: self._arguments.as_given(i, a) for i, a in zip(places, arrays, strict=True)}

    def lift_deadline(self) -> None:
        self.worker.deadline = math.inf
        self._pool.cancel_waiting()

    def _guess(self, likely: Iterable[Config], count: int) -> None:
        self._pool.guess(self._recipe.plan(config).unit for config in islice(likely, count))

    def _submitted(self, plan: Plan) -> Future[Compiled]:
        if limit := plan.steps[0].exceeds(self.info.limits):
            refused: Future[Compiled] = Future()
            refused.set_result(Compiled(Failure("does_not_fit", f"it breaks {limit}")))
            return refused
        return self._pool.submit(plan.unit)

    def _check(self, config: Config, plan: Plan, compiled: Compiled, timeout_s: float) -> Trial:
        trial = Trial(config, compile_ms=compiled.compile_ms)
        if isinstance(compiled.outcome, Failure):
            trial.failure = compiled.outcome
            return trial
        started = time.perf_counter()
        trial.job = Job(compiled.outcome, plan.steps, {}, self._arguments.constants)
        verdict = self.worker.verify(trial.job, timeout_s)
        trial.failure, trial.resources = verdict.failure, verdict.resources
        if self._output_observed and not trial.failure:
            trial.failure = self._show_output()
        if places := self._answers.wanted(trial.failure):
            found = self.outputs(places)
            trial.failure = found if isinstance(found, Failure) else self._answers.judge(found)
        trial.verify_ms = (time.perf_counter() - started) * 1000
        return trial

    def _show_output(self) -> Failure | None:
        found = self.outputs(self._answers.shown)
        if isinstance(found, Failure):
            return found
        return self.worker.show([found.get(i) for i in range(len(self._arguments.values))])
