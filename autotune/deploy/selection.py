"""Choosing: the nearest device first, then the nearest size, then the most portable."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import get_args

from autotune.deploy.choice import Choice, Match, NothingFits, Support
from autotune.deploy.evidence import Evidence, Point
from autotune.deploy.explanation import explain, why_nothing
from autotune.deploy.legality import Rules, rules_for
from autotune.deploy.library import Library, Question
from autotune.deploy.sizes import EXACT, Size, distance, nearness
from autotune.deploy.targets import Target, abbreviates, model_of
from autotune.errors import AutotuneError
from autotune.problem.config import Config, Value, describe
from autotune.results.naming import printable

MATCHES: tuple[Match, ...] = get_args(Match)
# Devices are compared with each other only at sizes within this factor.
ALIKE = 2.0
# What is assumed of an untried configuration where a device has only its winner to go by.
UNTRIED = 0.5

_OTHER_FILES = "The results were measured with other input files than those in use."


@dataclass(frozen=True)
class _Panel:
    """One sweep for each of some devices, at or near one measured size."""

    match: Match
    sweeps: tuple[Evidence, ...]


def choose(library: Library, targets: Sequence[Target], question: Question) -> Choice:
    """One configuration that is legal on all the targets."""
    if len({target.emulated for target in targets}) > 1:
        raise AutotuneError("The CPU emulator and a GPU cannot share a choice.", "Ask for each.")
    rules = [rules_for(library, question, limits) for t in targets for limits in t.limits]
    fitting = [e for e in library.evidence if _fits(e, question, targets[0].emulated)]
    own = [e for target in targets for e in measured_on(target, fitting)]
    failed_here = [e for e in own if not e.stale and e.size == question.size]

    def legal(config: Config, sweeps: Sequence[Evidence] = ()) -> dict[str, Value] | None:
        room = min(limits.max_shared_bytes for t in targets for limits in t.limits)
        if any(_point(config, e) in e.failed for e in failed_here):
            return None
        if any(e.shared_bytes.get(_point(config, e), 0) > room for e in sweeps):
            return None
        return _admitted(rules, config)

    ladders = [list(_panels(target, fitting, question.size, library)) for target in targets]
    for step in range(max(map(len, ladders))):
        panels = [ladder[min(step, len(ladder) - 1)] for ladder in ladders]
        sweeps = tuple(dict.fromkeys(sweep for panel in panels for sweep in panel.sweeps))
        for measured in _ranked(sweeps):
            if config := legal(measured, sweeps):
                match = max((panel.match for panel in panels), key=MATCHES.index)
                support = tuple(_support(measured, sweep) for sweep in sweeps)
                explanation = explain(targets, match, question, support)
                return _choice(library, question, fitting, config, match, support, explanation)
    reason = why_nothing(targets[0].emulated, question, library, fitting)
    explanation = f"The default of {printable(library.name)}, of unknown efficiency: {reason}."
    for default in (default for each in rules for default in each.defaults()):
        if config := legal(default):
            return _choice(library, question, fitting, config, "default", (), explanation)
    names = ", ".join(target.label for target in targets)
    raise NothingFits(
        f"No configuration of {library.name} is known to run on {names}"
        f"{' at ' * bool(question.size)}{describe(question.size)}: "
        f"{reason}, and no default fits.",
        "Tune it there" + ("." if library.problem else ", or give the problem with --problem."),
    )


def _admitted(rules: Sequence[Rules], config: Config) -> dict[str, Value] | None:
    admitted = rules[0].admit(config)
    return admitted if admitted and all(each.admit(admitted) for each in rules[1:]) else None


def _fits(evidence: Evidence, question: Question, emulated: bool) -> bool:
    case = (question.precision, question.layout)
    return (
        evidence.device.emulated == emulated
        and (evidence.foreign or (evidence.precision, evidence.layout) == case)
        and evidence.size.get(EXACT) == question.size.get(EXACT)
    )


def measured_on(target: Target, fitting: Sequence[Evidence]) -> list[Evidence]:
    """A name that opens with its vendor is the driver's, and so is not short for another."""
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
    target: Target, fitting: Sequence[Evidence], size: Size, library: Library
) -> Iterator[_Panel]:
    """Where to look, in order. Stale results come after all others.

    Sizes that were measured on the given input files come before nearer ones that were not.
    """
    pools: dict[Match, list[Evidence]] = {
        "device": measured_on(target, fitting),
        "architecture": [e for e in fitting if e.device.architecture == target.architecture != ""],
        "vendor": [e for e in fitting if e.device.vendor == target.vendor != ""],
        "portable": list(fitting),
    }

    def preference(e: Evidence) -> tuple[object, ...]:
        other = library.other_files(e)
        return (other, e.timing == "warm", e.fitness, -len(e.efficiency), e.file)

    for stale, (match, pool) in product((False, True), pools.items()):
        usable = [e for e in pool if e.stale == stale and e.efficiency]
        anchors = {tuple(e.size.values()): e.size for e in usable}.values()
        own = [e.size for e in usable if not library.other_files(e)]
        for anchor in sorted(anchors, key=lambda at: (at not in own, nearness(at, size))):
            sweeps: dict[frozenset[str], Evidence] = {}
            for e in sorted(usable, key=lambda e: (nearness(e.size, anchor), preference(e))):
                if distance(anchor, e.size) <= ALIKE:
                    sweeps.setdefault(model_of(e.device.name), e)
            order = sorted(sweeps.values(), key=lambda e: (e.size != anchor, e.device.name))
            yield _Panel(match, tuple(order))


def _ranked(sweeps: tuple[Evidence, ...]) -> Iterator[Config]:
    return (dict(zip(names, point, strict=True)) for names, point in _ranking(sweeps))


@lru_cache(maxsize=32)
def _ranking(sweeps: tuple[Evidence, ...]) -> list[tuple[tuple[str, ...], Point]]:
    """Those that fail on the fewest devices first, and among them by the harmonic mean.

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


def _point(config: Config, sweep: Evidence) -> Point:
    return tuple(config[n] for n in sweep.names) if config.keys() == set(sweep.names) else ()


def _efficiency(point: Point, sweep: Evidence) -> float | None:
    return sweep.efficiency.get(point, 0.0 if point in sweep.failed or sweep.exhaustive else None)


def _support(config: Config, sweep: Evidence) -> Support:
    share = _efficiency(_point(config, sweep), sweep)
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
        toolchain=sweep.toolchain,
        stale=sweep.stale,
    )


def _choice(
    library: Library,
    question: Question,
    fitting: Sequence[Evidence],
    config: dict[str, Value],
    match: Match,
    support: tuple[Support, ...],
    explanation: str,
) -> Choice:
    notes = list(library.notes)
    if stale := sorted({e.file for e in fitting if e.stale and not library.other_files(e)}):
        notes.append(f"Stale, since the kernel has been edited: {', '.join(stale)}.")
    used = [(each.file, each.size) for each in support]
    others = [e for e in fitting if library.other_files(e)]
    for e in others:
        if e.stale and e.files:
            options = " ".join(f"--file {name}={file}" for name, file in e.files.items())
            notes.append(f"Stale: {e.file} is of another source. It was tuned with {options}.")
        elif e.stale:
            notes.append(f"Stale, since the kernel has been edited: {e.file}.")
    if any((e.file, e.size) in used for e in others):
        notes.append(_OTHER_FILES)
        explanation += f" {_OTHER_FILES}"
    if not library.problem:
        notes.append("Without the problem, neither staleness nor every restriction can be checked.")
    shares = [each.efficiency for each in support if each.efficiency]
    return Choice(
        problem=library.name,
        size=dict(question.size),
        precision=question.precision,
        layout=question.layout,
        config=config,
        match=match,
        efficiency=len(shares) / sum(1 / share for share in shares) if shares else None,
        stale=any(each.stale for each in support),
        explanation=explanation,
        evidence=support,
        notes=tuple(notes),
    )
