"""Redraw the figures of "Bringing Auto-Tuning to HIP" from a folder of its public caches.

    python analysis/paper.py FOLDER [-o DIR]

The measurements are by Lurati, Heldens, Sclocco and van Werkhoven (Euro-Par 2024), and are
published in the GitHub repository AutoTuningAssociation/benchmark_hub.
"""

import argparse
import sys
from pathlib import Path

import autotune


def redraw(caches: list[Path], out: Path, suffix: str) -> None:
    as_published = autotune.analyze(caches, paper=True, resamples=0)
    converged = autotune.analyze([space.results for space in as_published.spaces])
    for note in as_published.notes:
        print(note, file=sys.stderr)
    figures = [
        ("violin", "violin", as_published),
        ("centrality", "centrality", as_published),
        ("centrality-converged", "centrality", converged),
    ]
    if any(group.portability for group in as_published.groups):
        figures.append(("portability", "portability", as_published))
    for name, kind, study in figures:
        autotune.plot(kind, study, file := out / f"{name}.{suffix}")
        print(file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("caches", nargs="+", type=Path, metavar="FOLDER")
    parser.add_argument("-o", type=Path, default=Path(__file__).parent / "paper", metavar="DIR")
    parser.add_argument("--format", choices=["png", "svg", "pdf"], default="png")
    arguments = parser.parse_args()
    try:
        redraw(arguments.caches, arguments.o, arguments.format)
    except autotune.AutotuneError as error:
        parser.exit(2, f"error: {error}\n")
