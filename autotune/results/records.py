"""The facts that a sweep adds to Kernel Tuner's format, as docs/cache.md lists them.

These are stored by users: add fields with defaults, and never rename or remove one.
"""

from typing import Annotated, Literal, TypeAlias

from msgspec import UNSET, Meta, Struct, UnsetType

from autotune.problem.config import Value

FORMAT_VERSION = 1
NO_REFERENCE = (
    "There is no reference: configurations were checked against the default one's output, so a "
    "mistake that they share goes unseen."
)
UNVERIFIED = "Unverified: it was tuned with --no-verify, so any configuration may be wrong."
# What to say of results, by what they were checked against.
CHECK_NOTES = {"default": NO_REFERENCE, "nothing": UNVERIFIED}

FailureKind: TypeAlias = Literal[
    "compile_error",
    "compiler_crash",
    "does_not_fit",
    "launch_error",
    "illegal_address",
    "crash",
    "timeout",
    "wrong_answer",
    "nan",
    "out_of_bounds",
    "input_modified",
]
WRONG_ANSWERS = ("wrong_answer", "nan")
# Bounded, so that no quotient of two is infinite and a damaged file is refused as it is read.
_Count: TypeAlias = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_Positive: TypeAlias = Annotated[float, Meta(ge=1e-20, le=1e20)]
_Duration: TypeAlias = Annotated[float, Meta(ge=0, le=1e20)]


class Failure(Struct, frozen=True):
    """Why a configuration has no time. ``kind`` is a FailureKind, or Kernel Tuner's own word."""

    kind: str
    message: str = ""


class KernelResources(Struct, frozen=True, omit_defaults=True):
    """What one launch of a configuration occupies. The CPU device knows no registers."""

    name: str
    shared_bytes: _Count
    registers: _Count | None = None
    local_bytes: _Count | None = None
    spill_bytes: _Count | None = None
    scalar_registers: _Count | None = None
    occupancy: float | None = None


class EntryMetadata(Struct, frozen=True, omit_defaults=True):
    """What an entry holds under its ``autotune`` key.

    ``plan`` digests the source, launches and scratch sizes that were measured. An entry
    without one was written by another tool. ``check`` digests the reference and tolerances that
    it was held against. ``excluded`` says that it is outside the space as last swept.
    Where several cards share a file, ``card`` names the one that measured, and ``scale`` is what
    its times were multiplied by. ``bits`` is a checksum of its outputs.
    """

    plan: str = ""
    check: str = ""
    excluded: bool = False
    dropped: bool = False
    foreign: bool = False
    resources: tuple[KernelResources, ...] = ()
    failure: Failure | None = None
    card: str = ""
    scale: _Positive = 1.0
    bits: str = ""


class DeviceRecord(Struct, frozen=True):
    """The card that measured. ``kind`` is ``cuda``, ``hip`` or ``cpu``."""

    kind: str
    name: str
    vendor: str
    architecture: str
    uuid: str
    driver: str
    warp_size: int


class CompilerRecord(Struct, frozen=True):
    name: str
    version: str
    flags: tuple[str, ...]


class TimingRecord(Struct, frozen=True):
    mode: str
    method: str


class FileRecord(Struct, frozen=True):
    """An input file, such as a grid, by its base name and its content."""

    name: str
    sha256: str


class Final(Struct, frozen=True):
    """A finalist's second measurement, taken in turns with the other finalists."""

    key: str
    time_ms: float
    samples_ms: tuple[float, ...]


class Ceilings(Struct, frozen=True, kw_only=True):
    """What the device did at best, in the sweep's precision and timing mode.

    ``launch_ms`` is one empty kernel, and ``next_launch_ms`` what each further one adds.
    ``warm_copy_ms``, of warm sweeps alone, is a replayed copy of as many bytes as the case moves.
    With ``matrix_units``, the arithmetic rate is theirs, on values of 16 bits.
    """

    gflop_per_s: _Positive
    launch_ms: _Duration
    next_launch_ms: _Duration
    warm_copy_ms: _Positive | None = None
    matrix_units: bool | UnsetType = UNSET


class Calibration(Struct, frozen=True):
    """The configuration that every card times, and the time that their results are scaled to."""

    key: str
    plan: str
    time_ms: _Positive


class Provenance(Struct, frozen=True, kw_only=True):
    """What the header holds under its ``autotune`` key.

    ``checked_against`` is ``reference``, ``default`` for that configuration's output, or
    ``nothing``.
    ``arithmetic`` are the parameters that change the outputs' bits: as declared, and as seen.
    """

    format: int
    problem: str
    precision: str
    layout: str | None
    size: dict[str, int]
    files: dict[str, FileRecord]
    timing: TimingRecord
    device: DeviceRecord
    compiler: CompilerRecord
    fingerprint: str
    source_hash: str
    restrictions: tuple[str, ...]
    space_size: int
    default: dict[str, Value]
    checked_against: str = "reference"
    bytes_moved: _Count | None = None
    flops: _Count | None = None
    copy_gb_per_s: _Positive | None = None
    ceilings: Ceilings | None = None
    finals: tuple[Final, ...] = ()
    calibration: Calibration | UnsetType = UNSET
    shard: tuple[_Count, _Count] | UnsetType = UNSET
    space_size_estimated: bool | UnsetType = UNSET
    arithmetic: tuple[str, ...] | UnsetType = UNSET
