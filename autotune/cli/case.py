"""The options that choose a problem's case, for every command that takes one."""

import re
from collections.abc import Iterable
from typing import Annotated

from typer import Argument, Option

from autotune.errors import AutotuneError

ProblemName = Annotated[str, Argument(metavar="PROBLEM", help="A built-in name, or a .py file.")]
Size = Annotated[list[str] | None, Option("--size", help="Such as columns=44528,levels=80.")]
Precision = Annotated[str | None, Option("--precision", help="float32 or float64.")]
Layout = Annotated[str | None, Option("--layout", help="The fastest index: column or level.")]
InputFiles = Annotated[
    list[str] | None, Option("--file", metavar="NAME=PATH", help="An input file of the problem.")
]
ConfigText = Annotated[
    str | None, Option("--config", help="Such as a=1,b=2. The others keep their defaults.")
]


def sizes_of(texts: list[str] | None) -> dict[str, int]:
    # Split at the commas between entries, and not at those in 44,528.
    items = [
        item for text in texts or [] for item in re.split(r",(?!\d{3}\b)", text) if item.strip()
    ]
    pairs = _pairs("--size", items, "columns=44528,levels=80")
    return {name: _whole(name, text) for name, text in pairs.items()}


def files_of(texts: list[str] | None) -> dict[str, str]:
    return _pairs("--file", texts or [], "grid=grid.nc")


def _pairs(option: str, items: Iterable[str], example: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for item in items:
        name, equals, value = (part.strip() for part in item.partition("="))
        if not (name and equals and value):
            raise AutotuneError(f"{option} cannot read {item!r}.", f"Write it as {example}.")
        if name in pairs:
            raise AutotuneError(f"{option} gives {name} twice.")
        pairs[name] = value
    return pairs


def _whole(name: str, text: str) -> int:
    try:
        return int(text.replace(",", "_"))
    except ValueError:
        raise AutotuneError(f"--size needs a whole number for {name}, not {text!r}.") from None
