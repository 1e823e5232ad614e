"""The commands that the release ran, and that the tests run again."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
STORED = HERE / "stored"
PRINTED = HERE / "printed"

# The folder that each sweep is stored in, and the arguments of `autotune tune`.
SWEEPS = {
    "whole": "scale.py",
    "brute_force": "scale.py --strategy brute_force --budget 4 --seed 7",
    "random_sample": "scale.py --strategy random_sample --budget 4 --seed 7",
    "guided": "scale.py --strategy guided --budget 6 --seed 7",
    "t1": "t1.json",
    "t1-unrolled": "t1-unrolled.json",
    "unchecked": "unchecked.py",
    "shard-1": "scale.py --shard 1/2",
    "shard-2": "scale.py --shard 2/2",
}
# These have no reference. Default tolerances are stricter than the release's, so a resumed sweep
# checks each stored result again, under another digest, and holds a new final.
CHECKED_AGAIN = ("t1", "t1-unrolled", "unchecked")
# Each runs with --json beside the stored files. {whole} is the file of that sweep.
COMMANDS = {
    "analyze": "analyze {whole}",
    "best": "best {whole} --problem scale.py --device cpu",
    "best-of-winners": "best winners.json --problem halo_update --device sm_90",
    "compare": "compare whole brute_force",
    "convert": "convert {whole} -o converted.csv",
    "devices": "devices",
    "doctor": "doctor --device cuda:99",
    "error": "tune missing.py",
    "export": "export {whole} --problem scale.py --device cpu --format json -o export",
    "inspect": "inspect scale.py --target sm_90 --config items=2",
    "list": "list",
    "merge": "merge {shard-1} {shard-2} -o merged.json",
    "new": "new fresh",
    "nightly": "nightly plan.toml",
    "nightly-check": "nightly plan.toml --check",
    "plot": "plot violin {whole} -o violin.svg",
    "profile": "profile scale.py",
    "replay": "replay {whole} --strategy random_sample --budget 4 --repeats 3",
    "report": "report {whole} -o report",
    "top": "top {whole}",
}


class Folder:
    """A user's folder with the files of inputs/, where programs run under one checkout."""

    def __init__(self, path: Path, checkout: Path = HERE.parents[1]) -> None:
        self.path = path.resolve()
        self.checkout = checkout.resolve()
        shutil.copytree(HERE / "inputs", path, dirs_exist_ok=True)

    def python(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        environment = {
            "PYTHONPATH": str(self.checkout),
            "CXX": f"sh '{HERE / 'inputs' / 'g++.sh'}'",
            "REAL_CXX": os.environ.get("CXX", ""),
            "AUTOTUNE_DEVICE": "cpu",
            "AUTOTUNE_CACHE": str(self.path / "default-cache"),
        }
        return subprocess.run(
            [sys.executable, *arguments],
            cwd=self.path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=600,
        )

    def autotune(self, command: str) -> dict:
        """The exit code and the JSON of a command, with this machine's folders replaced."""
        words = [self._filled(word) for word in command.split()]
        answer = self.python("-m", "autotune", *words, "--json")
        assert answer.stdout, answer.stderr
        text = answer.stdout.replace(str(self.path), "FOLDER")
        text = text.replace(str(self.checkout), "CHECKOUT")
        return {"exit_code": answer.returncode, "json": json.loads(text)}

    def tune(self, name: str, arguments: str | None = None) -> dict:
        answer = self.autotune(f"tune {arguments or SWEEPS[name]} --cache {name} --jobs 1")
        assert answer["exit_code"] == 0, answer
        return answer["json"]

    def _filled(self, word: str) -> str:
        if not word.startswith("{"):
            return word
        return str(file_in(self.path / word.strip("{}")).relative_to(self.path))


def file_in(folder: Path) -> Path:
    """The one file of results in a folder."""
    (file,) = folder.rglob("*.json")
    return file
