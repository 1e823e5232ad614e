"""Real Ray with CPU devices, always in a network namespace that has only loopback."""

import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import pytest

from autotune import load
from autotune.sweep.cluster.agent import SLICE_S
from tests import loopback
from tests.sweep.test_interruptions import ROOT, session, wait_until

TOTAL = 200

# A worker that meets a configuration signs a log, and waits until the test allows that many lines.
TURNSTILE = r"""
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>
static long bytes_of(const char* name) {
  const int file = open(name, O_RDONLY);
  const long bytes = lseek(file, 0, SEEK_END);
  close(file);
  return bytes;
}
static void turnstile(int which) {
  static int last = 0;
  if (which == last || which == 0) return;
  last = which;
  const int log = open("FOLDER/log", O_WRONLY | O_APPEND);
  char line[17];
  write(log, line, snprintf(line, 17, "%8d %6d\n", getpid(), which));
  const long ticket = lseek(log, 0, SEEK_CUR) / 16;
  close(log);
  while (bytes_of("FOLDER/allowed") < ticket) usleep(2000);
}
"""
PROBLEM = f"""
import numpy as np
from tests.toys import DOUBLE, cover, toy

problem = toy(
    source=TURNSTILE + DOUBLE.replace("int n) {{", "int n, int place) {{ turnstile(place);"),
    parameters={{"number": range({TOTAL})}},
    launches=lambda case, config: cover(
        "twice", case, 64, arguments=["x", "y", "n", np.int32(config["number"])]
    ),
)
"""


@pytest.fixture(autouse=True)
def _ray_in_a_namespace():
    if find_spec("ray") is None:
        pytest.skip("Ray is not installed")
    if reason := loopback.why_not():
        pytest.skip(reason)


class Scene:
    """``private`` holds the problem and the results, and only the driver can see into it."""

    def __init__(self, folder, stack):
        self.folder, self.private, self._stack = folder, folder / "private", stack
        self.private.mkdir()
        turnstile = repr(TURNSTILE.replace("FOLDER", str(folder)))
        (self.private / "problem.py").write_text(PROBLEM.replace("TURNSTILE", turnstile))
        (folder / "log").touch()
        self.tune = [sys.executable, "-m", "autotune", "tune", self.private / "problem.py"]
        self.tune += ["--cache", self.private, "--json", "--kernel-timeout", "600"]

    def start(self, command, **environment):
        with (self.folder / "errors").open("a") as errors:
            process = subprocess.Popen(
                command,
                cwd=ROOT,
                env={**os.environ, **environment},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                start_new_session=True,
            )
        self._stack.callback(_end, process)
        return process

    def allow(self, count):
        with (self.folder / "allowed").open("a") as file:
            file.truncate(count)

    def log(self):
        """Pairs of a worker's process and a configuration."""
        lines = (self.folder / "log").read_text().splitlines()
        return [tuple(map(int, line.split())) for line in lines]

    def errors(self):
        return (self.folder / "errors").read_text()

    def stored(self):
        results = [load(file) for file in self.private.glob("*.json")]
        return {r.config(row)["number"] for r in results for row in range(len(r))}

    def wait_for_lines(self, count, driver):
        wait_until(lambda: len(self.log()) >= count or driver.poll() is not None)
        assert driver.poll() is None, self.errors()


def _end(process):
    for pid in session(process):
        try:
            os.kill(pid, signal.SIGKILL)
        except ProcessLookupError:
            continue
    process.communicate()


@pytest.fixture
def scene(tmp_path):
    with ExitStack() as stack:
        yield Scene(tmp_path, stack)


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def start_cluster(scene, request, **environment):
    """The cluster's process, its address, and what a driver needs in its environment."""
    temporary = tempfile.mkdtemp(dir="/tmp")  # short enough for Ray's sockets
    request.addfinalizer(lambda: shutil.rmtree(temporary, ignore_errors=True))
    settings = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(16),
    }
    nodes = [sys.executable, "-m", "tests.sweep.cluster.cluster", scene.private, temporary]
    cluster = scene.start(loopback.isolated(*nodes, own_mounts=True), **settings, **environment)
    address = cluster.stdout.readline().strip()
    assert address.startswith("127.0.0.1:"), scene.errors()
    return cluster, address, settings


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="workers would take the NVIDIA GPU")
@pytest.mark.parametrize("nodes", [1, 2])
def test_amd_workers_get_a_gpu_each_or_are_refused(scene, request, stand_in, nodes):
    """Ray has no amdsmi here. One node counts the two GPUs, or two nodes each count the first."""
    (scene.private / "problem.py").write_text("from tests.toys import toy\nproblem = toy()\n")
    size = {"NODES": str(nodes), "GPUS_A_NODE": str(2 // nodes), "HIP_VISIBLE_DEVICES": "0,1"}
    cluster, address, settings = start_cluster(scene, request, **size)
    command = loopback.beside(cluster.pid, *scene.tune, "--device", "hip:all", "--ray", address)
    output, _ = scene.start(command, **settings).communicate(timeout=300)
    stored = {load(file).provenance.device.uuid for file in scene.private.glob("*.json")}
    assert len(stored) == (2 if nodes == 1 else 0), output + scene.errors()
    assert ("are one physical GPU" in output) == (nodes == 2)


def test_a_sweep_outlives_a_worker_and_then_its_driver(scene, request):
    cluster, address, settings = start_cluster(scene, request)
    assert not list(Path(f"/proc/{cluster.pid}/root{scene.private}").iterdir())
    command = loopback.beside(cluster.pid, *scene.tune, "--device", "cpu", "--ray", address)

    scene.allow(20)
    driver = scene.start(command, **settings)
    scene.wait_for_lines(22, driver)  # Both workers are now inside a kernel.
    victim, _ = scene.log()[20]
    os.kill(parent_of(victim), signal.SIGKILL)
    scene.wait_for_lines(23, driver)
    successor, repeated = scene.log()[22]
    assert successor != victim
    assert (victim, repeated) in scene.log()
    assert "is lost" in scene.errors()

    time.sleep(SLICE_S)  # The successor then reports as soon as it is let go.
    scene.allow(140)
    scene.wait_for_lines(142, driver)
    wait_until(lambda: repeated in scene.stored())
    driver.kill()
    driver.wait()
    wait_until(lambda: not session(driver))
    wait_until(lambda: not any("autotune.sweep" in line for line in session(cluster).values()))
    kept, lines = scene.stored(), len(scene.log())
    (journal,) = scene.private.glob("*.journal")
    _owner, *records = filter(None, journal.read_text().splitlines())
    assert len(records) == len(kept) < TOTAL

    scene.allow(10**6)
    output, _ = scene.start(command, **settings).communicate()
    answer = json.loads(output)
    assert "error" not in answer, scene.errors()
    counts = [answer[key] for key in ("reused", "measured", "failed")]
    assert counts == [len(kept), TOTAL - len(kept), 0]
    text = Path(answer["cache"]).read_text()
    document = dict(json.loads(text, object_pairs_hook=list))
    assert sorted(int(key) for key, _ in document["cache"]) == list(range(TOTAL))
    finalists = {int(final["key"]) for final in json.loads(text)["autotune"]["finals"]}
    assert kept & {number for _, number in scene.log()[lines:]} <= finalists
    assert "127.0.0.1" not in text
    assert str(scene.folder) not in text


def test_a_local_cluster_contacts_only_loopback_and_leaves_nothing(scene):
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    trace, temporary = scene.folder / "trace", scene.folder / ("too-long-for-a-socket" * 3)
    temporary.mkdir()
    scene.allow(10**6)
    strace = ["strace", "--follow-forks", "--seccomp-bpf", "--output", trace, "--string-limit=0"]
    strace += ["--trace=connect,bind,sendto,sendmsg,sendmmsg"]
    command = loopback.isolated(*strace, *scene.tune, "--device", "cpu,cpu", "--ray", "local")
    driver = scene.start(command, TMPDIR=str(temporary))
    # strace ends only when the last process that it follows has.
    answer = json.loads(driver.communicate(timeout=300)[0])
    assert answer.get("measured") == TOTAL, scene.errors()
    assert (answer["failed"], len(answer["cards"])) == (0, 2)

    text = trace.read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', text))
    assert addresses
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert "htons(53)" not in text
    assert not list(temporary.iterdir())
