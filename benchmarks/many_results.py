"""How `best` and `export` grow with the number of result files. Needs no GPU.

    python -m benchmarks.many_results

The files are copies of the shipped sweep of `vertical_scan`, each relabelled as another number of
columns. Their times mean nothing; only their size and number count.
"""

import gzip
import json
import tempfile
import time
from pathlib import Path
from statistics import median

import autotune
from autotune.paths import bundled
from autotune.problem.planner import Planner
from benchmarks.checkouts import OURS, print_head, print_row

PROBLEM = autotune.load_problem("vertical_scan")


def write_sweeps(folder: Path, count: int) -> None:
    (file,) = bundled("cache").glob(f"{PROBLEM.name}-*")
    document = json.loads(gzip.decompress(file.read_bytes()))
    folder.mkdir()
    for number in range(count):
        planner = Planner(PROBLEM, PROBLEM.case(size={"columns": 20_000 + 997 * number}))
        document["autotune"]["size"] = planner.case.size
        for entry in document["cache"].values():
            config = {name: entry[name] for name in document["tune_params_keys"]}
            entry["autotune"]["plan"] = planner.plan(config).digest
        (folder / f"{number}.json").write_text(json.dumps(document))


def seconds(scratch: Path, *arguments: object) -> float:
    started = time.perf_counter()
    OURS.run(scratch, "-m", "autotune", *arguments, "--device=H100")
    return time.perf_counter() - started


def main() -> None:
    print_head("files", "first best, s", "later best, s", "export, s")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for count in (5, 50, 500):
            write_sweeps(folder := scratch / str(count), count)
            first, *later = (
                seconds(scratch, "best", folder, "--size=columns=22222") for _ in range(6)
            )
            export = seconds(scratch, "export", folder, "--format=c", "-o", scratch / f"c{count}")
            print_row(count, *(f"{each:.2f}" for each in (first, median(later), export)))


if __name__ == "__main__":
    main()
