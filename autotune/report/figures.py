"""The kinds of figure, and writing one to a file."""

import io
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import TypedDict, Unpack, overload

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import FuncFormatter

from autotune.errors import AutotuneError, unknown
from autotune.files.output import CREATOR, OutputKind, check_output, write_output
from autotune.landscape.study import Group, Study
from autotune.report import causes, charts, curves, flow, limits
from autotune.report.looks import Looks, fitted, looks_of
from autotune.report.searches import Curves
from autotune.report.style import Inches, house_style, log_ticks, palette

MAX_PANELS = 24
MAX_DEVICES = 32
MAX_INCHES = 100

# No dates, so that the same results give the same bytes. The creator marks a figure as ours.
_METADATA: dict[str, dict[str, str | None]] = {
    "png": {"Software": CREATOR},
    "svg": {"Date": None, "Creator": CREATOR},
    "pdf": {"CreationDate": None, "Creator": CREATOR},
}


@dataclass(frozen=True)
class Kind:
    """A kind of figure. ``applies`` says whether a group has what it ``needs``.

    ``log`` names the axes that can be made logarithmic.
    """

    draw: Callable[[SubFigure, Group, Looks], None]
    size: Callable[[Group], Inches]
    applies: Callable[[Group], bool] = lambda group: True
    needs: str = ""
    log: str = ""


_VARIES = (attrgetter("varies"), "two or more valid configurations")

KINDS = {
    "violin": Kind(charts.violin, charts.rows_size, log="x"),
    "centrality": Kind(charts.centrality, charts.centrality_size, log="y"),
    "portability": Kind(
        charts.portability,
        charts.portability_size,
        lambda group: group.portability is not None,
        "two or more devices of one problem and size, with a valid configuration in common",
    ),
    "importance": Kind(charts.importance, charts.importance_size, *_VARIES),
    "effects": Kind(charts.effects, charts.effects_size, *_VARIES, log="y"),
    "noise": Kind(
        charts.noise,
        charts.rows_size,
        lambda group: any(space.noise for space in group.spaces),
        "files that store four or more timings of a configuration",
        log="x",
    ),
    "flow": Kind(flow.flow, flow.flow_size),
    "search": Kind(curves.search, curves.search_size, *_VARIES, log="x"),
    "interactions": Kind(
        causes.interactions,
        causes.interactions_size,
        lambda group: any(space.interactions for space in group.spaces),
        "two or more parameters that vary",
    ),
    "failures": Kind(
        causes.failures,
        causes.failures_size,
        lambda group: any(space.failures for space in group.spaces),
        "a configuration that failed",
    ),
    "versus": Kind(
        causes.versus,
        causes.versus_size,
        lambda group: bool(group.correlations),
        "two or more devices of one problem and size, with three valid configurations in common",
        log="xy",
    ),
    "roofline": Kind(
        limits.roofline,
        limits.roofline_size,
        lambda group: any(space.roof for space in group.spaces),
        "a GPU's sweep with measured ceilings, of a problem that gives bytes_moved and flops",
    ),
    "resources": Kind(
        limits.resources,
        limits.resources_size,
        lambda group: any(space.resources for space in group.spaces),
        "a GPU's sweep that stores each configuration's registers",
    ),
}


class _Options(TypedDict, total=False):
    problem: str | None
    size: Inches | None
    title: str | None
    log: str
    force: bool


class NotebookFigure(Figure):
    """A Figure that a notebook shows, although pyplot does not know of it."""

    def _repr_png_(self) -> bytes:
        out = io.BytesIO()
        self.savefig(out, format="png", dpi=110)
        return out.getvalue()


def check_request(kind: str, path: Path | None, log: str = "", *, force: bool = False) -> None:
    if kind not in KINDS:
        raise unknown("kind of figure", kind, KINDS)
    if not set(log) <= set(can := KINDS[kind].log):
        raise AutotuneError(
            f"The {kind} figure cannot have a logarithmic axis {log!r}.",
            f"Only its {' and '.join(can)} can be." if can else "None of its axes can be changed.",
        )
    if path and path.suffix.lower()[1:] not in _METADATA:
        raise AutotuneError(
            f"Cannot tell an image format from the name {path}.", "End it in .png, .svg or .pdf."
        )
    if path:
        check_output(path, OutputKind.FIGURE, force=force)


@overload
def plot(kind: str, study: Study, path: None = None, **options: Unpack[_Options]) -> Figure: ...
@overload
def plot(
    kind: str, study: Study, path: str | os.PathLike[str], **options: Unpack[_Options]
) -> list[str]: ...
def plot(
    kind: str,
    study: Study,
    path: str | os.PathLike[str] | None = None,
    *,
    problem: str | None = None,
    size: Inches | None = None,
    title: str | None = None,
    log: str = "",
    force: bool = False,
) -> Figure | list[str]:
    """Draw a figure with a panel for each problem, in the caller's Matplotlib style.

    Returns the Figure or, if it was written to a ``path``, the titles of its problems.

    Args:
        kind: violin, centrality, portability, importance, effects, interactions, failures, versus,
            noise, flow, search, roofline or resources. A problem that lacks what it needs, such as
            a second device, has no panel.
        study: What :func:`analyze` returned.
        path: The PNG, SVG or PDF file to write.
        problem: The title of the one group to draw, or the kernel's name for all of its groups.
        size: Width and height in inches.
        title: Replaces the title of a single panel, or stands above several. "" gives no titles.
        log: The axes to make logarithmic: "x", "y" or "xy".
        force: Replace a file that is not a figure of ours.

    Example:
        >>> study = autotune.analyze("cache")
        >>> figure = autotune.plot("violin", study, problem="nabla2", size=(3.4, 2), title="")
    """
    file = None if path is None else Path(path)
    check_request(kind, file, log, force=force)
    groups = [group for group in groups_named(problem, study) if KINDS[kind].applies(group)]
    if not groups:
        needs = KINDS[kind].needs or "a valid configuration"
        raise AutotuneError(f"The {kind} figure needs {needs}.")
    if len(groups) > MAX_PANELS:
        raise AutotuneError(
            f"These files hold {len(groups)} problems and sizes; a figure takes {MAX_PANELS}.",
            "Give fewer files, or use 'autotune report'.",
        )
    with house_style():
        figure = figure_of(kind, groups, looks_of(study, palette()), size, title, log)
        if file:
            _save(figure, file, force)
            return [group.title for group in groups]
        figure.draw_without_rendering()  # Ticks are made when first drawn, in the style of then.
    return figure


def groups_named(problem: str | None, study: Study) -> list[Group]:
    groups = [group for group in study.groups if problem in (None, group.title)]
    groups = groups or [g for g in study.groups if problem == g.spaces[0].results.problem]
    if problem is not None and not groups:
        raise unknown("problem", problem, [group.title for group in study.groups])
    return groups


def plot_curves(
    titles: Sequence[str],
    replayed: Sequence[Curves],
    path: Path,
    *,
    size: Inches | None = None,
    title: str | None = None,
    log: str = "",
    force: bool = False,
) -> None:
    """Draw replays of any strategies, with a plot for each space."""
    if len(titles) > MAX_DEVICES:
        raise AutotuneError(f"A figure takes {MAX_DEVICES} spaces.", "Give fewer files.")
    with house_style():
        figure = _blank(size or curves.size_for(len(replayed), len(replayed[0].runs) + 1))
        if title:
            figure.suptitle(fitted(title, 80))
        width = 88 // min(len(titles), 4)
        panel = figure.add_subfigure(figure.add_gridspec(1, 1)[0])
        curves.draw(panel, [fitted(text, width) for text in titles], replayed)
        _make_logarithmic(figure, log)
        _save(figure, path, force)


def figure_of(
    kind: str,
    groups: Sequence[Group],
    looks: Looks,
    size: Inches | None = None,
    title: str | None = None,
    log: str = "",
) -> Figure:
    """Build a figure with a panel for each group. Call and render it in :func:`house_style`."""
    for group in groups:
        if len(group.spaces) > MAX_DEVICES:
            raise AutotuneError(
                f"{group.title} has {len(group.spaces)} files; a figure takes {MAX_DEVICES}.",
                "Give fewer files.",
            )
    sizes = [KINDS[kind].size(group) for group in groups]
    figure = _blank((max(width for width, _ in sizes), 1) if size is None else size)
    letters = int(10 * figure.get_figwidth())
    replaced = title is not None and (len(groups) == 1 or not title)
    titles = [fitted(title if replaced else group.title, letters) for group in groups]
    heights = [own[1] + 0.2 * len(t.splitlines()) for own, t in zip(sizes, titles, strict=True)]
    if size is None:
        figure.set_figheight(sum(heights))
    if title and not replaced:
        figure.suptitle(fitted(title, letters))
    grid = figure.add_gridspec(len(groups), 1, height_ratios=heights)
    for row, (group, text) in enumerate(zip(groups, titles, strict=True)):
        panel = figure.add_subfigure(grid[row])
        if text:
            panel.suptitle(text)
        if kind == "violin" and log:  # A density must be estimated on the scale that shows it.
            charts.violin(panel, group, looks, "log")
        else:
            KINDS[kind].draw(panel, group, looks)
    _make_logarithmic(figure, log)
    return figure


def _blank(size: Inches) -> Figure:
    with suppress(TypeError, ValueError):
        width, height = size
        if width >= 1 and height >= 1 and max(size) <= MAX_INCHES:
            return NotebookFigure((width, height), layout="constrained")
    raise AutotuneError(
        f"A figure cannot have the size {size!r}.",
        f"Give a width and a height from 1 to {MAX_INCHES} inches.",
    )


def _make_logarithmic(figure: Figure, log: str) -> None:
    """Each axis then starts at its least positive value, and keeps its way of writing numbers."""
    plots: list[Axes] = figure.axes
    for name in set(log):
        axes = [getattr(each, f"{name}axis") for each in plots]
        before = [(axis.get_major_formatter(), axis.get_view_interval()[1]) for axis in axes]
        for each, axis, (formatter, high) in zip(plots, axes, before, strict=True):
            shared = getattr(each, f"get_shared_{name}_axes")().get_siblings(each)
            least = min(getattr(other, f"{name}axis").get_minpos() for other in shared)
            low = 0.9 * min(least, high) if np.isfinite(least) else high / 10
            each.set(**{f"{name}lim": (low, high * (high / low) ** 0.02)})
            each.set(**{f"{name}scale": "log"})
            shares = isinstance(formatter, FuncFormatter)
            log_ticks(axis, formatter if shares else "{:,.6g}".format)


def _save(figure: Figure, path: Path, force: bool) -> None:
    out, image_format = io.BytesIO(), path.suffix.lower()[1:]
    figure.savefig(out, format=image_format, metadata=_METADATA[image_format])
    write_output(path, out.getvalue(), OutputKind.FIGURE, force=force)
