"""What tuning ICON4Py's programs in place gains. Needs an NVIDIA GPU, nvcc and ICON4Py 0.4.1.

    python -m benchmarks.in_place DIR [--cells 327680 44528] [OPTIONS OF icon_step.py]

programs/icon_step.py is captured at the first number of cells, tuned and exported, in DIR, which
needs 30 GB. At each number a fresh process then times the export beside the untouched programs.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.checkouts import PROGRAMS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cells", nargs="+", default=["327680", "44528"])
    options, rest = parser.parse_known_args()
    folder = options.folder.absolute()
    folder.mkdir(exist_ok=True)
    environment = {
        "GT4PY_BUILD_CACHE_LIFETIME": "persistent",
        "GT4PY_BUILD_CACHE_DIR": str(folder),
        **os.environ,
        "PYTHONPATH": os.pathsep.join([str(folder), *sys.path]),
    }

    def run(title: str, *arguments: object) -> None:
        started = time.monotonic()
        subprocess.run([sys.executable, *map(str, arguments)], env=environment, check=True)
        print(f"{title} took {time.monotonic() - started:.0f} s\n", flush=True)

    model, step = ["-O", PROGRAMS / "icon_step.py", *rest, "--cells"], folder / "step"
    command = ["--", sys.executable, *model, options.cells[0]]
    run("capture", "-m", "autotune", "capture", "-o", step, *command)
    run("tune", "-m", "autotune", "tune", step)
    run("export", "-m", "autotune", "export", step, "--format=gt4py", "-o", folder / "tuned.py")
    for cells in options.cells:
        run(f"The comparison at {cells} cells", *model, cells, "--against")


if __name__ == "__main__":
    main()
