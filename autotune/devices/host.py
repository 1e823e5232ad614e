"""What this process may use of the machine."""

import os
from contextlib import suppress
from pathlib import Path


def cores() -> int:
    return len(os.sched_getaffinity(0))


def memory_bytes() -> tuple[int, int]:
    """All memory, and what can still be taken. A batch job's or container's limit counts."""
    lines = (line.split() for line in Path("/proc/meminfo").read_text().splitlines())
    sizes = {words[0]: int(words[1]) * 1024 for words in lines}
    total = min([sizes["MemTotal:"], *_group_limits()])
    return total, min(total, sizes.get("MemAvailable:", total))


def _group_limits() -> list[int]:
    limits = []
    root = Path("/sys/fs/cgroup")
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            for group in (Path(name.lstrip("/")), *Path(name.lstrip("/")).parents):
                file = "memory.limit_in_bytes" if controllers else "memory.max"
                with suppress(OSError, ValueError):
                    limits.append(int((root / controllers / group / file).read_text()))
    return limits


def default_device() -> str:
    """What --device means when it is left out."""
    return os.environ.get("AUTOTUNE_DEVICE") or "auto"
