"""A problem's size: read from text, completed with its defaults, and checked."""

import re
from collections.abc import Mapping

import numpy as np

from autotune.errors import AutotuneError, unknown
from autotune.problem.callbacks import call
from autotune.problem.case import Dimension
from autotune.problem.expression import parse


def split_size(text: str) -> list[str]:
    """Split at the commas between entries, and not at those in 44,528."""
    return re.split(r",(?!\d{3}\b)", text)


def read_size(text: str, named: Mapping[str, Mapping[str, int]]) -> dict[str, int]:
    """Such as ``columns=44528,levels=80``. One item may be a name, which the others override."""
    names = {name.casefold(): name for name in named}
    start: Mapping[str, int] | None = None
    size: dict[str, int] = {}
    for item in filter(str.strip, split_size(text)):
        name, equals, value = (part.strip() for part in item.partition("="))
        if named and not equals and name[0].isalpha():
            if name.casefold() not in names:
                raise unknown("named size", name, [*named, "NAME=NUMBER"])
            if start is not None:
                raise AutotuneError(f"--size names two sizes in {text!r}.")
            start = named[names[name.casefold()]]
        elif not (name and equals and value):
            raise AutotuneError(
                f"--size cannot read {item!r}.", "Write it as columns=44528,levels=80."
            )
        elif name in size:
            raise AutotuneError(f"--size gives {name} twice.")
        else:
            size[name] = _whole(name, value)
    return {**(start or {}), **size}


def complete_size(
    problem: str, dimensions: Mapping[str, Dimension], wanted: Mapping[str, int]
) -> dict[str, int]:
    for name in wanted:
        if name not in dimensions:
            raise unknown("size", name, dimensions)
    size: dict[str, int] = {}
    for name, dimension in dimensions.items():
        value = wanted[name] if name in wanted else _number(name, dimension.default, size)
        least, most = (_number(name, end, size) for end in (dimension.minimum, dimension.maximum))
        whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
        if not whole or not least <= value <= most:
            raise AutotuneError(
                f"{problem} cannot take {name}={value!r}.",
                f"Give a whole number from {least:,} to {most:,}."
                if least < most
                else f"It is fixed at {least:,}.",
            )
        size[name] = int(value)
    return size


def _number(name: str, entry: int | str, earlier: Mapping[str, int]) -> int:
    if not isinstance(entry, str):
        return entry
    number: int = call(f"{entry!r}, of the size {name},", parse(entry, earlier).evaluate, earlier)
    return number


def _whole(name: str, text: str) -> int:
    try:
        return int(text.replace(",", "_"))
    except ValueError:
        raise AutotuneError(f"--size needs a whole number for {name}, not {text!r}.") from None
