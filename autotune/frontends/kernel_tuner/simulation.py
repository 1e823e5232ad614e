"""``simulation_mode``: Kernel Tuner's own runner, on a cache that is only read."""

import math
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from kernel_tuner.interface import Options
from kernel_tuner.runners.simulation import SimulationRunner

from autotune.errors import AutotuneError
from autotune.frontends.kernel_tuner.cache import as_result, read_for_simulation
from autotune.frontends.kernel_tuner.goals import Result
from autotune.frontends.kernel_tuner.search import Search
from autotune.frontends.kernel_tuner.shape import BLOCK_NAMES
from autotune.problem.case import Limits
from autotune.problem.config import Config


def simulate(
    path: Path | None,
    header: Mapping[str, Any],
    search: Search,
    parameters: Mapping[str, Sequence[Any]],
    configs: Mapping[str, Config],
    metrics: Mapping[str, Callable[[Config], Any]],
    quiet: bool,
) -> tuple[list[Result], dict[str, Any]]:
    if path is None:
        raise AutotuneError("simulation_mode needs a cache.", "Name one in cache=.")
    document = read_for_simulation(path, header)
    objective = search.goals.names[0]
    entries = {key: as_result(entry, objective)[0] for key, entry in document["cache"].items()}
    # The run that made the cache left out the blocks that no device takes.
    configs = {
        key: config
        for key, config in configs.items()
        if key in entries or threads_of(config) <= Limits().max_threads
    }
    runner = SimulationRunner(
        None, Options(kernel_name=str(header["kernel_name"])), Options(quiet=quiet), None, None
    )
    runner.dev.name = str(document.get("device_name"))
    results = search.run(
        runner, parameters, configs, simulation_mode=True, cache=entries, metrics=metrics
    )
    return results, runner.get_environment(None)


def threads_of(config: Config) -> int:
    """Under the usual names alone. Blocks with other names stay in the space, and fail."""
    sizes = (config.get(name, 1) for name in BLOCK_NAMES)
    return math.prod(size for size in sizes if isinstance(size, int))
