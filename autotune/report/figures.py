"""The kinds of figure, and writing one to a file."""

import io
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path

from matplotlib.figure import Figure, SubFigure

from autotune.errors import AutotuneError, unknown
from autotune.files.output import CREATOR, OutputKind, check_output, write_output
from autotune.landscape.study import Group, Study
from autotune.report import charts, curves, flow, limits
from autotune.report.style import COLOURS, Inches, Looks, fitted, house_style, looks_of

MAX_PANELS = 24
MAX_DEVICES = 32

# No dates, so that the same results give the same bytes. The creator marks a figure as ours.
_METADATA: dict[str, dict[str, str | None]] = {
    "png": {"Software": CREATOR},
    "svg": {"Date": None, "Creator": CREATOR},
    "pdf": {"CreationDate": None, "Creator": CREATOR},
}


@dataclass(frozen=True)
class Kind:
    """A kind of figure. ``applies`` says whether a group has what it ``needs``."""

    draw: Callable[[SubFigure, Group, Looks], None]
    size: Callable[[Group], Inches]
    applies: Callable[[Group], bool] = lambda group: True
    needs: str = ""


_VARIES = (attrgetter("varies"), "two or more valid configurations")

KINDS = {
    "violin": Kind(charts.violin, charts.rows_size),
    "centrality": Kind(charts.centrality, charts.centrality_size),
    "portability": Kind(
        charts.portability,
        charts.portability_size,
        lambda group: group.portability is not None,
        "two or more devices of one problem and size, with a valid configuration in common",
    ),
    "importance": Kind(charts.importance, charts.importance_size, *_VARIES),
    "effects": Kind(charts.effects, charts.effects_size, *_VARIES),
    "noise": Kind(
        charts.noise,
        charts.rows_size,
        lambda group: any(space.noise for space in group.spaces),
        "files that store four or more timings of a configuration",
    ),
    "flow": Kind(flow.flow, flow.flow_size),
    "search": Kind(curves.search, curves.search_size, *_VARIES),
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


def check_request(kind: str, path: Path, *, force: bool = False) -> str:
    """The image format that a file's name asks for."""
    if kind not in KINDS:
        raise unknown("kind of figure", kind, KINDS)
    if (image_format := path.suffix.lower()[1:]) not in _METADATA:
        raise AutotuneError(
            f"Cannot tell an image format from the name {path}.", "End it in .png, .svg or .pdf."
        )
    check_output(path, OutputKind.FIGURE, force=force)
    return image_format


def check_devices(groups: Sequence[Group]) -> None:
    for group in groups:
        if len(group.spaces) > MAX_DEVICES:
            raise AutotuneError(
                f"{group.title} has {len(group.spaces)} files; a figure takes {MAX_DEVICES}.",
                "Give fewer files.",
            )


def plot(
    kind: str,
    study: Study,
    path: str | os.PathLike[str],
    *,
    problem: str | None = None,
    force: bool = False,
) -> list[str]:
    """Draw a figure with a panel for each problem, and return the panels' titles.

    Args:
        kind: violin, centrality, portability, importance, effects, noise, flow, search, roofline
            or resources. A problem that lacks what it needs, such as a second device, has no panel.
        study: What :func:`analyze` returned.
        path: The PNG, SVG or PDF file to write.
        problem: The title of the one group to draw. Its devices keep their colours in the study.
        force: Replace a file that is not a figure of ours.

    Example:
        >>> autotune.plot("violin", autotune.analyze("cache"), "violin.png")
    """
    image_format = check_request(kind, Path(path), force=force)
    titles = [group.title for group in study.groups]
    if problem is not None and problem not in titles:
        raise unknown("problem", problem, titles)
    chosen = [group for group in study.groups if problem in (None, group.title)]
    check_devices(chosen)
    groups = [group for group in chosen if KINDS[kind].applies(group)]
    if not groups:
        needs = KINDS[kind].needs or "a valid configuration"
        raise AutotuneError(f"The {kind} figure needs {needs}.")
    if len(groups) > MAX_PANELS:
        raise AutotuneError(
            f"These files hold {len(groups)} problems and sizes; a figure takes {MAX_PANELS}.",
            "Give fewer files, or use 'autotune report'.",
        )
    drawn = image(kind, groups, looks_of(study), image_format)
    write_output(Path(path), drawn, OutputKind.FIGURE, force=force)
    return [group.title for group in groups]


def plot_curves(title: str, replayed: curves.Curves, path: Path, *, force: bool = False) -> None:
    """Draw one replay of any strategy."""
    image_format = check_request("search", path, force=force)
    with house_style():
        figure = Figure((6, 3.8), layout="constrained")
        panel = figure.add_subfigure(figure.add_gridspec(1, 1)[0])
        curves.draw(panel, [fitted(title, 66)], [COLOURS[0]], [replayed])
        write_output(path, _saved(figure, image_format), OutputKind.FIGURE, force=force)


def image(kind: str, groups: Sequence[Group], looks: Looks, image_format: str) -> bytes:
    with house_style():
        return _saved(figure_of(kind, groups, looks), image_format)


def _saved(figure: Figure, image_format: str) -> bytes:
    out = io.BytesIO()
    figure.savefig(out, format=image_format, dpi=200, metadata=_METADATA[image_format])
    return out.getvalue()


def figure_of(kind: str, groups: Sequence[Group], looks: Looks) -> Figure:
    """Build a figure with a panel for each group. Call and render it in :func:`house_style`."""
    sizes = [KINDS[kind].size(group) for group in groups]
    width = max(width for width, _ in sizes)
    titles = [fitted(group.title, int(11 * width)) for group in groups]
    heights = [size[1] + 0.2 * len(t.splitlines()) for size, t in zip(sizes, titles, strict=True)]
    figure = Figure((width, sum(heights)), layout="constrained")
    grid = figure.add_gridspec(len(groups), 1, height_ratios=heights)
    for row, (group, title) in enumerate(zip(groups, titles, strict=True)):
        panel = figure.add_subfigure(grid[row])
        panel.suptitle(title)
        KINDS[kind].draw(panel, group, looks)
    return figure
