"""The files of a capture: one for each kernel, as JSON, and the arrays as bare bytes."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from autotune.errors import AutotuneError
from autotune.files.text import decode
from autotune.frontends.gt4py.model.kernels import Kernel
from autotune.frontends.gt4py.model.store import FORMAT

SUFFIX = ".kernel"

Name = Annotated[str, msgspec.Meta(pattern=r"^\w+\Z")]
Count = Annotated[int, msgspec.Meta(ge=1, lt=2**62)]


class CapturedArray(msgspec.Struct, frozen=True):
    """``content`` names the file of its bytes. An array that is only written has none."""

    name: Name
    written: bool
    itemsize: Literal[1, 2, 4, 8]
    bytes: Count
    content: Name | None = None


class CapturedScalar(msgspec.Struct, frozen=True):
    type: Annotated[str, msgspec.Meta(pattern=r"^([<|][iu][1248]|<f[48]|\|b1)\Z")]
    hex: Annotated[str, msgspec.Meta(pattern=r"^([0-9a-f]{2}){1,8}\Z")]


class CapturedKernel(msgspec.Struct, kw_only=True):
    """One kernel over one box of points. ``reason`` says why it cannot be varied.

    ``time_ms`` is its median in the model, on ``gpu``. ``arguments`` name arrays and scalars.
    ``program_calls`` are those of its program, up to its own last.
    """

    program: Name
    kernel: Kernel
    gpu: str
    calls: Count
    program_calls: int = 0
    time_ms: Annotated[float, msgspec.Meta(ge=0)]
    extents: Annotated[list[int], msgspec.Meta(max_length=3)]
    grid: tuple[Count, Count, Count]
    flags: list[str]
    reason: str | None
    arguments: list[Name] = []
    arrays: list[CapturedArray] = []
    scalars: dict[Name, CapturedScalar] = {}
    bytes_moved: int | None = None

    @property
    def total_ms(self) -> float:
        return self.calls * self.time_ms

    @property
    def size(self) -> dict[str, int]:
        names = {1: ["columns"], 2: ["columns", "levels"], 3: ["columns", "rows", "levels"]}
        return dict(zip(names.get(len(self.extents), ()), self.extents, strict=True))


class _Version(msgspec.Struct):
    format: int


def kernel_files(folder: Path) -> list[Path]:
    return sorted(folder.glob(f"kernels/*{SUFFIX}"))


def is_capture(path: Path | str) -> bool:
    return bool(kernel_files(Path(path).expanduser()))


def read_capture(folder: Path) -> dict[Path, CapturedKernel]:
    """By file, those with the most time first."""
    kernels = {file: read_kernel(file) for file in kernel_files(folder)}
    if not kernels:
        raise AutotuneError(f"{folder} holds no capture.", "Make one with 'autotune capture'.")
    return dict(sorted(kernels.items(), key=lambda pair: -pair[1].total_ms))


def read_kernel(file: Path) -> CapturedKernel:
    try:
        text = decode(file.read_bytes(), file)
        if (version := msgspec.json.decode(text, type=_Version).format) > FORMAT:
            raise AutotuneError(
                f"{file} has format version {version}; this release reads {FORMAT}.",
                "Upgrade portable-autotune.",
            )
        return msgspec.json.decode(text, type=CapturedKernel)
    except OSError as error:
        raise AutotuneError(f"Cannot read {file}: {error.strerror}.") from None
    except msgspec.DecodeError as error:
        raise AutotuneError(f"{file} is not a captured kernel: {error}.") from None
