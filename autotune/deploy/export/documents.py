"""The formats that are data: our own JSON, Kernel Launcher's wisdom, and GT4Py's options."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from autotune.deploy.export.provenance import sources_of
from autotune.deploy.export.table import Row, Scope, Table
from autotune.deploy.legality import planner_for
from autotune.deploy.sizes import EXACT
from autotune.problem.config import Value
from autotune.problem.expression import parse

FORMAT = 1

_BLOCK = ("block_size_x", "block_size_y", "block_size_z")


def table_document(table: Table) -> dict[str, Any]:
    def entry(row: Row) -> dict[str, Any]:
        choice = asdict(row.choice)
        del choice["problem"], choice["notes"]
        return {**choice, "reach": row.reach and asdict(row.reach)}

    entries = [{**_scope(s), **entry(row)} for s in table.scopes for row in s.rows]
    return {**_heading(table), "entries": entries}


def gt4py_document(table: Table) -> dict[str, Any]:
    """``optimization_args`` is the argument of that name of GT4Py's ``make_dace_backend``."""
    entries = []
    for scope in table.scopes:
        for row in scope.rows:
            options, unmapped = _dace_options(row.choice.config, _block(table, scope, row))
            entries.append(
                {
                    **_scope(scope),
                    **asdict(row.question),
                    "match": row.choice.match,
                    "stale": row.choice.stale,
                    "optimization_args": options,
                    "unmapped": unmapped,
                }
            )
    names = sorted({name for entry in entries for name in entry["unmapped"]})
    return {**_heading(table), "unmapped": names, "entries": entries}


def wisdom_files(table: Table, with_emulator: bool) -> dict[str, str]:
    """The text of each file by its tuning key, which Kernel Launcher takes as the file's name.

    That library knows devices by name alone, and sizes by the product of three numbers. So cases
    that differ in anything else that matters get keys of their own.
    """
    name, dimensions = table.library.name, _independent(table)
    axes = [each for each in dimensions if all(row.question.size[each] for row in table.rows)][:3]
    apart = [
        each
        for each in dimensions
        if (each not in axes or each == EXACT or any(_pinned(row, each) for row in table.rows))
        and len({row.question.size[each] for row in table.rows}) > 1
    ]
    several = len({(row.question.precision, row.question.layout) for row in table.rows}) > 1

    def key_of(row: Row) -> str:
        question = row.question
        words = [question.precision, question.layout] if several else []
        words += [f"{each}{question.size[each]}" for each in apart]
        return "_".join([name, *filter(None, words)])

    names = {key_of(row): list(row.choice.config) for row in table.rows}
    records: dict[str, list[dict[str, Any]]] = {key: [] for key in names}
    for scope in table.scopes:
        if not (scope.device or (scope.target.emulated and with_emulator)):
            continue
        for row in scope.rows:
            key, choice = key_of(row), row.choice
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
    """Less must be better, so results that were not ranked by time get a cost instead."""
    timed = all(record["time"] for record in records)
    objective, unused = ("time", "cost") if timed else ("cost", "time")
    header = {"version": "1.0", "objective": objective, "tunable_parameters": names, "key": key}
    lines = [{**header, "problem_size_names": axes}]
    lines += [{k: v for k, v in record.items() if k != unused} for record in records]
    return "".join(f"{json.dumps(line)}\n" for line in lines)


def _independent(table: Table) -> list[str]:
    """The dimensions, without those that only follow from others, as an index range may."""
    problem, sizes = table.library.problem, [row.question.size for row in table.rows]

    def follows(name: str) -> bool:
        rule = problem.dimensions[name].default if problem else 0
        return isinstance(rule, str) and all(parse(rule, s).evaluate(s) == s[name] for s in sizes)

    return [name for name in table.library.dimensions if not follows(name)]


def _pinned(row: Row, name: str) -> bool:
    return row.reach is not None and row.reach.least[name] == row.reach.most[name]


def _heading(table: Table) -> dict[str, Any]:
    return {"problem": table.library.name, "sources": [*map(asdict, sources_of(table))]}


def _scope(scope: Scope) -> dict[str, str]:
    vendor = scope.target.vendor
    return {"device": scope.device, "architecture": scope.architecture, "vendor": vendor}


def _block(table: Table, scope: Scope, row: Row) -> list[int] | None:
    """The block that all launches share; without the problem, the one that the names imply."""
    config = row.choice.config
    if table.library.problem:
        planner = planner_for(table.library, row.question, scope.target.limits[0])
        blocks = {step.block for step in planner.steps(config)}
        return list(*blocks) if len(blocks) == 1 else None
    lower = {name.lower(): value for name, value in config.items()}
    block = [value for name in _BLOCK if isinstance(value := lower.get(name, 1), int) and value > 0]
    return block if len(block) == len(_BLOCK) and lower.keys() & set(_BLOCK) else None


def _dace_options(
    config: Mapping[str, Value], block: list[int] | None
) -> tuple[dict[str, Any], dict[str, Value]]:
    options: dict[str, Any] = {}
    if block:
        options["gpu_block_size"] = block
        if block[1:] == [1, 1]:
            options["gpu_block_size_1d"] = block
    unmapped = {}
    for name, value in config.items():
        if block and name.lower() in _BLOCK:
            continue
        if name == "compiler_max_registers" and isinstance(value, int):
            options.update({"gpu_maxnreg": value} if value else {})
        elif name == "unroll_levels" and isinstance(value, int):
            options["scan_loop_unrolling"] = value > 1
            options.update({"scan_loop_unrolling_factor": value} if value > 1 else {})
        else:
            unmapped[name] = value
    return options, unmapped
