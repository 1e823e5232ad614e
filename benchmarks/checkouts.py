"""Running a benchmark's programs under this checkout, or under another one as its baseline."""

import argparse
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "programs"
# -P keeps the current folder, which may be the other checkout, off the module path.
PYTHON = (sys.executable, "-P", "-u")


@dataclass(frozen=True)
class Checkout:
    name: str
    root: Path

    def environment(self, scratch: Path, device: str = "cpu") -> dict[str, str]:
        """This checkout comes first on the module path, and every cache lies in ``scratch``."""
        inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        paths = [str(self.root), *(str(Path(path).resolve()) for path in inherited)]
        return {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(paths),
            "AUTOTUNE_DEVICE": device,
            "AUTOTUNE_CACHE": str(scratch / "results"),
            "AUTOTUNE_BINARY_CACHE": str(scratch / "binaries"),
            "CUPY_CACHE_DIR": str(scratch / "cupy"),
            "CUDA_CACHE_PATH": str(scratch / "cuda"),
        }

    def run(self, scratch: Path, *arguments: object, device: str = "cpu") -> str:
        """What Python prints with these arguments. A failure raises ``CalledProcessError``."""
        return subprocess.run(
            [*PYTHON, *map(str, arguments)],
            env=self.environment(scratch, device),
            capture_output=True,
            text=True,
            check=True,
        ).stdout


OURS = Checkout("ours", PROGRAMS.parents[1])


def add_baseline(parser: argparse.ArgumentParser) -> None:
    def baseline(text: str) -> Checkout:
        if not Path(text, "autotune", "__init__.py").is_file():
            raise argparse.ArgumentTypeError(f"{text} is not a checkout: it has no autotune/")
        return Checkout("baseline", Path(text).resolve())

    parser.add_argument(
        "--baseline", type=baseline, metavar="CHECKOUT", help="another checkout to run as well"
    )


def print_head(*titles: str) -> None:
    print()
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
