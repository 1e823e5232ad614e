"""Kernel Tuner's ``tune_kernel``, on this engine."""

import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from numbers import Integral
from statistics import fmean
from typing import Any

import kernel_tuner
from kernel_tuner import util

from autotune.compile.samples import samples_of
from autotune.errors import AutotuneError, KernelFailed
from autotune.frontends.kernel_tuner import dispatch, formulas
from autotune.frontends.kernel_tuner.answers import DEFAULT_ATOL, Answers
from autotune.frontends.kernel_tuner.arrays import Arguments
from autotune.frontends.kernel_tuner.cache import cache_path, header_for, open_cache
from autotune.frontends.kernel_tuner.checks import ScriptChecks, send_observers
from autotune.frontends.kernel_tuner.goals import Goals, goals_of
from autotune.frontends.kernel_tuner.observers import environment
from autotune.frontends.kernel_tuner.runner import UNITS, ScriptRunner
from autotune.frontends.kernel_tuner.script import Script
from autotune.frontends.kernel_tuner.search import ScriptSearch
from autotune.frontends.kernel_tuner.shape import threads_of
from autotune.frontends.kernel_tuner.simulation import simulate
from autotune.frontends.kernel_tuner.winner import decide
from autotune.measure.executor import Executor
from autotune.measure.gpu_executor import GpuExecutor
from autotune.measure.method import Method
from autotune.measure.stopping import Turns
from autotune.problem.config import config_key, describe
from autotune.problem.definition import PathLike
from autotune.problem.restrictions import DeviceLimit
from autotune.problem.space import Space
from autotune.results.kernel_tuner import ERROR_WORDS
from autotune.search.kernel_tuner import Result
from autotune.search.options import BRUTE_FORCE, GUIDED
from autotune.sweep.cluster.executor import cluster_executors
from autotune.sweep.cluster.transport import LocalTransport
from autotune.sweep.models import warn_if_emulated
from autotune.sweep.run import calibration_tasks

# A script has no option for this, so it is more patient than a sweep.
_LEAST_TIMEOUT_S = 60.0


def tune_kernel(
    kernel_name: str,
    kernel_source: Any,
    problem_size: Any,
    arguments: Sequence[Any],
    tune_params: Mapping[str, Iterable[Any]],
    grid_div_x: Any = None,
    grid_div_y: Any = None,
    grid_div_z: Any = None,
    restrictions: Any = None,
    answer: Sequence[Any] | None = None,
    atol: float = DEFAULT_ATOL,
    verify: Callable[..., Any] | None = None,
    verbose: bool = False,
    lang: str | None = None,
    device: int = 0,
    platform: int = 0,
    smem_args: Mapping[str, Any] | None = None,
    cmem_args: Mapping[str, Any] | None = None,
    texmem_args: None = None,
    compiler: str | None = None,
    compiler_options: Sequence[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    log: int | None = None,
    iterations: int = 7,
    block_size_names: Sequence[str] | None = None,
    quiet: bool = False,
    strategy: Any = None,
    strategy_options: Mapping[str, Any] | None = None,
    cache: PathLike | None = None,
    metrics: Mapping[str, Any] | None = None,
    simulation_mode: bool | None = None,
    parallel: bool | int | None = None,
    observers: Sequence[Any] | None = None,
    objective: str | list[str] | None = None,
    objective_higher_is_better: bool | list[bool] | None = None,
    objectives: Mapping[str, bool] | None = None,
    seed: int | None = None,
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Tune a CUDA or HIP kernel, with the arguments and the return value of Kernel Tuner 1.5.

    The answer is a result for each configuration, and the environment with ``best_config``.
    Other languages are passed to Kernel Tuner. docs/kernel-tuner.md says what differs.
    """
    call, started = dict(locals()), time.perf_counter()
    names = [*map(str, tune_params)] if isinstance(tune_params, Mapping) else []
    if not (simulation_mode or (ours := dispatch.kernel_of(call, names))):
        return kernel_tuner.tune_kernel(**call)  # type: ignore[no-any-return]
    parameters = formulas.value_lists(tune_params)
    dispatch.start_log(kernel_name, log)
    functions = formulas.metric_functions(metrics)
    goals = goals_of(objective, objective_higher_is_better, objectives)
    budgeted = any(name in (strategy_options or ()) for name in ("max_fevals", "time_limit"))
    search = ScriptSearch(
        strategy=strategy or (GUIDED if budgeted else BRUTE_FORCE),
        options=strategy_options or {},
        goals=goals,
        seed=seed,
        verbose=verbose,
    )
    space = Space(parameters, formulas.restrictions_of(restrictions, list(parameters)))
    path = cache_path(cache) if cache else None
    header = header_for(kernel_name, problem_size, parameters, goals.names)

    if simulation_mode:
        results, env = simulate(path, header, search, space, functions, quiet)
        winners = goals.leaders(results, 1)
    else:
        if not (isinstance(iterations, Integral) and iterations >= 1):
            raise AutotuneError(f"iterations must be 1 or more, not {iterations!r}.")
        if not isinstance(observers, list | tuple | None):
            raise AutotuneError(f"observers must be a list, not {observers!r}.")
        assert ours
        kernel, language = ours
        given = Arguments(arguments, cmem_args)
        answers = Answers(given, answer, atol, verify)
        dispatch.check_call(kernel, given.values, parameters, texmem_args)
        spec = dispatch.device_spec(language, device)
        with _executor_on(dispatch.parallel_specs(spec, parallel)) as executor:
            info = executor.device
            warn_if_emulated(info, spec)
            script = Script(kernel, answers, _within(space, info.limits.max_threads), info)
            search.count_in(space := script.space)
            if not quiet:
                print(f"Using: {info.name}")
            executor.choose_compiler(samples_of(space, script.plan))
            if verbose:
                about = "" if space.is_listed else "about "
                print(f"The space has {about}{space.size} configurations after restrictions.")
            method = Method(
                stopping=Turns(1, int(iterations)),
                statistic=fmean,
                least_timeout_s=_LEAST_TIMEOUT_S,
                observer=ScriptChecks(answers, observers=bool(observers)),
            )
            with open_cache(path, {"device_name": info.name, **header}) as stored:
                runner = ScriptRunner(
                    script, executor, method, stored, functions, goals, quiet, verbose
                )
                # The compilers start on the first configurations while the arrays go up.
                runner.loop.prefetch(
                    space if search.in_order else [space.point(space.default)], executor.room
                )
                if observers:
                    options = {"device": device, "platform": 0, "compiler": None, "lang": language}
                    send_observers(executor, answers, observers, options, iterations)
                executor.load(script.workload())
                executor.calibrate(calibration_tasks(runner.loop))
                built_by = f"{executor.compiler.name} {executor.compiler.version}"
                stored.note_compiler(built_by)
                searching = time.perf_counter()
                search.run(runner, space)
                searched = time.perf_counter()
                winners, finalists, scale = decide(runner, int(iterations))
        results = list(runner.results.values())
        env = environment(info, iterations, compiler_options)
        visited = (runner.measurements[config_key(point)] for point in runner.results)
        env["autotune"] = {
            "compiler": built_by,
            "gpus": max(1, len(executor.shares)),
            "failures": [
                {"config": m.config, "kind": failure.kind, "message": failure.message}
                for m in visited
                if (failure := m.notes.failure)
            ],
            "final": finalists,
            "final_scale": scale,
            "startup_s": searching - started,
            "search_s": searched - searching,
        }
        _report_failures(env["autotune"]["failures"], len(results))

    _announce(winners, goals, [*parameters, *functions], env, quiet)
    return results, util.get_total_timings(results, env, 1000 * (time.perf_counter() - started))


@contextmanager
def _executor_on(specs: list[str]) -> Iterator[Executor]:
    if len(specs) == 1:
        with GpuExecutor(specs[0]) as executor:
            yield executor
    else:
        with closing(LocalTransport(specs, None)) as transport:
            yield next(cluster_executors(transport, specs))


def _within(space: Space, most: int) -> Space:
    """Blocks that are sized under other names stay in the space, and fail."""
    limit = f"the device's limit of 1 to {most} threads per block"
    fits = DeviceLimit(
        lambda config: None if 0 < threads_of(config) <= most else limit, space.parameters
    )
    return Space(space.parameters, [*space.rules, fits])


def _report_failures(failures: list[dict[str, Any]], visited: int) -> None:
    """Kernel Tuner would have stopped at most of these, so they must not pass in silence."""
    faults = [
        failure
        for failure in failures
        if failure["kind"] not in ("does_not_fit", *ERROR_WORDS)
        and "too much shared data" not in failure["message"]
    ]
    if not faults and not 0 < len(failures) == visited:
        return
    counts = Counter(failure["kind"] for failure in failures)
    first = (faults or failures)[0]
    message = (
        f"{len(failures)} of {visited} configurations failed: "
        f"{', '.join(f'{count} {kind}' for kind, count in counts.items())}. "
        f"At {describe(first['config'])}: {first['message'] or first['kind']}"
    )
    if len(failures) == visited:
        raise KernelFailed(message)
    warnings.warn(message, stacklevel=3)


def _announce(
    winners: list[Result], goals: Goals, keys: list[str], env: dict[str, Any], quiet: bool
) -> None:
    if len(goals.names) > 1:
        for winner in winners:
            winner["optimal"] = True
    if winners:
        env["best_config"] = winners if len(goals.names) > 1 else winners[0]
    else:
        message = "There is no best_config: the search ended before it had a valid result."
        warnings.warn(message, stacklevel=3)
    if not quiet:
        print(f"\nBest for {' and '.join(goals.names)}:" if winners else "No result is valid.")
        for winner in winners:
            print(util.get_config_string(winner, [*keys, *goals.names], UNITS))
