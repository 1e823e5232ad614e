"""How the driver reaches its agents, and the way for those on its own machine."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Protocol

from autotune.devices import host
from autotune.measure.gpu_executor import GpuExecutor
from autotune.problem.workload import Workload
from autotune.sweep.cluster.agent import Agent


class Order(NamedTuple):
    """A call of an agent's method. ``load`` is given what was last shared; ``close`` is the
    last order, and has no reply."""

    gpu: int
    method: str
    arguments: tuple[Any, ...] = ()


class Reply(NamedTuple):
    """A GPU's first reply is Starting, and its second the answer to ``open``."""

    gpu: int
    value: object


class Starting(NamedTuple):
    label: str


class Transport(Protocol):
    def share(self, workload: Workload) -> None:
        """Keep a case's arrays for the GPUs that will load them."""

    def exchange(self, orders: Sequence[Order], timeout_s: float) -> list[Reply]:
        """Send orders, and wait for at most this long until there is a reply."""

    def close(self) -> None: ...


class LocalTransport:
    """A thread for each GPU. They only wait: workers and compilers are processes."""

    def __init__(self, specs: Sequence[str], jobs: int | None) -> None:
        jobs = jobs or max(1, host.cores() // len(specs))
        self._replies: SimpleQueue[Reply] = SimpleQueue()
        self._workload = Workload(())
        self._agents: dict[int, tuple[Agent, ThreadPoolExecutor]] = {}
        try:
            for gpu, spec in enumerate(specs):
                self._agents[gpu] = Agent(GpuExecutor(spec, jobs)), ThreadPoolExecutor(1)
                self._replies.put(Reply(gpu, Starting(spec)))
                self._send(Order(gpu, "open"))
        except BaseException:
            self.close()
            raise

    def share(self, workload: Workload) -> None:
        self._workload = workload

    def exchange(self, orders: Sequence[Order], timeout_s: float) -> list[Reply]:
        for order in orders:
            self._send(order)
        replies = []
        with suppress(Empty):
            replies.append(self._replies.get(timeout=timeout_s))
            while True:
                replies.append(self._replies.get_nowait())
        return replies

    def close(self) -> None:
        for gpu in list(self._agents):
            self._send(Order(gpu, "close"))

    def _send(self, order: Order) -> None:
        agent, thread = self._agents[order.gpu]
        if order.method == "close":
            agent.executor.abort()
            thread.shutdown(cancel_futures=True)
            agent.executor.close()
            del self._agents[order.gpu]
            return
        arguments = (self._workload,) if order.method == "load" else order.arguments
        thread.submit(
            lambda: self._replies.put(Reply(order.gpu, agent.call(order.method, *arguments)))
        )
