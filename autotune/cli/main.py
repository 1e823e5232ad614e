"""The ``autotune`` command. Each command imports its heavy modules only when it runs."""

import errno
import io
import os
import sys
from contextlib import suppress
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import autotune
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
from autotune.cli.show import show
from autotune.cli.table import table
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


class _Command(TyperCommand):
    """Refuses a repeated option that takes one value, of which the parser would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            repeatable = option.multiple or getattr(option, "is_flag", False)
            if given.count(option) > 1 and not repeatable:
                name = max(option.opts, key=len)
                raise AutotuneError(f"{name} is given more than once.", "It takes one value.")
        return super().parse_args(ctx, args)


def _print_version(wanted: bool) -> None:
    if wanted:
        if "--json" in sys.argv:
            print_json({"version": autotune.__version__})
        else:
            print(f"autotune {autotune.__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    if as_json:
        raise AutotuneError("--json belongs after the command's name.")


app.command("list", cls=_Command)(list_problems)
for command in (
    *(devices, doctor, new, step.capture, tune, step.step, merge, inspect.inspect, profile),
    *(top.top, show, analyze.analyze, replay, plot.plot, table, report.report, convert.convert),
    *(best.best, export.export, compare, nightly),
):
    app.command(cls=_Command)(command)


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
