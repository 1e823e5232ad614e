"""Put real sweeps into cache/, and rebuild cache/winners.json.

    python -m benchmarks.publish [--winners-only] DIR...

Whole cold sweeps at a problem's default size are stored gzipped. Every finished sweep, whole or
not, gives a winner, which replaces the stored one for that problem, case and device.
"""

import argparse
import gzip
import json
from pathlib import Path
from typing import Any

import autotune
from autotune.deploy.summary import WRONG_KINDS

CACHE = Path(__file__).parents[1] / "cache"
IDENTITY = ("problem", "device", "precision", "layout", "size", "timing")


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
    options = parser.parse_args()
    files = [file for folder in options.folders for file in sorted(folder.glob("*.json"))]

    winners = {identity(w): w for w in json.loads((CACHE / "winners.json").read_text())["winners"]}
    for file in files:
        results = autotune.load(file)
        facts = results.provenance
        if facts is None or facts.device.kind == "cpu" or not facts.finals:
            raise SystemExit(f"{file} is not a finished sweep on a GPU.")
        if any(failure.kind in WRONG_KINDS for failure in results.failures.values()):
            raise SystemExit(f"{file} holds wrong answers, which its winner alone would hide.")
        winner = winner_of(results)
        winners[identity(winner)] = winner
        default_size = autotune.load_problem(facts.problem).case().size
        whole = len(results) - len(results.excluded) >= facts.space_size
        standard = (facts.size, facts.timing.mode) == (default_size, "cold")
        if standard and whole and not options.winners_only:
            for older in CACHE.glob(file.name.replace(facts.fingerprint, "*") + ".gz"):
                older.unlink()
            (CACHE / f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes(), mtime=0))
    lines = ",\n".join(json.dumps(winners[key]) for key in sorted(winners))
    (CACHE / "winners.json").write_text(f'{{"format": 1, "winners": [\n{lines}\n]}}\n')


if __name__ == "__main__":
    main()
