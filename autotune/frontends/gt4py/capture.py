"""Running a model with the recorder in its Python, which may be another than ours."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.files.atomic import writing
from autotune.frontends.gt4py.records import CapturedKernel, kernel_files, read_kernel
from autotune.problem.source import digest

MODEL = Path(__file__).with_name("model")


@dataclass(frozen=True)
class Capture:
    """``status`` is the model's exit code, as a shell gives it. ``notes`` say what was left out."""

    status: int
    kernels: list[CapturedKernel]
    notes: list[str]


def capture(
    command: Sequence[str],
    folder: Path,
    programs: Sequence[str] = (),
    dry_run: bool = False,
    quiet: bool = False,
) -> Capture:
    """Run the command to its end. With ``quiet`` it prints to standard error alone."""
    with tempfile.TemporaryDirectory(prefix="autotune-") as name:
        scratch = Path(name)
        folder = scratch / "capture" if dry_run else folder.absolute()
        with writing(folder):
            if folder.exists() and any(folder.iterdir()):
                raise AutotuneError(f"{folder} is not empty.", "Capture into a new folder.")
            folder.mkdir(parents=True, exist_ok=True)
        shutil.copytree(MODEL, scratch / "_autotune_model")
        shutil.copy(MODEL / "startup.py", scratch / "sitecustomize.py")
        (remarks := scratch / "remarks").touch()
        request = {"folder": str(folder), "remarks": str(remarks), "programs": [*programs]}
        settings = {
            "AUTOTUNE_CAPTURE": json.dumps({**request, "dry_run": dry_run, "release": release()}),
            "PYTHONPATH": os.pathsep.join(filter(None, [name, os.environ.get("PYTHONPATH")])),
        }
        status = _run(command, {**os.environ, **settings}, quiet)
        notes = [*dict.fromkeys(remarks.read_text().splitlines())]
        return Capture(status, [*map(read_kernel, kernel_files(folder))], notes)


def release() -> str:
    """Changes with the code that edits builds, so that GT4Py's cache serves none of another's."""
    return digest([file.read_text() for file in sorted(MODEL.glob("*.*")) if file.is_file()])[:12]


def _run(command: Sequence[str], environment: dict[str, str], quiet: bool) -> int:
    """The model decides what a signal means. A terminal sends it Ctrl-C itself."""
    try:
        model = subprocess.Popen(command, env=environment, stdout=sys.stderr if quiet else None)
    except OSError as error:
        raise AutotuneError(f"Cannot run {command[0]}: {error.strerror}.") from None
    with ExitStack() as stack:
        handlers = {signal.SIGINT: signal.SIG_IGN, signal.SIGTERM: lambda *_: model.terminate()}
        for number, handler in handlers.items():
            stack.callback(signal.signal, number, signal.signal(number, handler))  # type: ignore[arg-type]
        status = model.wait()
    return 128 - status if status < 0 else status
