"""A sweep ended in any way loses at most the configuration in flight, and leaves no process."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from autotune import load

ROOT = Path(__file__).parents[2]
TOTAL = 60

# Some configurations wait for as long as a file exists, so that a test can hold a sweep mid-kernel.
PROBLEM = f"""
import numpy as np
from tests.toys import DOUBLE, cover, toy

WAIT = 'while (place % 10 == 9 && !access("HOLD", 0)) usleep(1000);'
source = "#include <unistd.h>\\n" + DOUBLE.replace("int n) {{", "int n, int place) {{" + WAIT)
problem = toy(
    source=source,
    parameters={{"number": range({TOTAL})}},
    launches=lambda case, config: cover(
        "twice", case, 64, arguments=["x", "y", "n", np.int32(config["number"])]
    ),
)
"""


class Sweeps:
    def __init__(self, folder):
        self.cache, self.hold, self.temporary = folder / "cache", folder / "hold", folder / "tmp"
        self.problem = folder / "problem.py"
        self.problem.write_text(PROBLEM.replace("HOLD", str(self.hold)))
        self.temporary.mkdir()
        self.started = []

    def start(self, timeout_s=600, **options):
        command = [sys.executable, "-m", "autotune", "tune", self.problem, "--cache", self.cache]
        process = subprocess.Popen(
            [*command, "--json", "--kernel-timeout", str(timeout_s)],
            cwd=ROOT,
            env={**os.environ, "TMPDIR": str(self.temporary)},
            text=True,
            start_new_session=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        )
        self.started.append(process)
        return process

    def start_and_hold(self, **options):
        """Returns a sweep that is inside a kernel, and how many results readers see of it."""
        self.hold.touch()
        process = self.start(**options)
        wait_until(lambda: self.stored() > 0)
        count = 0
        while count != (count := self.stored()):
            time.sleep(0.5)
        return process, count

    def stored(self):
        return sum(len(load(file)) for file in self.cache.glob("*.json"))

    def finish(self):
        self.hold.unlink(missing_ok=True)
        process = self.start()
        output, errors = process.communicate()
        assert process.returncode == 0, errors
        answer = json.loads(output)
        assert len(json.loads(Path(answer["cache"]).read_text())["cache"]) == TOTAL
        assert not list(self.cache.glob("*.journal"))
        assert answer["failed"] == 0
        return answer


@pytest.fixture
def sweeps(tmp_path):
    sweeps = Sweeps(tmp_path)
    yield sweeps
    for process in sweeps.started:
        with process:
            process.kill()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def session(leader):
    """The living processes that a sweep started, with their command lines."""
    members = {}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            state, _, _, number = (folder / "stat").read_text().rpartition(")")[2].split()[:4]
            if int(number) == leader.pid and state != "Z":
                members[int(folder.name)] = (folder / "cmdline").read_text()
        except OSError:
            continue
    return members


@pytest.mark.parametrize("how", ["ctrl_c", "sigterm_to_the_whole_job", "kill_9"])
def test_an_interrupted_sweep_resumes_and_leaves_nothing_behind(sweeps, how):
    process, count = sweeps.start_and_hold()
    assert len(session(process)) >= 3
    if how == "ctrl_c":
        os.killpg(process.pid, signal.SIGINT)
    elif how == "kill_9":
        process.kill()
    else:
        for member in sorted(session(process), reverse=True):
            os.kill(member, signal.SIGTERM)
    _, errors = process.communicate()
    assert process.returncode == {"ctrl_c": 130, "kill_9": -9}.get(how, 143)
    assert "Traceback" not in errors
    wait_until(lambda: not session(process))
    assert not list(sweeps.temporary.iterdir())
    stored = sweeps.stored()
    assert count <= stored < TOTAL
    answer = sweeps.finish()
    assert (answer["reused"], answer["measured"]) == (stored, TOTAL - stored)


def test_a_torn_last_record_loses_only_itself(sweeps):
    process, _ = sweeps.start_and_hold()
    process.kill()
    process.wait()
    count = sweeps.stored()
    (journal,) = sweeps.cache.glob("*.journal")
    journal.write_bytes(journal.read_bytes()[:-25])
    assert sweeps.stored() == count - 1
    assert sweeps.finish()["reused"] == count - 1


def test_a_worker_killed_from_outside_is_replaced_and_nothing_is_blamed(sweeps):
    process, _ = sweeps.start_and_hold()
    (worker,) = (pid for pid, command in session(process).items() if "worker_main" in command)
    os.kill(worker, signal.SIGKILL)
    sweeps.hold.unlink()
    answer = json.loads(process.communicate()[0])
    assert (answer["measured"], answer["failed"]) == (TOTAL, 0)


def test_a_second_sweep_on_the_same_file_is_refused(sweeps):
    first, _ = sweeps.start_and_hold()
    second = sweeps.start()
    assert "Another sweep is writing" in second.communicate()[1]
    assert second.returncode == 2
    sweeps.hold.unlink()
    assert json.loads(first.communicate()[0])["measured"] == TOTAL
    assert sweeps.stored() == TOTAL


def test_a_full_disk_stops_the_sweep_and_loses_nothing_earlier(sweeps):
    """A limit on the size of files makes writes fail part-way, just as a full disk does."""
    process, _ = sweeps.start_and_hold()
    count = sweeps.stored()
    (journal,) = sweeps.cache.glob("*.journal")
    room = journal.stat().st_size + 100
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (room, room))
    sweeps.hold.unlink()
    _, errors = process.communicate()
    assert process.returncode == 2
    assert "Cannot write" in errors
    assert "Traceback" not in errors
    assert sweeps.stored() == count
    assert sweeps.finish()["reused"] == count


def test_a_job_that_is_suspended_for_longer_than_the_timeout_blames_no_kernel(sweeps):
    process, _ = sweeps.start_and_hold(timeout_s=8)
    members = session(process)
    for member in members:
        os.kill(member, signal.SIGSTOP)
    time.sleep(9)
    for member in members:
        os.kill(member, signal.SIGCONT)
    time.sleep(0.3)
    sweeps.hold.unlink()
    assert json.loads(process.communicate()[0])["failed"] == 0


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_log_on_a_full_disk_is_not_taken_for_a_sweep_with_no_winner(sweeps, stream):
    with Path("/dev/full").open("w") as full:
        process = sweeps.start(**{stream: full})
        _, errors = process.communicate()
    assert process.returncode == 2
    if stream == "stdout":
        assert "No space left" in errors
        assert "Traceback" not in errors
    sweeps.finish()


def test_a_command_needs_no_standard_output_and_no_reader():
    command = [sys.executable, "-m", "autotune", "list"]
    options = {"cwd": ROOT, "stderr": subprocess.PIPE, "text": True}
    closed = subprocess.run(command, preexec_fn=lambda: os.close(1), **options)
    assert (closed.returncode, closed.stderr) == (0, "")
    reader, writer = os.pipe()
    os.close(reader)
    buffered = {**os.environ, "PYTHONUNBUFFERED": ""}
    unread = subprocess.run(command, stdout=writer, env=buffered, **options)
    os.close(writer)
    assert "Traceback" not in unread.stderr
