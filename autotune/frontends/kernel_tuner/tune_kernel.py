"""Kernel Tuner's ``tune_kernel``, on this engine."""

import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from numbers import Integral
from typing import Any

from kernel_tuner import util

from autotune.errors import AutotuneError, KernelFailed
from autotune.frontends.kernel_tuner import formulas
from autotune.frontends.kernel_tuner.answers import DEFAULT_ATOL, Answers
from autotune.frontends.kernel_tuner.arrays import Arguments
from autotune.frontends.kernel_tuner.cache import cache_path, header_for, open_cache
from autotune.frontends.kernel_tuner.environment import environment
from autotune.frontends.kernel_tuner.goals import Goals, Result, goals_of
from autotune.frontends.kernel_tuner.recipe import Kernel
from autotune.frontends.kernel_tuner.refusals import check_kernel, device_spec, refuse
from autotune.frontends.kernel_tuner.runner import UNITS, DeviceRunner
from autotune.frontends.kernel_tuner.search import Search
from autotune.frontends.kernel_tuner.session import Session
from autotune.frontends.kernel_tuner.shape import Shape, block_names
from autotune.frontends.kernel_tuner.simulation import simulate, threads_of
from autotune.frontends.kernel_tuner.winner import decide
from autotune.problem.config import config_key, describe
from autotune.problem.definition import PathLike
from autotune.problem.space import restricted
from autotune.results.kernel_tuner import ERROR_WORDS
from autotune.search.guidance import GUIDED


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
    compiler: None = None,
    compiler_options: Sequence[str] | None = None,
    defines: Mapping[str, Any] | None = None,
    log: None = None,
    iterations: int = 7,
    block_size_names: Sequence[str] | None = None,
    quiet: bool = False,
    strategy: Any = None,
    strategy_options: Mapping[str, Any] | None = None,
    cache: PathLike | None = None,
    metrics: Mapping[str, Any] | None = None,
    simulation_mode: bool | None = None,
    parallel: None = None,
    observers: Sequence[Any] | None = None,
    objective: str | list[str] | None = None,
    objective_higher_is_better: bool | list[bool] | None = None,
    objectives: Mapping[str, bool] | None = None,
    seed: int | None = None,
) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Tune a CUDA or HIP kernel, with the arguments and the return value of Kernel Tuner 1.5.

    The answer is a result for each configuration, and the environment with ``best_config``.
    docs/kernel-tuner.md says what differs, and what is refused.
    """
    started = time.perf_counter()
    refuse(parallel=parallel, log=log)
    parameters = formulas.value_lists(tune_params)
    functions = formulas.metric_functions(metrics)
    goals = goals_of(objective, objective_higher_is_better, objectives)
    search = Search(
        strategy=strategy or (GUIDED if strategy_options else "brute_force"),
        options=strategy_options or {},
        goals=goals,
        seed=seed,
        verbose=verbose,
    )
    points = restricted(parameters, formulas.restrictions_of(restrictions, list(parameters)))
    configs = {config_key(point): dict(zip(parameters, point, strict=True)) for point in points}
    if len(configs) < len(points):
        raise AutotuneError("Two configurations are spelt alike, and would share a cache key.")
    path = cache_path(cache) if cache else None
    header = header_for(kernel_name, problem_size, parameters, goals.names)

    if simulation_mode:
        results, env = simulate(path, header, search, parameters, configs, functions, quiet)
        winners = goals.leaders(results, 1)
    else:
        refuse(texmem_args=texmem_args, compiler=compiler, platform=platform)
        if not (isinstance(iterations, Integral) and iterations >= 1):
            raise AutotuneError(f"iterations must be 1 or more, not {iterations!r}.")
        if not isinstance(observers, list | tuple | None):
            raise AutotuneError(f"observers must be a list, not {observers!r}.")
        names = block_names(block_size_names, parameters)
        kernel = Kernel(
            name=kernel_name,
            source=kernel_source,
            shape=Shape(problem_size, (grid_div_x, grid_div_y, grid_div_z), names, smem_args),
            defines=defines,
            compiler_options=compiler_options,
        )
        given = Arguments(arguments, cmem_args)
        answers = Answers(given, answer, atol, verify)
        language = check_kernel(kernel, lang, given, parameters)
        with ExitStack() as stack:
            session = Session(stack, device_spec(language, device), kernel, given)
            info = session.info
            most = info.limits.max_threads
            configs = {key: c for key, c in configs.items() if threads_of(c) <= most}
            if not configs:
                raise AutotuneError(f"Every block has more than the device's {most} threads.")
            if not quiet:
                print(f"Using: {info.name}")
            if verbose:
                print(f"The space has {len(configs)} configurations after restrictions.")
            stored = stack.enter_context(open_cache(path, {"device_name": info.name, **header}))
            stored.check_plans(configs, session.digest)
            for_observers = {"device": device, "platform": 0, "compiler": None, "lang": language}
            unseen = (config for key, config in configs.items() if key not in stored.entries)
            session.load(answers, unseen, int(iterations), observers or (), for_observers)
            runner = DeviceRunner(
                session, stored, parameters, configs, functions, goals, quiet, verbose
            )
            searching = time.perf_counter()
            search.run(runner, parameters, configs)
            searched = time.perf_counter()
            winners = decide(runner)
        results = list(runner.results.values())
        env = environment(info, iterations, compiler_options)
        env["autotune"] = {
            "failures": [
                {"config": configs[key], "kind": failure.kind, "message": failure.message}
                for key, failure in runner.failures.items()
            ],
            "startup_s": searching - started,
            "search_s": searched - searching,
        }
        _report_failures(env["autotune"]["failures"], len(results))

    _announce(winners, goals, [*parameters, *functions], env, quiet)
    return results, util.get_total_timings(results, env, 1000 * (time.perf_counter() - started))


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
