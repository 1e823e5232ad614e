"""A helper process that answers calls, and that never outlives the process that started it.

It is a ``python -m`` subprocess: ``spawn`` would run a user's unguarded script again, and
``fork`` breaks CUDA. Only these two processes hold the socket that pickles cross.
"""

import math
import os
import pickle
import resource
import select
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from autotune.errors import AutotuneError

_LENGTH = struct.Struct("Q")
_LOG_TAIL_BYTES = 1000
_LEAST_TICKS = 5


class ChildDied(Exception):
    """The process ended in the middle of a call."""

    def __init__(self, status: int, log: str) -> None:
        self.signal = -status if status < 0 else None
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        super().__init__(f"{how}\n{log}".strip())


class Child:
    def __init__(self, module: str) -> None:
        try:
            self._folder = tempfile.mkdtemp(prefix="autotune-")
        except OSError as error:
            raise AutotuneError(
                f"Cannot make a temporary folder: {error.strerror}.", "Make room, or set TMPDIR."
            ) from None
        self._log = Path(self._folder, "log")
        self._socket, theirs = socket.socketpair()
        for end in (self._socket, theirs):
            end.settimeout(None)  # whatever default the user's program has set
        paths = [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[1])]
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            "TMPDIR": self._folder,
            "OPENBLAS_NUM_THREADS": "1",
        }
        with theirs, self._log.open("ab") as log:
            # A group of its own keeps Ctrl-C away, and lets its compilers be killed with it.
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(theirs.fileno()), self._folder],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                process_group=0,
                env=environment,
            )

    def call(self, method: str, *arguments: object, timeout_s: float | None = None) -> Any:
        """Raises what the method raised; or ChildDied or TimeoutError, and is then closed."""
        try:
            _send(self._socket, (method, arguments))
            if timeout_s is not None:
                _await_answer(self._socket, min(max(timeout_s, 1e-3), 1e7))
            raised, value = _receive(self._socket)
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
        if raised:
            raise value
        return value

    def kill(self) -> None:
        """End the process. Another thread may be in ``call``."""
        if self._process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._process.wait()
        assert self._process.stdin
        self._process.stdin.close()
        self._socket.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _log_tail(self) -> str:
        with suppress(OSError), self._log.open("rb") as log:
            log.seek(max(0, self._log.stat().st_size - _LOG_TAIL_BYTES))
            return log.read().decode(errors="replace")
        return ""


def serve(service: object) -> None:
    """The child's side: answer calls to the methods of ``service`` until the parent is gone."""
    # A batch system signals every process of a job. The parent decides, so that no
    # configuration is blamed for the death of its worker.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    threading.Thread(target=_follow_parent, args=(sys.argv[2],), daemon=True).start()
    connection = socket.socket(fileno=int(sys.argv[1]))
    connection.set_inheritable(False)
    with suppress(EOFError, ConnectionError):
        while True:
            method, arguments = _receive(connection)
            try:
                answer = (False, getattr(service, method)(*arguments))
            except Exception as error:
                error.add_note(traceback.format_exc())
                answer = (True, error)
            _send(connection, answer)
    _follow_parent(sys.argv[2])


def _follow_parent(folder: str) -> None:
    """Standard input ends when the parent does, even by kill -9 and during an endless kernel."""
    os.read(0, 1)
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _await_answer(connection: socket.socket, timeout_s: float) -> None:
    """Counted in ticks, so that a job that is suspended for an hour loses one of them."""
    ticks = max(_LEAST_TICKS, math.ceil(timeout_s))
    poller = select.poll()
    poller.register(connection, select.POLLIN)
    if not any(poller.poll(1000 * timeout_s / ticks) for _ in range(ticks)):
        raise TimeoutError


def _send(connection: socket.socket, message: object) -> None:
    """Arrays go beside the pickle, so that gigabytes are not copied on the way."""
    arrays: list[pickle.PickleBuffer] = []
    body = pickle.dumps(message, protocol=5, buffer_callback=arrays.append)
    lengths = [len(body), *(array.raw().nbytes for array in arrays)]
    connection.sendall(b"".join(map(_LENGTH.pack, [len(lengths), *lengths])) + body)
    for array in arrays:
        connection.sendall(array.raw())


def _receive(connection: socket.socket) -> Any:
    (count,) = _LENGTH.unpack(_read(connection, _LENGTH.size))
    lengths = _LENGTH.iter_unpack(_read(connection, count * _LENGTH.size))
    body, *arrays = [_read(connection, length) for (length,) in lengths]
    return pickle.loads(body, buffers=arrays)


def _read(connection: socket.socket, length: int) -> bytearray:
    data = bytearray(length)
    rest = memoryview(data)
    while rest:
        if not (received := connection.recv_into(rest)):
            raise EOFError
        rest = rest[received:]
    return data
