"""One sweep, from the request to the winner."""

import math
import os
import time
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral, Real
from pathlib import Path

from autotune.compile.pool import CompilePool
from autotune.devices import host
from autotune.errors import AutotuneError, unknown
from autotune.frontends.catalog import load_problem
from autotune.frontends.t1.search import search_options
from autotune.measure.stopping import spread
from autotune.measure.support import support_unit
from autotune.measure.timing import METHODS
from autotune.measure.worker import OutOfTime, Worker
from autotune.paths import results_folder
from autotune.problem.callbacks import call
from autotune.problem.case import Case
from autotune.problem.config import config_key
from autotune.problem.definition import Files, PathLike, Problem
from autotune.problem.plan import Planner
from autotune.problem.space import build_space, idle_parameters
from autotune.problem.workload import inputs_digest, make_buffers, reference_digest
from autotune.results.load import Source, load
from autotune.results.records import Failure, Final
from autotune.search.guidance import GUIDED, check_prior, default_strategy, guidance_for
from autotune.search.sources import PriorSources as Given
from autotune.search.sources import read_priors
from autotune.sweep.capacity import check_capacity
from autotune.sweep.cluster.shard import read_shard
from autotune.sweep.default_output import take_default_output
from autotune.sweep.evaluator import LEAST_TIMEOUT_S, Evaluator, Rig
from autotune.sweep.final import finalists, run_final
from autotune.sweep.identity import open_results, provenance_for
from autotune.sweep.outcome import Progress, Sweep, Timed

NO_GPU = (
    "No GPU was found, so kernels run under the CPU emulator, whose times say nothing of a GPU."
)


@dataclass(frozen=True, kw_only=True)
class Search:
    """The options of ``tune`` that steer the search. ``cards`` measure at the same time."""

    strategy: str | None
    budget: int | None
    time_limit: float | None
    seed: int
    retry_failed: bool
    progress: Callable[[Progress], None] | None
    prior: Given = field(default_factory=Given)
    cache: Path | None = None
    cards: int = 1


def tune(
    problem: Problem | PathLike,
    *,
    device: str | None = None,
    size: Mapping[str, int] | str | None = None,
    precision: str | None = None,
    layout: str | None = None,
    files: Files | None = None,
    timing: str = "cold",
    strategy: str | None = None,
    budget: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    prior: Source | Iterable[Source] | None = None,
    cache: PathLike | None = None,
    jobs: int | None = None,
    kernel_timeout: float | None = None,
    retry_failed: bool = False,
    ray: str | None = None,
    shard: str | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> Sweep:
    """Search a problem's space on one device or many, resuming whatever the cache holds of it.

    The arguments are the options of ``autotune tune``, which docs/tuning.md lists; times are in
    seconds. ``progress`` is called before the first configuration and after each one.
    """
    started = time.monotonic()
    _check_options(timing, seed, budget=budget, jobs=jobs)
    _check_seconds(time_limit=time_limit, kernel_timeout=kernel_timeout)
    _check_types(device, cache, progress)
    problem = problem if isinstance(problem, Problem) else load_problem(problem)
    request = partial(problem.case, size=size, precision=precision, layout=layout, files=files)
    request()  # fail at once
    spec = device or host.default_device()
    strategy, budget, time_limit = search_options(problem, spec, strategy, budget, time_limit)
    folder = Path(cache).expanduser() if cache else results_folder()
    search = Search(
        strategy=strategy or None,
        budget=budget,
        time_limit=time_limit,
        seed=int(seed),
        retry_failed=retry_failed,
        progress=progress,
        prior=read_priors(prior),
        cache=folder,
    )
    check_prior(search.strategy, search.prior)
    if ray is not None or shard is not None or "," in spec or spec.endswith(":all"):
        from autotune.sweep.cluster.models import Campaign, sweep_models

        campaign = Campaign(
            problem=problem,
            request=request,
            device=spec,
            ray=ray,
            shard=None if shard is None else read_shard(shard),
            folder=folder,
            timing=timing,
            jobs=jobs and int(jobs),
            kernel_timeout_s=kernel_timeout,
            search=search,
        )
        return sweep_models(campaign, started)

    with ExitStack() as stack:
        worker = stack.enter_context(Worker(spec))
        from autotune.search import strategies  # slow, so it overlaps the worker's start

        strategies.check_strategy(search.strategy)
        case = case_on(worker, spec, problem, request)
        rig = assemble(stack, Planner(problem, case), worker, folder, timing, jobs, kernel_timeout)
        return run_search(rig, search, started, Evaluator, conclude)


def run_search(
    rig: Rig,
    search: Search,
    started: float,
    evaluator_for: Callable[[Rig, bool, Callable[[], None]], Evaluator],
    finish: Callable[[Rig, bool], None],
) -> Sweep:
    """The search and the final of one device model, on one card or on many."""
    from autotune.search import strategies

    space, progress, timed = rig.space, search.progress, search.time_limit is not None
    if tuple(space.default.values()) not in space.points:  # It is another shard's.
        space = replace(space, default=space.config(space.points[0]))
    strategy = search.strategy or default_strategy(space, search.budget, timed, search.prior)
    total = strategies.planned_count(space, strategy, search.budget, timed)
    guidance = None
    if strategy == GUIDED:
        guidance = guidance_for(space, rig.store, search.cache, search.prior, search.cards)

    searching = time.monotonic()
    compiled_before = rig.pool.compiled
    rig.worker.deadline = searching + (search.time_limit or math.inf)
    evaluator: Evaluator = evaluator_for(
        rig,
        search.retry_failed,
        lambda: progress(_progress(rig, evaluator, total, searching)) if progress else None,
    )
    try:
        with suppress(OutOfTime):
            strategies.search(
                space, strategy, total, search.seed, evaluator.evaluate, guidance=guidance
            )
        searched = time.monotonic()
        compiled = rig.pool.compiled - compiled_before
        rig.worker.deadline = math.inf
        rig.pool.cancel_waiting()
        finish(rig, evaluator.changed)
    except BaseException:
        with suppress(AutotuneError):  # The journal holds it all; report the first trouble.
            rig.store.save()
        raise
    rig.store.save()

    provenance = rig.store.provenance
    assert provenance is not None
    finals = {final.key: _timed(rig, final) for final in provenance.finals}
    visited = (rig.store.measurements[key] for key in sorted(evaluator.measured | evaluator.reused))
    return Sweep(
        cache=rig.store.path,
        results=load(rig.store.path),
        device=rig.worker.info,
        case=rig.planner.case,
        best=next(iter(finals.values()), None),
        default=finals.get(config_key(rig.space.default.values())),
        strategy=strategy,
        priors=tuple(prior.results for prior in guidance.priors) if guidance else (),
        measured=len(evaluator.measured),
        reused=len(evaluator.reused),
        failures=tuple(m.notes.failure for m in visited if m.notes.failure),
        space_size=len(rig.space.points),
        compiled=compiled,
        bytes_moved=provenance.bytes_moved,
        copy_gb_per_s=provenance.copy_gb_per_s,
        startup_s=searching - started,
        search_s=searched - searching,
        final_s=time.monotonic() - searched,
    )


def case_on(worker: Worker, spec: str, problem: Problem, request: Callable[..., Case]) -> Case:
    """``request`` is ``problem.case`` with all its arguments but those that a device decides."""
    if worker.info.emulated and spec == "auto":
        warnings.warn(NO_GPU, stacklevel=3)
    case = request(limits=worker.info.limits, small=worker.info.emulated)
    for note in call("notes()", problem.notes, case) if problem.notes else ():
        warnings.warn(note, stacklevel=3)
    return case


def assemble(
    stack: ExitStack,
    planner: Planner,
    worker: Worker,
    folder: Path,
    timing: str,
    jobs: int | None,
    kernel_timeout_s: float | None,
    pool: CompilePool | None = None,
) -> Rig:
    """``pool`` is for a worker that has compilers of its own, perhaps on another machine."""
    check_capacity(planner, worker.info)
    space = build_space(planner)
    check_capacity(planner, worker.info, space.default)
    for name in idle_parameters(planner, space):
        message = f"The parameter {name} changes neither the source nor the launch. Is it misspelt?"
        warnings.warn(message, stacklevel=3)
    pool = pool or stack.enter_context(CompilePool(worker.info.target, int(jobs or host.cores())))
    support = pool.submit(support_unit())
    buffers = make_buffers(planner)
    binary = support.result().outcome
    if isinstance(binary, Failure):
        raise AutotuneError(
            f"{pool.info.name} cannot compile the tuner's own kernels: {binary.message}"
        )
    scratch = planner.scratch_dtypes()
    if planner.problem.reference:
        check = reference_digest(buffers)
    else:
        timeout_s = kernel_timeout_s or LEAST_TIMEOUT_S
        workload = (binary, buffers, scratch)
        taken = take_default_output(planner, space, pool, worker, workload, timeout_s)
        space, buffers, check = replace(space, default=taken.config), taken.buffers, taken.check
    provenance = provenance_for(
        planner, space, inputs_digest(buffers), worker.info, pool.info, timing
    )
    store = stack.enter_context(open_results(folder, provenance, planner, space))
    worker.assign(binary, buffers, scratch)
    worker.ready()
    return Rig(
        planner=planner,
        space=space,
        pool=pool,
        worker=worker,
        store=store,
        check=check,
        timing=timing,
        kernel_timeout_s=kernel_timeout_s,
    )


def conclude(rig: Rig, anything_new: bool) -> None:
    """Run the final, unless the stored one had these finalists and reference; then the ceilings."""
    stored = rig.store.provenance
    assert stored is not None
    finals, rate, ceilings = list(stored.finals), stored.copy_gb_per_s, stored.ceilings
    entrants = finalists(rig)
    unchecked = any(entrant.notes.check != rig.check for entrant in entrants.values())
    if anything_new or unchecked or {final.key for final in finals} != set(entrants):
        finals, rate, ceilings = run_final(rig), None, None
    if finals and not ceilings:
        ceilings = rig.worker.ceilings(stored.precision, rig.timing, stored.bytes_moved)
    if finals and not rate and stored.bytes_moved:
        rate = rig.worker.copy_rate()
    rig.store.conclude(finals, rate and round(rate, 2), ceilings)


def _progress(rig: Rig, evaluator: Evaluator, total: int, started: float) -> Progress:
    now = time.monotonic()
    done = len(evaluator.measured) + len(evaluator.reused)
    left_s = rig.worker.deadline - now
    if evaluator.measured:
        left_s = min(left_s, (total - done) * (now - started) / len(evaluator.measured))
    return Progress(
        device=rig.worker.info,
        case=rig.planner.case,
        done=done,
        total=total,
        failed=evaluator.failed,
        best_ms=evaluator.best_ms if math.isfinite(evaluator.best_ms) else None,
        left_s=max(left_s, 0) if math.isfinite(left_s) else None,
    )


def _timed(rig: Rig, final: Final) -> Timed:
    config = rig.store.measurements[final.key].config
    return Timed(config=config, time_ms=final.time_ms, spread=spread(final.samples_ms))


def _check_options(timing: str, seed: int, **counts: int | None) -> None:
    if timing not in METHODS:
        raise unknown("timing mode", timing, METHODS)
    if not isinstance(seed, Integral):
        raise AutotuneError(f"The seed must be a whole number, not {seed!r}.")
    for name, count in counts.items():
        if count is not None and not (isinstance(count, Integral) and count >= 1):
            raise AutotuneError(f"The {name} must be a whole number of 1 or more, not {count!r}.")


def _check_types(device: object, cache: object, progress: object) -> None:
    if device and not isinstance(device, str):
        raise AutotuneError(f"The device must be text, not {device!r}.", "Write it as 'cuda:0'.")
    if cache and not isinstance(cache, str | os.PathLike):
        raise AutotuneError(f"The cache must be the path of a folder, not {cache!r}.")
    if progress and not callable(progress):
        raise AutotuneError(f"progress must be a function, not {progress!r}.")


def _check_seconds(**spans: float | None) -> None:
    for name, span in spans.items():
        if span is not None and not (isinstance(span, Real) and span > 0):
            words = name.replace("_", " ")
            raise AutotuneError(f"The {words} must be a positive number of seconds, not {span!r}.")
