import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from autotune import AutotuneError
from autotune.nightly.record import Cell
from autotune.nightly.schedule import ScheduledJob, cron, job_for, slurm, systemd

NASTY = "a b'c\"d $(touch x) `y` ${HOME} 100% \\% \\\\ ; é\\"
words = st.text("a '\"\\%$`;#*=é", min_size=1, max_size=12)


def echoing(word):
    """A job that prints the variable and the argument that it got."""
    command = ["/bin/sh", "-c", r'printf "%s\n" "$WORD" "$1"']
    return ScheduledJob(
        name="job",
        command=[*command, "sh", word],
        variables={"WORD": word},
        hour=2,
        minute=5,
        gpus=1,
        cores=4,
    )


def as_cron_reads(line, halving):
    """crontab(5): an unescaped % ends the command. Some versions halve two backslashes too."""
    command = re.match(r"(?:\\.|[^%\\])*", line.split(" ", 5)[5])[0]
    return re.sub(r"\\(.)", lambda m: m[1] if m[1] in "%" + "\\" * halving else m[0], command)


@settings(max_examples=40)
@given(words, st.booleans())
@example(NASTY, True)
@example(NASTY, False)
def test_cron_hands_over_any_text_unchanged(word, halving):
    (line,) = cron(echoing(word))["crontab"].splitlines()
    assert line.startswith("5 2 * * * ")
    shown = subprocess.check_output(["/bin/sh", "-c", as_cron_reads(line, halving)], text=True)
    assert shown.splitlines() == [word, word]


def test_the_slurm_script_queues_its_successor_and_hands_over_any_text(tmp_path):
    (script := tmp_path / "job.sbatch").write_text(slurm(echoing(NASTY))["job.sbatch"])
    (tmp_path / "sbatch").write_text('#!/bin/sh\necho "queued $1"\n')
    (tmp_path / "sbatch").chmod(0o755)
    environment = {"PATH": f"{tmp_path}:{os.defpath}"}
    shown = subprocess.check_output(["/bin/sh", script], env=environment, cwd=tmp_path, text=True)
    assert shown.splitlines() == [f"queued {script}", NASTY, NASTY]
    # sbatch stops reading options at the first command.
    head = script.read_text().partition("\nsbatch")[0]
    for option in ("--begin=02:05", "--gres=gpu:1", "--cpus-per-task=4", "--dependency=singleton"):
        assert f"\n#SBATCH {option}\n" in head


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_reads_the_units_as_meant(tmp_path):
    for name, text in systemd(echoing(NASTY)).items():
        (tmp_path / name).write_text(text)
    verify = ["systemd-analyze", "verify", "--man=no", *map(str, sorted(tmp_path.iterdir()))]
    environment = {**os.environ, "SYSTEMD_LOG_LEVEL": "debug"}
    answer = subprocess.run(verify, env=environment, capture_output=True, text=True)
    assert answer.returncode == 0, answer.stderr[-2000:]
    assert f"Environment: WORD={NASTY}\n" in answer.stdout
    assert "*-*-* 02:05:00" in answer.stdout


def test_the_cron_line_works_from_anywhere_with_no_environment(tmp_path):
    (folder := tmp_path / NASTY).mkdir()
    (plan := folder / "plan.toml").write_text('problems = ["tridiagonal"]')
    job = job_for(plan, [], "23:59", ["--check", "--json"])
    command = as_cron_reads(cron(job)["crontab"], halving=True)
    shown = subprocess.check_output(["/bin/sh", "-c", command], env={}, cwd=tmp_path)
    assert json.loads(shown)["cells"][0]["device"] == os.environ["AUTOTUNE_DEVICE"]
    assert job.command[0] == sys.executable


def test_slurm_is_asked_for_what_the_cells_need(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3")
    build = Cell(problem="p", target="sm_90", jobs=12)
    (script,) = slurm(job_for(Path("a b.toml"), [build], "2:00")).values()
    assert "--job-name=autotune-a-b\n" in script
    assert "--cpus-per-task=12\n" in script
    assert "gpu" not in script.partition("\nsbatch")[0]
    assert "CUDA_VISIBLE_DEVICES" not in script
    assert job_for(Path("a"), [Cell(problem="p", device="cuda:1")], "2:00").gpus == 2


@pytest.mark.parametrize(
    ("plan", "at", "cause"),
    [
        ("a\n* * * * * b", "02:00", "line breaks"),
        ("a", "24:00", "--at"),
        ("a/" * 600, "02:00", "longer than"),
    ],
)
def test_what_cannot_be_scheduled_is_refused(plan, at, cause):
    with pytest.raises(AutotuneError, match=cause):
        cron(job_for(Path(plan), [], at))
