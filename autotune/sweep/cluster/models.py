"""A sweep for each model among a crew's cards, one after another."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec

from autotune.errors import AutotuneError
from autotune.frontends.tune import Search, assemble, case_on, conclude, run_search
from autotune.problem.case import Case
from autotune.problem.definition import Problem
from autotune.problem.plan import Planner
from autotune.sweep.cluster.calibration import Calibrator
from autotune.sweep.cluster.choice import open_crew, specs_of
from autotune.sweep.cluster.dispatch import Dispatcher
from autotune.sweep.cluster.fleet import Fleet
from autotune.sweep.cluster.shard import Shard
from autotune.sweep.cluster.station import Station
from autotune.sweep.cluster.team import Team
from autotune.sweep.evaluator import Rig
from autotune.sweep.outcome import CardShare, Sweep


@dataclass(frozen=True, kw_only=True)
class Campaign:
    """What ``tune`` was asked for. ``request`` makes the case, once a device's limits are known."""

    problem: Problem
    request: Callable[..., Case]
    device: str
    ray: str | None
    shard: Shard | None
    folder: Path
    timing: str
    jobs: int | None
    kernel_timeout_s: float | None
    search: Search


def sweep_models(campaign: Campaign, started: float, station: type[Station] = Station) -> Sweep:
    """The first model's sweep, which holds the others. One model's trouble stops no other."""
    specs = specs_of(campaign.device, on_ray=campaign.ray is not None)
    from autotune.search import strategies

    strategies.check_strategy(campaign.search.strategy)
    sweeps: list[Sweep] = []
    troubles: list[tuple[str, AutotuneError]] = []
    with closing(open_crew(specs, campaign.ray, campaign.jobs, station)) as crew:
        fleet = Fleet(crew, {spec.partition(":")[0] for spec in specs})
        fleet.muster()
        done = set()
        while cards := [card for card in fleet.alive() if card.model not in done]:
            team = Team(fleet, cards[0].model)
            done.add(team.model)
            try:
                sweeps.append(_sweep_model(campaign, team, started))
            except AutotuneError as error:
                troubles.append((team.worker.info.name, error))
            for card in team.alive():
                fleet.dismiss(card)
            started = time.monotonic()
    if len(done) > 1 and troubles:
        causes = [f"On {name}: {error.cause}" for name, error in troubles]
        stored = [f"The sweep on {s.device.name} is complete, in {s.cache}." for s in sweeps]
        raise AutotuneError("\n".join(causes), "\n".join([troubles[0][1].remedy, *stored]).strip())
    if troubles:
        raise troubles[0][1]
    if not sweeps:
        raise AutotuneError("Every card was lost as the sweep began.", "Try again.")
    return replace(sweeps[0], others=tuple(sweeps[1:]))


def _sweep_model(campaign: Campaign, team: Team, started: float) -> Sweep:
    shard = campaign.shard
    folder = shard.folder(campaign.folder) if shard else campaign.folder
    case = case_on(team.worker, campaign.device, campaign.problem, campaign.request)
    planner = Planner(campaign.problem, case)

    def assembled() -> tuple[ExitStack, Rig]:
        with ExitStack() as attempt:
            options = campaign.timing, campaign.jobs, campaign.kernel_timeout_s
            rig = assemble(attempt, planner, team.worker, folder, *options, pool=team.pool)
            return attempt.pop_all(), rig

    stack, whole = team.on_one_card(assembled)
    with stack:
        rig = replace(whole, space=shard.part_of(whole.space)) if shard else whole
        if shard:
            _amend_header(rig, shard=(shard.number, shard.count))
        dispatcher = partial(Dispatcher, team, Calibrator(team, whole))
        search = replace(campaign.search, cards=max(1, len(team.alive())))
        sweep = run_search(rig, search, started, dispatcher, partial(_finish, team))
    shares = (CardShare(card.name, card.measured, card.scale) for card in team.members())
    return replace(sweep, cards=tuple(shares))


def _finish(team: Team, rig: Rig, anything_new: bool) -> None:
    team.on_one_card(lambda: conclude(rig, anything_new))
    assert rig.store.provenance
    lead = team.worker.info
    device = msgspec.structs.replace(
        rig.store.provenance.device, uuid=lead.uuid, driver=lead.driver
    )
    _amend_header(rig, device=device)


def _amend_header(rig: Rig, **facts: object) -> None:
    assert rig.store.provenance
    rig.store.provenance = msgspec.structs.replace(rig.store.provenance, **facts)
