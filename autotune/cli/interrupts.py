"""Ending a long command on Ctrl-C, or on a batch system's SIGTERM."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from autotune.cli.output import print_json, say


@contextmanager
def interruptible(what_is_kept: str, as_json: bool) -> Iterator[None]:
    """Unwind the work inside on SIGINT or SIGTERM, and exit with the code that a shell would."""
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        yield
    except KeyboardInterrupt as interrupt:
        say(f"Interrupted. {what_is_kept}")
        if as_json:
            print_json({"error": "interrupted"})
        raise typer.Exit(128 + (interrupt.args[0] if interrupt.args else signal.SIGINT)) from None


def _interrupt(number: int, _frame: object) -> None:
    raise KeyboardInterrupt(number)
