"""Compiling ahead of the device, on all cores."""

import errno
import os
import signal
import threading
import time
import warnings
from collections import OrderedDict
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

from autotune.compile.cache import BinaryCache
from autotune.compile.compiler import Binary, CompileError, CompilerCrash, CompilerInfo
from autotune.compile.flags import native
from autotune.errors import AutotuneError
from autotune.paths import binaries_folder
from autotune.problem.source import CompileUnit
from autotune.process import Child, ChildDied
from autotune.results.records import Failure

TIMEOUT_S = 300.0
_AHEAD_PER_JOB = 8
_REMEMBERED = 512
_MESSAGE_CHARACTERS = 1000
_OUT_OF_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


@dataclass(frozen=True)
class Compiled:
    """``compile_ms`` is 0 for a binary from the cache."""

    outcome: Binary | Failure
    compile_ms: float = 0.0


class CompilePool:
    """Up to ``jobs`` compiling processes, started when there is work for them.

    Submitting ``look_ahead`` units before the first is needed keeps them all busy.
    """

    def __init__(self, target: str, jobs: int) -> None:
        self.jobs = jobs
        self.look_ahead = _AHEAD_PER_JOB * jobs
        self.compiled = 0
        self._target = target
        self._threads = ThreadPoolExecutor(jobs, thread_name_prefix="compile")
        self._futures: OrderedDict[str, Future[Compiled]] = OrderedDict()
        self._guesses: set[str] = set()
        self._flags_seen: set[tuple[str, ...]] = set()
        self._lock = threading.Lock()
        self._children: list[Child] = []
        self._idle: list[Child] = []
        self._closed = False
        try:
            first, self.info = self._start()
        except BaseException:
            self._end_children()
            raise
        self._idle.append(first)
        self._cache = BinaryCache(binaries_folder(), self.info)

    def submit(self, unit: CompileUnit) -> Future[Compiled]:
        """Equal units get the same future."""
        self._guesses.discard(unit.digest)
        if unit.flags not in self._flags_seen and not self._target.startswith("cpu"):
            self._flags_seen.add(unit.flags)
            if idle := native(unit, self._target)[1]:
                warnings.warn(f"{' '.join(idle)} has no effect for {self._target}.", stacklevel=2)
        if unit.digest not in self._futures:
            self._futures[unit.digest] = self._threads.submit(self._obtain, unit)
        self._futures.move_to_end(unit.digest)
        while len(self._futures) > _REMEMBERED and next(iter(self._futures.values())).done():
            self._guesses.discard(self._futures.popitem(last=False)[0])
        return self._futures[unit.digest]

    def guess(self, units: Iterable[CompileUnit]) -> None:
        """Compile what may be wanted next, in place of earlier guesses that have not begun."""
        for name in self._guesses:
            if self._futures[name].cancel():
                del self._futures[name]
        self._guesses.clear()
        for unit in units:
            if unit.digest not in self._futures:
                self.submit(unit)
                self._guesses.add(unit.digest)

    def cancel_waiting(self) -> None:
        """Forget all that has not begun, such as what a sweep had no time left for."""
        self._guesses = set(self._futures)
        self.guess(())

    def close(self) -> None:
        self._end_children()
        self._cache.prune()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _end_children(self) -> None:
        """Those that are idle stay for the next pool."""
        with self._lock:
            self._closed = True
            children, self._children, idle, self._idle = self._children, [], self._idle, []
            for child in children:
                if child not in idle:
                    child.kill()
        self._threads.shutdown(cancel_futures=True)
        for child in children:
            child.park()

    def _start(self) -> tuple[Child, CompilerInfo]:
        with self._lock:
            if self._closed:
                raise AutotuneError("Compilation was stopped.")
            child = Child.reuse("autotune.compile.main", self._target)
            self._children.append(child)
        try:
            return child, child.call("open", self._target)
        except ChildDied as death:
            raise AutotuneError(
                f"The compiler for {self._target} does not start: {death}"
            ) from None

    def _obtain(self, unit: CompileUnit) -> Compiled:
        if binary := self._cache.get(unit):
            return Compiled(binary)
        compiled = self._compile(unit, retry=True)
        if isinstance(compiled.outcome, Binary):
            self._cache.put(unit, compiled.outcome)
            with self._lock:
                self.compiled += 1
        elif any(words in compiled.outcome.message for words in _OUT_OF_ROOM):
            # Stored as a failure, this would condemn a sound configuration for good.
            raise AutotuneError(
                f"The compiler has no room for its files: {compiled.outcome.message}",
                "Earlier results are safe. Make room or set TMPDIR, and the same command resumes.",
            )
        return compiled

    def _compile(self, unit: CompileUnit, retry: bool) -> Compiled:
        with self._lock:
            child = self._idle.pop() if self._idle and not self._closed else None
        child = child or self._start()[0]
        started = time.perf_counter()
        outcome: Binary | Failure
        try:
            outcome = child.call("compile", unit, timeout_s=TIMEOUT_S)
        except TimeoutError:
            message = f"the compiler was still running after {TIMEOUT_S:g} s"
            return Compiled(Failure("compiler_crash", message), TIMEOUT_S * 1000)
        except ChildDied as death:
            if retry and death.signal == signal.SIGKILL:  # sent from outside
                return self._compile(unit, retry=False)
            return Compiled(Failure("compiler_crash", _gist(str(death))))
        except (CompilerCrash, OSError) as error:
            outcome = Failure("compiler_crash", _gist(str(error)))
        except CompileError as error:
            outcome = Failure("compile_error", _gist(str(error)))
        with self._lock:
            self._idle.append(child)
        return Compiled(outcome, (time.perf_counter() - started) * 1000)


def _gist(log: str) -> str:
    """A log from its first error on, short enough to store with every configuration."""
    lines = log.strip().splitlines()
    first = next((i for i, line in enumerate(lines) if "error" in line.lower()), 0)
    return "\n".join(lines[first:])[:_MESSAGE_CHARACTERS]
