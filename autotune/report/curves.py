"""How near to the optimum a search comes with each evaluation, replayed on the stored results."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal
from weakref import WeakKeyDictionary

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from autotune.landscape.study import Group
from autotune.report.number_format import counted
from autotune.report.style import FAINT, INK, Inches, Looks, caption, percent_tick, plots_in
from autotune.report.tables import Table, device_name, share_cell, table_of
from autotune.search.grid import Floats
from autotune.search.priors import usable_priors

# Few runs, so that a report of dozens of sweeps stays quick. ``replay`` takes any number.
RUNS = 5
BUDGET = 50

_RANDOM, _GUIDED, _WITH_PRIOR = "random sampling", "guided", "guided, other devices as prior"
_ACROSS = 4
_STYLES: tuple[Literal["-", "--"], ...] = ("-", "--")


@dataclass(frozen=True)
class Curves:
    """Replayed searches. ``runs`` has, by strategy, a row for each run; ``random`` is exact."""

    random: Floats
    runs: Mapping[str, Floats]


_REPLAYED: WeakKeyDictionary[Group, list[Curves]] = WeakKeyDictionary()


def curves_of(group: Group) -> list[Curves]:
    """Replay searches on each space, once for both the figure and the table."""
    from autotune.search.recording import Recording  # scikit-learn is slow to import

    if group not in _REPLAYED:
        replayed = []
        for space in group.spaces:
            recording, count = Recording(space.results), min(BUDGET, len(space.results))
            others = [other.results for other in group.spaces if other is not space]
            priors = usable_priors(others, recording.grid, emulated=space.results.emulated)
            seeds = range(space.method.seed, space.method.seed + RUNS)
            runs = {
                name: np.array([recording.guided_curve(count, seed, known) for seed in seeds])
                for name, known in [(_GUIDED, []), *([(_WITH_PRIOR, priors)] if priors else [])]
            }
            replayed.append(Curves(recording.random_curve(count), runs))
        _REPLAYED[group] = replayed
    return _REPLAYED[group]


def search_size(group: Group) -> Inches:
    return 7.5, 1.1 + 2.1 * math.ceil(len(group.spaces) / _ACROSS)


def search(panel: SubFigure, group: Group, looks: Looks) -> None:
    across = min(len(group.spaces), _ACROSS)
    width = 72 // across
    titles = [caption(space, width) for space in group.spaces]
    draw(panel, titles, [looks[space.label].colour for space in group.spaces], curves_of(group))


def draw(
    panel: SubFigure, titles: Sequence[str], colours: Sequence[str], curves: Sequence[Curves]
) -> None:
    """A plot for each title, of a strategy alone and, dashed, of a second one."""
    plots = plots_in(panel, len(curves), _ACROSS, sharey=True)
    for axes, title, colour, some in zip(plots, titles, colours, curves, strict=True):
        _plot(axes, some, colour)
        axes.set_title(title)
    # From the lowest start, or the curves of an easy space would all lie on the top edge.
    starts = [
        runs[:, 0].min() for some in curves for runs in (some.random[None], *some.runs.values())
    ]
    span = max(1 - min(starts), 0.02)
    for axes in plots[::_ACROSS]:
        axes.set_ylim(max(0, 1 - 1.05 * span), 1 + 0.03 * span)
        axes.set_ylabel("Best so far, as a\nshare of the optimum")

    fullest = max((some.runs for some in curves), key=len)
    key = colours[0] if len(set(colours)) == 1 else INK
    handles = [Line2D([], [], color=key, linestyle=style) for style in _STYLES[: len(fullest)]]
    handles.append(Line2D([], [], color=FAINT, linestyle=":"))
    runs = counted(len(next(iter(fullest.values()))), "run")
    panel.legend(
        handles,
        [*fullest, _RANDOM],
        title=f"Lines: the mean of {runs}; bands: their middle half",
        title_fontsize=8,
        loc="outside lower center",
        ncols=3,
    )


def _plot(axes: Axes, curves: Curves, colour: str) -> None:
    evaluations = np.arange(1, len(curves.random) + 1)
    marker = "o" if len(evaluations) == 1 else None
    axes.plot(evaluations, curves.random, color=FAINT, linestyle=":", marker=marker, label=_RANDOM)
    for (name, runs), style in zip(curves.runs.items(), _STYLES, strict=False):
        axes.plot(
            evaluations, runs.mean(0), color=colour, linestyle=style, marker=marker, label=name
        )
        low, high = np.quantile(runs, [0.25, 0.75], axis=0)
        axes.fill_between(evaluations, low, high, color=colour, alpha=0.16, lw=0)
    axes.set(xlim=(0, 1.02 * len(evaluations)), xlabel="Evaluations")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(percent_tick)


def search_table(group: Group) -> Table | None:
    if not group.varies:
        return None
    rows = (
        [
            device_name(space),
            len(curves.random),
            share_cell(float(curves.random[-1])),
            *(
                share_cell(float(curves.runs[name][:, -1].mean())) if name in curves.runs else None
                for name in (_GUIDED, _WITH_PRIOR)
            ),
        ]
        for space, curves in zip(group.spaces, curves_of(group), strict=True)
    )
    header = ["device", "evaluations", _RANDOM, _GUIDED, _WITH_PRIOR]
    return table_of(f"The share of the optimum that is found (mean of {RUNS} runs)", header, rows)
