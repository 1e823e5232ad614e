"""What the engine needs of anything that it tunes. A front end does nothing but provide this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from autotune.problem.case import Case
from autotune.problem.config import Config
from autotune.problem.plan import Plan
from autotune.problem.space import Space
from autotune.problem.workload import Workload


class Tunable(Protocol):
    """A kernel with its data, on one model of device: a problem at one size, or a script's call."""

    @property
    def space(self) -> Space: ...

    def plan(self, config: Config) -> Plan: ...

    def workload(self) -> Workload:
        """Make the arrays. This may take seconds, and is called once."""


@dataclass(frozen=True, kw_only=True)
class Identity:
    """What names a sweep's file, and decides whether stored results are of the same thing.

    ``source`` and ``flags`` are None where they depend on the configuration; ``default_source``
    and ``default_flags`` are then the default's, for the record. Sources are given by their digest,
    and ``scalars`` by their type and bytes. ``arithmetic``, if given, are the only parameters that
    should change the bits of the outputs.
    """

    name: str
    case: Case
    source: str | None
    flags: Sequence[str] | None
    default_source: str
    default_flags: Sequence[str] = ()
    arguments: Sequence[str] = ()
    scalars: Mapping[str, str] = field(default_factory=dict)
    bytes_moved: int | None = None
    flops: int | None = None
    arithmetic: Sequence[str] | None = None


class NamedTunable(Tunable, Protocol):
    """A tunable whose results the tuner files by itself. A script names its own file instead."""

    def identity(self, default: Config) -> Identity: ...
