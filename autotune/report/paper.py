"""Tables for a paper: all problems in one, with the means over them."""

from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from autotune.errors import AutotuneError, unknown
from autotune.landscape.centrality import MARGINS
from autotune.landscape.grouping import numbered, short_titles
from autotune.landscape.space import MeasuredSpace
from autotune.landscape.study import Group, Study
from autotune.report.markup import FORMATS
from autotune.report.number_format import factor, proportion
from autotune.report.tables import (
    EMPTY,
    Table,
    TableCell,
    count_cell,
    device_name,
    number_cell,
    share_cell,
    table_of,
)

# A problem's title, its rows' labels, its devices and its numbers.
_Block: TypeAlias = tuple[str, tuple[object, ...], tuple[str, ...], NDArray[np.float64]]


def _counts_in_means(space: MeasuredSpace) -> bool:
    return not (space.partial or space.results.emulated)


def _titled(study: Study) -> Iterable[tuple[str, Group]]:
    titles = short_titles([[space.results for space in group.spaces] for group in study.groups])
    return zip(numbered(titles), study.groups, strict=True)


def _statistics(study: Study) -> Table:
    rows: list[list[object]] = []
    members: dict[str, list[tuple[Group, MeasuredSpace]]] = {}
    for title, group in _titled(study):
        for space in group.spaces:
            results, spread = space.results, space.distribution
            values = [spread.min, spread.median, spread.max]
            values = values if results.objective.direction == "min" else values[::-1]
            unit = "time in ms" if results.objective.name == "time" else results.objective.name
            rows.append(
                [
                    *(title, device_name(space), unit, count_cell(space.valid)),
                    *(TableCell(f"{value:.4g}", value) for value in values),
                    number_cell(space.max_over_median, factor),
                    number_cell(space.gain_over_default, factor),
                ]
            )
            for name in filter(None, {space.label: 0, results.vendor: 0}):
                members.setdefault(name, []).extend([(group, space)] * _counts_in_means(space))
    vendors = {space.results.vendor for space in study.spaces}
    for name, some in sorted(members.items(), key=lambda item: item[0] in vendors):
        alone = name in vendors and len({space.label for _, space in some}) < 2
        if len(some) > 1 and not alone:
            gains = [space.gain_over_default for _, space in some]
            impact = fmean(space.max_over_median for _, space in some)
            gain = fmean(filter(None, gains)) if all(gains) else None
            cells = [number_cell(impact, factor), number_cell(gain, factor)]
            rows.append([_mean_of({group for group, _ in some}), name, *[None] * 5, *cells])
    header = ["problem", "device", "objective", "valid", "best", "median", "worst"]
    table = table_of("", [*header, "best / median", "over the default"], rows)
    if len({space.results.objective for space in study.spaces}) == 1:
        renamed = {name: f"{name} {rows[0][2]}" for name in header[4:]}
        table = Table("", tuple(renamed.get(name, name) for name in table.header), table.rows)
    return _without_constant(table, header[:4])


def _mean_of(groups: Iterable[Group]) -> str:
    return f"mean of {count} problems" if (count := len(list(groups))) > 1 else "mean"


def _by_device(
    study: Study,
    heading: str,
    block: Callable[[Group], tuple[Sequence[object], NDArray[np.float64]] | None],
    cell: Callable[[float], TableCell],
) -> Table:
    """A block of rows for each problem and a column for each device, then the mean block of
    the problems that have the same devices."""
    blocks: list[_Block] = []
    alike: dict[frozenset[object], dict[Group, _Block]] = {}
    for title, group in _titled(study):
        if found := block(group):
            labels, devices = tuple(found[0]), tuple(map(device_name, group.spaces))
            blocks.append((title, labels, devices, found[1]))
            if all(map(_counts_in_means, group.spaces)):
                alike.setdefault(frozenset([*labels, *devices]), {})[group] = blocks[-1]
    for some in alike.values():
        if len(some) > 1:
            _, labels, devices, _ = next(iter(some.values()))
            aligned = [
                matrix[np.ix_([*map(down.index, labels)], [*map(across.index, devices)])]
                for _, down, across, matrix in some.values()
            ]
            blocks.append((_mean_of(some), labels, devices, np.mean(aligned, axis=0)))
    columns = list(dict.fromkeys(device for _, _, devices, _ in blocks for device in devices))
    rows = (
        [title, label, *map(dict(zip(devices, map(cell, values), strict=True)).get, columns)]
        for title, labels, devices, matrix in blocks
        for label, values in zip(labels, matrix.tolist(), strict=True)
    )
    return _without_constant(table_of("", ["problem", heading, *columns], rows), ["problem"])


def _centrality(study: Study) -> Table:
    margins = [share_cell(margin, 0) for margin in MARGINS]
    return _by_device(
        study,
        "margin",
        lambda group: (margins, np.array([space.centrality for space in group.spaces]).T),
        lambda share: number_cell(share, proportion),
    )


def _portability(study: Study) -> Table:
    if not any(group.portability for group in study.groups):
        raise AutotuneError(
            "The portability table needs two or more devices of one problem and size, with a "
            "valid configuration in common."
        )
    return _by_device(
        study,
        "best for",
        lambda group: (found.rows, found.matrix) if (found := group.portability) else None,
        share_cell,
    )


def _without_constant(table: Table, names: Sequence[str]) -> Table:
    """Drop those of the named columns that say the same in every row that they say anything in."""
    kept = [
        column
        for column, name in enumerate(table.header)
        if name not in names or len({row[column] for row in table.rows} - {EMPTY}) > 1
    ]
    rows = tuple(tuple(row[column] for column in kept) for row in table.rows)
    return Table(table.title, tuple(table.header[column] for column in kept), rows)


KINDS = {"statistics": _statistics, "centrality": _centrality, "portability": _portability}


def table(kind: str, study: Study, *, format: str = "latex") -> str:
    """A table of all problems and devices, with the means over the problems.

    Args:
        kind: statistics, centrality or portability.
        study: What :func:`analyze` returned.
        format: latex, csv, markdown or table. CSV has plain numbers, to all their digits.

    Example:
        >>> print(autotune.table("statistics", autotune.analyze("cache"), format="csv"))
    """
    if kind not in KINDS:
        raise unknown("kind of table", kind, KINDS)
    if format not in FORMATS:
        raise unknown("format", format, FORMATS)
    return FORMATS[format](KINDS[kind](study))
