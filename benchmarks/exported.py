"""Is an export as fast as autotune.kernel? Needs an NVIDIA GPU and nvcc.

    python -m benchmarks.exported [--columns 300007 327680 1000003] [--levels 80]

It exports the shipped solver for this GPU, and builds examples/solve.cu from that alone, once. At
each size the program checks its solution and times itself, as autotune.kernel is timed here. The
exit code is 1 if a solution is wrong, or the program more than 3% slower.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from autotune.paths import bundled
from benchmarks.arena import Arena, in_turns, micro, print_head, print_row
from benchmarks.levels import Trial, checked

ROOT = Path(__file__).parents[1]
CASE = {"precision": "float64", "layout": "column"}
ALLOWED_RATIO = 1.03


def run(*command: object, cwd: Path) -> str:
    done = subprocess.run([*map(str, command)], cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{command[0]} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def build(folder: Path, name: str, architecture: str, levels: int) -> Path:
    request = [bundled("cache") / "winners.json", "--problem", "tridiagonal", "--device", name]
    request += [f"--{key}={value}" for key, value in {**CASE, "levels": levels}.items()]
    run(sys.executable, "-m", "autotune", "export", *request, "--format=c", "-o", folder, cwd=ROOT)
    nvcc = [shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc", f"-arch={architecture}"]
    sources = [ROOT / "examples/solve.cu", *folder.glob("*.cu")]
    flags = ["-std=c++17", "-O2", "-I.", "-c"]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda source: run(*nvcc, *flags, source, cwd=folder), sources))
    run(*nvcc, *folder.glob("*.o"), "-o", "solve", cwd=folder)
    return folder / "solve"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--columns", type=int, nargs="+", default=[300_007, 327_680, 1_000_003])
    parser.add_argument("--levels", type=int, default=80)
    options = parser.parse_args()
    arena, trial = Arena("cuda"), Trial("tridiagonal", levels=options.levels, **CASE)
    gpu, ratios = arena.device.info, []
    print(arena.describe())
    with tempfile.TemporaryDirectory() as name:
        program = build(Path(name), gpu.name, gpu.architecture, options.levels)
        print_head("columns", "`autotune.kernel`", "exported", "ratio")
        for columns in options.columns:
            output = run(program, columns, options.levels, cwd=program.parent)
            theirs = float(dict(line.split(": ") for line in output.splitlines())["time_ms"])
            ours = in_turns({"": checked(arena, trial, trial.kernel(), *trial.arguments(columns))})
            ratios.append(theirs / ours[""])
            print_row(f"{columns:,}", micro(ours[""]), micro(theirs), f"{ratios[-1]:.3f}×")
    sys.exit(max(ratios) > ALLOWED_RATIO)


if __name__ == "__main__":
    main()
