"""The cards of one model. One of them, the lead, does all that a single worker would."""

import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, TypeVar, cast

from autotune.compile.compiler import CompilerInfo
from autotune.compile.pool import Compiled, CompilePool
from autotune.devices.device import DeviceInfo
from autotune.measure.worker import Worker
from autotune.problem.source import CompileUnit
from autotune.sweep.cluster.fleet import Card, Fleet
from autotune.sweep.cluster.station import CardLost

T = TypeVar("T")


class Team:
    def __init__(self, fleet: Fleet, model: Hashable) -> None:
        self.fleet = fleet
        self.model = model
        self.lead = fleet.alive(model)[0]
        self.workload: object = None
        self.worker = cast(Worker, _LeadWorker(self))
        self.pool = cast(CompilePool, _LeadPool(self))

    def alive(self) -> list[Card]:
        return self.fleet.alive(self.model)

    def members(self) -> list[Card]:
        """All that there have been, the lost ones too."""
        return [card for _, card in sorted(self.fleet.cards.items()) if card.model == self.model]

    def call(self, method: str, *arguments: Any) -> Any:
        """Ask the lead, which first gets the case's arrays if it lacks them."""
        if self.lead.workload is not self.workload:
            self.fleet.call(self.lead, "assign")
            self.lead.workload = self.workload
        return self.fleet.call(self.lead, method, *arguments)

    def on_one_card(self, work: Callable[[], T]) -> T:
        """Do ``work`` through the lead. If that is lost, another card does all of it again."""
        while True:
            self.fleet.wait_for(lambda: bool(self.alive()))
            # The card nearest to the file's scale gives times most like the stored ones.
            self.lead = min(
                self.alive(), key=lambda card: abs(math.log(card.scale)) if card.scale else math.inf
            )
            try:
                return work()
            except CardLost:
                continue


class _LeadWorker:
    """Stands for a Worker, so that ``assemble`` and the final need not know where it is."""

    def __init__(self, team: Team) -> None:
        self._team = team
        self.deadline = math.inf

    @property
    def info(self) -> DeviceInfo:
        return self._team.lead.opened.device

    def assign(self, *workload: Any) -> None:
        self._team.fleet.crew.share(workload)
        self._team.workload = object()

    def ready(self) -> None:
        self._team.call("ready")

    def __getattr__(self, method: str) -> Callable[..., Any]:
        return lambda *values, **keywords: self._team.call("on_worker", method, values, keywords)


class _Compiling:
    def __init__(self, result: Callable[[], Compiled]) -> None:
        self.result = result


class _LeadPool:
    """Stands for a CompilePool. It compiles beside the lead, and counts for the whole team."""

    def __init__(self, team: Team) -> None:
        self._team = team

    @property
    def info(self) -> CompilerInfo:
        return self._team.lead.opened.compiler

    @property
    def jobs(self) -> int:
        return max(1, sum(card.opened.jobs for card in self._team.alive()))

    @property
    def compiled(self) -> int:
        return sum(card.compiled for card in self._team.members())

    def submit(self, unit: CompileUnit) -> _Compiling:
        self._team.call("start_compiling", unit)
        return _Compiling(partial(self._team.call, "compiled", unit))

    def cancel_waiting(self) -> None:
        for card in self._team.alive():
            if card.held and not card.then:
                card.held.clear()
                self._team.fleet.send(card, lambda _: None, "forget")
