"""Comparisons as tables and sentences, for the terminal and for Markdown."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from autotune.nightly.comparison import Comparison
from autotune.nightly.history import Night, Series
from autotune.nightly.pairing import Pairing
from autotune.report.markup import markdown, markdown_text
from autotune.report.number_format import duration, seconds
from autotune.report.tables import Table, TableCell, number_cell, table_of
from autotune.results.naming import printable

EMULATED = "Times from the CPU emulator say nothing of a GPU, and differ widely from run to run."

_TIMES = ("case", "device", "variant", "old", "new", "change", "interval", "verdict")
_BUILDS = ("case", "variant", "target", "jobs", "binaries", "old", "new", "change")
_WORST_FIRST = ("failed", "changed", "slower", "ambiguous", "faster", "same", "new", "built")


@dataclass(frozen=True)
class Summary:
    headline: str
    tables: Sequence[Table]
    warnings: Sequence[str]

    def markdown(self) -> str:
        parts = [f"**{markdown_text(self.headline)}**\n", *map(markdown, self.tables)]
        if self.warnings:
            # Behind a word of ours, no name can open a heading or another list.
            lines = (f"- Note: {markdown_text(printable(text))}\n" for text in self.warnings)
            parts.append("".join(lines))
        return "\n".join(parts)


def pairing_summary(pairing: Pairing, threshold_percent: float) -> Summary:
    rows, warnings = [], []
    for pair in pairing.pairs:
        comparison, old, new = pair.comparison, pair.comparison.old, pair.comparison.new
        names = [new.subject.title, new.device_label, pair.variant or None]
        figures = _figures(old.time_ms, new.time_ms, duration)
        rows.append([*names, *figures, _interval(comparison), comparison.verdict])
        warnings += [(", ".join(filter(None, names)), text) for text in comparison.warnings]
    lines = _gathered(warnings, len(rows))
    for side, alone in (("old", pairing.only_old), ("new", pairing.only_new)):
        lines += [f"Only among the {side} results: {found.file}" for found in alone]
    if any(pair.comparison.new.subject.emulated for pair in pairing.pairs):
        lines.append(EMULATED)
    verdicts = (pair.comparison.verdict for pair in pairing.pairs)
    return Summary(
        _headline(verdicts, pairing.regression, threshold_percent),
        [table_of("Times", _TIMES, rows)],
        [*lines, *pairing.notes],
    )


def night_summary(night: Night) -> Summary:
    times = (_time_row(series) for series in night.tonight if series.last.entry.cell.device)
    builds = (_build_row(series) for series in night.tonight if series.last.entry.cell.target)
    tables = [table_of("Times", _TIMES, times), table_of("Builds", _BUILDS, builds)]
    warnings = [
        (series.last.entry.cell.title, text.strip().partition("\n")[0])
        for series in night.tonight
        for text in remarks(series)
    ]
    lines = [*_gathered(warnings, len(night.tonight)), *run_remarks(night)]
    return Summary(night_headline(night), [table for table in tables if table.rows], lines)


def _time_row(series: Series) -> list[object]:
    entry, before = series.last.entry, series.before(series.last)
    comparison = series.compared(before, series.last)
    return [
        entry.cell.case,
        entry.reading.device_label if entry.reading else entry.cell.device,
        entry.cell.variant or None,
        *_figures(before.value if before else None, series.last.value, duration),
        _interval(comparison) if comparison else None,
        series.verdict(series.last),
    ]


def _build_row(series: Series) -> list[object]:
    entry, before = series.last.entry, series.before(series.last)
    old, new, change = _figures(before.value if before else None, series.last.value, seconds)
    return [
        entry.cell.case,
        entry.cell.variant or None,
        entry.cell.target,
        entry.cell.jobs,
        entry.build.binaries if entry.build else None,
        old,
        new if entry.build else "failed",
        change,
    ]


def remarks(series: Series) -> Iterator[str]:
    """What a reader must know of a series' last point."""
    entry, before = series.last.entry, series.before(series.last)
    if entry.error:
        yield entry.error
    elif comparison := series.compared(before, series.last):
        if before and before is not series.latest(series.last):
            runs = series.last.run - before.run
            yield f"It has crept up: the old time is that of {runs} runs ago."
        yield from comparison.warnings
    elif before and (old := before.entry.build) and (new := entry.build):
        for name in ("compiler", "binaries", "cores"):
            if getattr(old, name) != getattr(new, name):
                yield f"The {name} changed: {getattr(old, name)}, then {getattr(new, name)}."
    yield from entry.notes


def run_remarks(night: Night) -> Iterator[str]:
    if not night.record.finished:
        yield "This run was interrupted, and lacks its last cells."
    readings = (series.last.entry.reading for series in night.tonight)
    if any(reading and reading.subject.emulated for reading in readings):
        yield EMULATED
    yield from night.notes


def night_headline(night: Night) -> str:
    return _headline(night.verdicts, night.regression, night.record.threshold_percent)


def _headline(verdicts: Iterable[str], regression: bool, threshold_percent: float) -> str:
    counts = Counter(verdicts)
    tally = ", ".join(f"{counts[word]} {word}" for word in _WORST_FIRST if counts[word])
    answer = "Regression" if regression else "No regression"
    return f"{answer} at a threshold of {threshold_percent:g}%: {tally or 'no cells'}."


def _interval(comparison: Comparison) -> str | None:
    change = comparison.change
    return f"{change.low:+.1%} to {change.high:+.1%}" if change else None


def _figures(old: float | None, new: float | None, unit: Callable[[float], str]) -> list[TableCell]:
    """The columns old, new and change."""
    change = new / old - 1 if old and new else None
    return [number_cell(old, unit), number_cell(new, unit), number_cell(change, "{:+.1%}".format)]


def _gathered(warnings: Sequence[tuple[str, str]], rows: int) -> list[str]:
    """Each warning after the name of its row; one that holds for all rows is said once."""
    counts = Counter(text for _, text in warnings)
    lines = (text if counts[text] == rows else f"{name}: {text}" for name, text in warnings)
    return list(dict.fromkeys(lines))
