"""Finding stored sweeps: by the names of their files, and by how near their sizes are."""

import re
from collections.abc import Collection, Mapping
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


def ranges(names: Collection[str]) -> dict[str, str]:
    """The start of each index range by its end: dimensions called NAME_start and NAME_end."""
    pairs = ((name, f"{name.removesuffix('_end')}_start") for name in names)
    return {end: start for end, start in pairs if end.endswith("_end") and start in names}


def extents(size: Size) -> dict[str, int]:
    """A size with each range as its length, under the name of its end."""
    starts = ranges(size)
    return {
        name: max(0, value - size[starts[name]]) if name in starts else value
        for name, value in size.items()
        if name not in starts.values()
    }


def distance(one: Size, other: Size) -> float:
    """The product of each extent's ratio, the larger over the smaller: 1 for equal sizes.

    One is added to both, since an extent may be 0. Exported lookups repeat this arithmetic.
    """
    product, theirs = 1.0, extents({name: other.get(name, 0) for name in one})
    for name, value in extents(one).items():
        small, large = sorted((float(value) + 1, float(theirs[name]) + 1))
        product *= large / small
    return product
