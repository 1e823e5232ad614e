"""The driver's side of Ray, which runs in a helper process: see ray_main.py."""

import re
import socket
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from autotune.errors import AutotuneError
from autotune.measure.gpu_executor import GpuExecutor
from autotune.problem.workload import Workload
from autotune.process import Child, ChildDied
from autotune.sweep.cluster.agent import MakeExecutor
from autotune.sweep.cluster.transport import Order, Reply

CONNECT_S = 180.0
_ADDRESS = re.compile(r"(?:ray://)?(?:\[([0-9a-fA-F:.]+)\]|([\w.-]+)):(\d{1,5})")
_CHECK = "Check the address with 'ray status', or pass --ray local."


class RayTransport:
    def __init__(
        self,
        address: str,
        specs: Sequence[str],
        jobs: int | None,
        executor: MakeExecutor = GpuExecutor,
    ) -> None:
        _check(address)
        self._child = Child("autotune.sweep.cluster.ray_main")
        try:
            self._call("connect", address, specs, jobs, executor, timeout_s=CONNECT_S)
        except TimeoutError:
            message = f"Ray at {address} did not answer within {CONNECT_S:g} s."
            raise AutotuneError(message, _CHECK) from None
        except BaseException:
            self.close()
            raise

    def share(self, workload: Workload) -> None:
        self._call("share", workload)

    def exchange(self, orders: Sequence[Order], timeout_s: float) -> list[Reply]:
        replies: list[Reply] = self._call("exchange", orders, timeout_s)
        return replies

    def close(self) -> None:
        """Ray ends the actors of a client that has gone."""
        self._child.close()

    def _call(self, method: str, *arguments: object, timeout_s: float | None = None) -> Any:
        try:
            return self._child.call(method, *arguments, timeout_s=timeout_s)
        except ChildDied as death:
            raise disconnected(str(death)) from None


def disconnected(how: str) -> AutotuneError:
    return AutotuneError(
        f"The connection to Ray has ended: {how}",
        "What was measured is stored, and the same command resumes.",
    )


def _check(address: str) -> None:
    """Ray itself would try a closed port for minutes."""
    match = _ADDRESS.fullmatch(address) if isinstance(address, str) else None
    if address not in ("local", "auto") and not (match and 0 < int(match[3]) < 2**16):
        raise AutotuneError(
            f"--ray cannot read {address!r}.",
            "Give HOST:PORT, auto for a cluster that runs on this machine, or local to start one.",
        )
    if find_spec("ray") is None:
        raise AutotuneError(
            "--ray needs Ray, which is not installed.",
            "Install the extra on every node: pip install '.[ray]' in a checkout.",
        )
    if match:
        try:
            socket.create_connection((match[1] or match[2], int(match[3])), timeout=10).close()
        except (OSError, UnicodeError) as error:
            raise AutotuneError(f"No Ray cluster answers at {address}: {error}.", _CHECK) from None
