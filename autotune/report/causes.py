"""The figures that say why a space is hard: interactions, failures, and devices that disagree."""

import math
from itertools import combinations

import numpy as np
from matplotlib.figure import SubFigure

from autotune.landscape.failures import rates_of
from autotune.landscape.study import Group
from autotune.report.charts import colour_bar, heat_map
from autotune.report.looks import Looks, caption, fitted
from autotune.report.style import FAINT, Inches, percent_tick, plots_in
from autotune.report.tables import interaction_matrix, leading_parameters

_MOST_PARAMETERS = 10
_MOST_WRITTEN = 10
_ALL_PAIRS_UP_TO = 4


def interactions_size(group: Group) -> Inches:
    count = sum(bool(space.interactions) for space in group.spaces)
    side = max(len(leading_parameters(group, _MOST_PARAMETERS)), 4)
    return 1.3 + (2.2 + 0.42 * side) * min(count, 2), (1.9 + 0.3 * side) * math.ceil(count / 2)


def interactions(panel: SubFigure, group: Group, looks: Looks) -> None:
    names = leading_parameters(group, _MOST_PARAMETERS)
    labels = [fitted(name, 22, 1) for name in names]
    spaces = [space for space in group.spaces if space.interactions]
    tables = [interaction_matrix(space, names) for space in spaces]
    most = float(np.nanmax(np.append(tables, 0.01)))
    plots = plots_in(panel, len(spaces), 2)
    for axes, space, table in zip(plots, spaces, tables, strict=True):
        mesh = heat_map(axes, table, labels, labels, most=most)
        axes.tick_params(axis="x", labelrotation=90)
        axes.set_title(caption(space, 30))
    colour_bar(panel, plots, mesh, "Variance explained alone\n(diagonal), or only as a pair")


def failures_size(group: Group) -> Inches:
    count = sum(space.failures is not None for space in group.spaces)
    return 6.5 if count == 1 else 11, 0.4 + 3.3 * math.ceil(count / 2)


def failures(panel: SubFigure, group: Group, looks: Looks) -> None:
    failing = [(space, space.failures) for space in group.spaces if space.failures]
    plots = plots_in(panel, len(failing), 2)
    most = max(np.nanmax(rates_of(s.results, found.parameters)[2]) for s, found in failing)
    for axes, (space, found) in zip(plots, failing, strict=True):
        down, across, rates = rates_of(space.results, found.parameters)
        rows, columns = ([fitted(text, 14, 1) for text in texts] for texts in (down, across))
        written = max(rates.shape) <= _MOST_WRITTEN
        mesh = heat_map(axes, rates, rows, columns, most=most, written=written)
        if len(columns) * max(map(len, columns)) > 36:
            axes.tick_params(axis="x", labelrotation=90)
        first, second = (fitted(name, 30, 1) for name in found.parameters)
        axes.set(ylabel=first, xlabel=second if across != [""] else "")
        axes.set_title(f"{caption(space, 30)}: {found.count:,} of {len(space.results):,} fail")
    colour_bar(panel, plots, mesh, "Share that fails (blank: none stored)")


def _pairs(group: Group) -> list[tuple[int, int]]:
    """Every two devices or, of many, the first against each other one."""
    pairs = list(combinations(range(len(group.spaces)), 2))
    return pairs if len(group.spaces) <= _ALL_PAIRS_UP_TO else pairs[: len(group.spaces) - 1]


def versus_size(group: Group) -> Inches:
    count = len(_pairs(group))
    return (5, 4.6) if count == 1 else (9.6, 0.4 + 3.1 * math.ceil(count / 3))


def versus(panel: SubFigure, group: Group, looks: Looks) -> None:
    pairs, table = _pairs(group), group.efficiencies.table
    spearman = {pair.devices: f"{pair.spearman:.2f}" for pair in group.correlations}
    for axes, (a, b) in zip(plots_in(panel, len(pairs), 3), pairs, strict=True):
        one, other = group.spaces[a], group.spaces[b]
        both = table[np.isfinite(table[:, [a, b]]).all(axis=1)]
        area, alpha = (6, 0.4) if len(both) > 200 else (16, 0.9)
        colour = looks[other.label].colour
        axes.scatter(both[:, a], both[:, b], area, colour, alpha=alpha, lw=0, rasterized=True)
        least = both[:, [a, b]].min(initial=1)
        axes.plot([least, 1], [least, 1], color=FAINT, linewidth=0.8)
        axes.set(xlim=(0, 1.03), xlabel=f"Share of the best on\n{caption(one, 26)}")
        axes.set(ylim=(0, 1.03), ylabel=f"Share of the best on\n{caption(other, 26)}")
        axes.set_title(f"Rank correlation: {spearman.get((one.label, other.label), 'none')}")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(percent_tick)
