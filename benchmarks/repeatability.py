"""Do independent sweeps find the same optimum? Needs an NVIDIA GPU.

    python -m benchmarks.repeatability --first DIR --second DIR

Each folder gets a whole sweep of every layout and precision, in its own order and its own worker;
sweeps that are already there are kept. Each winner is then looked up in the other sweep.
"""

import argparse
from pathlib import Path

import autotune


def excess(winner: autotune.Sweep, other: autotune.Sweep) -> float:
    """How much slower than its own best the other sweep measured this one's winner."""
    assert winner.best
    assert other.best
    results = other.results
    row = next(row for row in range(len(results)) if results.config(row) == winner.best.config)
    return float(results.settled_time_ms[row] / other.best.time_ms - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=Path, required=True)
    parser.add_argument("--second", type=Path, required=True)
    options = parser.parse_args()
    if options.first.resolve() == options.second.resolve():
        parser.error("the two folders must differ")

    problem = autotune.load_problem("tridiagonal")
    print(
        "| layout | precision | configurations | first's winner in the second | and the reverse |"
    )
    print("| --- " * 5 + "|")
    for layout in problem.layouts:
        for precision in problem.precisions:
            first, second = (
                autotune.tune(
                    problem,
                    device="cuda",
                    layout=layout,
                    precision=precision,
                    seed=seed,
                    cache=folder,
                )
                for seed, folder in enumerate((options.first, options.second))
            )
            gaps = f"{excess(first, second):+.2%} | {excess(second, first):+.2%}"
            print(f"| {layout} | {precision} | {first.space_size:,} | {gaps} |", flush=True)


if __name__ == "__main__":
    main()
