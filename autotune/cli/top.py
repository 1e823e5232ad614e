"""``autotune top``: the best configurations in files of results."""

import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from autotune.cli import reading
from autotune.cli.output import JsonFlag, note, print_json

if TYPE_CHECKING:
    from autotune.results.table import Results


TableFormat = Literal["table", "csv", "markdown", "latex"]


def top(
    files: reading.Files,
    count: Annotated[int, typer.Option("-n", min=1, help="How many from each file.")] = 5,
    style: Annotated[TableFormat, typer.Option("--format", help="How to print them.")] = "table",
    where: reading.WhereOption = None,
    label: reading.Labels = None,
    objective: reading.ObjectiveOption = None,
    direction: reading.DirectionOption = None,
    as_json: JsonFlag = False,
) -> None:
    """List the best configurations of each file."""
    from autotune.results.load import load_all, nothing_valid

    loaded = load_all(
        files,
        labels=reading.pairs(label, "--label"),
        objective=objective,
        direction=direction,
        where=where,
    )
    for text in loaded.skipped:
        note(text)
    leaders = []
    for results in loaded.results:
        for text in results.notes:
            note(f"{results.path}: {text}")
        if entries := _leaders(results, count):
            leaders.append((results, entries))
        else:
            note(nothing_valid(results))
    if as_json:
        print_json([entry for _, entries in leaders for entry in entries])
    elif leaders:
        _print(leaders, style)
    if not leaders:
        raise typer.Exit(1)


def _leaders(results: "Results", count: int) -> list[dict[str, Any]]:
    from autotune.results.bounds import bound_of

    times = results.settled_time_ms
    return [
        {
            "file": str(results.path),
            "device": results.label,
            "emulated": results.emulated,
            "checked_against": results.checked_against,
            "rank": rank,
            "config": results.config(row),
            "time_ms": None if math.isnan(times[row]) else float(times[row]),
            "remeasured": not math.isnan(results.final_time_ms[row]),
            "bound": asdict(bound) if (bound := bound_of(results, row)) else None,
            "objective": results.objective.name,
            "value": float(times[row] if results.score is None else results.score[row]),
        }
        for rank, row in enumerate(results.ranking()[:count], 1)
        if row not in results.excluded
    ]


def _print(leaders: list[tuple["Results", list[dict[str, Any]]]], style: TableFormat) -> None:
    from autotune.report import markup
    from autotune.report.number_format import quantity
    from autotune.report.tables import TableCell, table_of
    from autotune.results.convert import csv_text
    from autotune.results.naming import printable

    if style == "csv":
        entries = [entry for _, some in leaders for entry in some]
        keys = ["file", "device", "rank", "time_ms"]
        keys += ["objective", "value"] * any(entry["objective"] != "time" for entry in entries)
        names = list(dict.fromkeys(name for entry in entries for name in entry["config"]))
        rows = ([*map(entry.get, keys), *map(entry["config"].get, names)] for entry in entries)
        print(csv_text([*keys, *names], rows), end="")
        return
    for number, (results, entries) in enumerate(leaders):
        # A parameter with one value says nothing about a rank, unless a slice has fixed it.
        lists = results.unsliced.parameters
        names = [name for name in lists if len(lists[name]) > 1] or list(lists)
        table = table_of(
            "",
            ["device", "rank", results.objective.name, "measured", "bound by", *names],
            (
                [
                    entry["device"],
                    entry["rank"],
                    TableCell(quantity(entry["value"], results), entry["value"]),
                    "twice" if entry["remeasured"] else None,
                    entry["bound"] and entry["bound"]["by"],
                    *map(entry["config"].get, names),
                ]
                for entry in entries
            ),
        )
        if number:
            print()
        if style == "table":
            print(printable(results.path))
        print(markup.FORMATS[style](table), end="")
