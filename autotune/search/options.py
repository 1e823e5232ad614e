"""The options of a search, and the checks that ``tune`` and ``replay`` share."""

import warnings
from typing import Annotated, Any, TypeAlias, get_args

import msgspec
import numpy as np
from msgspec import Meta, Struct

from autotune.errors import AutotuneError, unknown
from autotune.problem.space import Space
from autotune.search.sources import PriorSources

GUIDED, BRUTE_FORCE = "guided", "brute_force"
# Of Kernel Tuner's, pyatf_strategies would run restrictions as Python, and skopt breaks down at the
# first failed configuration. They are spelt out since importing Kernel Tuner can take seconds.
STRATEGIES = (
    *(GUIDED, BRUTE_FORCE, "random_sample", "minimize", "basinhopping", "diff_evo"),
    *("genetic_algorithm", "greedy_mls", "ordered_greedy_mls", "greedy_ils", "dual_annealing"),
    *("mls", "pso", "simulated_annealing", "firefly_algorithm", "bayes_opt", "hybrid_vndx"),
    *("adaptive_tabu_greywolf", "nsga2", "nsga3"),
)

Count: TypeAlias = Annotated[int, Meta(ge=1, description="a whole number of 1 or more")]
Seconds: TypeAlias = Annotated[float, Meta(gt=0, description="a positive number of seconds")]
Seed: TypeAlias = Annotated[int, Meta(description="a whole number")]


class SearchOptions(Struct, kw_only=True):
    """A field that has a description is checked against its type, and may be given by NumPy."""

    strategy: str | None = None
    budget: Count | None = None
    time_limit: Seconds | None = None
    seed: Seed = 0
    prior: PriorSources = msgspec.field(default_factory=PriorSources)

    def __post_init__(self) -> None:
        for field in msgspec.structs.fields(self):
            if wanted := _description(field.type):
                value = getattr(self, field.name)
                try:
                    plain = value.item() if isinstance(value, np.generic) else value
                    setattr(self, field.name, msgspec.convert(plain, field.type))
                except msgspec.ValidationError:
                    words = field.name.replace("_", " ")
                    raise AutotuneError(f"The {words} must be {wanted}, not {value!r}.") from None
        check_strategy(self.strategy)
        if self.prior and self.strategy not in (None, GUIDED):
            raise AutotuneError(
                f"The strategy {self.strategy} cannot use a prior.",
                f"Leave out --prior, or choose --strategy {GUIDED}.",
            )

    def settle(self, space: Space) -> tuple[str, int]:
        """The strategy, and how many configurations it will visit if its time does not run out.

        A search that needs the space's list makes it now, and is refused now if that is too long.
        """
        budget, timed = self.budget, self.time_limit is not None
        if budget and budget > space.size / 2 and space.can_be_listed:
            budget = min(budget, len(space))
        strategy = self.strategy or self._default_strategy(space)
        if budget is None and not timed:
            budget = len(space) if strategy == BRUTE_FORCE else max(100, len(space) // 10)
        return strategy, min(budget or space.size, space.size)

    def _default_strategy(self, space: Space) -> str:
        if (self.budget and self.budget < space.size) or (self.prior and self.time_limit):
            return GUIDED
        if self.prior:
            message = "The whole space is swept, so the prior is not used. Give a smaller --budget."
            warnings.warn(message, stacklevel=2)
        return BRUTE_FORCE


def check_strategy(name: str | None) -> None:
    if name is not None and name not in STRATEGIES:
        raise unknown("strategy", name, STRATEGIES)


def _description(annotation: Any) -> str | None:
    if isinstance(annotation, Meta):
        return annotation.description
    return next(filter(None, map(_description, get_args(annotation))), None)
