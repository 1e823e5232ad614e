"""How to measure. A sweep, the final, calibration and a script differ only in these values."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any, Protocol

from autotune.measure.stopping import StoppingRule, UntilSteady
from autotune.measure.worker import Worker
from autotune.measure.workspace import Job
from autotune.problem.config import Config
from autotune.problem.plan import Plan
from autotune.results.records import Failure
from autotune.results.store import Measurement

TIMEOUT_FACTOR = 100


class Observer(Protocol):
    """Adds to the checks and to the measurements. It runs beside the worker that it is given."""

    def review(self, worker: Worker, config: Config, failure: Failure | None) -> Failure | None:
        """The last word on a check, given the device's."""

    def observe(self, worker: Worker, job: Job, measurement: Measurement) -> Mapping[str, Any]:
        """Further findings on a configuration that has passed, straight after its last run."""


@dataclass(frozen=True, kw_only=True)
class Method:
    """A configuration is checked, timed until ``stopping`` is satisfied, and checked again.

    ``timing`` is cold or warm, and ``check`` names the reference in the stored result. A run counts
    as endless after ``timeout_s``, if that is given. With ``bits`` the outputs get a checksum.
    """

    timing: str = "cold"
    stopping: StoppingRule = field(default_factory=UntilSteady)
    statistic: Callable[[Sequence[float]], float] = median
    check: str = ""
    warm_up_s: float = 0.0
    timeout_s: float | None = None
    least_timeout_s: float = 10.0
    observer: Observer | None = None
    bits: bool = False

    def timeout_for(self, usual_ms: float = math.inf) -> float:
        """How many seconds one run may take, where another takes ``usual_ms``."""
        scaled_s = TIMEOUT_FACTOR * usual_ms / 1000 if math.isfinite(usual_ms) else 0
        return self.timeout_s or max(self.least_timeout_s, scaled_s)


@dataclass(frozen=True)
class Task:
    """One configuration to measure. It is all that an executor on another machine is told."""

    config: Config
    plan: Plan
    method: Method
