"""The report: one HTML page that needs no other file and no network.

Sentences and tables are HTML, in a template for each problem. Charts and configurations are
packed JSON, which the page opens when their problem is chosen.
"""

import base64
import gzip
import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import msgspec
import numpy as np

from autotune.landscape.grouping import file_name
from autotune.landscape.space import MeasuredSpace
from autotune.landscape.study import Group, Study
from autotune.report import searches, step, tables, views
from autotune.report.conclusions import Conclusion, conclusions_of, extremes_of, headline_of
from autotune.report.explorer import explorer_data
from autotune.report.looks import Looks, looks_of
from autotune.report.markup import asset, html, numeric_columns
from autotune.report.number_format import factor, quantity
from autotune.report.tables import Table, table_of
from autotune.results.naming import printable
from autotune.results.step import Step

# Replaying `guided` takes seconds for each space, and all else a fraction of one.
REPLAYED_UP_TO = 8

_SCRIPTS = ("explore.js", "parallel.js", "report.js")
_MakeTable: TypeAlias = Callable[[Group], Table | None]
_OF_ONE_DEVICE = (tables.interactions, tables.failures, tables.minima)
_PLAN: dict[str, tuple[list[views.MakeCharts], list[_MakeTable]]] = {
    "headline": ([views.histogram], []),
    "gain": ([views.violins], [tables.impact, tables.winners]),
    "parameters": ([views.importance], [tables.parameters, tables.interactions]),
    "effects": ([views.effects], []),
    "failures": ([views.failures], [tables.failures]),
    "difficulty": ([views.centrality], [tables.difficulty]),
    "flow": ([views.minima], [tables.minima]),
    "portability": ([views.portability], [tables.most_portable, tables.cover]),
    "bounds": ([views.roofline], [tables.bounds, tables.ceilings]),
    "noise": ([], [tables.noise]),
}


@dataclass(frozen=True)
class _Part:
    """One problem. ``tables`` and the charts in ``packed`` go by the template's sections."""

    group: Group
    conclusions: list[Conclusion]
    tables: dict[str, list[tuple[int | None, Table]]]
    packed: str


def page_of(study: Study, repeats: int | None = None, steps: Sequence[Step] = ()) -> str:
    """``repeats`` are the runs behind each search curve; by default none in a large study.

    ``steps`` are those of the captures that the study is of.
    """
    from plotly.offline import get_plotlyjs

    if repeats is None:
        repeats = searches.RUNS if len(study.spaces) <= REPLAYED_UP_TO else 0
    looks = looks_of(study)
    measured = [group for group in study.groups if not group.spaces[0].results.emulated]
    emulated = [group for group in study.groups if group.spaces[0].results.emulated]
    ours = "\n".join(asset("autotune.report", name) for name in _SCRIPTS)
    scripts = [get_plotlyjs().replace("\r\n", "\n"), ours]
    return html(
        asset("autotune.report", "page.html"),
        {"numeric_columns": numeric_columns, "headline": _headline, "name": tables.device_name},
        study=study,
        looks=looks,
        repeats=repeats,
        step=_step(steps) if steps else None,
        extremes=extremes_of(measured),
        side_by_side=tables.side_by_side(measured) if len(measured) > 1 else None,
        parts=[_part(group, looks, repeats) for group in [*measured, *emulated]],
        layout=asset("autotune.report", "report.css"),
        scripts=scripts,
        hashes=[base64.b64encode(hashlib.sha256(s.encode()).digest()).decode() for s in scripts],
    )


def _step(steps: Sequence[Step]) -> dict[str, object]:
    header, rows = step.step_table(steps)
    return {"conclusions": step.conclusions(steps), "header": header, "rows": rows}


def _part(group: Group, looks: Looks, repeats: int) -> _Part:
    charts = {
        key: [chart for make in makers for chart in make(group, looks)]
        for key, (makers, _) in _PLAN.items()
    }
    found = {key: _tables(group, makers) for key, (_, makers) in _PLAN.items()}
    found["sources"] = [(None, _sources(group))]
    if group.varies:
        replayed = searches.curves_of(group, repeats)
        charts["search"] = list(views.searches(group, replayed))
        found["search"] = [(None, searches.search_table(group, replayed))]
    charts = {key: [replace(c, title=printable(c.title)) for c in cs] for key, cs in charts.items()}
    data = {"charts": charts, "devices": explorer_data(group, looks)}
    packed = gzip.compress(msgspec.json.encode(data, enc_hook=_plain), 4, mtime=0)
    return _Part(group, conclusions_of(group), found, base64.b64encode(packed).decode())


def _tables(group: Group, makers: list[_MakeTable]) -> list[tuple[int | None, Table]]:
    """Each table, with the number of its device if it shows only while that one is chosen."""
    singly = [(n, replace(group, spaces=(space,))) for n, space in enumerate(group.spaces)]
    whole: list[tuple[int | None, Group]] = [(None, group)]
    return [
        (device, table)
        for make in makers
        for device, part in (singly if make in _OF_ONE_DEVICE else whole)
        if (table := make(part))
    ]


def _plain(value: Any) -> Any:
    """NumPy's values for JSON. Seven digits are more than a page shows."""
    if value.dtype.kind != "f":
        return value.tolist()
    with np.errstate(all="ignore"):
        scale = 10.0 ** np.nan_to_num(6 - np.floor(np.log10(np.abs(value, dtype=float))), posinf=0)
    return (np.round(value * scale) / scale).tolist()


def _headline(space: MeasuredSpace) -> dict[str, object]:
    results, (gain, over) = space.results, headline_of(space)
    values = results.settled_time_ms if results.score is None else results.score
    unit = "" if results.objective.name == "time" else f" {results.objective.name}"
    return {
        "gain": factor(gain),
        "over": over,
        "value": quantity(float(values[space.best_row]), results) + unit,
        "config": [
            (name, str(value))
            for name, value in space.best.items()
            if len(results.parameters[name]) > 1 or len(results) == 1
        ],
    }


def _sources(group: Group) -> Table:
    rows = (
        [space.label, space.results.device, space.results.vendor or None, file_name(space.results)]
        for space in group.spaces
    )
    return table_of("Where these results come from", ["label", "device", "vendor", "file"], rows)
