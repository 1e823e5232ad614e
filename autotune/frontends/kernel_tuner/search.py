"""A script's strategy, with its options and its budget, over our restricted space."""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from kernel_tuner import util
from kernel_tuner.interface import Options, strategy_map

from autotune.errors import AutotuneError, unknown
from autotune.frontends.kernel_tuner.goals import Goals, Result
from autotune.frontends.kernel_tuner.guided import Guided
from autotune.problem.callbacks import explain
from autotune.problem.config import Config
from autotune.search.guidance import GUIDED
from autotune.search.strategies import STRATEGIES, OrderedSpace, seeded

_BUDGETS = ("max_fevals", "time_limit")
_REFUSED = {
    "pyatf_strategies": "it runs restrictions as Python",
    "skopt": "it breaks down at the first failed configuration",
}


@dataclass(frozen=True, kw_only=True)
class Search:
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
        if "searchspace_construction_options" in self.options:
            raise AutotuneError(
                "searchspace_construction_options in strategy_options is not supported.",
                "Leave it out: the space is built in one way.",
            )
        if isinstance(self.strategy, str):
            self._check_name(self.strategy)
        elif not callable(getattr(self.strategy, "tune", None)):
            raise AutotuneError(f"strategy must be a name or have a tune method: {self.strategy!r}")

    def _check_name(self, name: str) -> None:
        if name in _REFUSED:
            raise AutotuneError(f"The strategy {name} is not supported: {_REFUSED[name]}.")
        if name not in STRATEGIES:
            raise unknown("strategy", name, STRATEGIES)
        if name == GUIDED and len(self.goals.names) > 1:
            raise AutotuneError("The strategy guided takes one objective.", "Choose nsga2.")
        known = {"brute_force": [], GUIDED: [*_BUDGETS]}.get(name)
        if known is None:
            known = [*getattr(strategy_map[name], "_options", {}), *_BUDGETS, "x0"]
        for key in self.options:
            if key not in known:
                raise unknown(f"option of {name}:", key, known)

    def run(
        self,
        runner: Any,
        parameters: Mapping[str, Sequence[Any]],
        configs: Mapping[str, Config],
        **context: Any,
    ) -> list[Result]:
        """``context`` is what a simulation adds to the options that runner and strategy share."""
        lists = {name: list(values) for name, values in parameters.items()}
        settings = dict(self.options)
        if self.strategy == "bayes_opt" and self.seed is not None:
            settings.setdefault("samplingmethod", "random")  # Its Latin hypercube takes no seed.
        count = int(min(settings.get("max_fevals", math.inf), len(configs)))
        limit_s = min(settings["time_limit"], 1e9) if "time_limit" in settings else None
        options = Options(
            tune_params=lists,
            restrictions=[],
            objective=self.goals.names,
            objective_higher_is_better=self.goals.higher_is_better,
            strategy=self.strategy,
            strategy_options=Options(settings),
            seed=self.seed,
            verbose=self.verbose,
            **{"simulation_mode": False, "cache": {}, "metrics": None, **context},
        )
        if "max_fevals" in settings:
            options["max_fevals"] = count
        named = isinstance(self.strategy, str)
        strategies = {**strategy_map, GUIDED: Guided(self.goals)}
        strategy = strategies[self.strategy] if named else self.strategy
        with nullcontext() if self.seed is None else seeded(int(self.seed)):
            space = OrderedSpace(
                None, None, None, from_cache={"tune_params": lists, "cache": configs}
            )
            options["budget"] = util.TuningBudget(limit_s and float(limit_s), count)
            runner.timer.reset()
            try:
                with suppress(util.StopCriterionReached):
                    return list(filter(None, strategy.tune(space, runner, options) or ()))
            except AutotuneError:
                raise
            except Exception as error:
                name = self.strategy if named else type(self.strategy).__name__
                raise AutotuneError(f"The strategy {name} stopped at {explain(error)}") from error
        return []
