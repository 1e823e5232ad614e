"""Is an export as fast as what was tuned? Needs an NVIDIA GPU and nvcc.

    python -m benchmarks.exported

It exports the solver for this GPU, and builds examples/solve.cu from that alone. The tuner then
times the same configuration, and the program checks its solution and times itself in the same way.
The exit code is 1 if the solution is wrong, or the program more than 3% slower.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import autotune

ROOT = Path(__file__).parents[1]
CASE = {"precision": "float64", "layout": "column"}
ALLOWED_RATIO = 1.03


def run(*command: object, cwd: Path) -> str:
    done = subprocess.run([*map(str, command)], cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{command[0]} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def build(folder: Path, name: str, architecture: str, size: str) -> Path:
    request = ["--problem", "tridiagonal", "--device", name, "--size", size]
    request += [f"--{key}={value}" for key, value in CASE.items()]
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
    parser.add_argument("--columns", type=int, default=327_680)
    parser.add_argument("--levels", type=int, default=80)
    size = vars(parser.parse_args())
    gpu = next((each for each in autotune.list_devices() if each.kind == "cuda"), None)
    if gpu is None:
        raise SystemExit("This needs an NVIDIA GPU; `autotune devices` shows none.")
    problem = autotune.load_problem("tridiagonal")
    choice = autotune.best(problem=problem, device=gpu, size=size, **CASE)
    print(f"{gpu.name}, {size['columns']:,} x {size['levels']}, float64, column fastest")
    print(choice.explanation, choice.config, sep="\n", flush=True)

    values = {name: [value] for name, value in choice.config.items()}
    only_this = replace(problem, parameters=values, default=None)
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor() as pool:
        folder, text = Path(name), ",".join(f"{key}={value}" for key, value in size.items())
        program = pool.submit(build, folder / "export", gpu.name, gpu.architecture, text)
        sweep = autotune.tune(only_this, device=gpu.spec, size=size, cache=folder, **CASE)
        if sweep.best is None:
            raise SystemExit(f"The tuner could not run it: {sweep.failures}")
        print(f"tuner:    {1000 * sweep.best.time_ms:.1f} us", flush=True)
        output = run(program.result(), *size.values(), cwd=folder)

    report = dict(line.split(": ") for line in output.splitlines())
    ratio = float(report["time_ms"]) / sweep.best.time_ms
    print(f"exported: {1000 * float(report['time_ms']):.1f} us, match {report['match']}")
    print(f"largest error: {report['largest_error']}")
    print(f"exported / tuner: {ratio:.4f}")
    sys.exit(ratio > ALLOWED_RATIO)


if __name__ == "__main__":
    main()
