"""The options of a sweep, checked as they are given."""

from collections.abc import Callable
from pathlib import Path

from autotune.errors import AutotuneError, unknown
from autotune.measure.timing import METHODS
from autotune.search.options import Count, SearchOptions, Seconds
from autotune.sweep.outcome import Progress
from autotune.sweep.shard import Shard


class TuneOptions(SearchOptions, kw_only=True):
    """Those of ``autotune tune`` that do not describe the problem. docs/tuning.md lists them."""

    cache: Path
    device: str = "auto"
    timing: str = "cold"
    jobs: Count | None = None
    kernel_timeout: Seconds | None = None
    retry_failed: bool = False
    verify: bool = True
    ray: str | None = None
    shard: Shard | None = None
    progress: Callable[[Progress], None] | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.timing not in METHODS:
            raise unknown("timing mode", self.timing, METHODS)
        if self.progress is not None and not callable(self.progress):
            raise AutotuneError(f"progress must be a function, not {self.progress!r}.")
