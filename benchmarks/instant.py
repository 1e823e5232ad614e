"""An executor that neither compiles nor launches, so that only the driver can limit a sweep."""

from concurrent.futures import Future
from types import SimpleNamespace
from typing import Any

from autotune.compile.compiler import Binary, CompilerInfo
from autotune.compile.pool import Compiled
from autotune.devices.cpu import describe_cpu
from autotune.measure.gpu_executor import GpuExecutor
from autotune.measure.workspace import Verdict
from autotune.results.records import KernelResources

# As much to send and to store as a GPU's result has.
_VERDICT = Verdict(None, (KernelResources("kernel", 4096, 64, 0, 0, None, 0.5),))
_AHEAD_PER_JOB = 8


def _nothing(*_: object) -> None:
    return None


class InstantExecutor(GpuExecutor):
    """The real queue and measuring loop, with a worker and compilers that answer at once."""

    def __init__(self, spec: str, jobs: int) -> None:
        compiled: Future[Compiled] = Future()
        compiled.set_result(Compiled(Binary(b"", {})))
        worker: Any = SimpleNamespace(
            info=describe_cpu(32),
            verify=lambda *_: _VERDICT,
            time=lambda job, timing, count, *_: [1.23456] * count,
            **dict.fromkeys(("load", "ready", "abort", "close"), _nothing),
        )
        pool: Any = SimpleNamespace(
            info=CompilerInfo("none", "", ()),
            look_ahead=_AHEAD_PER_JOB * jobs,
            compiled=0,
            submit=lambda _: compiled,
            **dict.fromkeys(("cancel_waiting", "close"), _nothing),
        )
        self.worker, self._pool, self.jobs, self._queue = worker, pool, jobs, []

    ceilings = copy_rate = _nothing
