"""The report: one HTML page that needs no other file and no network."""

import base64
import hashlib
from collections.abc import Callable
from dataclasses import dataclass

from autotune.landscape.grouping import file_name
from autotune.landscape.study import Group, Study
from autotune.report import curves, tables
from autotune.report.conclusions import conclusions_of, extremes_of
from autotune.report.figures import KINDS, check_devices, image
from autotune.report.markup import asset, html, numeric_columns
from autotune.report.style import Looks, looks_of
from autotune.report.tables import Table, table_of


@dataclass(frozen=True)
class _Picture:
    kind: str
    base64: str
    width_px: int


@dataclass(frozen=True)
class _Section:
    """A section of the report. ``key`` selects its heading and its guide in the template."""

    key: str
    pictures: list[_Picture]
    tables: list[Table]


_PLAN: dict[str, tuple[list[str], list[Callable[[Group], Table | None]]]] = {
    "gain": (["violin"], [tables.impact, tables.winners]),
    "bounds": (["roofline", "resources"], [tables.bounds, tables.ceilings]),
    "difficulty": (["centrality"], [tables.difficulty]),
    "search": (["search"], [curves.search_table]),
    "flow": (["flow"], [tables.minima]),
    "portability": (["portability"], [tables.most_portable, tables.cover]),
    "parameters": (["importance", "effects"], [tables.parameters]),
    "noise": (["noise"], [tables.noise]),
}


def page_of(study: Study) -> str:
    check_devices(study.groups)
    looks, script = looks_of(study), asset("autotune.report", "sort.js")
    measured = [group for group in study.groups if not group.spaces[0].results.emulated]
    return html(
        asset("autotune.report", "page.html"),
        {"numeric_columns": numeric_columns},
        study=study,
        extremes=extremes_of(measured),
        side_by_side=tables.side_by_side(measured) if len(measured) > 1 else None,
        parts=[
            (group, conclusions_of(group), _sections(group, looks), _sources(group))
            for group in study.groups
        ],
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _sections(group: Group, looks: Looks) -> list[_Section]:
    sections = [
        _Section(
            key,
            [_picture(kind, group, looks) for kind in kinds if KINDS[kind].applies(group)],
            [table for make in makers if (table := make(group))],
        )
        for key, (kinds, makers) in _PLAN.items()
    ]
    return [section for section in sections if section.pictures or section.tables]


def _picture(kind: str, group: Group, looks: Looks) -> _Picture:
    encoded = base64.b64encode(image(kind, [group], looks, "svg")).decode()
    return _Picture(kind, encoded, round(110 * KINDS[kind].size(group)[0]))


def _sources(group: Group) -> Table:
    rows = (
        [space.label, space.results.device, space.results.vendor or None, file_name(space.results)]
        for space in group.spaces
    )
    return table_of("Where these results come from", ["label", "device", "vendor", "file"], rows)
