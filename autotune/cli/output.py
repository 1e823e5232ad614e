"""Printing that all commands share."""

import json
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from typing import Annotated, TextIO

import typer

from autotune.report.plain_text import aligned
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
    print(aligned(header, rows), end="")
