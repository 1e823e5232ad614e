"""Kernel Tuner's search space and strategies. Only compat shares this contact with its internals.

It has no hook for an engine of one's own. A strategy is therefore called with a Runner of ours,
under a contract that tests/sweep/test_strategies.py pins down.
"""

import random
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from io import StringIO
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
from kernel_tuner import util
from kernel_tuner.interface import Options, strategy_map
from kernel_tuner.runners.runner import Runner
from kernel_tuner.searchspace import Searchspace

from autotune.errors import AutotuneError, unknown
from autotune.problem.config import Value
from autotune.problem.space import Space
from autotune.search.grid import grid_of
from autotune.search.guidance import GUIDED, Guidance
from autotune.search.guided import guided_search

Point: TypeAlias = tuple[Value, ...]
# Measures configurations, or looks them up: a time for each, None for a failure.
Evaluate: TypeAlias = Callable[[Sequence[Point]], Sequence[float | None]]

# Two need further packages: pyatf_strategies would also run restrictions as Python, and skopt
# breaks down on the first failed configuration.
STRATEGIES = (GUIDED, *(n for n in strategy_map if n not in ("pyatf_strategies", "skopt")))

_STALL_CALLS = 300
# These break on a space that is smaller than their default population.
_POPULATIONS = {"bayes_opt": 20, "firefly_algorithm": 20}


class _Spent(BaseException):
    """Ends a strategy from within. No Exception, so that no optimiser can swallow it."""


def check_strategy(name: str | None) -> None:
    if name is not None and name not in STRATEGIES:
        raise unknown("strategy", name, STRATEGIES)


def planned_count(space: Space, strategy: str, budget: int | None, timed: bool) -> int:
    """How many configurations a search will visit if its time does not run out."""
    if budget is None and strategy != "brute_force" and not timed:
        budget = max(100, len(space.points) // 10)
    return int(min(len(space.points), budget or len(space.points)))


def search(
    space: Space,
    strategy: str,
    count: int,
    seed: int,
    evaluate: Evaluate,
    *,
    guidance: Guidance | None = None,
) -> None:
    """Visit exactly ``count`` different configurations, the default first.

    A strategy that ends or stalls before then is started again; one that finds nothing new even so
    gets a random configuration in its place. Revisits are free. Only ``guided`` takes ``guidance``.
    """
    if strategy == GUIDED:
        guidance = guidance or Guidance(grid_of(space.parameters, space.points))
        guided_search(
            guidance.grid,
            count,
            seed,
            lambda rows: evaluate([space.points[row] for row in rows]),
            first=space.points.index(tuple(space.default.values())),
            priors=[prior.efficiency for prior in guidance.priors],
            stored=guidance.stored,
            width=guidance.width,
        )
        return
    runner = _Runner(space, count, evaluate, shuffled=strategy == "brute_force")
    with seeded(seed), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="kernel_tuner|scipy|sklearn|numpy|pymoo|skopt")
        searchspace = runner.searchspace()
        # With nothing to choose, some strategies cannot even start.
        name = "brute_force" if len(space.points) < 3 else strategy
        while len(runner.times) < count:
            before = len(runner.times)
            options = runner.options(name, random.randrange(2**31))
            try:
                with suppress(_Spent, util.StopCriterionReached), runner.quiet():
                    strategy_map[name].tune(searchspace, runner, options)
            except Exception as error:
                if runner.evaluating:
                    raise
                raise AutotuneError(
                    f"Kernel Tuner's {name} broke down on this space: {error!r}",
                    "Results so far are stored. Choose another --strategy.",
                ) from error
            if len(runner.times) == before:
                runner.visit([random.choice([p for p in space.points if p not in runner.times])])


class OrderedSpace(Searchspace):  # type: ignore[misc]
    def sorted_list(self) -> Any:
        """It is built in order, and sorting it again would take a search of each value list."""
        return self.list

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


class _Runner(Runner):  # type: ignore[misc]
    def __init__(self, space: Space, count: int, evaluate: Evaluate, shuffled: bool) -> None:
        super().__init__()
        self.dev = SimpleNamespace(max_threads=2**31)  # bayes_opt reads this
        self.times: dict[Point, float | None] = {}
        self.evaluating = False
        self._space = space
        self._count = count
        self._evaluate = evaluate
        self._shuffled = shuffled
        self._idle_calls = 0
        self._stdout: Any = None
        # Strategies do arithmetic on values, so text and truth values travel as their places.
        self._codes = {
            name: list(values)
            if all(type(v) in (int, float) for v in values)
            else list(range(len(values)))
            for name, values in space.parameters.items()
        }
        coders = [dict(zip(v, self._codes[n], strict=True)) for n, v in space.parameters.items()]
        self._points = {tuple(map(dict.__getitem__, coders, p)): p for p in space.points}

    def searchspace(self) -> Any:
        """Restrictions are already applied: Kernel Tuner would run them as Python."""
        rows = {i: dict(zip(self._codes, c, strict=True)) for i, c in enumerate(self._points)}
        return OrderedSpace(
            None, None, None, from_cache={"tune_params": self._codes, "cache": rows}
        )

    def options(self, strategy: str, seed: int) -> Any:
        self._idle_calls = 0
        budget = util.TuningBudget(max_fevals=self._count)
        budget.add_evaluations(len(self.times))
        settings: dict[str, object] = (
            {} if strategy == "brute_force" else {"max_fevals": self._count}
        )
        if strategy == "bayes_opt":
            settings["samplingmethod"] = "random"  # Its own Latin hypercube takes no seed.
        if strategy in _POPULATIONS:
            settings["popsize"] = min(_POPULATIONS[strategy], len(self._points) - 1)
        return Options(
            tune_params=self._codes,
            restrictions=[],
            objective=["time"],
            objective_higher_is_better=[False],
            strategy=strategy,
            strategy_options=Options(settings),
            max_fevals=self._count,
            budget=budget,
            seed=seed,
            verbose=False,
            simulation_mode=False,
            cache={},
        )

    @contextmanager
    def quiet(self) -> Iterator[None]:
        """Some strategies print whatever they are told; a caller's callbacks still may."""
        self._stdout = sys.stdout
        with redirect_stdout(StringIO()):
            yield

    def visit(self, points: Iterable[Point]) -> int:
        """Evaluate those that are new and within the budget, and return their number."""
        default = tuple(self._space.default.values())
        fresh = [point for point in dict.fromkeys([default, *points]) if point not in self.times]
        del fresh[self._count - len(self.times) :]
        if fresh:
            self.evaluating = True
            with redirect_stdout(self._stdout):
                self.times.update(zip(fresh, self._evaluate(fresh), strict=True))
            self.evaluating = False
        return len(fresh)

    def run(self, parameter_space: Iterable[Sequence[Any]], tuning_options: Any) -> list[Any]:
        asked = [tuple(code) for code in parameter_space]
        points = [self._points[code] for code in asked if code in self._points]
        if self._shuffled:
            # A sweep cut short is then a fair sample, and drift is not tied to a parameter.
            random.shuffle(points)
        visited = self.visit(points)
        tuning_options.budget.add_evaluations(visited)
        self._idle_calls = 0 if visited else self._idle_calls + 1
        if len(self.times) >= self._count or self._idle_calls > _STALL_CALLS:
            raise _Spent
        return [self._result(code) for code in asked]

    def _result(self, code: tuple[Any, ...]) -> dict[str, Any]:
        result = dict(zip(self._codes, code, strict=True))
        if code not in self._points:
            return {**result, "__error__": util.InvalidConfig()}
        if (time_ms := self.times[self._points[code]]) is None:
            return {**result, "__error__": util.RuntimeFailedConfig()}
        return {**result, "time": time_ms}

    def get_device_info(self) -> Any:
        return self.dev

    def get_environment(self, tuning_options: Any) -> dict[str, Any]:
        return {}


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
