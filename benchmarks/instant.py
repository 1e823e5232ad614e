"""A station that neither compiles nor launches, so that only the driver can limit a sweep."""

from concurrent.futures import Future
from types import SimpleNamespace
from typing import Any

from autotune.devices.compiler import Binary, CompilerInfo
from autotune.devices.cpu import describe_cpu
from autotune.results.records import KernelResources
from autotune.sweep.compile_pool import Compiled
from autotune.sweep.many.station import Opened, Station
from autotune.sweep.measure.bench import Verdict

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
