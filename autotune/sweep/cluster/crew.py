"""How the driver reaches its stations, and the way for those on its own machine."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple, Protocol

from autotune.devices import host
from autotune.sweep.cluster.station import Station


class Order(NamedTuple):
    """A call of a station's method. ``assign`` is given what was last shared; ``close`` is the
    last order, and has no reply."""

    card: int
    method: str
    arguments: tuple[Any, ...] = ()


class Reply(NamedTuple):
    """A card's first reply is Starting, and its second the answer to ``open``."""

    card: int
    value: object


class Starting(NamedTuple):
    label: str


class Crew(Protocol):
    def share(self, workload: tuple[Any, ...]) -> None:
        """Keep a case's arrays for the cards that will be assigned them."""

    def exchange(self, orders: Sequence[Order], timeout_s: float) -> list[Reply]:
        """Send orders, and wait for at most this long until there is a reply."""

    def close(self) -> None: ...


class LocalCrew:
    """A thread for each card. They only wait: workers and compilers are processes."""

    def __init__(
        self, specs: Sequence[str], jobs: int | None, station: type[Station] = Station
    ) -> None:
        jobs = jobs or max(1, host.cores() // len(specs))
        self._replies: SimpleQueue[Reply] = SimpleQueue()
        self._workload: tuple[Any, ...] = ()
        self._stations: dict[int, tuple[Station, ThreadPoolExecutor]] = {}
        try:
            for card, spec in enumerate(specs):
                self._stations[card] = station(spec, jobs), ThreadPoolExecutor(1)
                self._replies.put(Reply(card, Starting(spec)))
                self._send(Order(card, "open"))
        except BaseException:
            self.close()
            raise

    def share(self, workload: tuple[Any, ...]) -> None:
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
        for card in list(self._stations):
            self._send(Order(card, "close"))

    def _send(self, order: Order) -> None:
        station, thread = self._stations[order.card]
        if order.method == "close":
            station.abort()
            thread.shutdown(cancel_futures=True)
            station.close()
            del self._stations[order.card]
            return
        arguments = (self._workload,) if order.method == "assign" else order.arguments
        thread.submit(
            lambda: self._replies.put(Reply(order.card, station.call(order.method, *arguments)))
        )
