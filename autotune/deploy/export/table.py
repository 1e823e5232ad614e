"""The table behind every format: what ``best`` answers, for each kind of device and each case."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import groupby, product
from operator import attrgetter
from typing import Any

from autotune.compile.architectures import ARCHITECTURES
from autotune.deploy.best import installed
from autotune.deploy.checking import Checker
from autotune.deploy.choice import Choice, NothingFits
from autotune.deploy.export.size_range import SizeRange, SizeRanges
from autotune.deploy.index import LEVELS, Query, ResultIndex
from autotune.deploy.selection import Chooser
from autotune.deploy.targets import TargetDevice, identify, meant_by
from autotune.devices import host
from autotune.devices.device import DeviceInfo
from autotune.devices.discovery import kind_of
from autotune.errors import AutotuneError
from autotune.problem.case import computed_in
from autotune.problem.expression import parse
from autotune.problem.size import read_size
from autotune.results.naming import usual_name
from autotune.sweep.identity import file_record

# No driver reports a longer one.
_NAME_BYTES = 255
_ORIGIN = ("file", "device", "toolchain", "source_hash", "stale", "checked_against")


@dataclass(frozen=True)
class Row:
    """The choice for one case. ``size_range`` is None where it serves that size alone.

    ``elsewhere`` is the choice that may serve other sizes and devices. It differs from ``choice``
    where that has given a wrong answer somewhere, and is None if no other is legal.
    """

    query: Query
    choice: Choice
    size_range: SizeRange | None
    elsewhere: Choice | None


@dataclass(frozen=True)
class Scope:
    """The rows for one device by name, one architecture, one vendor, or any GPU.

    Where two rows have the same case, the first is for that size and the second for those near it.
    """

    target: TargetDevice
    rows: tuple[Row, ...]

    @property
    def exact_rows(self) -> list[Row]:
        """The first row of each case."""
        return [next(same) for _, same in groupby(self.rows, lambda row: row.query)]

    @property
    def device(self) -> str:
        return "" if self.target.emulated else self.target.name

    @property
    def architecture(self) -> str:
        target = self.target
        return f"cpu{target.limits[0].warp_size}" if target.emulated else target.architecture

    @property
    def family(self) -> str:
        """The prefix of its vendor's architectures: ``sm_`` or ``gfx``."""
        return {"NVIDIA": "sm_", "AMD": "gfx"}.get(self.target.vendor, "")


@dataclass(frozen=True)
class ExportTable:
    """A problem's choices, in scopes from narrowest to widest. A device takes the first to fit."""

    index: ResultIndex
    scopes: tuple[Scope, ...]
    notes: tuple[str, ...]

    @cached_property
    def rows(self) -> list[Row]:
        return [row for scope in self.scopes for row in scope.rows]

    @cached_property
    def following(self) -> list[str]:
        """The dimensions that only follow from others here, as the end of an index range may."""
        sizes = [row.query.size for row in self.rows]
        return [
            name
            for name, entry in (self.index.problem.dimensions if self.index.problem else {}).items()
            if isinstance(entry.default, str)
            and (rule := parse(entry.default, sizes[0]))
            and all(rule.evaluate(size) == size[name] for size in sizes)
        ]

    @property
    def sources(self) -> list[dict[str, Any]]:
        """The sweeps behind it. No date or path is kept, so that exports are reproducible."""
        used = {attrgetter(*_ORIGIN)(each) for row in self.rows for each in row.choice.evidence}
        ordered = sorted(used, key=lambda values: [*map(str, values)])
        return [dict(zip(_ORIGIN, values, strict=True)) for values in ordered]


def build_table(
    index: ResultIndex,
    devices: Sequence[TargetDevice] = (),
    sizes: Sequence[str] = (),
    precision: str | None = None,
    layout: str | None = None,
    levels: Sequence[int] = (),
    same_bits: bool = True,
) -> ExportTable:
    """Choose for every device and case. Without ``sizes``, for a range about each measured size.

    ``levels`` take the place of the measured numbers of levels. With them, ``sizes`` give only the
    other structural dimensions, and each serves a range too.
    """
    _check_files(index)
    notes: list[str] = []
    exact = () if levels else sizes
    queries = _queries(index, exact, precision, layout, notes)
    queries = _with_levels(index, queries, levels, sizes) if levels else queries
    checker = Checker(index, cache(_local_gpu))
    chooser, size_ranges = Chooser(index, same_bits, checker), SizeRanges(index)
    scopes, refusal = [], None
    for target in _targets(index, devices):
        rows = []
        for query in queries:
            try:
                choice = chooser.choose([target], [query])
            except NothingFits as error:
                refusal = error
                continue
            safe = _choice_elsewhere(chooser, target, query, choice)
            size_range = None
            if safe and not exact and _serves_nearby(safe):
                size_range = size_ranges.of(target, query, safe.config)
            rows.append(Row(query, choice, size_range if safe is choice else None, safe))
            if safe and size_range and safe is not choice:
                rows.append(Row(query, safe, size_range, safe))
        scopes.append(Scope(target, tuple(rows)))
    choices = [row.choice for scope in scopes for row in scope.rows]
    if not choices:
        raise refusal or NothingFits(f"There is no device to export {index.name} for.")
    notes += [*(note for choice in choices for note in choice.notes), *checker.unchecked]
    untuned = [s.target.label for s in scopes if any(r.choice.match == "default" for r in s.rows)]
    if all(e.device.emulated for e in index.sweeps) and not any(d.emulated for d in devices):
        notes.append(f"No GPU has results for {index.name}, so every GPU gets the default.")
    elif untuned:
        notes.append(f"Some cases of {index.name} get the untuned default on {', '.join(untuned)}.")
    return ExportTable(index, tuple(scopes), tuple(dict.fromkeys(notes)))


def _serves_nearby(choice: Choice) -> bool:
    """If not, it was taken from another size, whose own row serves the sizes in between."""
    sizes = [each.size for each in choice.evidence]
    return choice.carried or not sizes or choice.size in sizes


def _local_gpu() -> DeviceInfo | None:
    with suppress(AutotuneError):
        if kind_of(spec := host.default_device()) != "cpu":
            return installed(spec)
    return None


def _check_files(index: ResultIndex) -> None:
    """A problem's own input file must not stand in for the one that results were measured with."""
    for name, path in index.problem.files.items() if index.problem else ():
        if index.problem and path is not None and name not in index.files:
            usual = file_record(index.problem.locate(path)).sha256
            for sweep in index.sweeps:
                if sweep.file_hashes.get(name, usual) != usual:
                    raise AutotuneError(
                        f"{sweep.file} was tuned with --file {name}={sweep.files[name]}, which is "
                        f"not {index.name}'s own.",
                        f"Say which to export, with --file {name}=PATH.",
                    )


def _choice_elsewhere(
    chooser: Chooser, target: TargetDevice, query: Query, choice: Choice
) -> Choice | None:
    if not chooser.index.wrong_answers.of(choice.config, query.precision, query.layout):
        return choice
    with suppress(NothingFits):
        other = chooser.choose([target], [query], elsewhere=True)
        return choice if other.config == choice.config else other
    return None


def _with_levels(
    index: ResultIndex, queries: Sequence[Query], levels: Sequence[int], sizes: Sequence[str]
) -> list[Query]:
    """For each number of levels the measured cases, or else the problem's usual one."""
    if not (problem := index.problem) or LEVELS not in index.dimensions:
        raise AutotuneError(f"--levels needs a --problem that has {LEVELS} in its size.")
    forms = [read_size(text, {}) for text in sizes] or [{}]
    others = [name for name in index.structural if name != LEVELS]
    if any(name not in others for form in forms for name in form):
        raise AutotuneError(
            "--levels is for all sizes, and --size for one.",
            f"Beside it, --size can give only {', '.join(others)}."
            if others
            else "Give one of them.",
        )
    found: dict[str, Query] = {}
    kinds = dict.fromkeys((query.precision, query.layout) for query in queries)
    for kind, form, count in product(kinds, forms, levels):
        usual = Query(problem.case(size={**form, LEVELS: count}, files=index.files).size, *kind)
        alike = form.items() | {(LEVELS, count)}
        if sizes:
            alike |= {(name, usual.size[name]) for name in others}
        same = [q for q in queries if (q.precision, q.layout) == kind and alike <= q.size.items()]
        found |= {repr(query): query for query in same or [usual]}
    return [*found.values()]


def _queries(
    index: ResultIndex,
    sizes: Sequence[str],
    precision: str | None,
    layout: str | None,
    notes: list[str],
) -> list[Query]:
    cases = {
        (precision or e.precision, layout or e.layout, tuple(e.size.values()))
        for e in index.sweeps
        if (not precision or e.precision in (None, precision, computed_in(precision)))
        and layout in (None, e.layout or layout)
    }
    if not cases and not index.problem:
        raise AutotuneError(f"No results of {index.name} have that precision and layout.")
    ordered = sorted(cases, key=lambda case: (case[0] or "", case[1] or "", [-n for n in case[2]]))
    if ordered and not sizes:
        return list(_measured(index, ordered, notes))
    kinds = dict.fromkeys(case[:2] for case in ordered) or [(precision, layout)]
    asked = (index.query(size, *kind) for kind in kinds for size in sizes or [""])
    return list({repr(query): query for query in asked}.values())


def _measured(
    index: ResultIndex,
    cases: Sequence[tuple[str | None, str | None, tuple[int, ...]]],
    notes: list[str],
) -> Iterator[Query]:
    """Queries for the measured cases.

    One that the problem now refuses is left out, unless all are.
    """
    errors = []
    for precision, layout, values in cases:
        size = dict(zip(index.dimensions, values, strict=True))
        try:
            case = index.problem and index.problem.case(
                size=size, precision=precision, layout=layout, files=index.files
            )
        except AutotuneError as error:
            errors.append(error)
            notes.append(f"A measured case is left out: {error.cause}")
            continue
        yield Query(size, *((case.precision, case.layout) if case else (precision, layout)))
    if len(errors) == len(cases):
        raise errors[0]


def _targets(index: ResultIndex, devices: Sequence[TargetDevice]) -> list[TargetDevice]:
    gpus = index.gpus
    emulators = [e.device for e in index.sweeps if e.device.emulated]
    if devices:
        emulators = [device for device in devices if device.emulated]
        devices = [device for device in devices if not device.emulated]
        named = [each for device in devices for each in _named(device, index)]
        architectures = {each.architecture for each in (*devices, *named)}
        vendors = {device.vendor for device in devices if not device.architecture}
        for device in devices:
            if not device.name and not device.architecture:
                architectures |= {a for a, c in ARCHITECTURES.items() if c.vendor == device.vendor}
    else:
        named = gpus
        architectures = {*ARCHITECTURES, *(gpu.architecture for gpu in gpus)}
        vendors = {"NVIDIA", "AMD", ""}
    # An AMD GPU also answers to its driver's name, which lacks the compute units.
    by_name = {
        gpu.name: gpu
        for gpu in (*(replace(each, name=usual_name(each.name)) for each in named), *named)
        if 0 < len(gpu.name.encode(errors="replace")) <= _NAME_BYTES and "\0" not in gpu.name
    }
    return [
        *(by_name[name] for name in sorted(by_name)),
        *(identify("", architecture) for architecture in sorted(architectures - {""})),
        *(identify(f"cpu{n}") for n in sorted({e.limits[0].warp_size for e in emulators})),
        *(identify(vendor) for vendor in ("NVIDIA", "AMD", "") if vendor in vendors),
    ]


def _named(device: TargetDevice, index: ResultIndex) -> list[TargetDevice]:
    """The devices that a request covers, under the names that their drivers report."""
    if device.name:
        meant = meant_by(device, index.gpus)
        return [gpu for gpu in index.gpus if gpu in meant] or [device]
    if device.architecture:
        return [gpu for gpu in index.gpus if gpu.architecture == device.architecture]
    return [gpu for gpu in index.gpus if gpu.vendor == device.vendor]
