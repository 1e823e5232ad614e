"""Cutting a space into parts that need no contact with each other."""

import hashlib
import re
from dataclasses import dataclass, replace
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.problem.config import config_key
from autotune.problem.space import Space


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
        if self.count > len(space.points):
            raise AutotuneError(
                f"{len(space.points)} configurations cannot fill {self.count} shards.",
                "Use fewer shards.",
            )
        mixed = sorted(space.points, key=lambda p: hashlib.sha256(config_key(p).encode()).digest())
        mine = set(mixed[self.number - 1 :: self.count])
        return replace(space, points=[point for point in space.points if point in mine])


def read_shard(text: str) -> Shard:
    """0/N is N/N, so that a job array may count from either 0 or 1."""
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text.strip()) if isinstance(text, str) else None
    if not match or not int(match[1]) <= int(match[2]) >= 1:
        raise AutotuneError(
            f"--shard cannot read {text!r}.",
            "Write it as I/N, such as 3/8, with I from 1 to N, or from 0 to N − 1.",
        )
    return Shard(int(match[1]) or int(match[2]), int(match[2]))
