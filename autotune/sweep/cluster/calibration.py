"""Putting cards of one model on one scale, by timing the same configuration on each.

A card's times are multiplied by the file's time for that configuration over its own. That is exact
only for kernels that the same thing binds, which is why the final is held on one card.
"""

import math
import warnings
from collections.abc import Iterator
from functools import partial

import msgspec

from autotune.errors import AutotuneError
from autotune.problem.config import Config, config_key
from autotune.problem.plan import Plan
from autotune.results.records import Calibration, Failure
from autotune.results.store import rounded
from autotune.sweep.cluster.fleet import Card
from autotune.sweep.cluster.team import Team
from autotune.sweep.evaluator import Rig

SUSPECT_FACTOR = 1.25
_SPARES = 8


class Calibrator:
    """``rig`` has the whole space, so that all shards choose the same configuration."""

    def __init__(self, team: Team, rig: Rig) -> None:
        self._team = team
        self._rig = rig
        self._common = team.on_one_card(self._choose)
        team.fleet.linger(self.enlist)

    def enlist(self) -> bool:
        """Bring each new card a step nearer to work. The answer is whether any is still new."""
        team = self._team
        new = [card for card in team.alive() if card.scale is None]
        for card in new:
            if card.then:
                continue
            if card.workload is not team.workload:
                card.workload = team.workload
                team.fleet.send(card, lambda _: None, "assign")
            elif self._common is None:
                card.scale = 1.0
            else:
                plan, time_ms = self._common
                then = partial(self._rate, card, time_ms)
                timeout_s = self._rig.timeout_s(time_ms)
                team.fleet.send(card, then, "calibrate", plan, self._rig.timing, timeout_s)
        return any(card.scale is None for card in new)

    def _choose(self) -> tuple[Plan, float] | None:
        """The first candidate that runs on the lead, and the time that all are scaled to."""
        rig = self._rig
        for config, stored_ms in self._candidates():
            plan = rig.planner.plan(config)
            timeout_s = rig.timeout_s(stored_ms or math.inf)
            own_ms = self._team.call("calibrate", plan, rig.timing, timeout_s)
            if isinstance(own_ms, Failure):
                continue
            time_ms = stored_ms or rounded([own_ms])[0]
            self._rate(self._team.lead, time_ms, own_ms)
            assert rig.store.provenance
            calibration = Calibration(config_key(config.values()), plan.digest, time_ms)
            rig.store.provenance = msgspec.structs.replace(
                rig.store.provenance, calibration=calibration
            )
            rig.store.save()
            return plan, time_ms
        warnings.warn(
            "The cards are not calibrated: the default and every other configuration tried fail.",
            stacklevel=2,
        )
        return None

    def _candidates(self) -> Iterator[tuple[Config, float | None]]:
        """Those that the file has a time for come first, for they tie new results to old ones."""
        rig, space = self._rig, self._rig.space
        assert rig.store.provenance
        if earlier := rig.store.provenance.calibration:
            for point in space.points:
                if config_key(point) == earlier.key:
                    if rig.planner.plan(space.config(point)).digest == earlier.plan:
                        yield space.config(point), earlier.time_ms
                    break
        stored = [m for m in rig.candidates() if not m.notes.foreign]
        stored.sort(key=lambda m: m.config != space.default)
        yield from ((m.config, m.time_ms) for m in stored[:_SPARES])
        yield space.default, None
        for point in space.points[:: -(-len(space.points) // _SPARES)]:
            if space.config(point) != space.default:
                yield space.config(point), None

    def _rate(self, card: Card, time_ms: float, own_ms: float | Failure) -> None:
        if isinstance(own_ms, Failure):
            cause = f"it fails what another card passed ({own_ms.kind}: {own_ms.message})."
            self._team.fleet.dismiss(card, AutotuneError(cause))
            return
        card.scale = float(f"{time_ms / own_ms:.5g}")
        if max(card.scale, 1 / card.scale) > SUSPECT_FACTOR and not card.opened.device.emulated:
            warnings.warn(
                f"{card.label} takes {own_ms / time_ms:.2f} times as long as the card that set the "
                "scale. Is one of them throttled, or shared with another job?",
                stacklevel=2,
            )
