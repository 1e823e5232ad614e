"""Draw the sweeps in cache/, which were measured on real GPUs: a set of figures a problem.

python analysis/gpu_sweeps.py [FOLDER] [-o DIR] [--only WORD...]
"""

import argparse
import re
import sys
from pathlib import Path

import autotune

HERE = Path(__file__).resolve().parent


def draw(folder: Path, out: Path, only: list[str]) -> None:
    study = autotune.analyze(folder)
    for note in study.notes:
        print(note, file=sys.stderr)
    groups = [group for group in study.groups if not group.spaces[0].results.emulated]
    if not groups:
        raise autotune.AutotuneError(f"{folder} holds no sweep from a GPU.")
    for group in groups:
        words = re.findall(r"[A-Za-z0-9_]+", group.title)
        if not set(only) <= set(words):
            continue
        kinds = ["violin", "centrality", "flow"]
        if any(space.effects for space in group.spaces):
            kinds.append("effects")
        if group.portability:
            kinds.append("portability")
        if any(space.roof for space in group.spaces):
            kinds.append("roofline")
        if any(space.resources for space in group.spaces):
            kinds.append("resources")
        stem = "-".join(words)
        for kind in kinds:
            autotune.plot(kind, study, file := out / f"{stem}-{kind}.png", problem=group.title)
            print(file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=HERE.parent / "cache")
    parser.add_argument("-o", type=Path, default=HERE.parent / "build/gpu_sweeps", metavar="DIR")
    parser.add_argument("--only", nargs="+", default=[], help="words that a title must have")
    arguments = parser.parse_args()
    try:
        draw(arguments.folder, arguments.o, arguments.only)
    except autotune.AutotuneError as error:
        parser.exit(2, f"error: {error}\n")
