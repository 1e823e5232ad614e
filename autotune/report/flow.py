"""The flow graph, drawn to be read: whole when it is small, else as its minima and basins."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import SubFigure

from autotune.landscape.basins import passes_between, steepest_steps
from autotune.landscape.space import MeasuredSpace
from autotune.landscape.study import Group
from autotune.report.looks import Looks, caption
from autotune.report.number_format import counted
from autotune.report.style import FAINT, Inches, ink, paper, percent_tick, plots_in

WHOLE_UP_TO = 60


def flow_size(group: Group) -> Inches:
    return (7.5, 4.2) if len(group.spaces) == 1 else (9, 0.5 + 3 * math.ceil(len(group.spaces) / 2))


def flow(panel: SubFigure, group: Group, looks: Looks) -> None:
    count = len(group.spaces)
    for axes, space in zip(plots_in(panel, count, 2), group.spaces, strict=True):
        colour = looks[space.label].colour
        if space.valid <= WHOLE_UP_TO:
            shown = _whole_graph(axes, space, colour)
        else:
            shown = _minima_tree(axes, space, colour, width_inches=6.5 if count == 1 else 3.7)
        minima = counted(space.graph.local_minima, "local minimum", "local minima")
        name = caption(space, 36).replace("\n", " ") if count == 1 else caption(space, 36)
        axes.set_title(f"{name}\n{shown}{minima}", loc="left")
        axes.set_ylabel("Share of the best performance")
        axes.yaxis.set_major_formatter(percent_tick)
        axes.grid(visible=False, axis="x")


def _whole_graph(axes: Axes, space: MeasuredSpace, colour: str) -> str:
    """Every valid node in a column of its own, each basin a tree below its minimum."""
    graph = space.graph
    steps = steepest_steps(graph)
    height = graph.fitness.min() / graph.fitness
    best_first = np.argsort(graph.fitness, kind="stable").tolist()

    def tree(node: int) -> list[int]:
        branches = [tree(child) for child in best_first if child != node and steps[child] == node]
        left = [member for branch in reversed(branches[1::2]) for member in branch]
        return [*left, node, *(member for branch in branches[::2] for member in branch)]

    minima = [node for node in best_first if graph.is_minimum[node]]
    across = np.argsort([member for node in minima for member in tree(node)])
    points = np.column_stack([across, height])
    lines = np.stack([points[graph.inflow.col], points[graph.inflow.row]], axis=1)
    axes.add_collection(LineCollection(list(lines), colors="#c4c4c4", linewidths=0.5))
    arrow = {"arrowstyle": "-|>", "color": colour, "shrinkA": 2, "shrinkB": 4, "linewidth": 1}
    for node in np.flatnonzero(~graph.is_minimum):
        axes.annotate("", tuple(points[steps[node]]), tuple(points[node]), arrowprops=arrow)
    for nodes, area, fill in ((~graph.is_minimum, 14, paper()), (graph.is_minimum, 48, colour)):
        axes.scatter(across[nodes], height[nodes], area, color=fill, edgecolors=ink(), zorder=4)
    axes.set(xticks=[], xlim=(-1, len(points)))
    axes.set_xlabel(
        "Filled: local minima, the best at the left.\nArrows: the best move. Grey: other moves up."
    )
    _fit_heights(axes, float(height.min()))
    return f"{counted(space.valid, 'valid configuration')}, "


def _minima_tree(axes: Axes, space: MeasuredSpace, colour: str, width_inches: float) -> str:
    """Minima as peaks, joined at the height of the best pass between them."""
    minima = {minimum.node: minimum for minimum in space.minima}
    passes = passes_between(space.graph, space.minima)
    trees = {node: [node] for node in minima}
    for link in passes:
        trees[link.first] += trees.pop(link.second)
    order = [node for tree in trees.values() for node in tree]
    lowest = min([space.minima[-1].efficiency, *(link.efficiency for link in passes)])
    floor = _fit_heights(axes, lowest)

    # A branch goes on below its best minimum, so the optimum's trunk runs through.
    ends = {link.second: link.efficiency for link in passes}
    for link in passes:
        span = [order.index(link.first), order.index(link.second)]
        axes.plot(span, [link.efficiency] * 2, color=FAINT, linewidth=1)
    for place, node in enumerate(order):
        heights = [minima[node].efficiency, ends.get(node, floor)]
        axes.plot([place] * 2, heights, color=FAINT, linewidth=1)
    shares = np.array([minima[node].basin_share for node in order])
    axes.scatter(
        range(len(order)),
        [minima[node].efficiency for node in order],
        s=np.maximum(260 * shares / shares.max(), 12),
        color=colour,
        edgecolors=ink(),
        linewidths=0.4,
        zorder=3,
    )
    labels = [f"{minima[node].place}" for node in order]
    crowded = (max(map(len, labels)) + 0.5) * len(labels) > 11 * width_inches
    axes.set_xticks(range(len(order)), labels, rotation=90 if crowded else 0)
    axes.set_xlim(-0.8, len(order) - 0.2)
    axes.set_xlabel(
        "Local minimum, numbered from the best. Area: its basin\n"
        f"(the largest here: {shares.max():.1%} of the valid space)."
    )
    return f"{len(order)} of " if len(order) < space.graph.local_minima else ""


def _fit_heights(axes: Axes, lowest: float) -> float:
    margin = max(0.09 * (1 - lowest), 0.002)
    floor = max(lowest - margin, -0.02)
    axes.set_ylim(floor, 1 + margin)
    axes.set_yticks([tick for tick in axes.get_yticks() if floor <= tick <= 1 + 1e-9])
    return floor
