"""The figures that say where the time goes: the roofline, and resources against time."""

import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from autotune.landscape.centrality import Vector
from autotune.landscape.resources import Resources
from autotune.landscape.roof import Roof
from autotune.landscape.space import MeasuredSpace
from autotune.landscape.study import Group
from autotune.report.looks import Looks, caption, fitted
from autotune.report.number_format import duration, listed, rate
from autotune.report.style import FAINT, Inches, ink, log_ticks, paper, percent_tick, plots_in

_AXES = {
    "registers": "Registers per thread",
    "shared_bytes": "Shared memory per block, KiB",
    "occupancy": "Possible occupancy",
}


def _styles() -> dict[str, dict[str, Any]]:
    point = {"linestyle": "", "markeredgecolor": ink(), "markerfacecolor": paper(), "zorder": 4}
    line = {"color": ink(), "linewidth": 1}
    return {
        "winner": {**point, "marker": "*", "markersize": 12, "zorder": 5},
        "default": {**point, "marker": "s", "markersize": 6},
        "spills or local arrays": {"linestyle": "", "color": ink(), "marker": "x", "ms": 3.5},
        "measured roof": {**line, "linewidth": 1.5},
        "from cache": {**line, "linestyle": "--"},
        "an empty launch": {**line, "linestyle": ":"},
        "highest floor": {**line, "linestyle": "--"},
    }


def roofline_size(group: Group) -> Inches:
    count = sum(space.roof is not None for space in group.spaces)
    return (7.5, 4.4) if count == 1 else (9, 0.9 + 2.8 * math.ceil(count / 2))


def roofline(panel: SubFigure, group: Group, looks: Looks) -> None:
    roofs = [(space, space.roof) for space in group.spaces if space.roof]
    across = [x for _, roof in roofs for x in (roof.flops_per_byte, roof.ridge_flops_per_byte)]
    up = np.concatenate([[roof.gflop_per_s, *roof.achieved_gflop_per_s] for _, roof in roofs])
    for axes, (space, roof) in zip(plots_in(panel, len(roofs), 2), roofs, strict=True):
        axes.set(xscale="log", yscale="log", ylabel="GFLOP/s", xlabel="FLOP per byte")
        axes.set(xlim=(min(across) / 4, max(across) * 4))
        axes.set(ylim=(np.nanmin(up) / 2, np.nanmax(up) * 2))
        _roof(axes, space, roof, looks[space.label].colour)
        for axis in (axes.xaxis, axes.yaxis):
            log_ticks(axis, lambda value: f"{value:,.10g}")
    _legend(panel, "_", [space for space in group.spaces if not space.roof])


def _roof(axes: Axes, space: MeasuredSpace, roof: Roof, colour: str) -> None:
    left, right = axes.get_xlim()
    for name, gb_per_s in (
        ("measured roof", roof.copy_gb_per_s),
        ("from cache", roof.cached_gb_per_s),
    ):
        if gb_per_s:
            across = np.array([left, max(left, roof.gflop_per_s / gb_per_s), right])
            _draw(axes, name, across, np.minimum(across * gb_per_s, roof.gflop_per_s))
    if roof.launch_gflop_per_s and roof.launch_gflop_per_s < roof.gflop_per_s:
        _draw(axes, "an empty launch", [left, right], [roof.launch_gflop_per_s] * 2)
    achieved = roof.achieved_gflop_per_s
    across = np.full(len(achieved), roof.flops_per_byte)
    look: dict[str, Any] = {"linewidths": 0.8, "alpha": _alpha(space), "rasterized": True}
    axes.scatter(across, achieved, 260, colour, marker="_", **look)
    _mark_rows(axes, space, across, achieved)
    rates = f"copies {rate(roof.copy_gb_per_s)} GB/s, computes {rate(roof.gflop_per_s)} GFLOP/s"
    rates += " on matrix units" * roof.matrix_units
    axes.set_title(f"{caption(space, 44)}\n{rates}", loc="left")


def _fields(group: Group) -> list[str]:
    """The resources that some device has stored."""
    stored = [space.resources for space in group.spaces if space.resources]
    return [name for name in _AXES if any(np.isfinite(getattr(r, name)).any() for r in stored)]


def resources_size(group: Group) -> Inches:
    count = sum(space.resources is not None for space in group.spaces)
    return max(7.5, 3.0 * len(_fields(group))), 1.5 + 2.1 * count


def resources(panel: SubFigure, group: Group, looks: Looks) -> None:
    rows = [(space, space.resources) for space in group.spaces if space.resources]
    fields = _fields(group)
    grid = panel.subplots(len(rows), len(fields), sharex="col", sharey="row", squeeze=False)
    for line, (space, stored) in zip(grid, rows, strict=True):
        for axes, field in zip(line, fields, strict=True):
            _against_time(axes, space, stored, field, looks[space.label].colour)
        line[0].set_yscale("log")
        low, high = line[0].get_ylim()
        line[0].set_ylim(low / 1.1, high * 1.05)
        log_ticks(line[0].yaxis, duration)
        line[0].set_ylabel(f"Time on\n{caption(space, 22)}")
    for axes, field in zip(grid[-1], fields, strict=True):
        axes.set_xlabel(_AXES[field])
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 4, 5, 10]))
        if field == "occupancy":
            axes.set(xlim=(0, 1.05), xticks=np.linspace(0, 1, 5))
            axes.xaxis.set_major_formatter(percent_tick)
        else:
            most = max(axes.get_xlim()[1], 5)
            axes.set_xlim(-0.04 * most, most)
    _legend(panel, "o", [space for space in group.spaces if not space.resources])


def _against_time(
    axes: Axes, space: MeasuredSpace, stored: Resources, field: str, colour: str
) -> None:
    values = getattr(stored, field) / (1024 if field == "shared_bytes" else 1)
    if np.isnan(values).all():
        axes.text(0.5, 0.5, "not stored", transform=axes.transAxes, ha="center", color=FAINT)
        return
    times_ms, local = space.results.settled_time_ms, stored.local_bytes > 0
    plain = (values[~local], times_ms[~local])
    axes.scatter(*plain, 12, colour, linewidths=0, alpha=_alpha(space), rasterized=True)
    if local.any():
        look = {"alpha": 0.8, "markeredgewidth": 0.6, "rasterized": True}
        _draw(axes, "spills or local arrays", values[local], times_ms[local], **look)
    _mark_rows(axes, space, values, times_ms)
    if space.floors and (floor_ms := max(ms or 0 for ms in space.floors.each_ms())):
        axes.axhline(floor_ms, label="highest floor", **_styles()["highest floor"])


def _alpha(space: MeasuredSpace) -> float:
    return 1.0 if space.valid < 60 else 0.45


def _draw(axes: Axes, name: str, across: Any, up: Any, **changes: Any) -> None:
    axes.plot(across, up, label=name, **_styles()[name], **changes)


def _mark_rows(axes: Axes, space: MeasuredSpace, across: Vector, up: Vector) -> None:
    for name, row in (("winner", space.best_row), ("default", space.default_row)):
        if row is not None:
            _draw(axes, name, across[row], up[row])


def _legend(panel: SubFigure, marker: str, left_out: list[MeasuredSpace]) -> None:
    """Names what is drawn, and the devices that are not."""
    drawn = {line.get_label() for axes in panel.axes for line in axes.lines}
    size = 5 if marker == "o" else 14
    entries = {"a configuration": Line2D([], [], color=FAINT, marker=marker, ms=size, ls="")}
    entries |= {name: Line2D([], [], **style) for name, style in _styles().items() if name in drawn}
    note = (
        f"Not drawn, since they lack the stored data: {listed([space.label for space in left_out])}"
    )
    panel.legend(
        entries.values(),
        entries,
        title=fitted(note, 80, 2) if left_out else None,
        loc="outside lower center",
        ncols=len(entries),
        columnspacing=1.2,
    )
