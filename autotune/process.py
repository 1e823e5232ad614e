"""A helper process that answers calls, and that never outlives the process that started it.

It is a ``python -m`` subprocess: ``spawn`` would run a user's unguarded script again, and
``fork`` breaks CUDA. Only these two processes hold the socket that pickles cross.
"""

import atexit
import math
import os
import pickle
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from autotune.errors import AutotuneError

IDLE_S = 20.0
_CHUNK_BYTES = 2**20
_LOG_TAIL_BYTES = 1000
_LEAST_TICKS = 5
_RETURNED, _RAISED, _ASKING = range(3)

_parked: dict["Child", threading.Timer] = {}
_parking = threading.Lock()


class ChildDied(Exception):
    """The process ended in the middle of a call."""

    def __init__(self, status: int, log: str) -> None:
        self.signal = -status if status < 0 else None
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        super().__init__(f"{how}\n{log}".strip())


class Child:
    """``answer`` takes the questions that the child asks with ``ask_parent`` during a call."""

    answer: Callable[..., object] | None = None

    def __init__(self, module: str, role: str = "") -> None:
        try:
            self.folder = Path(tempfile.mkdtemp(prefix="autotune-"))
        except OSError as error:
            raise AutotuneError(
                f"Cannot make a temporary folder: {error.strerror}.", "Make room, or set TMPDIR."
            ) from None
        self._kind = _kind(module, role)
        self._log = self.folder / "log"
        self._connection, theirs = Pipe()
        self.busy = False
        paths = [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[1])]
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "TMPDIR": str(self.folder),
            "OPENBLAS_NUM_THREADS": "1",
        }
        with theirs, self._log.open("ab") as log:
            # A group of its own keeps Ctrl-C away, and lets its compilers be killed with it.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno()), self.folder],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                process_group=0,
                env=environment,
            )

    @classmethod
    def reuse(cls, module: str, role: str) -> "Child":
        """A parked child that was started for this role in today's environment, or a new one."""
        kind = _kind(module, role)
        with _parking:
            for child in _parked:
                if child._kind == kind and child._process.poll() is None:
                    _parked.pop(child).cancel()
                    return child
        return cls(module, role)

    def park(self) -> None:
        """Keep the process for the next call of the tuner. It ends after IDLE_S seconds of none."""
        if self.busy or self._process.returncode is not None:
            return self.close()
        self.answer = None
        with _parking:
            _parked[self] = threading.Timer(IDLE_S, close_parked, [self])
            _parked[self].daemon = True
            _parked[self].start()
        return None

    def call(self, method: str, *arguments: object, timeout_s: float | None = None) -> Any:
        """Raises what the method raised; or ChildDied or TimeoutError, and is then closed."""
        self.busy, kind = True, _ASKING
        try:
            _send(self._connection, (method, arguments))
            while kind == _ASKING:
                if timeout_s is not None:
                    _await_answer(self._connection, min(max(timeout_s, 1e-3), 1e7))
                kind, value = _receive(self._connection)
                if kind == _ASKING and self.answer:
                    _send(self._connection, self.answer(*value))
            self.busy = False
        except TimeoutError:
            self.close()
            raise
        except (EOFError, OSError):
            if self._process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(5)
                with suppress(ProcessLookupError):  # What it started must not outlive it.
                    os.killpg(self._process.pid, signal.SIGKILL)
            log = self._log_tail()
            self.close()
            raise ChildDied(self._process.returncode, log) from None
        if kind == _RAISED:
            raise value
        return value

    def kill(self) -> None:
        """End the process. Another thread may be in ``call``."""
        self.busy = True
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()
        self._connection.close()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _log_tail(self) -> str:
        with suppress(OSError), self._log.open("rb") as log:
            log.seek(max(0, self._log.stat().st_size - _LOG_TAIL_BYTES))
            return log.read().decode(errors="replace")
        return ""


@atexit.register
def close_parked(*children: Child) -> None:
    """End these parked children, or all."""
    with _parking:
        idle = [child for child in children or _parked if child in _parked]
        for child in idle:
            _parked.pop(child).cancel()
            child.kill()
        for child in idle:
            child.close()


os.register_at_fork(after_in_child=_parked.clear)  # They are the parent's alone.
os.register_at_fork(
    before=_parking.acquire, after_in_parent=_parking.release, after_in_child=_parking.release
)


def _kind(module: str, role: str) -> object:
    """A child keeps the environment and the folder in which it started."""
    return module, role, dict(os.environ), os.stat(".")[1:3]  # noqa: PTH116


def serve(service: object) -> None:
    """The child's side: answer calls to the methods of ``service`` until the parent is gone."""
    # A batch system signals every process of a job. The parent decides, so that no
    # configuration is blamed for the death of its worker.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    threading.Thread(target=_follow_parent, args=(sys.argv[2],), daemon=True).start()
    with suppress(EOFError, ConnectionError):
        while True:
            method, arguments = _receive(_parent())
            try:
                answer = (_RETURNED, getattr(service, method)(*arguments))
            except Exception as error:
                error.add_note(traceback.format_exc())
                answer = (_RAISED, error)
            _send(_parent(), answer)
            del arguments, answer  # They may be large, and the next call far off.
    _follow_parent(sys.argv[2])


def ask_parent(*question: object) -> Any:
    """From within a call in the child: what the parent's ``Child.answer`` gives."""
    _send(_parent(), (_ASKING, question))
    return _receive(_parent())


@cache
def _parent() -> Connection:
    os.set_inheritable(int(sys.argv[1]), False)
    return Connection(int(sys.argv[1]))


def _follow_parent(folder: str) -> None:
    """Standard input ends when the parent does, even by kill -9 and during an endless kernel."""
    os.read(0, 1)
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _await_answer(connection: Connection, timeout_s: float) -> None:
    """Counted in ticks, so that a job that is suspended for an hour loses one of them."""
    ticks = max(_LEAST_TICKS, math.ceil(timeout_s))
    if not any(connection.poll(timeout_s / ticks) for _ in range(ticks)):
        raise TimeoutError


def _send(connection: Connection, message: object) -> None:
    """Arrays follow the pickle in chunks, so that no copy of a whole one is made on the way."""
    arrays: list[pickle.PickleBuffer] = []
    body = pickle.dumps(message, protocol=5, buffer_callback=arrays.append)
    views = [array.raw() for array in arrays]
    connection.send((body, [*map(len, views)]))
    for view in views:
        for start in range(0, len(view), _CHUNK_BYTES):
            connection.send_bytes(view[start : start + _CHUNK_BYTES])


def _receive(connection: Connection) -> Any:
    body, lengths = connection.recv()
    arrays = [bytearray(length) for length in lengths]
    for array in arrays:
        for start in range(0, len(array), _CHUNK_BYTES):
            connection.recv_bytes_into(array, start)
    return pickle.loads(body, buffers=arrays)
