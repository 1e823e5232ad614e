"""Dealing configurations out to a team's cards, and taking back those of a card that is lost."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import msgspec

from autotune.measure.worker import OutOfTime
from autotune.problem.config import config_key
from autotune.results.store import Measurement, rounded
from autotune.sweep.cluster.calibration import Calibrator
from autotune.sweep.cluster.fleet import TICK_S, Card
from autotune.sweep.cluster.station import Batch, Report
from autotune.sweep.cluster.team import Team
from autotune.sweep.evaluator import Evaluator, Point, Rig

# A card holds enough to keep its compilers busy, and to fill a slice when nothing needs compiling.
HELD_A_JOB = 8
LEAST_HELD = 32


class Dispatcher(Evaluator):
    def __init__(
        self,
        team: Team,
        calibrator: Calibrator,
        rig: Rig,
        retry_failed: bool,
        on_change: Callable[[], None],
    ) -> None:
        super().__init__(rig, retry_failed, on_change)
        self._team = team
        self._calibrator = calibrator
        self._arrived: deque[Measurement] = deque()

    def _measured(self, points: Sequence[Point]) -> Iterator[Measurement]:
        """Each exactly once: a card that is given up is never heard again."""
        team, waiting, missing = self._team, deque(points), len(points)
        while missing:
            for card in team.members():
                if card.gone:
                    lost = [tuple(task.config.values()) for task in card.held.values()]
                    waiting.extendleft(reversed(lost))
                    card.held.clear()
            left_s = self._rig.worker.deadline - time.monotonic()
            if left_s > 0:
                team.fleet.wait_for(lambda: bool(team.alive()))
                self._calibrator.enlist()
                self._deal(waiting, missing, left_s)
            elif not any(card.then and card.held for card in team.alive()):
                raise OutOfTime
            team.fleet.pump(min(left_s, TICK_S) if left_s > 0 else TICK_S)
            self._on_change()
            while self._arrived:
                missing -= 1
                yield self._arrived.popleft()

    def _deal(self, waiting: deque[Point], missing: int, left_s: float) -> None:
        """No card gets more than its share of what is left, so that all end together."""
        cards = [card for card in self._team.alive() if card.scale]
        for card in cards:
            if card.then:
                continue
            assert card.scale
            room = min(max(LEAST_HELD, HELD_A_JOB * card.opened.jobs), -(-missing // len(cards)))
            count = min(room - len(card.held), len(waiting))
            tasks = [self._task(waiting.popleft()) for _ in range(count)]
            card.held.update((config_key(task.config.values()), task) for task in tasks)
            if card.held:
                best_ms = self.best_ms / card.scale
                batch = Batch(tasks, best_ms, self._rig.timeout_s(best_ms), left_s)
                self._team.fleet.send(card, partial(self._receive, card), "advance", batch)

    def _receive(self, card: Card, report: Report) -> None:
        card.compiled = report.compiled
        if report.cut_short:
            self._name_the_cut(report.cut_short)
        for measurement in report.measurements:
            task = card.held.pop(config_key(measurement.config.values()))
            card.measured += not task.earlier
            self._arrived.append(measurement if task.earlier else _scaled(measurement, card))


def _scaled(measurement: Measurement, card: Card) -> Measurement:
    assert card.scale
    scale = card.scale if measurement.time_ms else 1.0
    return replace(
        measurement,
        notes=msgspec.structs.replace(measurement.notes, card=card.name, scale=scale),
        time_ms=measurement.time_ms and rounded([measurement.time_ms * scale])[0],
        samples_ms=rounded([sample * scale for sample in measurement.samples_ms]),
    )
