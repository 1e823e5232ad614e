"""Draw the sweeps in cache/, which were measured on real GPUs: a set of figures a problem.

python analysis/gpu_sweeps.py [FOLDER] [-o DIR]
"""

import argparse
import re
import sys
from pathlib import Path

import autotune

HERE = Path(__file__).resolve().parent


def draw(folder: Path, out: Path) -> None:
    study = autotune.analyze(folder)
    for note in study.notes:
        print(note, file=sys.stderr)
    groups = [group for group in study.groups if not group.spaces[0].results.emulated]
    if not groups:
        raise autotune.AutotuneError(f"{folder} holds no sweep from a GPU.")
    for group in groups:
        kinds = ["violin", "centrality", "flow"]
        if any(space.effects for space in group.spaces):
            kinds.append("effects")
        if group.portability:
            kinds.append("portability")
        if any(space.roof for space in group.spaces):
            kinds.append("roofline")
        if any(space.resources for space in group.spaces):
            kinds.append("resources")
        stem = "-".join(re.findall(r"[A-Za-z0-9_]+", group.title))
        for kind in kinds:
            autotune.plot(kind, study, file := out / f"{stem}-{kind}.png", problem=group.title)
            print(file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=HERE.parent / "cache")
    parser.add_argument("-o", type=Path, default=HERE / "gpu_sweeps", metavar="DIR")
    arguments = parser.parse_args()
    try:
        draw(arguments.folder, arguments.o)
    except autotune.AutotuneError as error:
        parser.exit(2, f"error: {error}\n")
