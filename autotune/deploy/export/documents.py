"""The formats that are data: our own JSON, Kernel Launcher's wisdom, and GT4Py's options."""

import json
from dataclasses import asdict
from typing import Any

from autotune.deploy.export import gt4py
from autotune.deploy.export.table import ExportTable, Row, Scope

FORMAT = 1


def table_document(table: ExportTable) -> dict[str, Any]:
    def entry(row: Row) -> dict[str, Any]:
        choice = asdict(row.choice)
        del choice["problem"], choice["notes"]
        return {**choice, "reach": row.size_range and asdict(row.size_range)}

    entries = [{**_scope(s), **entry(row)} for s in table.scopes for row in s.rows]
    return {**_heading(table), "entries": entries}


def gt4py_document(table: ExportTable) -> dict[str, Any]:
    """A table as GT4Py options. ``optimization_args`` is for its ``make_dace_backend``."""
    entries = [
        {**_scope(scope), **gt4py.entry_of(table.index, scope.target, row)}
        for scope in table.scopes
        for row in scope.exact_rows
    ]
    names = sorted({name for entry in entries for name in entry["unmapped"]})
    return {**_heading(table), "unmapped": names, "entries": entries}


def wisdom_files(table: ExportTable, with_emulator: bool) -> dict[str, str]:
    """The text of each file by its tuning key, which Kernel Launcher takes as the file's name.

    That library knows devices by name alone, and sizes by the product of three numbers. So cases
    that differ in anything else that matters get keys of their own. Any record may serve any size.
    """
    name, dimensions = (
        table.index.name,
        [n for n in table.index.dimensions if n not in table.following],
    )
    axes = [each for each in dimensions if all(row.query.size[each] for row in table.rows)][:3]
    apart = [
        each
        for each in dimensions
        if (
            each not in axes
            or each in table.index.structural
            or any(_pinned(row, each) for row in table.rows)
        )
        and len({row.query.size[each] for row in table.rows}) > 1
    ]
    several = len({(row.query.precision, row.query.layout) for row in table.rows}) > 1

    def key_of(row: Row) -> str:
        query = row.query
        words = [query.precision, query.layout] if several else []
        words += [f"{each}{query.size[each]}" for each in apart]
        return "_".join([name, *filter(None, words)])

    names = {key_of(row): list(row.choice.config) for row in table.rows}
    records: dict[str, list[dict[str, Any]]] = {key: [] for key in names}
    for scope in table.scopes:
        if not (scope.device or (scope.target.emulated and with_emulator)):
            continue
        for row in scope.exact_rows:
            if not (choice := row.elsewhere):
                continue
            key = key_of(row)
            behind = next((each for each in choice.evidence if each.efficiency), None)
            if behind and behind.efficiency and set(choice.config) == set(names[key]):
                records[key].append(
                    {
                        "config": [choice.config[each] for each in names[key]],
                        "problem_size": [choice.size[each] for each in axes],
                        "time": behind.time_ms,
                        "cost": 1 / behind.efficiency,
                        "environment": {
                            "device_name": scope.device or behind.device,
                            "match": choice.match,
                            "measured": asdict(behind),
                        },
                    }
                )
    return {key: _wisdom(key, names[key], axes, records[key]) for key in names}


def _wisdom(key: str, names: list[str], axes: list[str], records: list[dict[str, Any]]) -> str:
    """One wisdom file. Less must be better, so results not ranked by time get a cost instead."""
    timed = all(record["time"] for record in records)
    objective, unused = ("time", "cost") if timed else ("cost", "time")
    header = {"version": "1.0", "objective": objective, "tunable_parameters": names, "key": key}
    lines = [{**header, "problem_size_names": axes}]
    lines += [{k: v for k, v in record.items() if k != unused} for record in records]
    return "".join(f"{json.dumps(line)}\n" for line in lines)


def _pinned(row: Row, name: str) -> bool:
    return row.size_range is not None and row.size_range.least[name] == row.size_range.most[name]


def _heading(table: ExportTable) -> dict[str, Any]:
    return {"problem": table.index.name, "sources": table.sources}


def _scope(scope: Scope) -> dict[str, str]:
    vendor = scope.target.vendor
    return {"device": scope.device, "architecture": scope.architecture, "vendor": vendor}
