"""The look that all figures share."""

import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

import matplotlib as mpl
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from autotune.landscape.space import MeasuredSpace
from autotune.landscape.study import Study
from autotune.results.naming import EMULATION, printable

INK = "#222222"
FAINT = "#8a8a8a"

# Okabe and Ito's colours, which colour-blind readers can tell apart; their yellow is darkened
# for white paper. Markers differ too, so that no reader depends on colour alone.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#777777", "#b5a900")
_MARKERS = "osD^vPX<>"


@dataclass(frozen=True)
class Look:
    colour: str
    marker: str


Looks: TypeAlias = Mapping[str, Look]
Inches: TypeAlias = tuple[float, float]


def looks_of(study: Study) -> Looks:
    """A plot style for each device label, whatever the order of the files.

    Where colours must repeat, they go to devices that share no figure, if there are any.
    """
    spaces = sorted(study.spaces, key=lambda s: (not s.results.vendor, s.results.vendor, s.label))
    panels = [{space.label for space in group.spaces} for group in study.groups]
    looks: dict[str, Look] = {}
    for place, label in enumerate(dict.fromkeys(space.label for space in spaces)):
        beside = {other for panel in panels if label in panel for other in panel}
        near = [look.colour for other, look in looks.items() if other in beside]
        used = [look.colour for look in looks.values()]
        _, _, first = min((near.count(c), used.count(c), i) for i, c in enumerate(COLOURS))
        looks[label] = Look(COLOURS[first], _MARKERS[place % len(_MARKERS)])
    return looks


def plots_in(panel: SubFigure, count: int, across: int, *, sharey: bool = False) -> list[Axes]:
    """Divide a panel into ``count`` plots, in rows of up to ``across``."""
    rows, columns = math.ceil(count / across), min(count, across)
    plots = list(panel.subplots(rows, columns, sharey=sharey, squeeze=False).flat)
    for spare in plots[count:]:
        spare.remove()
    return plots[:count]


def percent_tick(share: float, _position: float | None = None) -> str:
    return f"{round(100 * share, 6):g}%"


def fitted(text: object, width: int, lines: int = 3) -> str:
    """Text wrapped to a width. What is too long loses its middle: names differ at the end."""
    plain = whole = printable(text)
    room = width * lines + 1
    while len(wrapped := textwrap.wrap(plain, width)) > lines:
        room -= 2
        plain = f"{whole[: room // 2]}…{whole[len(whole) - room // 2 :]}"
    return "\n".join(wrapped)


def caption(space: MeasuredSpace, width: int = 24, lines: int = 2) -> str:
    """A device's label, and whether its sweep can be compared with others."""
    name = fitted(space.label, width, lines)
    if space.results.emulated and EMULATION not in name.replace("\n", " "):
        name += f"\n({EMULATION})"
    return f"{name} (partial)" if space.partial else name


@contextmanager
def house_style() -> Iterator[None]:
    """Apply our Matplotlib style inside the block, and restore the user's settings after it."""
    settings = {
        **sns.axes_style("whitegrid"),
        "font.family": "DejaVu Sans",
        "font.size": 9,
        "axes.titlesize": 9,
        "axes.labelsize": 9,
        "xtick.labelsize": 8.5,
        "ytick.labelsize": 8.5,
        "legend.fontsize": 8.5,
        "legend.frameon": False,
        "figure.titlesize": 10,
        "figure.titleweight": "bold",
        "figure.labelsize": 9,
        "figure.constrained_layout.h_pad": 0.07,
        "figure.constrained_layout.w_pad": 0.07,
        "grid.color": "#e6e6e6",
        "grid.linewidth": 0.7,
        "axes.linewidth": 0.7,
        "axes.spines.top": False,
        "axes.spines.right": False,
        # Names from files are text, whatever dollar signs they hold.
        "text.parse_math": False,
        "text.usetex": False,
        # Publishers refuse Type 3 fonts.
        "pdf.fonttype": 42,
        "svg.fonttype": "path",
        "svg.hashsalt": "autotune",
    }
    with mpl.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        # seaborn 0.13 passes arguments that newer matplotlib has renamed.
        warnings.filterwarnings("ignore", category=mpl.MatplotlibDeprecationWarning)
        yield
