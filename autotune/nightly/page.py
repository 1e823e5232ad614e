"""The page of trends: one HTML file with no script, which needs no other file and no network."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from autotune.nightly import summary
from autotune.nightly.history import Night, Point, Series
from autotune.nightly.record import Record
from autotune.problem.config import describe
from autotune.report.markup import asset, html
from autotune.report.number_format import duration, seconds

WIDTH, HEIGHT, MARGIN = 280, 48, 6
# The least that a chart's height stands for, so that noise does not look like a trend.
LEAST_SPAN = 0.1

_FIRST = ("failed", "changed", "slower", "ambiguous")


@dataclass(frozen=True)
class _Mark:
    """One run's point in a trend line. ``y`` is None for a run that failed."""

    x: float
    y: float | None
    verdict: str
    tip: str


@dataclass(frozen=True)
class _Row:
    series: Series
    marks: Sequence[_Mark]
    span: tuple[str, str]
    remarks: Sequence[str]
    speedup: float | None


def page_of(night: Night, title: str) -> str:
    tonight = sorted(night.tonight, key=_urgency)
    fewest_jobs = _fewest_jobs(tonight)

    def rows(chosen: Sequence[Series]) -> list[_Row]:
        return [_row(series, night.records, fewest_jobs.get(id(series))) for series in chosen]

    return html(
        asset("autotune.nightly", "trends.html"),
        {"describe": describe, "reads": _reads},
        title=title,
        night=night,
        headline=summary.night_headline(night),
        remarks=list(summary.run_remarks(night)),
        times=rows([series for series in tonight if series.last.entry.cell.device]),
        builds=rows([series for series in tonight if series.last.entry.cell.target]),
        dormant=rows(night.dormant),
        width=WIDTH,
        height=HEIGHT,
    )


def _urgency(series: Series) -> int:
    verdict = series.verdict(series.last)
    return _FIRST.index(verdict) if verdict in _FIRST else len(_FIRST)


def _fewest_jobs(tonight: Sequence[Series]) -> dict[int, float]:
    """For each build, by its series' id, the time of the same build with the fewest jobs."""
    alike = defaultdict(list)
    for series in tonight:
        if series.last.entry.build:
            alike[msgspec.structs.replace(series.last.entry.cell, jobs=None).key].append(series)
    times: dict[int, float] = {}
    for group in alike.values():
        fewest = min(group, key=lambda series: series.last.entry.cell.jobs or 0).last.value
        times |= {id(series): fewest for series in group if fewest and len(group) > 1}
    return times


def _row(series: Series, records: Sequence[Record], fewest_jobs_s: float | None) -> _Row:
    values = [point.value for point in series.points if point.value] or [1.0]
    middle = (min(values) + max(values)) / 2
    span = max(max(values) - min(values), LEAST_SPAN * middle)
    step = (WIDTH - 2 * MARGIN) / max(len(records) - 1, 1)

    def mark(point: Point) -> _Mark:
        x = WIDTH - MARGIN - step * (len(records) - 1 - point.run)
        y = point.value and HEIGHT / 2 - (point.value - middle) / span * (HEIGHT - 2 * MARGIN)
        verdict, commit = series.verdict(point), point.entry.commit
        facts = (_reads(point.value, series), verdict, commit and f"commit {commit[:12]}")
        tip = f"{records[point.run].name}: {', '.join(filter(None, facts))}"
        return _Mark(round(x, 1), y and round(y, 1), verdict, tip)

    ends = [_reads(middle + side * span / 2, series) for side in (1, -1)]
    timed = any(point.value for point in series.points)
    last_s = series.last.value
    return _Row(
        series=series,
        marks=list(map(mark, series.points)),
        span=(ends[0], ends[1]) if timed else ("", ""),
        remarks=list(summary.remarks(series)),
        speedup=fewest_jobs_s / last_s if fewest_jobs_s and last_s else None,
    )


def _reads(value: float | None, series: Series) -> str:
    if value is None:
        return ""
    return seconds(value) if series.last.entry.cell.target else duration(value)
