"""What every profiler gives, and how one is found and run."""

import os
import shutil
import signal
import subprocess
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from autotune.errors import AutotuneError

TIMEOUT_S = 600.0
_QUOTED_CHARACTERS = 1500


@dataclass(frozen=True, kw_only=True)
class Counters:
    """One launch, as a profiler saw it. Shares run from 0 to 1; None is what it could not read.

    ``memory_bytes`` passed between the caches and memory. ``memory_share`` is of the memory's
    peak rate, ``memory_system_share`` of the busiest unit on the way there, caches included.
    """

    name: str
    time_ms: float | None = None
    memory_bytes: float | None = None
    memory_share: float | None = None
    memory_system_share: float | None = None
    compute_share: float | None = None
    achieved_occupancy: float | None = None

    @property
    def memory_gb_per_s(self) -> float | None:
        if self.memory_bytes is None or not self.time_ms:
            return None
        return self.memory_bytes / self.time_ms / 1e6


class Profiler(Protocol):
    name: str

    def watch(self, program: Sequence[str], folder: Path) -> list[Counters]:
        """Every launch of the program, in order. It runs in ``folder``, which takes any output."""


def find_tool(name: str, folders: Iterable[str | Path], remedy: str) -> str:
    """On the PATH, or else in one of the folders where its vendor installs it."""
    places = os.pathsep.join([*os.get_exec_path(), *map(str, folders)])
    if found := shutil.which(name, path=places):
        return str(Path(found).absolute())
    raise AutotuneError(f"The profiler {name} is not on the PATH, nor in its usual place.", remedy)


def run_tool(command: Sequence[str], folder: Path) -> tuple[int, str]:
    """Its exit status and all that it printed. Nothing of it is left running."""
    inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    paths = [*(Path(path).absolute() for path in inherited), Path(__file__).parents[3]]
    # Profilers write numbers as the locale says.
    environment = {**os.environ, "LC_ALL": "C", "PYTHONPATH": os.pathsep.join(map(str, paths))}
    name, log = Path(command[0]).name, folder / "log"
    with log.open("wb") as output:
        try:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        except OSError as error:
            raise AutotuneError(f"Cannot run {command[0]}: {error.strerror}.") from None
    try:
        status = process.wait(TIMEOUT_S)
    except subprocess.TimeoutExpired:
        raise AutotuneError(
            f"{name} was still running after {TIMEOUT_S:g} s.", "Choose a smaller --size."
        ) from None
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    return status, log.read_text(errors="replace")


def tool_failed(name: str, status: int, log: str, remedy: str) -> AutotuneError:
    said = log.strip()[-_QUOTED_CHARACTERS:] or "It printed nothing."
    return AutotuneError(f"{name} gave no counters (exit status {status}):\n{said}", remedy)


def number(text: str | None) -> float | None:
    """None for whatever a profiler prints in place of a value, such as n/a or nan."""
    try:
        value = float((text or "").replace(",", ""))
    except ValueError:
        return None
    return value if 0 <= value < float("inf") else None


def scaled(value: float | None, factor: float) -> float | None:
    return None if value is None else value * factor
