"""A T1 file's Search, Budget and Device: defaults for the options of ``tune``."""

import math
import warnings
from dataclasses import dataclass

from autotune.errors import AutotuneError, unknown
from autotune.frontends.t1.document import Budget, DeviceRequest, Document, Search
from autotune.problem.definition import Problem
from autotune.problem.planner import Planner
from autotune.search.options import GUIDED

_KTT_SEARCHERS = {"Deterministic": "brute_force", "Random": "random_sample"}
_KTT_ALONE = ("MCMC", "ProfileBased")
_BUDGETS = ("ConfigurationCount", "ConfigurationFraction", "TuningDuration")
_BUDGET_ATTRIBUTES = {"max_fevals": "ConfigurationCount", "time_limit": "TuningDuration"}


@dataclass(frozen=True)
class SearchDefaults:
    """``limits`` has the tightest value for each type of budget."""

    search: Search | None
    limits: dict[str, float]
    device: DeviceRequest


@dataclass(frozen=True, kw_only=True)
class T1Problem(Problem):
    search_defaults: SearchDefaults


def search_defaults_of(document: Document) -> SearchDefaults:
    budgets = [*document.budget] if isinstance(document.budget, list) else [document.budget]
    for attribute in document.search.attributes if document.search else ():
        if kind := _BUDGET_ATTRIBUTES.get(attribute.name):
            try:
                budgets.append(Budget(type=kind, budget_value=float(attribute.value)))
            except (TypeError, ValueError, OverflowError):
                raise AutotuneError(f"The attribute {attribute.name} must be a number.") from None
    limits: dict[str, float] = {}
    for budget in budgets:
        kind, value = budget.type, budget.budget_value
        if kind not in _BUDGETS:
            raise unknown("Type of Budget", kind, _BUDGETS)
        sound, wanted = {
            "ConfigurationCount": (value % 1 == 0, "a whole number of 1 or more"),
            "ConfigurationFraction": (value <= 1, "above 0, and 1 at most"),
            "TuningDuration": (value < math.inf, "a positive number of seconds"),
        }[kind]
        if not (sound and value > 0):
            raise AutotuneError(f"The Budget's {kind} is {value:g}, but must be {wanted}.")
        limits[kind] = min(value, limits.get(kind, value))
    return SearchDefaults(document.search, limits, document.kernel_specification.device)


def search_options(
    problem: Problem, spec: str, strategy: str | None, budget: int | None, time_limit: float | None
) -> tuple[str | None, int | None, float | None]:
    """The strategy, budget and time limit of a sweep: the caller's, or else the T1 file's.

    What cannot be granted is refused here, since the caller's own choice would have settled it.
    """
    if not isinstance(problem, T1Problem):
        return strategy, budget, time_limit
    asked = problem.search_defaults
    if spec == "auto" and asked.device != DeviceRequest():
        device = asked.device
        named = device.name or f"number {device.device_id} of platform {device.platform_id}"
        raise AutotuneError(
            f"The T1 file asks for the Device {named}, and devices are not chosen in that way.",
            "Choose one with --device; 'autotune devices' lists them.",
        )
    if strategy is None and asked.search:
        strategy = _strategy(asked.search)
    if budget is None and time_limit is None:
        counts = [int(asked.limits.get("ConfigurationCount", 0))]
        if fraction := asked.limits.get("ConfigurationFraction"):
            size = Planner(problem, problem.case()).space.size
            counts.append(math.ceil(round(fraction * size, 6)) or 1)
        budget = min(filter(None, counts), default=None)
        time_limit = asked.limits.get("TuningDuration")
    return strategy, budget, time_limit


def _strategy(search: Search) -> str:
    remedy = "Choose a --strategy, which takes the place of the file's Search."
    if search.name in _KTT_ALONE:
        message = f"The T1 file's Search, {search.name}, is KTT's alone: {GUIDED} takes its place."
        warnings.warn(message, stacklevel=2)
        return GUIDED
    if names := [a.name for a in search.attributes if a.name not in _BUDGET_ATTRIBUTES]:
        raise AutotuneError(
            f"These Attributes of the T1 file's Search are not supported: {', '.join(names)}.",
            remedy,
        )
    return _KTT_SEARCHERS.get(search.name, search.name)
