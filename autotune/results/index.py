"""Finding stored sweeps: by the names of their files, and by how near their sizes are."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypeAlias

Size: TypeAlias = Mapping[str, int]

_OUR_FILE = re.compile(r"\w+-float\d+-.*-[0-9a-f]{12}\.json(\.gz)?", re.ASCII)


def file_stem(*parts: str | None) -> str:
    """Join the parts of a sweep's file name, which opens with problem, precision and layout."""
    words = (re.sub(r"\W+", "_", part or "", flags=re.ASCII).strip("_")[:40] for part in parts)
    return "-".join(filter(None, words))


def is_named_for(file: Path, *parts: str | None) -> bool:
    """Whether a file's name opens with this problem and, if given, precision and layout."""
    return file.name.startswith(f"{file_stem(*parts)}-") and file.name.endswith(
        (".json", ".json.gz")
    )


def may_hold(file: Path, problem: str, precision: str | None) -> bool:
    """Whether a file is worth opening. One that we did not name could hold any problem."""
    return not _OUR_FILE.fullmatch(file.name) or is_named_for(file, problem, precision)


def distance(one: Size, other: Size) -> float:
    """The product of each dimension's ratio, the larger over the smaller: 1 for equal sizes.

    One is added to both, since a dimension may be 0. Exported lookups repeat this arithmetic.
    """
    product = 1.0
    for name, value in one.items():
        small, large = sorted((float(value) + 1, float(other.get(name, 0)) + 1))
        product *= large / small
    return product


def nearness(size: Size, wanted: Size) -> tuple[float, ...]:
    """A key that sorts the nearest size first, and of two equally near the larger."""
    return (distance(wanted, size), *(-size[name] for name in wanted))
