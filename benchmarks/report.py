"""How long `autotune report` takes for many files, and how that grows.

    python -m benchmarks.report [--baseline CHECKOUT] [--files 50 150 500]

The files are the sweeps of cache/ in turn, each under another made-up size, so that each is a
problem of its own. A baseline builds only the smallest report. With one, the exit code is 1 unless
ours is five times as fast; and it is 1 if a file costs more than 1.25 times as much in the largest
report as in the smallest.
"""

import argparse
import gzip
import json
import resource
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

from benchmarks.checkouts import OURS, Checkout, add_baseline, print_head, print_row

LEAST_SPEEDUP = 5
MOST_GROWTH = 1.25


def write_files(folder: Path, count: int) -> None:
    sweeps = sorted((OURS.root / "cache").glob("*.json.gz"))
    documents = [json.loads(gzip.decompress(file.read_bytes())) for file in sweeps]
    folder.mkdir()
    for number, document in zip(range(count), cycle(documents)):
        size = document["autotune"]["size"]
        size[next(iter(size))] += 1
        (folder / f"{number:04}.json").write_text(json.dumps(document))


def build(checkout: Checkout, folder: Path) -> tuple[float, float, float]:
    """Wall and CPU seconds of the whole command, and the page's megabytes."""

    def cpu_s() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    out = folder.with_name(f"{folder.name}-{checkout.name}")
    started = time.perf_counter(), cpu_s()
    checkout.run(folder.parent, "-m", "autotune", "report", folder, "-o", out)
    size_mb = (out / "index.html").stat().st_size / 1e6
    return time.perf_counter() - started[0], cpu_s() - started[1], size_mb


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add_baseline(parser)
    parser.add_argument("--files", type=int, nargs="+", default=[50, 150, 500])
    arguments = parser.parse_args()
    counts, figures = sorted(set(arguments.files)), {}
    print_head("checkout", "files", "wall, s", "CPU, s", "CPU per file, s", "page, MB")
    with tempfile.TemporaryDirectory() as scratch:
        for count in counts:
            write_files(folder := Path(scratch, str(count)), count)
            for checkout in filter(None, [count == counts[0] and arguments.baseline, OURS]):
                wall_s, cpu_s, size_mb = figures[checkout, count] = build(checkout, folder)
                cells = f"{wall_s:.1f}", f"{cpu_s:.1f}", f"{cpu_s / count:.3f}", f"{size_mb:.1f}"
                print_row(checkout.name, count, *cells)
    first, last = (figures[OURS, count][1] / count for count in (counts[0], counts[-1]))
    print(f"\nCPU per file at {counts[-1]} files, over that at {counts[0]}: {last / first:.2f}")
    held = last / first <= MOST_GROWTH
    if arguments.baseline:
        theirs, ours = figures[arguments.baseline, counts[0]], figures[OURS, counts[0]]
        wall, cpu = theirs[0] / ours[0], theirs[1] / ours[1]
        print(f"Faster than the baseline: {wall:.1f}× in wall time, {cpu:.1f}× in CPU time")
        held &= min(wall, cpu) >= LEAST_SPEEDUP
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
