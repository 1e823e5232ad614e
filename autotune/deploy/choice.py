"""A chosen configuration, and the measurements that support it."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from autotune.errors import AutotuneError
from autotune.problem.config import Value

Match: TypeAlias = Literal["device", "architecture", "vendor", "portable", "default"]


class NothingFits(AutotuneError):
    """No configuration is legal, although the request is valid."""


@dataclass(frozen=True, kw_only=True)
class Support:
    """One measured device behind a choice.

    ``efficiency`` is the configuration's share of the best performance measured there: 0 if it
    cannot run there, and None if it was not tried. ``file`` is a base name.
    """

    device: str
    architecture: str
    size: dict[str, int]
    efficiency: float | None
    time_ms: float | None
    timing: str | None
    configurations_measured: int
    space_size: int | None
    file: str
    source_hash: str
    toolchain: str
    stale: bool
    checked_against: str | None


@dataclass(frozen=True, kw_only=True)
class Choice:
    """A configuration chosen for a device and a size.

    ``match`` says how near the evidence is to the device, or is ``portable`` for several devices.
    ``efficiency`` is the harmonic mean on the devices in ``evidence`` that ran the configuration,
    and None for a default or one that is ``carried``: taken from another number of levels, or
    adapted. ``stale`` says that the evidence is of earlier code. ``checked_against`` is
    ``reference``, ``default`` where any of the evidence had only the default configuration's
    output, or None if unknown. ``notes`` tell of results that were passed over, and of what could
    not be checked.
    """

    problem: str
    size: dict[str, int]
    precision: str | None
    layout: str | None
    config: dict[str, Value]
    match: Match
    efficiency: float | None
    carried: bool
    stale: bool
    checked_against: str | None
    explanation: str
    evidence: tuple[Support, ...]
    notes: tuple[str, ...]
