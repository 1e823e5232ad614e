"""The tables of an analysis, which the terminal and the HTML page both show."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from autotune.landscape.centrality import MARGINS
from autotune.landscape.portability import TARGET, RatedConfig
from autotune.landscape.search import MARGIN
from autotune.landscape.space import MeasuredSpace
from autotune.landscape.study import Group
from autotune.problem.config import describe
from autotune.report.number_format import (
    amount,
    duration,
    factor,
    percent,
    proportion,
    quantity,
    rate,
)
from autotune.results.bounds import bound_of
from autotune.results.naming import printable

AT_MARGIN = MARGINS.index(MARGIN)
NOTABLE_SHARE = 0.01


@dataclass(frozen=True)
class TableCell:
    """A cell's text. A ``number`` sorts the cell and aligns it right."""

    text: str
    number: float | None = None


@dataclass(frozen=True)
class Table:
    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[TableCell, ...], ...]


EMPTY = TableCell("–")


def table_of(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """Build a table from plain values, dropping empty columns."""
    cells = [[_cell(value) for value in row] for row in rows]
    kept = [i for i in range(len(header)) if not cells or any(r[i] is not EMPTY for r in cells)]
    return Table(
        printable(title),
        tuple(printable(header[i]) for i in kept),
        tuple(tuple(row[i] for i in kept) for row in cells),
    )


def _cell(value: object) -> TableCell:
    if isinstance(value, TableCell):
        return value
    if value is None:
        return EMPTY
    if isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e300:
        return TableCell(str(value), value)
    return TableCell(printable(value))


def number_cell(number: float | None, text_of: Callable[[float], str]) -> TableCell:
    """A number in a given format; an empty cell for None and for NaN."""
    return EMPTY if number is None or math.isnan(number) else TableCell(text_of(number), number)


def share_cell(share: float | None, decimals: int = 1) -> TableCell:
    return number_cell(share, partial(percent, decimals=decimals))


def count_cell(number: int) -> TableCell:
    return TableCell(f"{number:,}", number)


def device_name(space: MeasuredSpace) -> str:
    return f"{space.label} (partial)" if space.partial else space.label


def varying(group: Group) -> list[str]:
    lists = (pair for space in group.spaces for pair in space.results.parameters.items())
    return list(dict.fromkeys(name for name, values in lists if len(values) > 1))


def leading_parameters(group: Group, most: int = 18) -> list[str]:
    """The parameters that vary on any device, those that matter most first."""
    weights: dict[str, float] = {}
    for space in group.spaces:
        for effect in space.effects:
            weights[effect.parameter] = weights.get(effect.parameter, 0) + effect.variance_share
    return sorted(weights, key=lambda name: -weights[name])[:most]


def interaction_matrix(space: MeasuredSpace, names: Sequence[str]) -> NDArray[np.float64]:
    """Each parameter's own share on the diagonal, and each pair's below it."""
    shares = {frozenset([effect.parameter]): effect.variance_share for effect in space.effects}
    shares |= {frozenset(pair.parameters): pair.share for pair in space.interactions}
    table = np.array([[shares.get(frozenset([a, b]), np.nan) for b in names] for a in names])
    return np.where(np.tri(len(names), dtype=bool), table, np.nan)


def impact(group: Group) -> Table:
    def row(space: MeasuredSpace) -> list[object]:
        spread, results = space.distribution, space.results
        least_first = results.objective.direction == "min"
        values = [spread.min, spread.median, spread.max][:: 1 if least_first else -1]
        return [
            device_name(space),
            count_cell(space.valid),
            count_cell(len(results) - space.valid),
            *(TableCell(quantity(value, results), value) for value in values),
            number_cell(space.max_over_median, factor),
            number_cell(space.gain_over_default, factor),
        ]

    header = ["device", "valid", "failed", "best", "median", "worst", "best / median"]
    return table_of("Best, median and worst", [*header, "over the default"], map(row, group.spaces))


def winners(group: Group) -> Table:
    def row(space: MeasuredSpace) -> list[object]:
        results = space.results
        again = float(results.final_time_ms[space.best_row])
        unknown = math.isnan(again) or results.score is not None
        time = None if unknown else TableCell(quantity(again, results), again)
        return [device_name(space), time, *map(space.best.get, names)]

    names = varying(group)
    header = ["device", "measured again", *names]
    return table_of("The best configuration on each device", header, map(row, group.spaces))


def bounds(group: Group) -> Table | None:
    rows = [
        [
            device_name(space),
            name,
            number_cell(float(space.results.settled_time_ms[row]), duration),
            bound.by,
            *map(share_cell, bound.shares.values()),
        ]
        for space in group.spaces
        for name, row in (("winner", space.best_row), ("default", space.default_row))
        if row is not None and (bound := bound_of(space.results, row))
    ]
    header = ["device", "configuration", "time", "bound by", "memory", "arithmetic", "launch"]
    return table_of("Each floor as a share of the time", header, rows) if rows else None


def ceilings(group: Group) -> Table | None:
    rows = [
        [
            device_name(space),
            number_cell(floors.copy_gb_per_s, rate),
            number_cell(floors.ceilings.gflop_per_s if floors.ceilings else None, rate),
            *(number_cell(floor_ms, duration) for floor_ms in floors.each_ms()),
        ]
        for space in group.spaces
        if (floors := space.floors) and space.bound
    ]
    header = ["device", "copy GB/s", "GFLOP/s", "memory floor", "arithmetic floor", "launch floor"]
    return table_of("Measured ceilings, and the floors they set", header, rows) if rows else None


def difficulty(group: Group) -> Table:
    def row(space: MeasuredSpace) -> list[object]:
        graph, effort, band = space.graph, space.effort, space.centrality_interval
        ends = [float(band.low[AT_MARGIN]), float(band.high[AT_MARGIN])] if band else []
        return [
            device_name(space),
            *map(count_cell, (graph.nodes, graph.edges, graph.local_minima)),
            number_cell(float(space.centrality[AT_MARGIN]), proportion),
            TableCell("–".join(map(proportion, ends)), ends[0]) if ends else None,
            number_cell(effort.random, amount),
            TableCell(f"{amount(effort.local)} ± {amount(effort.local_error)}", effort.local),
        ]

    method = group.spaces[0].method
    rule = ", the paper's PageRank" if method.paper else ""
    header = ["device", "nodes", "edges", "local minima", "centrality", "resampled"]
    return table_of(
        f"How hard it is to come within {MARGIN:.0%} ({method.neighbours} neighbours{rule})",
        [*header, "evaluations: random", "evaluations: local"],
        map(row, group.spaces),
    )


def minima(group: Group) -> Table:
    names = varying(group)
    rows = (
        [
            device_name(space),
            minimum.place,
            *map(share_cell, (minimum.efficiency, minimum.basin_share, minimum.rank_share)),
            *map(space.results.config(minimum.row).get, names),
        ]
        for space in group.spaces
        for minimum in space.minima
    )
    header = ["device", "number", "of the best", "basin", "centrality", *names]
    return table_of("The fastest and the most central local minima", header, rows)


def parameters(group: Group) -> Table | None:
    effects = [{effect.parameter: effect for effect in space.effects} for space in group.spaces]
    rows = [
        [
            name,
            *(
                TableCell(
                    f"{percent(e.variance_share)} / {percent(e.worst_loss)}", e.variance_share
                )
                if (e := column.get(name))
                else None
                for column in effects
            ),
            "; ".join(ties_of(group, name)) or None,
        ]
        for name in dict.fromkeys(name for column in effects for name in column)
    ]
    title = "Parameters: variance explained alone / performance lost at the worst value"
    header = ["parameter", *map(device_name, group.spaces), "tied values"]
    return table_of(title, header, rows) if rows else None


def interactions(group: Group) -> Table | None:
    rows = [
        [device_name(space), *pair.parameters, share_cell(pair.share)]
        for space in group.spaces
        for pair in space.interactions[:3]
        if pair.share >= NOTABLE_SHARE
    ]
    header = ["device", "parameter", "with", "variance"]
    return table_of("Interactions: what only a pair explains", header, rows) if rows else None


def failures(group: Group) -> Table | None:
    rows = [
        [
            device_name(space),
            describe(region.values),
            *map(count_cell, (region.failed, region.measured)),
            share_cell(region.failed / space.failures.count, 0),
        ]
        for space in group.spaces
        if space.failures
        for region in space.failures.regions
    ]
    header = ["device", "configurations with", "failed", "of", "share of all failures"]
    return table_of("Where the failures lie (regions may overlap)", header, rows) if rows else None


def correlations(group: Group) -> Table | None:
    rows = [
        [
            *pair.devices,
            number_cell(pair.spearman, "{:.2f}".format),
            count_cell(pair.configurations),
        ]
        for pair in group.correlations
    ]
    header = ["device", "against", "rank correlation", "configurations"]
    return table_of("How alike two devices rank configurations", header, rows) if rows else None


def ties_of(group: Group, parameter: str) -> list[str]:
    """The parameter's worst values, on any device, that carry the cost of another's value."""
    tied: dict[str, dict[str, None]] = {}
    for effect in (e for space in group.spaces for e in space.effects if e.parameter == parameter):
        if effect.tied_to:
            tied.setdefault(effect.tied_to, {})[str(effect.worst_value)] = None
    return [f"{', '.join(values)} only with {other}" for other, values in tied.items()]


def noise(group: Group) -> Table | None:
    rows = [
        [
            device_name(space),
            space.results.vendor or None,
            count_cell(len(noise.spread)),
            *(share_cell(share, 2) for share in (noise.median, noise.p95, noise.remeasured)),
        ]
        for space in group.spaces
        if (noise := space.noise)
    ]
    header = ["device", "vendor", "configurations", "median", "95th percentile", "remeasured"]
    return table_of("Noise: standard deviation over mean", header, rows) if rows else None


def portability(group: Group) -> Table | None:
    if (matrix := group.portability) is None:
        return None
    return table_of(
        "Portability: the share of each device's best performance",
        ["best for", *map(device_name, group.spaces)],
        (
            [name, *map(share_cell, choice.efficiency)]
            for name, choice in zip(matrix.rows, matrix.choices, strict=True)
        ),
    )


def most_portable(group: Group) -> Table | None:
    if group.portability is None:
        return None
    return _choices("The most portable configurations", group, group.portability.most_portable)


def cover(group: Group) -> Table | None:
    title = f"The fewest configurations that give every device {TARGET:.0%}"
    return _choices(title, group, group.cover, scored=False) if group.cover else None


def _choices(
    title: str, group: Group, choices: Sequence[RatedConfig], *, scored: bool = True
) -> Table:
    names = varying(group)
    rows = (
        [
            share_cell(choice.score) if scored else None,
            *map(share_cell, choice.efficiency),
            *map(choice.config.get, names),
        ]
        for choice in choices
    )
    return table_of(title, ["score", *map(device_name, group.spaces), *names], rows)


def side_by_side(groups: Sequence[Group]) -> Table:
    def row(group: Group, space: MeasuredSpace) -> list[object]:
        results, effort = space.results, space.effort
        values = results.settled_time_ms if results.score is None else results.score
        best = float(values[space.best_row])
        return [
            group.title,
            device_name(space),
            TableCell(quantity(best, results), best),
            space.bound.by if space.bound else None,
            number_cell(space.gain_over_default, factor),
            number_cell(space.max_over_median, factor),
            None if space.partial else number_cell(effort.least, amount),
        ]

    header = ["problem", "device", "winner", "bound by", "over the default", "best / median"]
    rows = (row(group, space) for group in groups for space in group.spaces)
    return table_of("All problems side by side", [*header, "evaluations needed"], rows)


def overview(group: Group) -> list[Table]:
    """What ``autotune analyze`` prints."""
    each = (
        impact,
        winners,
        bounds,
        ceilings,
        difficulty,
        parameters,
        interactions,
        failures,
        noise,
    )
    makers = (*each, portability, correlations, most_portable, cover)
    return [table for make in makers if (table := make(group))]
