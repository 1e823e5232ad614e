"""Put real sweeps into cache/, and rebuild cache/winners.json.

    python -m benchmarks.publish [--winners-only] [--where EXPR] DIR...

Whole cold sweeps at a problem's default size are stored gzipped. Every finished sweep, whole or
not, gives a winner, which replaces the stored one for that problem, case and device.
"""

import argparse
import gzip
import json
from pathlib import Path
from typing import Any

import numpy as np

import autotune
from autotune.deploy.evidence import TRIAL
from autotune.deploy.summary import WRONG_KINDS
from autotune.files.atomic import replace_file
from autotune.problem.case import Limits
from autotune.problem.planner import Planner
from autotune.results.load import scan

CACHE = Path(__file__).parents[1] / "cache"
IDENTITY = ("problem", "device", "precision", "layout", "size", "timing")
# The least that a GPU may allow: NVIDIA's, and AMD's.
NARROW = (Limits(), Limits(warp_size=64))
LEADERS, NEAR = 3, 1.1


def runners_up(results: autotune.Results, problem: autotune.Problem) -> list[list[Any]]:
    """The next best, the best with each arithmetic that is near, and the best for lesser GPUs."""
    facts, ranking, times = results.provenance, results.ranking().tolist(), results.settled_time_ms
    assert facts
    rows: dict[object, int] = dict(enumerate(ranking[:LEADERS]))
    for row in (row for row in ranking if times[row] <= NEAR * times[ranking[0]]):
        rows.setdefault(tuple(results.config(row)[name] for name in problem.arithmetic or ()), row)
    case = {"size": facts.size, "precision": facts.precision, "layout": facts.layout}
    for limits in NARROW:
        space = Planner(problem, problem.case(**case, limits=limits)).space
        legal = (row for row in ranking if space.contains(space.point(results.config(row))))
        rows[limits] = next(legal, ranking[0])
    shares = np.minimum.accumulate(times[ranking[0]] / times[ranking]).round(4).tolist()
    return [
        [[*results.config(row).values()], share, results.plans[row]]
        for row, share in zip(ranking[1:], shares[1:], strict=True)
        if row in rows.values()
    ]


def winner_of(results: autotune.Results) -> dict[str, Any]:
    facts, row = results.provenance, results.ranking()[0]
    assert facts
    return {
        "problem": facts.problem,
        "device": facts.device.name,
        "architecture": facts.device.architecture,
        "precision": facts.precision,
        "layout": facts.layout,
        "size": facts.size,
        "timing": facts.timing.mode,
        "config": results.config(row),
        "time_ms": float(results.settled_time_ms[row]),
        "configurations_measured": len(results) - len(results.excluded),
        "space_size": facts.space_size,
        "source_hash": facts.source_hash,
        "plan": results.plans[int(row)],
        "checked_against": results.checked_against,
    }


def identity(winner: dict[str, Any]) -> str:
    return json.dumps([winner[key] for key in IDENTITY])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--winners-only", action="store_true", help="store no sweep")
    parser.add_argument("--where", help="take the winners from this part of each space")
    options = parser.parse_args()
    files = [file for each in options.folders for file in scan(each) if file.name != "winners.json"]

    winners = {identity(w): w for w in json.loads((CACHE / "winners.json").read_text())["winners"]}
    for file in files:
        results = autotune.load(file)
        facts = results.provenance
        if facts is None or facts.device.kind == "cpu" or not facts.finals:
            raise SystemExit(f"{file} is not a finished sweep on a GPU.")
        if any(failure.kind in WRONG_KINDS for failure in results.failures.values()):
            raise SystemExit(f"{file} holds wrong answers, which its winner alone would hide.")
        problem = autotune.load_problem(facts.problem)
        measured = len(results) - len(results.excluded)
        part = results.where(options.where) if options.where else results
        winner = {**winner_of(part), "runners_up": runners_up(part, problem)}
        if len(part) < TRIAL:  # Other sweeps would outrank so small a one.
            winner["configurations_measured"] = measured
        winners[identity(winner)] = winner
        default_size = problem.case().size
        whole = measured >= facts.space_size
        standard = (facts.size, facts.timing.mode) == (default_size, "cold")
        if standard and whole and not options.winners_only and file.suffix == ".json":
            for older in CACHE.glob(file.name.replace(facts.fingerprint, "*") + ".gz"):
                older.unlink()
            (CACHE / f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes(), mtime=0))
    lines = ",\n".join(json.dumps(winners[key]) for key in sorted(winners))
    replace_file(CACHE / "winners.json", [f'{{"format": 1, "winners": [\n{lines}\n]}}\n'.encode()])


if __name__ == "__main__":
    main()
