"""``autotune compare``: faster, slower, the same or ambiguous."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from autotune.cli.output import JsonFlag, print_json, print_table, say
from autotune.cli.reading import WhereOption
from autotune.errors import AutotuneError
from autotune.results.naming import printable

if TYPE_CHECKING:
    from autotune.nightly.comparison import Comparison
    from autotune.nightly.pairing import Pair
    from autotune.nightly.summary import Summary


def compare(
    old: Annotated[Path, Argument(metavar="OLD", help="A file of results, or a folder of them.")],
    new: Annotated[Path, Argument(metavar="NEW", help="The same, measured later.")],
    threshold: Annotated[
        str | None, Option(metavar="PERCENT", help="The least change that matters. Default: 2.")
    ] = None,
    markdown: Annotated[bool, Option("--markdown", help="Print Markdown.")] = False,
    where: WhereOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Say whether each winner became faster or slower. Exits 1 on a regression."""
    from autotune.nightly.change import THRESHOLD_PERCENT, threshold_of
    from autotune.nightly.pairing import compare_paths
    from autotune.nightly.summary import pairing_summary

    if markdown and as_json:
        raise AutotuneError("--markdown and --json both want standard output.", "Give one.")
    percent = THRESHOLD_PERCENT if threshold is None else threshold_of(threshold)
    pairing = compare_paths(old, new, percent, where)
    summary = pairing_summary(pairing, percent)
    if markdown:
        print(summary.markdown(), end="")
    else:
        print_summary(summary, as_json)
    if as_json:
        print_json(
            {
                "regression": pairing.regression,
                "threshold_percent": percent,
                "comparisons": list(map(_pair_document, pairing.pairs)),
                "only_old": [str(found.file) for found in pairing.only_old],
                "only_new": [str(found.file) for found in pairing.only_new],
            }
        )
    if pairing.regression:
        raise typer.Exit(1)


def print_summary(summary: Summary, as_json: bool) -> None:
    for text in summary.warnings:
        say(f"warning: {printable(text)}")
    if as_json:
        say(summary.headline)
        return
    for table in summary.tables:
        print_table(table.header, ([cell.text for cell in row] for row in table.rows))
        print()
    print(summary.headline)


def verdict_document(comparison: Comparison) -> dict[str, object]:
    change = comparison.change
    return {
        "verdict": comparison.verdict,
        "change": comparison.estimate,
        "interval": change and [change.low, change.high],
        "warnings": comparison.warnings,
    }


def _pair_document(pair: Pair) -> dict[str, object]:
    old, new = pair.comparison.old, pair.comparison.new
    named = ("problem", "size", "precision", "layout", "timing", "emulated")
    sides = {
        age: {
            "file": str(file),
            "device": reading.device,
            "config": reading.config,
            "time_ms": reading.time_ms,
            "samples": len(reading.samples_ms),
        }
        for age, file, reading in (("old", pair.old_file, old), ("new", pair.new_file, new))
    }
    return {
        **{name: getattr(new.subject, name) for name in named},
        "device": new.device,
        "variant": pair.variant,
        **verdict_document(pair.comparison),
        **sides,
    }
