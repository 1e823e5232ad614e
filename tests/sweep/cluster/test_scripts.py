"""The manual's Slurm scripts, as far as bash alone can take them."""

import os
import re
import subprocess
import sys

from autotune import load
from tests.sweep.test_interruptions import ROOT

_BLOCKS = re.findall(r"```bash\n(.*?)```", (ROOT / "docs/cluster.md").read_text(), re.DOTALL)
SCRIPTS = {re.search(r"--job-name=tune-(\w+)", block)[1]: block for block in _BLOCKS}


def test_there_is_a_sound_script_for_each_way():
    assert list(SCRIPTS) == ["node", "ray", "array", "merge"]
    for script in SCRIPTS.values():
        subprocess.run(["bash", "-n", "-c", script], check=True)


def test_an_array_and_its_merge_end_with_a_final(tmp_path):
    (tmp_path / "toy.py").write_text("from tests.toys import toy\nproblem = toy()\n")

    def run(name, **variables):
        script = f'autotune() {{ "{sys.executable}" -m autotune "$@"; }}\n{SCRIPTS[name]}'
        environment = {**os.environ, "PYTHONPATH": str(ROOT), **variables}
        command = ["bash", "-c", script, name, "toy.py"]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    for task in ("1", "2"):
        run("array", SLURM_ARRAY_TASK_ID=task, SHARDS="2")
    assert "0 measured, 3 reused" in run("merge")
    (file,) = (tmp_path / "results").glob("*.json")
    assert len(load(file).ranking()) == 3
