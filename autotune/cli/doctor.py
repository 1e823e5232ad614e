"""``autotune doctor``."""

from dataclasses import asdict
from textwrap import indent
from typing import Annotated

import typer

from autotune.cli.output import JsonFlag, print_json, say

_MARGIN = " " * 8


def doctor(
    device: Annotated[
        list[str] | None, typer.Option(help="Check only this device; may be repeated.")
    ] = None,
    problem: Annotated[
        list[str] | None, typer.Option(help="Test only this built-in problem; may be repeated.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check drivers, packages and compilers, and test each device."""
    from autotune.diagnose.doctor import examine

    show = say if as_json else lambda text: print(text, flush=True)
    checks = []
    for check in examine(device or (), problem or ()):
        checks.append(check)
        first, _, rest = check.detail.strip().partition("\n")
        status = check.status.upper() if check.status == "failed" else check.status
        show(f"{status:<{len(_MARGIN)}}{check.name}: {first}")
        for more in filter(None, (rest, check.remedy)):
            show(indent(more, _MARGIN))
    failed = sum(check.status == "failed" for check in checks)
    show(f"{failed} of {len(checks)} checks failed." if failed else "No check failed.")
    if as_json:
        print_json({"ok": not failed, "checks": [asdict(check) for check in checks]})
    if failed:
        raise typer.Exit(1)
