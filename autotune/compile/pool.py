"""Compiling ahead of the device, on all cores."""

import errno
import os
import re
import signal
import threading
import time
import warnings
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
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
# A header that is missing or is the host's, or host code: no configuration's fault.
_NEEDS_THE_HOST = re.compile(
    r"cannot open source file|file not found|in JIT mode|^(?!\S*comgr)/\S+:\d+: error", re.M
)
OFFLINE_HINT = "nvcc or hipcc may compile this source, but"


@dataclass(frozen=True)
class Compiled:
    """``compile_ms`` is 0 for a binary from the cache."""

    outcome: Binary | Failure
    compile_ms: float = 0.0


class CompilePool:
    """Up to ``jobs`` compiling processes, started when there is work for them.

    Submitting ``look_ahead`` units before the first is needed keeps them all busy. All units get
    one compiler, so that their times compare: see ``choose``, which the first unit calls itself.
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
        self._choice: Future[Compiled] | None = None
        self._offline, self._hint = False, ""
        self._compilers: dict[bool, tuple[CompilerInfo, BinaryCache]] = {}
        try:
            self._open(offline=False)
        except BaseException:
            self._end_children()
            raise

    @property
    def info(self) -> CompilerInfo:
        """The compiler, once it is chosen."""
        if self._choice:
            self._choice.result()
        return self._compilers[self._offline][0]

    def choose(self, samples: Sequence[CompileUnit]) -> None:
        """Take nvcc or hipcc if one of these units needs it. This does not wait."""
        if self._choice:
            self.cancel_waiting()
            self._choice.result()
        self._futures.clear()
        self._guesses.clear()
        self._choice = self._futures[samples[0].digest] = self._threads.submit(self._try, samples)

    def submit_own(self, unit: CompileUnit) -> Future[Compiled]:
        """For the tuner's own kernels, which always get the fast compiler."""
        return self._threads.submit(self._obtain, unit, False)

    def submit(self, unit: CompileUnit) -> Future[Compiled]:
        """Equal units get the same future."""
        self._guesses.discard(unit.digest)
        if unit.flags not in self._flags_seen and not self._target.startswith("cpu"):
            self._flags_seen.add(unit.flags)
            if idle := native(unit, self._target)[1]:
                warnings.warn(f"{' '.join(idle)} has no effect for {self._target}.", stacklevel=2)
        if not self._choice:
            self.choose([unit])
        if unit.digest not in self._futures:
            self._futures[unit.digest] = self._threads.submit(self._as_chosen, unit)
        self._futures.move_to_end(unit.digest)
        while len(self._futures) > _REMEMBERED and next(iter(self._futures.values())).done():
            self._guesses.discard(self._futures.popitem(last=False)[0])
        return self._futures[unit.digest]

    def guess(self, units: Iterable[CompileUnit]) -> None:
        """Compile what may be wanted next, in place of earlier guesses that have not begun."""
        for name in self._guesses:
            if self._futures[name] is not self._choice and self._futures[name].cancel():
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
        for _, cache in self._compilers.values():
            cache.prune()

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

    def _opened(self, offline: bool, retry: bool = True) -> tuple[Child, CompilerInfo]:
        """An idle process or a new one, with this compiler ready."""
        with self._lock:
            if self._closed:
                raise AutotuneError("Compilation was stopped.")
            if not self._idle:
                self._idle.append(Child.reuse("autotune.compile.main", self._target))
                self._children += self._idle
            child = self._idle.pop()
        try:
            return child, child.call("open", self._target, offline)
        except ChildDied as death:
            if retry and death.signal == signal.SIGKILL:  # sent from outside
                return self._opened(offline, retry=False)
            raise AutotuneError(
                f"The compiler for {self._target} does not start: {death}"
            ) from None

    def _open(self, offline: bool) -> None:
        child, info = self._opened(offline)
        with self._lock:
            self._idle.append(child)
        self._compilers[offline] = info, BinaryCache(binaries_folder(), info)

    def _try(self, samples: Sequence[CompileUnit]) -> Compiled:
        """Make the choice, and give the first sample as compiled by it."""
        self._offline, self._hint = False, ""
        first = self._obtain(samples[0], False)
        for unit in () if self._target.startswith("cpu") else samples:
            failure = (first if unit is samples[0] else self._obtain(unit, False)).outcome
            if isinstance(failure, Binary) or failure.kind != "compile_error":
                continue
            try:
                self._open(offline=True)
            except AutotuneError as error:
                self._hint = f"\n{OFFLINE_HINT} {error.cause} {error.remedy}"
                break
            second = self._obtain(unit, True)
            if isinstance(second.outcome, Binary) or _NEEDS_THE_HOST.search(failure.message):
                self._offline = True
                return second if unit is samples[0] else self._obtain(samples[0], True)
        return self._with_hint(first)

    def _as_chosen(self, unit: CompileUnit) -> Compiled:
        """The choice is nearly always the fast compiler, so that starts without waiting."""
        choice = self._choice
        assert choice
        fast = None if choice.done() else self._obtain(unit, False)
        choice.result()
        return self._with_hint(
            fast if fast and not self._offline else self._obtain(unit, self._offline)
        )

    def _with_hint(self, compiled: Compiled) -> Compiled:
        failure = compiled.outcome
        if isinstance(failure, Failure) and _NEEDS_THE_HOST.search(failure.message):
            return replace(compiled, outcome=Failure(failure.kind, failure.message + self._hint))
        return compiled

    def _obtain(self, unit: CompileUnit, offline: bool) -> Compiled:
        _, cache = self._compilers[offline]
        if binary := cache.get(unit):
            return Compiled(binary)
        compiled = self._compile(unit, offline, retry=True)
        if isinstance(compiled.outcome, Binary):
            cache.put(unit, compiled.outcome)
            with self._lock:
                self.compiled += 1
        elif any(words in compiled.outcome.message for words in _OUT_OF_ROOM):
            # Stored as a failure, this would condemn a sound configuration for good.
            raise AutotuneError(
                f"The compiler has no room for its files: {compiled.outcome.message}",
                "Earlier results are safe. Make room or set TMPDIR, and the same command resumes.",
            )
        return compiled

    def _compile(self, unit: CompileUnit, offline: bool, retry: bool) -> Compiled:
        child = self._opened(offline)[0]
        started = time.perf_counter()
        outcome: Binary | Failure
        try:
            outcome = child.call("compile", self._target, offline, unit, timeout_s=TIMEOUT_S)
        except TimeoutError:
            message = f"the compiler was still running after {TIMEOUT_S:g} s"
            return Compiled(Failure("compiler_crash", message), TIMEOUT_S * 1000)
        except ChildDied as death:
            if retry and death.signal == signal.SIGKILL:  # sent from outside
                return self._compile(unit, offline, retry=False)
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
