"""``autotune.tune``: a problem, or its file, on the engine."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from autotune.devices import host
from autotune.errors import AutotuneError
from autotune.frontends.catalog import load_problem
from autotune.frontends.problem import ProblemTunable
from autotune.frontends.t1.search import search_options
from autotune.paths import results_folder
from autotune.problem.definition import Files, PathLike, Problem
from autotune.results.load import Source
from autotune.search.sources import read_priors
from autotune.sweep.models import sweep_models
from autotune.sweep.options import TuneOptions
from autotune.sweep.outcome import Progress, Sweep
from autotune.sweep.shard import read_shard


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
    verify: bool = True,
    ray: str | None = None,
    shard: str | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> Sweep:
    """Search a problem's space on one device or many, resuming whatever the cache holds of it.

    The arguments are the options of ``autotune tune``, which docs/tuning.md lists; times are in
    seconds. ``progress`` is called before the first configuration and after each one.

    >>> sweep = tune("tridiagonal", size={"columns": 44_528}, budget=50)
    >>> sweep.best.config, sweep.best.time_ms, sweep.gain
    """
    if not isinstance(device, str | None):
        raise AutotuneError(f"The device must be text, not {device!r}.", "Write it as 'cuda:0'.")
    if cache and not isinstance(cache, str | os.PathLike):
        raise AutotuneError(f"The cache must be the path of a folder, not {cache!r}.")
    problem = problem if isinstance(problem, Problem) else load_problem(problem)
    if not verify:
        problem = replace(problem, reference=None, arithmetic=None)
    request = partial(problem.case, size=size, precision=precision, layout=layout, files=files)
    request()  # fail at once
    spec = device or host.default_device()
    strategy, budget, time_limit = search_options(problem, spec, strategy, budget, time_limit)
    options = TuneOptions(
        strategy=strategy or None,
        budget=budget,
        time_limit=time_limit,
        seed=seed,
        prior=read_priors(prior),
        cache=Path(cache).expanduser() if cache else results_folder(),
        device=spec,
        timing=timing,
        jobs=jobs,
        kernel_timeout=kernel_timeout,
        retry_failed=retry_failed,
        verify=verify,
        ray=ray,
        shard=None if shard is None else read_shard(shard),
        progress=progress,
    )
    return sweep_models(partial(ProblemTunable, problem, request), options)
