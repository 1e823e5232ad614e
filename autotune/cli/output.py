"""Printing that all commands share."""

import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from typing import Annotated, TextIO

import typer

from autotune.results.naming import printable

JsonFlag = Annotated[
    bool, typer.Option("--json", help="Print one JSON document; all else goes to standard error.")
]
ForceFlag = Annotated[
    bool, typer.Option("--force", help="Replace a file that this command did not write.")
]


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def say(text: str) -> None:
    """Print a remark to standard error."""
    print(text, file=sys.stderr, flush=True)


def note(text: str) -> None:
    say(f"note: {printable(text)}")


def problem_prints_aside() -> AbstractContextManager[TextIO]:
    """Send what a problem file prints to standard error, so that it cannot spoil the output."""
    return redirect_stdout(sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain aligned columns that are never wrapped or cut, so that they survive a log or a pipe."""
    lines = [list(header), *([str(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
