"""The report's charts, as specifications that Plotly draws in the browser when they are opened."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from autotune.landscape.centrality import MARGINS
from autotune.landscape.failures import rates_of
from autotune.landscape.space import MeasuredSpace
from autotune.landscape.study import Group
from autotune.report.looks import COLOURS, Looks, caption, fitted
from autotune.report.searches import RANDOM, Curves, mean_and_interval
from autotune.report.tables import interaction_matrix, leading_parameters

Spec: TypeAlias = dict[str, Any]

_INK = "#1d2329"
_SHARE = "Share of the best performance"
_MOST_WRITTEN = 200


@dataclass(frozen=True)
class Chart:
    """Plotly's ``data`` and ``layout``. One with a ``device`` shows while that is chosen."""

    title: str
    data: list[Spec]
    layout: Spec
    device: int | None = None
    small: bool = False


def _text(name: object, width: int = 32) -> str:
    """Plotly reads tags in a label, and turns entities back into characters."""
    return escape(fitted(name, width, 1), quote=False)


def _name(space: MeasuredSpace) -> str:
    return _text(caption(space, 24, 1), 60)


def _shares(title: str, **more: Any) -> Spec:
    return {"title": {"text": title}, "tickformat": ".3~%", **more}


def _named(names: Iterable[str], title: str = "", **more: Any) -> Spec:
    """An axis with a name at each whole number. Names may repeat, or look like numbers."""
    texts = list(names)
    step = 1 + len(texts) // 40
    ticks = {"tickvals": [*range(0, len(texts), step)], "ticktext": texts[::step]}
    return {
        "title": {"text": title},
        "showgrid": False,
        "ticklabeloverflow": "allow",
        **ticks,
        **more,
    }


def _line(name: str, x: object, y: object, colour: str, **more: Any) -> Spec:
    return {"name": name, "x": x, "y": y, "mode": "lines", "line": {"color": colour}, **more}


def _band(x: Sequence[float], low: Sequence[float], high: Sequence[float], line: Spec) -> Spec:
    outline = {"x": [*x, *x[::-1]], "y": [*low, *high[::-1]], "mode": "none", "fill": "toself"}
    line["legendgroup"] = line["name"]
    quiet = {"hoverinfo": "skip", "showlegend": False, "legendgroup": line["name"]}
    return {**outline, **quiet, "fillcolor": line["line"]["color"] + "28"}


def _heat_map(
    title: str,
    table: NDArray[np.float64],
    axes: tuple[Spec, Spec],
    device: int | None = None,
    *,
    most: float = 1,
    form: str = ".0%",
) -> Chart:
    data = {
        "type": "heatmap",
        "z": table,
        "zmin": 0,
        "zmax": most,
        "colorscale": [[0, "#f4f8fb"], [1, "#4d9fd3"]],
        "textfont": {"color": _INK},
        "showscale": table.size > _MOST_WRITTEN,
        "colorbar": {"tickformat": form},
        "texttemplate": f"%{{z:{form}}}" if table.size <= _MOST_WRITTEN else "",
        "hovertemplate": f"%{{y}}, %{{x}}: %{{z:{form}}}<extra></extra>",
        "hoverongaps": False,
        "xgap": 1,
        "ygap": 1,
    }
    layout = {"yaxis": {**axes[0], "autorange": "reversed"}, "xaxis": axes[1]}
    return Chart(title, [data], {**layout, "height": min(170 + 28 * len(table), 700)}, device)


def histogram(group: Group, looks: Looks) -> Iterator[Chart]:
    for device, space in enumerate(group.spaces):
        shares = space.settled_efficiency[space.results.valid]
        counts, edges = np.histogram(shares, 50, (0, 1))
        bars = {"type": "bar", "x": edges[1:] - 0.01, "y": counts, "width": 0.018}
        bars |= {"marker": {"color": looks[space.label].colour}, "hoverinfo": "x+y"}
        marks = {"best": 1.0, "median": float(np.median(shares))}
        if space.default_row is not None:
            marks["default"] = float(space.settled_efficiency[space.default_row])
        # Names point to the middle, and the outer ones stand higher, so no line crosses one.
        inner_first = sorted(marks, key=lambda name: abs(marks[name] - 0.5))
        heights = {name: counts.max() * (1.06 + 0.13 * n) for n, name in enumerate(inner_first)}
        lines = [
            _line(name, [x, x], [0, heights[name]], _INK, mode="lines+text", hoverinfo="x+name")
            | {"text": ["", f" {name} "], "textposition": "left" if x > 0.5 else "right"}
            | {"line": {"color": _INK, "width": 1}}
            for name, x in marks.items()
        ]
        axes = {"xaxis": _shares(_SHARE, range=[0, 1.01]), "yaxis": {"title": {"text": "Count"}}}
        layout = {**axes, "height": 260, "showlegend": False}
        yield Chart("All valid configurations", [bars, *lines], layout, device)


def violins(group: Group, looks: Looks) -> Iterator[Chart]:
    look = {"type": "violin", "orientation": "h", "spanmode": "hard", "bandwidth": 0.015}
    look |= {"box": {"visible": True}, "points": False, "hoverinfo": "skip", "width": 0.85}
    data = [
        {**look, "y0": row, "line": {"color": looks[space.label].colour, "width": 1}}
        | {"x": np.quantile(space.efficiency, np.linspace(0, 1, min(space.valid, 400)))}
        for row, space in enumerate(group.spaces)
    ]
    if len(data) > 1:
        rows = _named(map(_name, group.spaces), autorange="reversed")
        layout = {"xaxis": _shares(_SHARE, range=[0, 1.01]), "yaxis": rows, "showlegend": False}
        yield Chart("All valid configurations", data, {**layout, "height": 90 + 48 * len(data)})


def importance(group: Group, looks: Looks) -> Iterator[Chart]:
    names = leading_parameters(group)
    for device, space in enumerate(group.spaces):
        if space.effects:
            table, axis = interaction_matrix(space, names), _named(map(_text, names))
            title = f"Variance explained on {space.label}"
            yield _heat_map(title, table, (axis, axis), device, most=np.nanmax(table) or 1.0)


def effects(group: Group, looks: Looks) -> Iterator[Chart]:
    for name in leading_parameters(group):
        curves = [(s, e) for s in group.spaces for e in s.effects if e.parameter == name]
        values = list(dict.fromkeys(value for _, effect in curves for value in effect.values))
        ordered = not any(isinstance(value, str) for value in values)
        places = {value: place for place, value in enumerate(sorted(values) if ordered else values)}
        mode = "lines+markers" if ordered else "markers"
        data = [
            _line(_name(s), [*map(places.get, e.values)], e.best_efficiency, looks[s.label].colour)
            | {"mode": mode, "marker": {"color": looks[s.label].colour}}
            for s, e in curves
        ]
        axes = {
            "xaxis": _named(_text(v, 14) for v in places),
            "yaxis": _shares("", range=[0, 1.05]),
        }
        yield Chart(name, data, {**axes, "height": 220, "showlegend": False}, small=True)


def failures(group: Group, looks: Looks) -> Iterator[Chart]:
    for device, space in enumerate(group.spaces):
        if space.failures:
            down, across, rates = rates_of(space.results, space.failures.parameters)
            first, second = map(_text, space.failures.parameters)
            axes = _named(map(_text, down), first), _named(map(_text, across), second * any(across))
            title = f"The share that fails on {space.label}"
            yield _heat_map(title, rates, axes, device, most=np.nanmax(rates))


def centrality(group: Group, looks: Looks) -> Iterator[Chart]:
    data = []
    for space in group.spaces:
        line = _line(_name(space), MARGINS, space.centrality, looks[space.label].colour)
        line["line"]["dash"] = "solid" if space.comparable else "dash"
        if band := space.centrality_interval:
            data.append(_band(MARGINS, band.low.tolist(), band.high.tolist(), line))
        data.append(line)
    across = _shares("Margin: how far from the best a local minimum counts as good")
    up = {"title": {"text": "Centrality"}, "rangemode": "tozero", "hoverformat": ".3f"}
    yield Chart("Centrality: higher is easier", data, {"xaxis": across, "yaxis": up})


def searches(group: Group, replayed: Sequence[Curves]) -> Iterator[Chart]:
    for device, (space, curves) in enumerate(zip(group.spaces, replayed, strict=True)):
        points = curves.points.tolist()
        data = [_line(RANDOM, points, curves.random, "#8a8a8a")]
        for colour, (name, runs) in zip(COLOURS, curves.runs.items(), strict=False):
            mean, low, high = mean_and_interval(runs)
            line = _line(name, points, mean, colour)
            data += [_band(points, low.tolist(), high.tolist(), line), line]
        layout = {"xaxis": {"title": {"text": "Evaluations"}}, "yaxis": _shares("Best so far")}
        yield Chart(f"Searches on {space.label}", data, {**layout, "showlegend": True}, device)


def minima(group: Group, looks: Looks) -> Iterator[Chart]:
    for device, space in enumerate(group.spaces):
        found = space.minima
        points = {"x": [m.basin_share for m in found], "y": [m.efficiency for m in found]}
        points |= {"text": [m.place for m in found]}
        look = {"mode": "markers+text", "textposition": "top center", "hoverinfo": "x+y"}
        marker = {"color": looks[space.label].colour, "size": 9}
        across = _shares("Basin: the share of the space that leads there", rangemode="tozero")
        layout = {"xaxis": across, "yaxis": _shares(_SHARE)}
        title = f"Local minima on {space.label}, numbered from the best"
        yield Chart(title, [{**points, **look, "marker": marker}], layout, device)


def portability(group: Group, looks: Looks) -> Iterator[Chart]:
    names = list(map(_name, group.spaces))
    if found := group.portability:
        rows = _named([*names, *map(_text, found.rows[len(names) :])], "The best for")
        yield _heat_map(
            "Share of each device's best", found.matrix, (rows, _named(names, "Run on"))
        )
    if group.correlations:
        places = {space.label: place for place, space in enumerate(group.spaces)}
        table = np.full((len(names) - 1,) * 2, np.nan)
        for pair in group.correlations:
            table[places[pair.devices[1]] - 1, places[pair.devices[0]]] = pair.spearman
        axes = _named(names[1:]), _named(names[:-1])
        yield _heat_map("Rank correlation", table, axes, form=".2f")


def roofline(group: Group, looks: Looks) -> Iterator[Chart]:
    for device, space in enumerate(group.spaces):
        if roof := space.roof:
            here, ridge = roof.flops_per_byte, roof.ridge_flops_per_byte
            across = np.array([min(here, ridge) / 4, ridge, max(here, ridge) * 4])
            top = np.minimum(across * roof.copy_gb_per_s, roof.gflop_per_s)
            rates, colour = roof.achieved_gflop_per_s, looks[space.label].colour
            span = [np.nanmin(rates), np.nanmax(rates)]
            data = [_line("measured roof", across, top, _INK)]
            data.append(_line("all configurations", [here] * 2, span, colour))
            for name, row in (("winner", space.best_row), ("default", space.default_row)):
                if row is not None:
                    marker = {"symbol": "star" if name == "winner" else "square-open", "size": 11}
                    point = {"mode": "markers", "marker": {**marker, "color": colour}}
                    data.append({"name": name, "x": [here], "y": [rates[row]], **point})
            axes = {"xaxis": "FLOP per byte", "yaxis": "GFLOP/s"}
            log = {"type": "log", "dtick": 1, "exponentformat": "none"}
            layout = {axis: {**log, "title": {"text": text}} for axis, text in axes.items()}
            yield Chart(f"Roofline of {space.label}", data, layout, device)


MakeCharts: TypeAlias = Callable[[Group, Looks], Iterable[Chart]]
