"""A station that neither compiles nor launches, so that only the driver can limit a sweep."""

from concurrent.futures import Future
from types import SimpleNamespace
from typing import Any

from autotune.compile.compiler import Binary, CompilerInfo
from autotune.compile.pool import Compiled
from autotune.devices.cpu import describe_cpu
from autotune.measure.workspace import Verdict
from autotune.results.records import KernelResources
from autotune.sweep.cluster.station import Opened, Station

# As much to send and to store as a GPU's result has.
_VERDICT = Verdict(None, (KernelResources("kernel", 4096, 64, 0, 0, None, 0.5),))


def _nothing(*_: object) -> None:
    return None


class InstantStation(Station):
    def __init__(self, spec: str, jobs: int) -> None:
        compiled: Future[Compiled] = Future()
        compiled.set_result(Compiled(Binary(b"", {})))
        worker: Any = SimpleNamespace(
            verify=lambda *_: _VERDICT,
            time=lambda job, mode, count, timeout_s: [1.23456] * count,
            **dict.fromkeys(("assign", "ready", "ceilings", "copy_rate"), _nothing),
        )
        pool: Any = SimpleNamespace(submit=lambda _: compiled, compiled=0, cancel_waiting=_nothing)
        self._worker, self._pool, self._jobs, self._ahead = worker, pool, jobs, []

    def open(self) -> Opened:
        return Opened(describe_cpu(32), CompilerInfo("none", "", ()), self._jobs)
