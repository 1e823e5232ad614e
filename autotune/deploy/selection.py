"""Choosing: the nearest device first, then the nearest size, then the most portable."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import get_args

from autotune.deploy.choice import Choice, Match, NothingFits, Support
from autotune.deploy.explanation import CAVEATS, explain, notes_on, why_nothing
from autotune.deploy.index import Query, ResultIndex
from autotune.deploy.legality import Rules, rules_for
from autotune.deploy.summary import EXACT, Point, SweepSummary
from autotune.deploy.targets import TargetDevice, abbreviates, model_of
from autotune.deploy.wrong_answers import WrongAnswer
from autotune.errors import AutotuneError
from autotune.problem.config import Config, Value, describe
from autotune.results.index import Size, distance, nearness
from autotune.results.naming import printable
from autotune.results.records import Provenance

MATCHES: tuple[Match, ...] = get_args(Match)
# Devices are compared with each other only at sizes within this factor.
ALIKE = 2.0
# What is assumed of an untried configuration where a device has only its winner to go by.
UNTRIED = 0.5


@dataclass(frozen=True)
class _Panel:
    """One sweep for each of some devices, at or near one measured size."""

    match: Match
    sweeps: tuple[SweepSummary, ...]


def choose(
    index: ResultIndex,
    targets: Sequence[TargetDevice],
    query: Query,
    *,
    elsewhere: bool = False,
    only: Callable[[Config], bool] = lambda _: True,
) -> Choice:
    """One configuration that is legal on all the targets, among those that ``only`` takes.

    One that has given a wrong answer serves just where it was found right. With ``elsewhere`` the
    choice is to serve other sizes and devices too, so then it never does.
    """
    if len({target.emulated for target in targets}) > 1:
        raise AutotuneError("The CPU emulator and a GPU cannot share a choice.", "Ask for each.")
    stale, wrong_answers = index.staleness.of, index.wrong_answers
    rules = [rules_for(index, query, limits) for t in targets for limits in t.limits]
    room = min(limits.max_shared_bytes for t in targets for limits in t.limits)
    fitting = [
        e
        for e in index.sweeps
        if e.device.emulated == targets[0].emulated
        and e.serves(query.precision, query.layout)
        and e.size.get(EXACT) == query.size.get(EXACT)
    ]
    here = [[e for e in measured_on(t, fitting) if e.size == query.size] for t in targets]
    failed_here = [e for sweeps in here for e in sweeps if e.failed and not stale(e)]
    avoided: list[WrongAnswer] = []

    def right_here(config: Config) -> bool:
        return not elsewhere and all(
            any(wrong_answers.verified(e, config) and not index.other_files(e) for e in sweeps)
            for sweeps in here
        )

    def legal(
        config: Config, sweeps: Sequence[SweepSummary] = (), trust_edits: bool = False
    ) -> dict[str, Value] | None:
        if any(e.shared_bytes.get(e.point(config), 0) > room for e in sweeps):
            return None
        if not only(config) or not (admitted := _admitted(rules, config)):
            return None
        wrong = wrong_answers.of(admitted, query.precision, query.layout)
        if wrong and not (trust_edits and wrong.edited) and not right_here(admitted):
            avoided.append(wrong)
            return None
        return None if any(e.point(config) in e.failed for e in failed_here) else admitted

    def chosen(
        config: dict[str, Value], match: Match, support: tuple[Support, ...], explanation: str
    ) -> Choice:
        notes = notes_on(index, fitting, support, config, avoided)
        checks = {each.checked_against for each in support}
        shares = [each.efficiency for each in support if each.efficiency]
        return Choice(
            problem=index.name,
            size=dict(query.size),
            precision=query.precision,
            layout=query.layout,
            config=config,
            match=match,
            efficiency=statistics.harmonic_mean(shares) if shares else None,
            stale=any(each.stale for each in support),
            checked_against=next((c for c in ("default", None, "reference") if c in checks), None),
            explanation=" ".join([explanation, *(note for note in notes if note in CAVEATS)]),
            evidence=support,
            notes=tuple(notes),
        )

    def measured(trust_edits: bool = False) -> Choice | None:
        ladders = [list(_panels(target, fitting, query.size, index)) for target in targets]
        for step in range(max(map(len, ladders))):
            panels = [ladder[min(step, len(ladder) - 1)] for ladder in ladders]
            sweeps = tuple(dict.fromkeys(sweep for panel in panels for sweep in panel.sweeps))
            current = [sweep for sweep in sweeps if not stale(sweep)]
            for names, point in _ranking(sweeps):
                found = dict(zip(names, point, strict=True))
                if config := legal(found, sweeps, trust_edits and len(current) == len(sweeps)):
                    ran = (e for e in current if e.point(found) in e.efficiency)
                    if any(index.staleness.changed(e, e.point(found)) for e in ran):
                        return measured(trust_edits)  # That sweep now counts as stale.
                    match = max((panel.match for panel in panels), key=MATCHES.index)
                    support = tuple(_support(found, sweep, stale(sweep)) for sweep in sweeps)
                    return chosen(config, match, support, explain(targets, match, query, support))
        return None

    if choice := measured():
        return choice
    reason = why_nothing(targets[0].emulated, query, index, fitting)
    explanation = f"The default of {printable(index.name)}, of unknown efficiency: {reason}."
    for default in (default for each in rules for default in each.defaults()):
        if config := legal(default):
            return chosen(config, "default", (), explanation)
    # An early bug may have spoilt every configuration. Those that today's code passes then serve.
    if avoided and (choice := measured(trust_edits=True)):
        return choice
    names = ", ".join(target.label for target in targets)
    raise NothingFits(
        f"No configuration of {index.name} is known to run on {names}"
        f"{' at ' * bool(query.size)}{describe(query.size)}: "
        f"{reason}, and no default fits." + "".join(f" {wrong}" for wrong in avoided[-1:]),
        "Tune it there" + ("." if index.problem else ", or give the problem with --problem."),
    )


def _admitted(rules: Sequence[Rules], config: Config) -> dict[str, Value] | None:
    admitted = rules[0].admit(config)
    return admitted if admitted and all(each.admit(admitted) for each in rules[1:]) else None


def measured_on(target: TargetDevice, fitting: Sequence[SweepSummary]) -> list[SweepSummary]:
    """The sweeps of a device.

    A name that opens with its vendor is never taken as an abbreviation.
    """
    if target.emulated:
        warp_size = target.limits[0].warp_size
        return [e for e in fitting if e.device.limits[0].warp_size == warp_size]
    named = [
        e
        for e in fitting
        if target.name and len({target.architecture, e.device.architecture} - {""}) < 2
    ]
    same = [e for e in named if model_of(e.device.name) == model_of(target.name)]
    if same or target.name.upper().startswith(("NVIDIA", "AMD", "TESLA")):
        return same
    return [e for e in named if abbreviates(target.name, e.device.name)]


def _panels(
    target: TargetDevice, fitting: Sequence[SweepSummary], size: Size, index: ResultIndex
) -> Iterator[_Panel]:
    """Groups of sweeps to choose from, in order: current, of unknown age, and then stale.

    Sizes that were measured on the given input files come before nearer ones that were not.
    """
    pools: dict[Match, list[SweepSummary]] = {
        "device": measured_on(target, fitting),
        "architecture": [e for e in fitting if e.device.architecture == target.architecture != ""],
        "vendor": [e for e in fitting if e.device.vendor == target.vendor != ""],
        "portable": list(fitting),
    }

    def preference(e: SweepSummary) -> tuple[object, ...]:
        doubts = (index.other_files(e), e.checked_against == "default", e.timing == "warm")
        return (*doubts, e.fitness, -len(e.efficiency), e.file)

    def age(e: SweepSummary) -> int:
        return 2 if index.staleness.of(e) else int(e.unplanned and bool(index.problem))

    for wanted, (match, pool) in product(range(3), pools.items()):
        usable = [e for e in pool if e.efficiency and age(e) == wanted]
        anchors = {tuple(e.size.values()): e.size for e in usable}.values()
        own = [e.size for e in usable if not index.other_files(e)]
        for anchor in sorted(anchors, key=lambda at: (at not in own, nearness(at, size))):
            sweeps: dict[frozenset[str], SweepSummary] = {}
            for e in sorted(usable, key=lambda e: (nearness(e.size, anchor), preference(e))):
                if distance(anchor, e.size) <= ALIKE:
                    sweeps.setdefault(model_of(e.device.name), e)
            order = sorted(sweeps.values(), key=lambda e: (e.size != anchor, e.device.name))
            yield _Panel(match, tuple(order))


@lru_cache(maxsize=32)
def _ranking(sweeps: tuple[SweepSummary, ...]) -> list[tuple[tuple[str, ...], Point]]:
    """Rank configurations by the fewest devices they fail on, and then by harmonic mean.

    Where a device has not tried a configuration, its median stands in. Otherwise the default,
    which may be all that two partial sweeps share, would always win.
    """
    candidates = list(dict.fromkeys((e.names, point) for e in sweeps for point in e.efficiency))
    if len(sweeps) == 1:
        return candidates
    medians = [
        statistics.median(e.efficiency.values()) if len(e.efficiency) > 1 else UNTRIED
        for e in sweeps
    ]

    def cost(candidate: tuple[tuple[str, ...], Point]) -> tuple[int, float]:
        names, point = candidate
        known = [_efficiency(point if e.names == names else (), e) for e in sweeps]
        shares = [m if share is None else share for share, m in zip(known, medians, strict=True)]
        return shares.count(0), sum(1 / share for share in shares if share)

    return sorted(candidates, key=cost)


def _efficiency(point: Point, sweep: SweepSummary) -> float | None:
    return sweep.efficiency.get(point, 0.0 if point in sweep.failed or sweep.exhaustive else None)


def _support(config: Config, sweep: SweepSummary, stale: bool) -> Support:
    share = _efficiency(sweep.point(config), sweep)
    timed = share and sweep.time_ms and sweep.time_ms == sweep.fitness
    return Support(
        device=sweep.device.name or sweep.device.label,
        architecture=sweep.device.architecture,
        size=dict(sweep.size),
        efficiency=share,
        time_ms=sweep.fitness / share if timed and share else None,
        timing=sweep.timing,
        configurations_measured=sweep.measured,
        space_size=sweep.space_size,
        file=sweep.file,
        source_hash=sweep.source_hash,
        toolchain=_toolchain(sweep.provenance) if sweep.provenance else "",
        stale=stale,
        checked_against=sweep.checked_against,
    )


def _toolchain(facts: Provenance) -> str:
    driver = f", driver {facts.device.driver}" if facts.device.driver else ""
    return f"{facts.compiler.name} {facts.compiler.version}{driver}"
