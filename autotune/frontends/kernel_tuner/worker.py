"""The driver's side of a script's worker."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import cloudpickle
from numpy.typing import NDArray

from autotune.compile.compiler import Binary
from autotune.errors import AutotuneError
from autotune.measure.worker import Worker
from autotune.measure.workspace import Job
from autotune.problem.config import Config
from autotune.process import Child
from autotune.results.records import Failure

# Observers may take long by design, and so may a copy of all the arrays.
_PATIENCE_S = 600.0


class ScriptWorker(Worker):
    module = "autotune.frontends.kernel_tuner.worker_main"
    _enlistment: tuple[object, ...] = ()

    def enlist(self, support: Binary, *contents: object) -> bool:
        """Send the observers. True if one of them takes over the check of the output."""
        try:
            parcel = cloudpickle.dumps(contents)
        except Exception as error:
            raise AutotuneError(
                f"An observer cannot be sent to the process that holds the device: {error}.",
                "List a function that makes it, such as observers=[lambda _: MyObserver()].",
            ) from None
        self._enlistment = (support, parcel, [path for path in sys.path if path] + ["."])
        return bool(self._set_up("enlist", *self._enlistment))

    def ready(self) -> Child:
        """A new process gets new observers."""
        replaced = self._child is None
        child = super().ready()
        if replaced and self._enlistment:
            self._set_up("enlist", *self._enlistment)
        return child

    def fetch(self, names: Sequence[str]) -> list[NDArray[Any]] | Failure:
        answer: list[NDArray[Any]] | Failure = self._guarded(
            _PATIENCE_S, "fetch", names, retry=False
        )
        return answer

    def show(self, output: list[Any]) -> Failure | None:
        answer: Failure | None = self._guarded(_PATIENCE_S, "show", output)
        return answer

    def observe(
        self, job: Job, config: Config, timed: Mapping[str, Any]
    ) -> tuple[dict[str, Any], str] | Failure:
        answer: tuple[dict[str, Any], str] | Failure = self._guarded(
            _PATIENCE_S, "observe", job, config, timed
        )
        return answer
