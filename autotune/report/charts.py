"""The figures that compare devices. Each draws one group into its panel."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.colors import ListedColormap
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter
from numpy.typing import NDArray

from autotune.landscape.centrality import MARGINS
from autotune.landscape.space import MeasuredSpace
from autotune.landscape.study import Group
from autotune.report.looks import Looks, caption, fitted
from autotune.report.number_format import factor, percent
from autotune.report.style import Inches, ink, paper, percent_tick, plots_in
from autotune.report.tables import leading_parameters, ties_of

_FEW = 60
_MOST_TICKS = 8


def rows_size(group: Group) -> Inches:
    return 7.5, 1.0 + 0.55 * max(len(group.spaces), 2)


def violin(panel: SubFigure, group: Group, looks: Looks, scale: str = "linear") -> None:
    axes = panel.subplots(subplot_kw={"xscale": scale})
    for row, space in enumerate(group.spaces):
        values, colour = space.efficiency, looks[space.label].colour
        if len(values) >= _FEW and np.ptp(values) > 1e-9:
            sns.violinplot(
                x=values,
                y=np.full(len(values), row),
                orient="y",
                native_scale=True,
                width=0.85,
                color=colour,
                saturation=1,
                linewidth=0,
                inner=None,
                cut=0,
                bw_adjust=0.5,
                gridsize=200,
                ax=axes,
            )
        else:
            # So few have no density to speak of: show each one.
            heights = row + 0.6 * ((np.arange(len(values)) * 0.618 + 0.5) % 1 - 0.5)
            axes.scatter(values, heights, s=14, color=colour, linewidths=0)
        q1, median, q3 = np.quantile(values, [0.25, 0.5, 0.75])
        axes.plot([values.min(), 1], [row, row], color=ink(), linewidth=0.6)
        axes.plot([q1, q3], [row, row], color=ink(), linewidth=3.5, solid_capstyle="butt")
        axes.plot(median, row, "o", markersize=4.5, color=paper(), mec=ink(), mew=1)
        if space.gain_over_default:
            axes.plot(
                min(1 / space.gain_over_default, 1),
                row,
                "s",
                color=paper(),
                mec=ink(),
                mew=1,
                ms=5.5,
            )
    _device_rows(
        axes, group.spaces, "best /\nmedian", [factor(s.max_over_median) for s in group.spaces]
    )
    key = "\n(circle: the median; square: the default)" * any(
        space.gain_over_default for space in group.spaces
    )
    axes.set_xlim(0 if scale == "linear" else None, 1.015)
    axes.set(xlabel=f"Performance, as a share of the best{key}")
    axes.xaxis.set_major_formatter(percent_tick)


def noise(panel: SubFigure, group: Group, looks: Looks) -> None:
    axes = panel.subplots()
    for row, space in enumerate(group.spaces):
        if space.noise:
            low, q1, median, q3, high = np.quantile(
                space.noise.spread, [0.05, 0.25, 0.5, 0.75, 0.95]
            )
            colour = looks[space.label].colour
            axes.plot([low, high], [row, row], color=colour, linewidth=1.5)
            axes.barh(row, q3 - q1, left=q1, height=0.5, color=colour, linewidth=0)
            axes.plot(
                median, row, "o", markersize=5, color=paper(), markeredgecolor=ink(), zorder=3
            )
    medians = [percent(s.noise.median, 2) if s.noise else "no samples" for s in group.spaces]
    _device_rows(axes, group.spaces, "median", medians, vendors=True)
    axes.set_xlim(0, 1.04 * max(1e-3, *(space.noise.p95 for space in group.spaces if space.noise)))
    axes.set_xlabel(
        "Standard deviation of a configuration's timings, over their mean\n"
        "(box: the middle half of configurations; line: 5th to 95th percentile)"
    )
    axes.xaxis.set_major_formatter(percent_tick)


def _device_rows(
    axes: Axes,
    spaces: Sequence[MeasuredSpace],
    heading: str,
    figures: Sequence[str],
    *,
    vendors: bool = False,
) -> None:
    """Name a device to the left of each row, and put a figure to its right."""
    names = [caption(space) for space in spaces]
    if vendors:
        names = [
            f"{fitted(vendor, 12, 1)} {name}" if vendor and vendor not in name else name
            for name, vendor in zip(names, (space.results.vendor for space in spaces), strict=True)
        ]
    axes.set_yticks(range(len(spaces)), names)
    axes.set(ylim=(len(spaces) - 0.45, -0.55), ylabel="")
    axes.grid(visible=False, axis="y")
    axes.grid(visible=True, axis="x")
    axes.text(
        1.02, 1, heading, transform=axes.transAxes, va="bottom", fontsize="small", style="italic"
    )
    for row, text in enumerate(figures):
        axes.text(1.02, row, text, transform=axes.get_yaxis_transform(), va="center")


def centrality_size(group: Group) -> Inches:
    return 7.5, max(3.3, 0.8 + 0.36 * len(group.spaces))


def centrality(panel: SubFigure, group: Group, looks: Looks) -> None:
    axes = panel.subplots()
    highest = 0.0
    for space in group.spaces:
        look = looks[space.label]
        sns.lineplot(
            x=MARGINS,
            y=space.centrality,
            color=look.colour,
            marker=look.marker,
            markersize=5,
            markeredgewidth=0.4,
            linestyle="-" if space.comparable else "--",
            clip_on=False,
            ax=axes,
        )
        highest = max(highest, space.centrality[-1])
        if band := space.centrality_interval:
            axes.fill_between(MARGINS, band.low, band.high, color=look.colour, alpha=0.16, lw=0)
            highest = max(highest, band.high[-1])
    method = group.spaces[0].method
    rule = "PageRank stopped by the paper's rule" if method.paper else "converged PageRank"
    banded = any(space.centrality_interval for space in group.spaces)
    axes.set_title(
        f"{method.neighbours.capitalize()} neighbours, {rule}"
        + ("; bands: 95% of resampled sweeps" if banded else ""),
        loc="left",
        fontsize="small",
    )
    axes.set(
        xlim=(-0.003, MARGINS[-1] + 0.003),
        ylim=(0, min(1.02, 1.08 * highest)),
        xticks=MARGINS[::3],
        xlabel="Margin: how far from the best a local minimum counts as good",
        ylabel="Proportion of centrality\n(higher is easier to tune)",
    )
    axes.xaxis.set_major_formatter(percent_tick)
    axes.legend(*_legend(group, looks), loc="upper left", bbox_to_anchor=(1.01, 1))


def _legend(group: Group, looks: Looks) -> tuple[list[Line2D], list[str]]:
    handles = [
        Line2D([], [], color=look.colour, marker=look.marker, markersize=5)
        for look in (looks[space.label] for space in group.spaces)
    ]
    # matplotlib hides a label that starts with an underscore.
    return handles, [" " * (text[:1] == "_") + text for text in map(caption, group.spaces)]


def _heat_map_width(group: Group) -> float:
    return max(5.5, 3.2 + 0.9 * len(group.spaces))


def portability_size(group: Group) -> Inches:
    assert group.portability
    return _heat_map_width(group), 1.5 + 0.38 * len(group.portability.rows)


def portability(panel: SubFigure, group: Group, looks: Looks) -> None:
    assert group.portability
    devices = len(group.spaces)
    names = [
        *map(caption, group.spaces),
        *(fitted(row, 24, 2) for row in group.portability.rows[devices:]),
    ]
    axes = _heat_map(panel, group, group.portability.matrix, names, "Share of the device's best")
    axes.axhline(devices, color=paper(), linewidth=6)
    axes.set(xlabel="Run on", ylabel="The best configuration for")


def importance_size(group: Group) -> Inches:
    return _heat_map_width(group), 1.5 + 0.38 * max(len(leading_parameters(group)), 4)


def importance(panel: SubFigure, group: Group, looks: Looks) -> None:
    names = leading_parameters(group)
    shares = [{e.parameter: e.variance_share for e in space.effects} for space in group.spaces]
    table = np.array([[column.get(name, np.nan) for column in shares] for name in names])
    rows = [fitted(name, 32, 1) for name in names]
    _heat_map(panel, group, table, rows, "Variance explained alone")


def _heat_map(
    panel: SubFigure, group: Group, table: NDArray[np.float64], rows: list[str], meaning: str
) -> Axes:
    axes = panel.subplots()
    columns = [caption(space, 11, 3).replace(" (partial)", "\n(partial)") for space in group.spaces]
    colour_bar(panel, [axes], heat_map(axes, table, rows, columns, missing="fixed"), meaning)
    return axes


def heat_map(
    axes: Axes,
    table: NDArray[np.float64],
    rows: Sequence[str],
    columns: Sequence[str],
    *,
    most: float = 1,
    missing: str = "",
    written: bool = True,
) -> QuadMesh:
    """Shares from 0 to ``most``, each also ``written`` in its cell."""
    colours = ListedColormap(sns.color_palette("mako_r", 256)[:200])
    look: dict[str, Any] = {"edgecolors": paper(), "linewidth": 1 if written else 0}
    mesh = axes.pcolormesh(table, cmap=colours, vmin=0, vmax=most, **look)
    for (row, column), value in np.ndenumerate(table) if written else ():
        text = missing if np.isnan(value) else percent(value)
        colour = ink() if np.isnan(value) else "white" if value > most / 2 else "#222222"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour)
    for axis, names in ((axes.xaxis, columns), (axes.yaxis, rows)):
        step = 1 if written else math.ceil(len(names) / _MOST_TICKS)
        axis.set_ticks(np.arange(len(names))[::step] + 0.5, names[::step])
    axes.invert_yaxis()
    axes.grid(visible=False)
    axes.spines[:].set_visible(False)
    return mesh


def colour_bar(panel: SubFigure, plots: Sequence[Axes], mesh: QuadMesh, meaning: str) -> None:
    ticks = FuncFormatter(percent_tick)
    bar = panel.colorbar(mesh, ax=plots, format=ticks, label=meaning, aspect=25)
    bar.ax.spines[:].set_visible(False)


def effects_size(group: Group) -> Inches:
    rows = math.ceil(len(leading_parameters(group)) / 3)
    return 9, max(0.7 + 1.9 * rows, 3.0, 0.8 + 0.36 * len(group.spaces))


def effects(panel: SubFigure, group: Group, looks: Looks) -> None:
    names = leading_parameters(group)
    plots = plots_in(panel, len(names), 3, sharey=True)
    lowest = 1.0
    for axes, name in zip(plots, names, strict=True):
        curves = [(s, e) for s in group.spaces for e in s.effects if e.parameter == name]
        values = list(dict.fromkeys(value for _, effect in curves for value in effect.values))
        ordered = not any(isinstance(value, str) for value in values)
        values = sorted(values) if ordered else values
        for number, (space, effect) in enumerate(curves):
            look = looks[space.label]
            places = np.array([values.index(value) for value in effect.values], float)
            # Text values have no order, so no line joins them; devices stand side by side.
            places += 0 if ordered else 0.5 * ((number + 0.5) / len(curves) - 0.5)
            sns.lineplot(
                x=places,
                y=effect.best_efficiency,
                color=look.colour,
                marker=look.marker,
                markersize=5.5 if len(values) <= 12 else 3.5,
                markeredgewidth=0.3,
                linewidth=1.2 if ordered else 0,
                ax=axes,
            )
            lowest = min(lowest, *effect.best_efficiency)
        _value_ticks(axes, values)
        axes.set_title(fitted(name, 26, 1))
        if ties := ties_of(group, name):
            axes.set_xlabel(fitted("; ".join(ties), 36, 2), fontsize="small", style="italic")
        axes.yaxis.set_major_formatter(percent_tick)
    margin = max(0.04 * (1 - lowest), 0.005)
    plots[0].set_ylim(max(0, lowest - margin), 1 + margin)
    panel.supylabel("Best performance with this value")
    panel.legend(*_legend(group, looks), loc="outside right center")


def _value_ticks(axes: Axes, values: Sequence[object]) -> None:
    """Name as many values as fit: about 24 characters along an axis, or upright."""
    texts = [fitted(value, 14, 1) for value in values]
    widest = max(map(len, texts)) + 1
    upright = isinstance(values[0], str) and widest * len(texts) > 24
    step = math.ceil(len(texts) / (_MOST_TICKS if upright else max(2, 24 // widest)))
    axes.set_xticks(range(0, len(texts), step), texts[::step])
    axes.set_xlim(-0.5, len(texts) - 0.5)
    if upright:
        axes.tick_params(axis="x", labelrotation=90)
