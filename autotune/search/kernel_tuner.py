"""The one adapter for Kernel Tuner's strategies, for sweeps and for scripts.

Kernel Tuner has no hook for an engine of one's own. A strategy is therefore called with a Runner
and a Searchspace of ours, under a contract that tests/search/test_strategies.py pins down.
"""

import random
import sys
import warnings
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from io import StringIO
from itertools import islice
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from kernel_tuner import util
from kernel_tuner.interface import Options, strategy_map
from kernel_tuner.runners.runner import Runner
from kernel_tuner.searchspace import Searchspace

from autotune.errors import AutotuneError, unknown
from autotune.problem.space import Point, Space
from autotune.search.options import BRUTE_FORCE, GUIDED
from autotune.search.strategies import Evaluate, shuffled

Result: TypeAlias = dict[str, Any]

_SAMPLED, _MOST_DRAWN = 4096, 100_000
_POPULATIONS = {"bayes_opt": 20, "firefly_algorithm": 20}


class AdaptedSpace(Searchspace):  # type: ignore[misc]
    """A space as strategies see it. Kernel Tuner gets no restriction: it would run it as Python.

    Strategies do arithmetic on values, so with ``coded`` text and truth values travel as their
    places. A space that is not listed has a sample as its ``list``; validity, neighbours and random
    configurations still come from all of it.
    """

    def __init__(self, space: Space, strategy: object, coded: bool = False) -> None:
        self.space = space
        lists = {
            name: [*(range(len(v)) if coded and {*map(type, v)} - {int, float} else v)]
            for name, v in space.parameters.items()
        }
        pairs = zip(lists.values(), space.parameters.values(), strict=True)
        self._values = [dict(zip(*pair, strict=True)) for pair in pairs]
        self._codes = [{value: code for code, value in each.items()} for each in self._values]
        self.tune_params = lists
        if strategy in (BRUTE_FORCE, GUIDED):
            return  # Ours take the space as it is.
        rows = map(self._code, space) if space.is_listed else self.get_random_sample(_SAMPLED)
        cache = {i: dict(zip(lists, row, strict=True)) for i, row in enumerate(rows)}
        super().__init__(None, None, None, from_cache={"tune_params": lists, "cache": cache})
        if strategy == "random_sample":  # It takes a share of the size, and never reads the list.
            self.size = space.size

    def point_for(self, code: Sequence[Any]) -> Point | None:
        """The valid point that a strategy means, if any. Some hand back 32.0 for 32."""
        with suppress(KeyError):
            point = tuple(map(dict.__getitem__, self._values, code))
            return point if self.space.contains(point) else None
        return None

    def sorted_list(self) -> Any:
        """It is built in order, and sorting it again would take a search of each value list."""
        return self.list

    def is_param_config_valid(self, param_config: Sequence[Any]) -> bool:
        if self.space.is_listed:
            return bool(super().is_param_config_valid(param_config))
        return self.point_for(param_config) is not None

    def get_random_sample(self, num_samples: int) -> Any:
        if self.space.is_listed:
            return super().get_random_sample(num_samples)
        points = shuffled(self.space, random.randrange(2**32))
        return [*map(self._code, islice(points, 1, 1 + min(num_samples, _MOST_DRAWN)))]

    def get_neighbors(self, param_config: Any, neighbor_method: Any = None, *more: Any) -> Any:
        """Without a list, neighbours differ in one parameter: by any value, or by the nearest."""
        if not self.space.is_listed:
            points = self.space.neighbours(tuple(map(dict.__getitem__, self._values, param_config)))
            most = None if neighbor_method == "Hamming" else 2 * len(param_config)
            if found := [*map(self._code, islice(points, most))]:
                return found
        return super().get_neighbors(param_config, neighbor_method, *more)

    def get_random_neighbor(self, param_config: Any, neighbor_method: Any = None) -> Any:
        """One that has none gets any other. The genetic algorithm would wait for ever to mutate."""
        found = super().get_random_neighbor(param_config, neighbor_method)
        alone = not found and neighbor_method == "Hamming"
        if alone and self.is_param_config_valid(param_config):
            return self.get_random_sample(1)[0]
        return found

    def get_LHS_sample_indices(self, num_samples: int) -> list[int]:
        """The valid configurations nearest to a Latin hypercube. The original takes no seed."""
        from scipy.stats import qmc

        places = self.get_list_param_indices_numpy()
        cube = qmc.LatinHypercube(places.shape[1], seed=random.randrange(2**32))
        targets = cube.integers(places.min(0), u_bounds=places.max(0), n=num_samples, endpoint=True)
        taken = np.zeros(len(places), int)
        rows = []
        for target in targets:
            rows.append(int(np.lexsort((np.abs(places - target).sum(1), taken))[0]))
            taken[rows[-1]] += 1
        return rows

    def _code(self, point: Point) -> tuple[Any, ...]:
        return tuple(map(dict.__getitem__, self._codes, point))


class AdaptedRunner(Runner):  # type: ignore[misc]
    """What a strategy calls. ``results`` has each point once, in the order of the first asking."""

    # After so many calls with nothing new, a strategy would never spend its budget.
    stall_calls = 2000

    def __init__(self, max_threads: int = 2**31) -> None:
        super().__init__()
        self.dev = SimpleNamespace(max_threads=max_threads)  # bayes_opt reads this
        self.results: dict[Point, Result] = {}
        self.idle_calls = 0

    @abstractmethod
    def visit(self, points: Sequence[Point], budget: Any) -> Mapping[Point, Result]:
        """The results of new points, as far as there is time."""

    def run(self, parameter_space: Iterable[Sequence[Any]], tuning_options: Any) -> list[Any]:
        """Revisits are free. A configuration that the budget has no room for gives None."""
        asked, budget = list(parameter_space), tuning_options.budget
        points = [*map(tuning_options.point_for, asked)]
        fresh = [point for point in dict.fromkeys(points) if point and point not in self.results]
        del fresh[0 if budget.is_done() else budget.get_evaluations_remaining() :]
        found = self.visit(fresh, budget)
        self.results.update(found)
        self.idle_calls = 0 if found else self.idle_calls + 1
        stalled = self.idle_calls > self.stall_calls
        budget.add_evaluations(budget.get_evaluations_remaining() if stalled else len(found))
        answers = []
        for code, point in zip(asked, points, strict=True):
            result = self.results.get(point) if point else {"__error__": util.InvalidConfig()}
            answers.append(
                result and dict(zip(tuning_options.tune_params, code, strict=True)) | result
            )
        return answers

    def get_device_info(self) -> Any:
        return self.dev

    def get_environment(self, tuning_options: Any) -> dict[str, Any]:
        return {}


def options_for(
    space: AdaptedSpace, strategy: Any, settings: Mapping[str, Any], **more: Any
) -> Any:
    """The options that Kernel Tuner would share between a strategy and its runner."""
    usual = {"objective": ["time"], "objective_higher_is_better": [False], "verbose": False}
    return Options(
        tune_params=space.tune_params,
        point_for=space.point_for,
        restrictions=[],
        strategy=strategy,
        strategy_options=Options(settings),
        **{**usual, "simulation_mode": False, "cache": {}, "metrics": None, **more},
    )


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Most strategies draw from the global generators. The caller gets them back as they were."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(random.randrange(2**32))  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002


def fit_population(settings: dict[str, Any], strategy: str, space: Space) -> None:
    """Some strategies break on a space that is smaller than their population."""
    if strategy in _POPULATIONS:
        settings["popsize"] = min(settings.get("popsize", _POPULATIONS[strategy]), space.size - 1)


def check_settings(strategy: str, settings: Mapping[str, Any]) -> None:
    """Refuse an option that the strategy lacks, or that is not of its default's type."""
    listed = strategy_map[strategy]._options
    defaults = {key: listed[key][1] for key in listed if key not in ("budget", "fraction")}
    for key, value in settings.items():
        if key not in defaults:
            raise unknown(f"option of {strategy}:", key, defaults)
        kinds = (type(value), type(defaults[key]))
        if defaults[key] is not None and kinds[0] is not kinds[1] and kinds != (int, float):
            raise AutotuneError(
                f"The {key} of {strategy} cannot be {value!r}.",
                f"Its default is {defaults[key]!r}.",
            )


def spend_budget(
    space: Space,
    strategy: str,
    count: int,
    seed: int,
    evaluate: Evaluate,
    chosen: Mapping[str, Any] | None = None,
) -> None:
    """Run a strategy until it has visited ``count`` configurations, starting it again as need be.

    One that finds nothing new even so gets a random configuration in its place.
    """
    runner = _SweepRunner(space.point(space.default), count, evaluate)
    settings: dict[str, object] = {"max_fevals": count}
    if strategy == "bayes_opt":
        settings["samplingmethod"] = "random"  # Its own Latin hypercube takes no seed.
    settings.update(chosen or {})
    fit_population(settings, strategy, space)
    with seeded(seed), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="kernel_tuner|scipy|sklearn|numpy|pymoo|skopt")
        adapted = AdaptedSpace(space, strategy, coded=True)
        while (before := len(runner.results)) < count:
            budget, runner.idle_calls = util.TuningBudget(max_fevals=count), 0
            budget.add_evaluations(before)
            more = {"max_fevals": count, "budget": budget, "seed": random.randrange(2**31)}
            options = options_for(adapted, strategy, settings, **more)
            try:
                # Some strategies print whatever they are told; a caller's callbacks still may.
                with suppress(util.StopCriterionReached), redirect_stdout(StringIO()):
                    strategy_map[strategy].tune(adapted, runner, options)
            except Exception as error:
                if runner.evaluating:
                    raise
                raise AutotuneError(
                    f"Kernel Tuner's {strategy} broke down on this space: {error!r}",
                    "Check its options."
                    if chosen
                    else "Results so far are stored. Choose another --strategy.",
                ) from error
            if len(runner.results) == before:
                drawn = space if space.is_listed else islice(shuffled(space, before), 2 * count)
                if not (unseen := [point for point in drawn if point not in runner.results]):
                    return
                runner.results.update(runner.visit([random.choice(unseen)], budget))


class _SweepRunner(AdaptedRunner):
    stall_calls = 300

    def __init__(self, default: Point, count: int, evaluate: Evaluate) -> None:
        super().__init__()
        self.evaluating = False
        self._default, self._count, self._evaluate = default, count, evaluate
        self._stdout = sys.stdout

    def visit(self, points: Sequence[Point], budget: Any) -> Mapping[Point, Result]:
        fresh = [p for p in dict.fromkeys([self._default, *points]) if p not in self.results]
        del fresh[self._count - len(self.results) :]
        self.evaluating = True
        with redirect_stdout(self._stdout):
            times_ms = self._evaluate(fresh) if fresh else ()
        self.evaluating = False
        return {
            point: {"__error__": util.RuntimeFailedConfig()} if ms is None else {"time": ms}
            for point, ms in zip(fresh, times_ms, strict=True)
        }
