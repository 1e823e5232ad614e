"""Choosing: the first legal configuration in the order of the evidence, or else the default."""

import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import islice, product, zip_longest
from typing import TypeAlias, get_args

from autotune.deploy.choice import Choice, Match, NothingFits, Support
from autotune.deploy.evidence import Panel
from autotune.deploy.explanation import CAVEATS, explain, notes_on, why_nothing
from autotune.deploy.index import Query, ResultIndex
from autotune.deploy.legality import rules_for
from autotune.deploy.summary import Point, SweepSummary
from autotune.deploy.targets import TargetDevice
from autotune.deploy.wrong_answers import WrongAnswer
from autotune.errors import AutotuneError
from autotune.problem.callbacks import call
from autotune.problem.case import Case
from autotune.problem.config import Config, Value, describe
from autotune.results.naming import printable
from autotune.results.records import Failure
from autotune.results.slices import holds

Check: TypeAlias = Callable[[Config, Query, TargetDevice], Failure | None]

MATCHES: tuple[Match, ...] = get_args(Match)
# What is assumed of an untried configuration where a device has only its winners to go by.
UNTRIED = 0.5
_MOST_CARRIED = 50  # of one panel's best
_MOST_REJECTED = 3


@dataclass(frozen=True)
class Chooser:
    """Chooses among one problem's results.

    With ``same_bits``, all sizes get the arithmetic that is chosen for the usual one. ``check``
    must pass a configuration that is carried over; with ``check_kin``, also one from another GPU.
    """

    index: ResultIndex
    same_bits: bool = True
    check: Check | None = None
    check_kin: bool = False
    _arithmetic: dict[object, Config] = field(default_factory=dict, init=False)

    def choose(
        self,
        targets: Sequence[TargetDevice],
        queries: Sequence[Query],
        *,
        elsewhere: bool = False,
        only: Callable[[Config], bool] = lambda _: True,
    ) -> Choice:
        """One configuration that is legal on all targets at all sizes, and that ``only`` takes.

        One that has given a wrong answer serves just where it was found right. With ``elsewhere``
        the choice is to serve other sizes and devices too, so then it never does.
        """
        if len({target.emulated for target in targets}) > 1:
            raise AutotuneError(
                "The CPU emulator and a GPU cannot share a choice.", "Ask for each."
            )
        if not (fixed := self._fixed(targets, queries[0])):
            return _Search(self, targets, queries, elsewhere, only).choice()

        def alike(config: Config) -> bool:
            return fixed.items() <= config.items() and only(config)

        with suppress(NothingFits):
            return _Search(self, targets, queries, elsewhere, alike).choice()
        choice = _Search(self, targets, queries, elsewhere, only).choice()
        note = f"Its bits differ from other sizes': nothing with {describe(fixed)} is legal here."
        return replace(
            choice, explanation=f"{choice.explanation} {note}", notes=(*choice.notes, note)
        )

    def _fixed(self, targets: Sequence[TargetDevice], query: Query) -> Config:
        """The values that the parameters of the arithmetic have at all sizes."""
        if not (self.same_bits and self.index.arithmetic):
            return {}
        key = (*targets, query.precision, query.layout, self.index.evidence.structure(query.size))
        if key not in self._arithmetic:
            self._arithmetic[key] = {}
            with suppress(NothingFits):
                usual = self.index.usual(query, targets[0].emulated)
                config = _Search(self, targets, [usual], True, lambda _: True).choice().config
                self._arithmetic[key] = {n: config[n] for n in config if n in self.index.arithmetic}
        return self._arithmetic[key]


class _Search:
    """One choice while it is being made."""

    def __init__(
        self,
        chooser: Chooser,
        targets: Sequence[TargetDevice],
        queries: Sequence[Query],
        elsewhere: bool,
        only: Callable[[Config], bool],
    ) -> None:
        self._chooser, self._index = chooser, chooser.index
        self._targets, self._query = targets, queries[0]
        self._elsewhere, self._only = elsewhere, only
        self._cases = list(product(targets, queries))
        self._kind = (self._query.precision, self._query.layout)
        self._rules = [
            rules_for(self._index, q, limits) for t, q in self._cases for limits in t.limits
        ]
        self._room = min(limits.max_shared_bytes for t in targets for limits in t.limits)
        self._here = [
            self._index.evidence.ladder(t, self._kind).here(q.size) for t, q in self._cases
        ]
        self._avoided: list[WrongAnswer] = []
        self._rejected: dict[str, Failure] = {}

    def choice(self) -> Choice:
        if choice := self._measured(trust_edits=False):
            return choice
        index, query = self._index, self._query
        fitting = index.evidence.ladder(self._targets[0], self._kind).fitting
        reason = why_nothing(self._targets[0].emulated, query, index, fitting)
        if index.where:
            reason += " within the restrictions given"
            reason += " (only your own sweeps and the shipped winners were searched)" * (
                not index.named
            )
        explanation = f"The default of {printable(index.name)}, of unknown efficiency: {reason}."
        for default in (default for each in self._rules for default in each.defaults()):
            if (config := self._legal(default)) and not (self._rejected and self._fails(config)):
                return self._chosen(config, "default", (), (), explanation, carried=False)
        # An early bug may have spoilt every configuration. Those that today's code passes serve.
        if self._avoided and (choice := self._measured(trust_edits=True)):
            return choice
        names = ", ".join(target.label for target in self._targets)
        raise NothingFits(
            f"No configuration of {index.name} is known to run on {names}"
            f"{' at ' * bool(query.size)}{describe(query.size)}: {reason}, and no default fits."
            + "".join(f" {wrong}" for wrong in [*self._avoided, *self._rejections()][-1:]),
            "Tune it there" + ("." if index.problem else ", or give the problem with --problem."),
        )

    def _measured(self, trust_edits: bool) -> Choice | None:
        """Begins again whenever a sweep turns out to be stale, since that changes the order."""
        stale = self._index.staleness.found
        while True:
            before, choice = len(stale), None
            for panels in self._steps():
                choice = self._first_of(panels, trust_edits)
                if choice or len(stale) > before:
                    break
            if len(stale) == before:
                return choice

    def _steps(self) -> Iterator[list[Panel]]:
        """A panel for each case. One that has run out of panels keeps its last."""
        index, ladders = self._index, []
        for target, query in self._cases:
            usual = index.usual(query, target.emulated).size if index.problem else None
            ladders.append(index.evidence.ladder(target, self._kind).panels(query.size, usual))
        panels: list[Panel | None] = [None] * len(ladders)
        for step in zip_longest(*ladders):
            panels = [new or old for new, old in zip(step, panels, strict=True)]
            if all(panels) and len(self._rejected) < _MOST_REJECTED:
                yield [*filter(None, panels)]

    def _first_of(self, panels: Sequence[Panel], trust_edits: bool) -> Choice | None:
        staleness, before = self._index.staleness, len(self._index.staleness.found)
        sweeps = tuple(dict.fromkeys(sweep for panel in panels for sweep in panel.sweeps))
        current = [sweep for sweep in sweeps if not staleness.of(sweep)]
        carried = any(panel.carried for panel in panels)
        match = max((panel.match for panel in panels), key=MATCHES.index)
        checked = carried or (self._chooser.check_kin and match != "device")
        for found, candidate in self._candidates(sweeps, carried):
            if len(staleness.found) > before or len(self._rejected) >= _MOST_REJECTED:
                break
            if not (config := self._legal(candidate, trust_edits and len(current) == len(sweeps))):
                continue
            ran = [e for e in current if e.point(found) in e.entries.efficiency]
            if any(staleness.changed(e, e.point(found)) for e in ran):
                break
            if not (checked and self._fails(config)):
                support = tuple(_support(found, e, stale=e not in current) for e in sweeps)
                words = explain(self._targets, match, self._query, support, carried)
                return self._chosen(config, match, sweeps, support, words, carried)
        return None

    def _candidates(
        self, sweeps: tuple[SweepSummary, ...], carried: bool
    ) -> Iterator[tuple[Config, Config]]:
        """Each measured configuration, best first, with what it becomes here."""
        for sweep, point in islice(_ranking(sweeps), _MOST_CARRIED if carried else None):
            found = sweep.config(point)
            if not carried:
                used = (e.entries.shared_bytes.get(e.point(found), 0) for e in sweeps)
                if max(used) <= self._room:
                    yield found, found
            elif wrong := self._index.wrong_answers.of(
                found, sweep.precision or self._query.precision, self._query.layout
            ):
                self._avoided.append(wrong)  # What is made from it would share its fault.
            else:
                yield from ((found, {**found, **new}) for new in self._adapted(found, sweep))

    def _adapted(self, config: Config, sweep: SweepSummary) -> Iterable[Config]:
        if not (self._index.problem and (adapt := self._index.problem.adapt)) or sweep.foreign:
            return [{}]
        return call("adapt()", lambda: [*map(dict, adapt(self._usual_case, config, sweep.size))])

    @cached_property
    def _usual_case(self) -> Case:
        target, query = self._cases[0]
        return self._index.planner(self._index.usual(query, target.emulated), target.limits[0]).case

    def _legal(self, config: Config, trust_edits: bool = False) -> dict[str, Value] | None:
        if not self._only(config) or not (admitted := self._rules[0].admit(config)):
            return None
        if not holds(self._index.where, admitted, self._query.size):
            return None
        if not all(rules.admit(admitted) for rules in self._rules[1:]):
            return None
        wrong = self._index.wrong_answers.of(admitted, *self._kind)
        if wrong and not (trust_edits and wrong.edited) and not self._right_here(admitted):
            self._avoided.append(wrong)
            return None
        failed = (e for sweeps in self._here for e in sweeps if e.point(config) in e.entries.failed)
        return admitted if all(map(self._index.staleness.of, failed)) else None

    def _right_here(self, config: Config) -> bool:
        index = self._index
        return not self._elsewhere and all(
            any(
                index.wrong_answers.verified(e, config) and not index.other_files(e) for e in sweeps
            )
            for sweeps in self._here
        )

    def _fails(self, config: Config) -> bool:
        check = self._chooser.check
        failures = (check(config, query, target) for target, query in self._cases if check)
        if failure := next(filter(None, failures), None):
            self._rejected[describe(config)] = failure
        return bool(failure)

    def _rejections(self) -> list[str]:
        return [
            printable(f"({config}) failed its check here: {failure.message}.")
            for config, failure in self._rejected.items()
        ]

    def _chosen(
        self,
        config: dict[str, Value],
        match: Match,
        sweeps: Sequence[SweepSummary],
        support: tuple[Support, ...],
        explanation: str,
        carried: bool,
    ) -> Choice:
        stale = self._index.evidence.ladder(self._targets[0], self._kind).stale
        notes = [*notes_on(self._index, stale, sweeps, config, self._avoided), *self._rejections()]
        checks = {each.checked_against for each in support}
        weakest_first = ("nothing", "default", None, "reference")
        shares = [each.efficiency for each in support if each.efficiency and not carried]
        return Choice(
            problem=self._index.name,
            size=dict(self._query.size),
            precision=self._query.precision,
            layout=self._query.layout,
            config=config,
            match=match,
            efficiency=statistics.harmonic_mean(shares) if shares else None,
            carried=carried,
            stale=any(each.stale for each in support),
            checked_against=next((c for c in weakest_first if c in checks), None),
            explanation=" ".join([explanation, *(note for note in notes if note in CAVEATS)]),
            evidence=support,
            notes=tuple(notes),
        )


@lru_cache(maxsize=32)
def _ranking(sweeps: tuple[SweepSummary, ...]) -> list[tuple[SweepSummary, Point]]:
    """Rank configurations by the fewest devices they fail on, and then by harmonic mean.

    Where a device has not tried a configuration, its median stands in. Otherwise the default,
    which may be all that two partial sweeps share, would always win.
    """
    first: dict[object, tuple[SweepSummary, Point]] = {}
    for sweep in sweeps:
        for point in sweep.entries.efficiency:
            first.setdefault((sweep.names, point), (sweep, point))
    if len(sweeps) == 1:
        return [*first.values()]

    def untried(sweep: SweepSummary) -> float:
        shares = sweep.entries.efficiency.values()
        whole = 1 < sweep.measured <= len(shares) + len(sweep.entries.failed)
        return statistics.median(shares) if whole and len(shares) > 1 else UNTRIED

    medians = [*map(untried, sweeps)]

    def cost(candidate: tuple[SweepSummary, Point]) -> tuple[int, float]:
        sweep, point = candidate
        known = [e.efficiency(point if e.names == sweep.names else ()) for e in sweeps]
        shares = [m if share is None else share for share, m in zip(known, medians, strict=True)]
        return shares.count(0), sum(1 / share for share in shares if share)

    return sorted(first.values(), key=cost)


def _support(config: Config, sweep: SweepSummary, stale: bool) -> Support:
    share = sweep.efficiency(sweep.point(config))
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
        stale=stale,
        checked_against=sweep.checked_against,
    )
