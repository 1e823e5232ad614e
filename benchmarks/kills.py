"""Kill sweeps and scripts at random moments, and check that no result is lost. Any device.

    python -m benchmarks.kills [--kills 200] [--baseline CHECKOUT]

After each kill the file must open, with every result that was stored or reported before; no process
may stay behind; and the same command must resume to the end and change no stored time. Every fifth
signal is a SIGTERM. Some runs start from what an earlier kill left, and some with no binaries. The
seed fixes what is drawn, but not the clock. It exits 1 on any fault of this checkout.
"""

import argparse
import os
import random
import re
import shutil
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

import autotune
from autotune.devices import host
from autotune.results.kernel_tuner import read_document
from benchmarks.checkouts import (
    OURS,
    PROGRAMS,
    PYTHON,
    Checkout,
    add_baseline,
    print_head,
    print_row,
)
from benchmarks.programs import tiny

TINY = str(PROGRAMS / "tiny.py")
# The folder of results comes last in each.
KINDS = {
    "autotune tune": ("-m", "autotune", "tune", TINY, "--cache"),
    "tune_kernel": (TINY, "script"),
    "tune()": (TINY, "tune"),
}
MOMENTS = ("start-up", "search", "final", "saving")
TOTAL = len(tiny.PARAMETERS["block_size_x"])
TIMEOUT_S = 120
GRACE_S = 10  # for workers to notice that their parent is gone
ATTEMPTS = 20  # A run may end before its moment comes.

Stored = dict[int, str]  # the time and the samples of each block size


class Fault(Exception):
    """A promise that the tuner broke."""


def stored_in(folder: Path) -> Stored:
    found = {}
    for file in folder.glob("[!.]*.json"):
        try:
            results = autotune.load(file)
        except autotune.AutotuneError as error:
            raise Fault(f"the file does not open: {error}") from None
        # A script's final takes its finalists' entries, and their first times move to the header.
        moved = read_document(file).get("autotune_first", {})
        for row, time_ms in enumerate(results.time_ms):
            size = results.config(row)["block_size_x"]
            first = {"time": time_ms, "times": results.samples_ms[row]}
            first |= moved.get(str(size), {}).get("fields", {})
            found[size] = f"{float(first['time'])} {[*map(float, first['times'])]}"
    return found


def check_kept(before: Stored, after: Stored, printed: str = "") -> None:
    if lost := [key for key in before if after.get(key) != before[key]]:
        raise Fault(f"the stored results of {lost} are lost or changed")
    named = set(map(int, re.findall(r"^block_size_x=(\d+), time=", printed, re.MULTILINE)))
    counted = max(map(int, re.findall(r"^done=(\d+)", printed, re.MULTILINE)), default=0)
    if named - after.keys() or counted > len(after):
        raise Fault(f"{max(len(named), counted)} were reported, but {sorted(after)} are stored")


class Run:
    """One process that tunes into a folder, in a session of its own."""

    def __init__(self, kind: str, folder: Path, environment: dict[str, str]) -> None:
        self.folder, self.log = folder, folder.with_suffix(".log")
        self.seen = stored_in(folder)
        self.started = time.monotonic()
        with self.log.open("w") as log:
            self.process = psutil.Popen(
                [*PYTHON, *KINDS[kind], str(folder)],
                env=environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.family: set[psutil.Process] = {self.process}

    def wait_until(self, reached: Callable[[], bool], interval_s: float = 0.005) -> None:
        """Also returns when the process ends."""
        while self.process.poll() is None and not reached():
            if time.monotonic() - self.started > TIMEOUT_S:
                raise Fault(f"it still runs after {TIMEOUT_S} s")
            time.sleep(interval_s)

    def has_stored(self, count: int) -> bool:
        now = stored_in(self.folder)
        check_kept(self.seen, now)
        self.seen = now
        return len(now) >= count

    def finish(self) -> int:
        """Wait for the end and check what is left. Gives the exit code."""
        self.wait_until(lambda: False)
        deadline = time.monotonic() + GRACE_S
        while left := self._alive():
            if time.monotonic() > deadline:
                raise Fault(f"{len(left)} processes stay behind")
            time.sleep(0.02)
        check_kept(self.seen, stored_in(self.folder), self.log.read_text())
        return self.process.returncode

    def note_children(self) -> None:
        with suppress(psutil.Error):
            self.family.update(self.process.children(recursive=True))

    def _alive(self) -> list[psutil.Process]:
        for pid in psutil.pids():
            with suppress(OSError, psutil.Error):
                if os.getsid(pid) == self.process.pid:
                    self.family.add(psutil.Process(pid))
        alive = []
        for member in self.family:
            with suppress(psutil.Error):
                if member.is_running() and member.status() != psutil.STATUS_ZOMBIE:
                    alive.append(member)
        return alive

    def __enter__(self) -> "Run":
        return self

    def __exit__(self, *_: object) -> None:
        for member in self._alive():
            with suppress(psutil.Error):
                member.kill()
        self.process.wait()


@dataclass(frozen=True)
class Pace:
    """How long a run takes to its first result, and from its last one to its end."""

    startup_s: float
    ending_s: float


def run_to_the_end(kind: str, folder: Path, environment: dict[str, str]) -> Pace:
    with Run(kind, folder, environment) as run:
        run.wait_until(lambda: run.has_stored(1))
        first = time.monotonic()
        run.wait_until(lambda: run.has_stored(TOTAL))
        last = time.monotonic()
        run.wait_until(lambda: False)
        pace = Pace(first - run.started, time.monotonic() - last)
        if run.finish() or not run.has_stored(TOTAL) or "nan" in str(run.seen):
            raise Fault(f"it does not run to the end: {run.log.read_text()[-500:]}")
    return pace


def kill(run: Run, moment: str, pace: Pace, number: int, rng: random.Random) -> bool:
    """Whether the signal ended the run."""
    if moment == "start-up":
        time.sleep(rng.uniform(0, pace.startup_s))
    else:
        count = rng.randrange(1, TOTAL) if moment == "search" else TOTAL
        run.wait_until(lambda: run.has_stored(count))
    if moment == "search":
        time.sleep(rng.uniform(0, 0.01))
    elif moment == "final":
        time.sleep(rng.uniform(0, pace.ending_s))
    run.note_children()
    if moment == "saving":  # A temporary file appears, or the journal goes.
        files = set(run.folder.iterdir())
        run.wait_until(lambda: set(run.folder.iterdir()) != files, interval_s=0)
    with suppress(psutil.NoSuchProcess):
        run.process.send_signal(number)
    if (code := run.finish()) not in (0, -number, 128 + number):
        raise Fault(f"it ended with {code}: {run.log.read_text()[-500:]}")
    return code != 0


def campaign(checkout: Checkout, scratch: Path, options: argparse.Namespace) -> int:
    """Print a row for each kind of run. Gives the number of faults."""
    warm = checkout.environment(scratch, options.device) | {"TMPDIR": str(scratch)}

    def new_folder() -> Path:
        return Path(tempfile.mkdtemp(dir=scratch))

    run_to_the_end("autotune tune", new_folder(), warm)  # These two compile the binaries.
    run_to_the_end("tune_kernel", new_folder(), warm)
    paces = {kind: run_to_the_end(kind, new_folder(), warm) for kind in KINDS}
    remains: dict[str, Path] = {}

    def trial(index: int) -> tuple[str, str, int, bool]:
        rng = random.Random(f"{options.seed} {index}")
        kind, moment = list(KINDS)[index % len(KINDS)], MOMENTS[index % len(MOMENTS)]
        number = signal.SIGTERM if index % 5 == 4 else signal.SIGKILL
        try:
            for _ in range(ATTEMPTS):
                folder, environment = new_folder(), warm
                if rng.random() < 1 / 2 and kind in remains:
                    shutil.copytree(remains[kind], folder, dirs_exist_ok=True)
                if rng.random() < 1 / 8:
                    environment = warm | {"AUTOTUNE_BINARY_CACHE": str(new_folder())}
                with Run(kind, folder, environment) as run:
                    if kill(run, moment, paces[kind], number, rng):
                        break
            else:
                raise Fault("it ended before each signal, so nothing was tested")
            if 0 < (kept := len(stored_in(folder))) < TOTAL:
                remains[kind] = shutil.copytree(folder, new_folder(), dirs_exist_ok=True)
            run_to_the_end(kind, folder, environment)
        except Fault as fault:
            print(f"Kill {index}, {number.name} of {kind} in its {moment}: {fault}", flush=True)
            return kind, moment, 0, True
        return kind, moment, kept, False

    with ThreadPoolExecutor(options.jobs) as pool:
        trials = list(pool.map(trial, range(options.kills)))
    print_head("tuner", "run", *(f"kills in {m}" for m in MOMENTS), "results kept", "faults")
    for kind in KINDS:
        own = [each[1:] for each in trials if each[0] == kind]
        moments = Counter(moment for moment, _, _ in own)
        kept, faults = sum(each[1] for each in own), sum(each[2] for each in own)
        print_row(checkout.name, kind, *(moments[moment] for moment in MOMENTS), kept, faults)
    return sum(faulty for *_, faulty in trials)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_baseline(parser)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    parser.add_argument(
        "--jobs", type=int, default=max(1, host.cores() // 2), help="runs at the same time"
    )
    options = parser.parse_args(arguments)
    faults = {}
    for checkout in filter(None, [options.baseline, OURS]):
        with tempfile.TemporaryDirectory() as scratch:
            faults[checkout] = campaign(checkout, Path(scratch), options)
    if faults[OURS]:
        raise SystemExit(f"{faults[OURS]} of {options.kills} kills ended in a fault.")


if __name__ == "__main__":
    main()
