"""A script's strategy, with its options and its budget, over our restricted space."""

import math
import random
import warnings
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from kernel_tuner import util
from kernel_tuner.interface import strategy_map

from autotune.errors import AutotuneError, unknown
from autotune.frontends.kernel_tuner.goals import Goals
from autotune.problem.callbacks import explain
from autotune.problem.space import Point, Space
from autotune.search.kernel_tuner import AdaptedSpace, Result, fit_population, options_for, seeded
from autotune.search.options import BRUTE_FORCE, GUIDED, check_strategy
from autotune.search.strategies import preload, search

_BUDGETS = ("max_fevals", "time_limit")
_REPLACED = {
    "pyatf_strategies": "runs restrictions as Python",
    "skopt": "breaks down at the first failed configuration",
}


@dataclass(kw_only=True)
class ScriptSearch:
    """``strategy`` is a name, or an object with a ``tune`` method."""

    strategy: Any
    options: Mapping[str, Any]
    goals: Goals
    seed: int | None
    verbose: bool

    def __post_init__(self) -> None:
        if not isinstance(self.options, Mapping):
            raise AutotuneError(f"strategy_options must be a dict, not {self.options!r}.")
        if not isinstance(self.seed, Integral | None):
            raise AutotuneError(f"seed must be a whole number, not {self.seed!r}.")
        for name, least in (("max_fevals", 1), ("time_limit", 0.001)):
            value = self.options.get(name, least)
            if not (isinstance(value, Real) and float(value) >= least):
                raise AutotuneError(f"{name} must be a number from {least} up, not {value!r}.")
        # How a space is built does not change what is in it.
        options = {k: v for k, v in self.options.items() if k != "searchspace_construction_options"}
        if isinstance(self.strategy, str) and self.strategy in _REPLACED:
            message = f"{self.strategy} {_REPLACED[self.strategy]}, so guided takes its place."
            warnings.warn(f"The strategy {message}", stacklevel=4)
            self.strategy, options = GUIDED, {k: v for k, v in options.items() if k in _BUDGETS}
        self.options = options
        if isinstance(self.strategy, str):
            self._check_name(self.strategy)
        elif not callable(getattr(self.strategy, "tune", None)):
            raise AutotuneError(f"strategy must be a name or have a tune method: {self.strategy!r}")

    def _check_name(self, name: str) -> None:
        check_strategy(name)
        if name == GUIDED and len(self.goals.names) > 1:
            raise AutotuneError("The strategy guided takes one objective.", "Choose nsga2.")
        known = [*_BUDGETS]
        if name not in (BRUTE_FORCE, GUIDED):
            known += [*getattr(strategy_map[name], "_options", {}), "x0"]
        for key in self.options:
            if key not in known:
                raise unknown(f"option of {name}:", key, known)

    @property
    def in_order(self) -> bool:
        """Brute force keeps the order of the product, as scripts expect. A budget shuffles it."""
        return self.strategy == BRUTE_FORCE and not self.options

    def count_in(self, space: Space) -> int:
        """The most configurations to visit. A strategy that needs the space's list makes it now.

        An object may read that list in any way, and would take a sample for the whole.
        """
        named = isinstance(self.strategy, str)
        if not (named or space.can_be_listed):
            raise AutotuneError(
                f"The strategy {type(self.strategy).__name__} needs a list of the space, which is "
                f"too large for one: about {space.size:,} configurations are valid.",
                "Shorten the value lists, or choose a strategy by its name.",
            )
        size = len(space) if self.in_order or not named else space.size
        return int(min(self.options.get("max_fevals", math.inf), size))

    def run(self, runner: Any, space: Space, **context: Any) -> list[Result]:
        """``context`` is what a simulation adds to the options that runner and strategy share."""
        settings, count = dict(self.options), self.count_in(space)
        if self.strategy == "bayes_opt" and self.seed is not None:
            settings.setdefault("samplingmethod", "random")  # Its Latin hypercube takes no seed.
        if "max_fevals" in settings:
            context["max_fevals"] = count
        limit_s = float(min(settings["time_limit"], 1e9)) if "time_limit" in settings else None
        named = isinstance(self.strategy, str)
        # With nothing to choose, some strategies cannot even start.
        ours = named and (self.strategy in (BRUTE_FORCE, GUIDED) or space.size < 3)
        if ours:
            preload(self.strategy)
        elif named:
            fit_population(settings, self.strategy, space)
        with nullcontext() if self.seed is None else seeded(int(self.seed)):
            adapted = AdaptedSpace(space, self.strategy)
            options = options_for(
                adapted,
                self.strategy,
                settings,
                objective=self.goals.names,
                objective_higher_is_better=self.goals.higher_is_better,
                seed=self.seed,
                verbose=self.verbose,
                budget=util.TuningBudget(limit_s, count),
                **context,
            )
            runner.timer.reset()
            try:
                with suppress(util.StopCriterionReached):
                    if ours:
                        return self._run_ours(runner, space, count, options)
                    strategy = strategy_map[self.strategy] if named else self.strategy
                    return list(filter(None, strategy.tune(adapted, runner, options) or ()))
            except AutotuneError:
                raise
            except Exception as error:
                name = self.strategy if named else type(self.strategy).__name__
                raise AutotuneError(f"The strategy {name} stopped at {explain(error)}") from error
        return []

    def _run_ours(self, runner: Any, space: Space, count: int, options: Any) -> list[Result]:
        if self.in_order:
            return list(filter(None, runner.run(list(space), options)))
        results: list[Result] = []

        def evaluate(points: Sequence[Point]) -> list[float | None]:
            batch = runner.run(points, options)
            results.extend(filter(None, batch))
            options.budget.raise_exception_if_done()
            valid = (self.goals.leaders(filter(None, [result]), 1) for result in batch)
            return [self.goals.costs(each[0])[0] if each else None for each in valid]

        with suppress(util.StopCriterionReached):
            search(space, self.strategy, count, random.randrange(2**32), evaluate)
        return results
