"""The ``autotune`` command. Each command imports its heavy modules only when it runs."""

import errno
import io
import os
import sys
from contextlib import suppress

import typer

from autotune.cli import analyze, best, convert, export, inspect, plot, report, step, top
from autotune.cli.compare import compare
from autotune.cli.devices import devices
from autotune.cli.doctor import doctor
from autotune.cli.list import list_problems
from autotune.cli.merge import merge
from autotune.cli.new import new
from autotune.cli.nightly import nightly
from autotune.cli.output import print_json, say
from autotune.cli.profile import profile
from autotune.cli.replay import replay
from autotune.cli.tune import tune
from autotune.deploy.choice import NothingFits
from autotune.errors import AutotuneError

app = typer.Typer(
    help="Tune GPU kernels, and see how hard and how portable their tuning spaces are.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("list")(list_problems)
app.command()(devices)
app.command()(doctor)
app.command()(new)
app.command()(step.capture)
app.command()(tune)
app.command()(step.step)
app.command()(merge)
app.command()(inspect.inspect)
app.command()(profile)
app.command()(top.top)
app.command()(analyze.analyze)
app.command()(replay)
app.command()(plot.plot)
app.command()(report.report)
app.command()(convert.convert)
app.command()(best.best)
app.command()(export.export)
app.command()(compare)
app.command()(nightly)


def main() -> None:
    try:
        try:
            _run()
        finally:
            _flush()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        with suppress(OSError):
            say(f"error: Cannot write the output: {error.strerror}.\nMake room, and run it again.")
        os._exit(2)  # The interpreter would flush again, fail, and change the exit code.


def _flush() -> None:
    """Flush standard output, ignoring a closed stream or a broken pipe."""
    with suppress(BrokenPipeError):
        if sys.stdout:
            sys.stdout.flush()


def _run() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Batch jobs often run in an ASCII locale, which has no µs.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="autotune")
    except AutotuneError as error:
        say(f"error: {error}")
        if "--json" in sys.argv:
            print_json({"error": error.cause, "remedy": error.remedy})
        sys.exit(1 if isinstance(error, NothingFits) else 2)  # 1 says that the input was valid.
    except SystemExit as end:
        if end.code == 2 and "--json" in sys.argv:
            print_json({"error": "The command line is wrong.", "remedy": "See standard error."})
        raise
