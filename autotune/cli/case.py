"""The options that choose a problem's case, for every command that takes one."""

from typing import Annotated

from typer import Argument, Option

from autotune.errors import AutotuneError

ProblemName = Annotated[
    str, Argument(metavar="PROBLEM", help="A built-in name, a .py file or a T1 .json file.")
]
Size = Annotated[
    list[str] | None, Option("--size", help="Such as columns=44528,levels=80, or R02B06.")
]
Precision = Annotated[
    str | None,
    Option(
        "--precision",
        help="Such as float32 or bfloat16; mixed:A,B is float64 with those arrays in float32.",
    ),
]
Layout = Annotated[str | None, Option("--layout", help="The fastest index: column or level.")]
InputFiles = Annotated[
    list[str] | None, Option("--file", metavar="NAME=PATH", help="An input file of the problem.")
]
Grid = Annotated[str | None, Option("--grid", metavar="FILE.nc", help="An ICON grid file.")]
ConfigText = Annotated[
    str | None, Option("--config", help="Such as a=1,b=2. The others keep their defaults.")
]


def sizes_of(texts: list[str] | None) -> list[str]:
    """Repeats of --size are sizes of their own, unless each adds other dimensions to one size."""
    from autotune.problem.size import split_size

    items = [item for text in texts or [] for item in split_size(text)]
    names = [item.partition("=")[0].strip() if "=" in item else "" for item in items]
    return texts if texts and len(set(names)) < len(names) else [", ".join(texts or [])]


def files_of(texts: list[str] | None, grid: str | None = None) -> dict[str, str]:
    files: dict[str, str] = {}
    for item in [*(texts or []), *([] if grid is None else [f"grid={grid}"])]:
        name, equals, value = (part.strip() for part in item.partition("="))
        if not (name and equals and value):
            raise AutotuneError(f"--file cannot read {item!r}.", "Write it as grid=grid.nc.")
        if name in files:
            raise AutotuneError(f"--file gives {name} twice.")
        files[name] = value
    return files
