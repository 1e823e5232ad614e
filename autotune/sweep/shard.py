"""Cutting a space into parts that need no contact with each other."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.problem.config import Config, config_key
from autotune.problem.space import Point, Space


@dataclass(frozen=True)
class Shard:
    """``number`` runs from 1 to ``count``."""

    number: int
    count: int

    def folder(self, cache: Path) -> Path:
        """Shards may share a --cache, so each has a folder of its own in it."""
        return cache / f"shard-{self.number}-of-{self.count}"

    def part_of(self, space: Space) -> Space:
        """Parts differ in size by one at most. Each is a fair sample, the same on any machine."""
        if self.count > space.size:
            raise AutotuneError(
                f"{space.size} configurations cannot fill {self.count} shards.", "Use fewer shards."
            )
        if not space.can_be_listed:  # Then they are equal only on average.

            def is_mine(config: Config) -> bool:
                return int.from_bytes(_lot(space.point(config))) % self.count == self.number - 1

            part = Space(space.parameters, [*space.rules, is_mine])
        else:
            lots = [*map(_lot, space)]
            rows = sorted(range(len(lots)), key=lots.__getitem__)[self.number - 1 :: self.count]
            part = space.only(space.places[sorted(rows)])
        return (
            part.with_default(space.default) if part.contains(space.point(space.default)) else part
        )


def _lot(point: Point) -> bytes:
    return hashlib.sha256(config_key(point).encode()).digest()


def read_shard(text: str) -> Shard:
    """0/N is N/N, so that a job array may count from either 0 or 1."""
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip()) if isinstance(text, str) else None
    if not match or not int(match[1]) <= int(match[2]) >= 1:
        raise AutotuneError(
            f"--shard cannot read {text!r}.",
            "Write it as I/N, such as 3/8, with I from 1 to N, or from 0 to N − 1.",
        )
    return Shard(int(match[1]) or int(match[2]), int(match[2]))
