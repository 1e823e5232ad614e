"""The figure of searches: the best so far, against the budget spent."""

import math
from collections.abc import Sequence

from matplotlib.figure import SubFigure
from matplotlib.ticker import MaxNLocator

from autotune.landscape.study import Group
from autotune.report import searches
from autotune.report.looks import Looks, caption, fitted
from autotune.report.number_format import counted
from autotune.report.searches import RANDOM, Curves, curves_of, mean_and_interval
from autotune.report.style import FAINT, Inches, palette, percent_tick, plots_in

_ACROSS = 4
_DASHES = ("-", "--", "-.")


def size_for(plots: int, strategies: int = 2) -> Inches:
    rows = math.ceil(plots / _ACROSS)
    height = 0.9 + 0.2 * math.ceil(strategies / 2) + (2.8 if plots < 3 else 2.3) * rows
    return max(7.5, 2.4 * min(plots, _ACROSS)), height


def search_size(group: Group) -> Inches:
    return size_for(len(group.spaces))


def search(panel: SubFigure, group: Group, looks: Looks) -> None:
    width = 80 // min(len(group.spaces), _ACROSS)
    draw(panel, [caption(space, width) for space in group.spaces], curves_of(group, searches.RUNS))


def draw(panel: SubFigure, titles: Sequence[str], curves: Sequence[Curves]) -> None:
    """A plot for each title. A strategy has one colour and kind of line in all of them."""
    plots, colours = plots_in(panel, len(curves), _ACROSS), palette()
    names = list(dict.fromkeys(name for some in curves for name in some.runs))
    lines = {}
    for axes, title, some in zip(plots, titles, curves, strict=True):
        points = some.points
        marker = "o" if len(points) == 1 else None
        (lines[RANDOM],) = axes.plot(points, some.random, ":", color=FAINT, marker=marker)
        for name, runs in some.runs.items():
            mean, low, high = mean_and_interval(runs)
            colour = colours[(number := names.index(name)) % len(colours)]
            dashes = _DASHES[number % len(_DASHES)]
            (lines[name],) = axes.plot(points, mean, dashes, color=colour, marker=marker)
            axes.fill_between(points, low, high, color=colour, alpha=0.16, lw=0)
        timed = some.seconds is not None
        axes.set(title=title, xlabel="Stored time, s" if timed else "Evaluations")
        axes.set_xlim(0, 1.02 * points[-1])
        # The first few points lie so low that they would press all others against the top.
        means = [some.random, *(runs.mean(0) for runs in some.runs.values())]
        start = min(float(mean[len(points) // 20]) for mean in means)
        span = max(1 - start, 0.02)
        axes.set_ylim(max(0, 1 - 1.05 * span), 1 + 0.03 * span)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=not timed, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(percent_tick)
    for axes in plots[::_ACROSS]:
        axes.set_ylabel("Best so far, as a\nshare of the optimum")
    count = counted(len(curves[0].runs[names[0]]), "run")
    panel.legend(
        lines.values(),
        [fitted(name, 48, 1) for name in lines],
        title=f"Lines: the mean of {count}; bands: its 95% confidence interval",
        title_fontsize="small",
        loc="outside lower center",
        ncols=3 if max(map(len, lines)) < 32 else 2,
    )
