"""The look that all figures share."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

import matplotlib as mpl
import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import SubFigure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from autotune.report.looks import COLOURS

FAINT = "#8a8a8a"

_MOST_TICKS = 6

Inches: TypeAlias = tuple[float, float]


def plots_in(panel: SubFigure, count: int, across: int, *, sharey: bool = False) -> list[Axes]:
    """Divide a panel into ``count`` plots, in rows of up to ``across``."""
    rows, columns = math.ceil(count / across), min(count, across)
    plots = list(panel.subplots(rows, columns, sharey=sharey, squeeze=False).flat)
    for spare in plots[count:]:
        spare.remove()
    return plots[:count]


def percent_tick(share: float, _position: float | None = None) -> str:
    return f"{round(100 * share, 6):g}%"


def ink() -> str:
    """The colour of lines that belong to no device."""
    return mpl.colors.to_hex(mpl.rcParams["text.color"])


def paper() -> str:
    return mpl.colors.to_hex(mpl.rcParams["axes.facecolor"])


def palette() -> Sequence[str]:
    """The caller's colours, if their style has its own."""
    cycle = mpl.rcParams["axes.prop_cycle"]
    own = cycle != mpl.rcParamsDefault["axes.prop_cycle"] and cycle.by_key().get("color")
    return [mpl.colors.to_hex(colour) for colour in own] if own else COLOURS


def log_ticks(axis: Axis, name: Callable[[float], str]) -> None:
    """As many round values as fit, however many decades the axis spans."""
    low, high = axis.get_view_interval()
    powers = 10.0 ** np.arange(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for steps in ((1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,)):
        ticks = [tick for tick in np.outer(powers, steps).flat if low <= tick <= high]
        if len(ticks) <= _MOST_TICKS:
            break
    if len(ticks) < 2:
        ticks = [tick for tick in MaxNLocator(4).tick_values(low, high) if low <= tick <= high]
    axis.set_ticks(ticks[:: math.ceil(len(ticks) / _MOST_TICKS)])
    axis.set_major_formatter(FuncFormatter(lambda value, _: name(value)))
    axis.set_minor_locator(NullLocator())


@contextmanager
def house_style() -> Iterator[None]:
    """Inside the block, use our look for each setting that the caller left at its default."""
    look = {
        **{k: v for k, v in sns.axes_style("whitegrid").items() if not k.startswith("font")},
        "font.size": 9,
        "axes.titlesize": "medium",
        "legend.frameon": False,
        "figure.titleweight": "bold",
        "figure.labelsize": "medium",
        "figure.constrained_layout.h_pad": 0.07,
        "figure.constrained_layout.w_pad": 0.07,
        "grid.color": "#e6e6e6",
        "grid.linewidth": 0.7,
        "axes.linewidth": 0.7,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "savefig.dpi": 200,
        # Publishers refuse Type 3 fonts.
        "pdf.fonttype": 42,
        "svg.hashsalt": "autotune",
    }
    settings = {k: v for k, v in look.items() if mpl.rcParams[k] == mpl.rcParamsDefault[k]}
    # Names from files are text, whatever dollar signs and backslashes they hold.
    settings |= {"text.parse_math": False, "text.usetex": False}
    settings["axes.formatter.use_mathtext"] = False
    with mpl.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        # seaborn 0.13 passes arguments that newer matplotlib has renamed.
        warnings.filterwarnings("ignore", category=mpl.MatplotlibDeprecationWarning)
        yield
