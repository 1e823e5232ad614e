"""``simulation_mode``: Kernel Tuner's own runner, on a cache that is only read."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from kernel_tuner.interface import Options
from kernel_tuner.runners.simulation import SimulationRunner

from autotune.errors import AutotuneError
from autotune.frontends.kernel_tuner.cache import as_result, read_for_simulation
from autotune.frontends.kernel_tuner.search import ScriptSearch
from autotune.frontends.kernel_tuner.shape import threads_of
from autotune.problem.case import Limits
from autotune.problem.config import Config, config_key
from autotune.problem.space import Space
from autotune.search.kernel_tuner import Result


def simulate(
    path: Path | None,
    header: Mapping[str, Any],
    search: ScriptSearch,
    space: Space,
    metrics: Mapping[str, Callable[[Config], Any]],
    quiet: bool,
) -> tuple[list[Result], dict[str, Any]]:
    if path is None:
        raise AutotuneError("simulation_mode needs a cache.", "Name one in cache=.")
    document = read_for_simulation(path, header)
    objective = search.goals.names[0]
    entries = {key: as_result(entry, objective)[0] for key, entry in document["cache"].items()}
    # The run that made the cache left out the blocks that no device takes.
    most = Limits().max_threads
    kept = [config_key(p) in entries or 0 < threads_of(space.config(p)) <= most for p in space]
    space = space.only(space.places[kept])
    runner = SimulationRunner(
        None, Options(kernel_name=str(header["kernel_name"])), Options(quiet=quiet), None, None
    )
    runner.dev.name = str(document.get("device_name"))
    results = search.run(runner, space, simulation_mode=True, cache=entries, metrics=metrics)
    return results, runner.get_environment(None)
