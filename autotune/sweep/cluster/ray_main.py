"""The process that talks to Ray. All contact with Ray is in this file.

Ray takes over signal handlers, reads its settings as it is imported, and ends its client's process
when the head node goes. None of that may happen to the driver, or to a user's notebook.
"""

import os
import secrets
import signal
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from autotune.devices.discovery import kind_of
from autotune.errors import AutotuneError
from autotune.problem.workload import Workload
from autotune.process import serve
from autotune.sweep.cluster.agent import Agent, GpuLost, MakeExecutor
from autotune.sweep.cluster.ray_transport import disconnected
from autotune.sweep.cluster.release import release
from autotune.sweep.cluster.transport import Order, Reply, Starting

REPLACEMENTS = 3
_SURVEY_INTERVAL_S = 2.0
# Ray adds up to 66 bytes to its folder's path, and a socket's path may have 107.
_FOLDER_BYTES = 40


@dataclass(frozen=True)
class _Place:
    """One GPU of a node, or one of its emulators."""

    node: str
    label: str
    spec: str
    jobs: int


class RayService:
    _ray: Any

    def __init__(self) -> None:
        self._numbers = count()
        self._actors: dict[int, tuple[Any, _Place]] = {}
        self._calls: dict[Any, int] = {}
        self._starts: Counter[_Place] = Counter()
        self._closed: set[_Place] = set()
        self._surveyed = 0.0
        self._workload: Any = None

    def connect(
        self, address: str, specs: Sequence[str], jobs: int | None, executor: MakeExecutor
    ) -> None:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        try:
            self._ray = _start_local() if address == "local" else _join(address)
        except AutotuneError:
            raise
        except Exception as error:
            action = "start Ray" if address == "local" else f"join Ray at {address}"
            raise AutotuneError(
                f"Cannot {action}: {error}",
                "Run this on a node of the cluster, with its releases of Python and Ray and its "
                "RAY_AUTH_MODE and token."
                if address != "local"
                else "Check that TMPDIR and /dev/shm have room.",
            ) from None
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # As serve() had it: the driver decides.
        self._emulators = [spec for spec in specs if spec.startswith("cpu")]
        self._gpus = len(self._emulators) < len(specs)
        if self._gpus and not self._ray.cluster_resources().get("GPU"):
            if list(specs) != ["auto"] or (address == "local" and kind_of("auto") != "cpu"):
                raise AutotuneError(
                    "The Ray cluster has no GPU.",
                    "Check 'ray status', and start its nodes with --num-gpus. Ray finds AMD GPUs "
                    "only with the extra ray-hip: pip install '.[ray-hip]' in a checkout.",
                )
            self._emulators = ["cpu"]
        self._jobs, self._release = jobs, release()
        self._actor = self._ray.remote(_actor_class(executor))

    def share(self, workload: Workload) -> None:
        """Each node fetches the arrays once, for all its GPUs."""
        try:
            self._workload = self._ray.put(workload)
        except self._ray.exceptions.RayError as error:
            raise AutotuneError(
                f"Ray's object store cannot hold the case's arrays: {error}",
                "Choose a smaller --size, or start Ray with more --object-store-memory.",
            ) from None

    def exchange(self, orders: Sequence[Order], timeout_s: float) -> list[Reply]:
        try:
            return self._exchange(orders, timeout_s)
        except (self._ray.exceptions.RayError, OSError) as error:
            raise disconnected(_gist(error)) from None

    def _exchange(self, orders: Sequence[Order], timeout_s: float) -> list[Reply]:
        for order in orders:
            self._send(order)
        replies = self._survey() if time.monotonic() > self._surveyed + _SURVEY_INTERVAL_S else []
        calls = list(self._calls)
        if not calls:
            time.sleep(0 if replies else timeout_s)
            return replies
        self._ray.wait(calls, timeout=0 if replies else timeout_s)
        for call in self._ray.wait(calls, num_returns=len(calls), timeout=0)[0]:
            gpu = self._calls.pop(call)
            try:
                replies.append(Reply(gpu, self._ray.get(call)))
            except self._ray.exceptions.RayError as error:
                self._end(gpu)
                replies += [Reply(gpu, GpuLost(_gist(error))), *self._survey()]
        return replies

    def _send(self, order: Order) -> None:
        if order.gpu not in self._actors:
            return
        actor, place = self._actors[order.gpu]
        if order.method == "close":
            self._closed.add(place)
            self._end(order.gpu)
        else:
            arguments = (self._workload,) if order.method == "load" else order.arguments
            self._calls[actor.call.remote(order.method, *arguments)] = order.gpu

    def _end(self, gpu: int) -> None:
        self._ray.kill(self._actors.pop(gpu)[0])
        self._calls = {call: other for call, other in self._calls.items() if other != gpu}

    def _survey(self) -> list[Reply]:
        """Start an agent in every place that lacks one: a new node's, or a lost agent's."""
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        self._surveyed = time.monotonic()
        taken = self._closed | {place for _, place in self._actors.values()}
        replies = []
        for node in self._ray.nodes():
            for place in self._places(node) if node["Alive"] else ():
                if place in taken or self._starts[place] > REPLACEMENTS:
                    continue
                self._starts[place] += 1
                actor = self._actor.options(
                    num_cpus=0,
                    num_gpus=int(place.spec == "auto"),
                    scheduling_strategy=NodeAffinitySchedulingStrategy(place.node, soft=False),
                ).remote(place.spec, place.jobs, self._release)
                gpu = next(self._numbers)
                self._actors[gpu] = actor, place
                self._send(Order(gpu, "open"))
                replies.append(Reply(gpu, Starting(place.label)))
        return replies

    def _places(self, node: dict[str, Any]) -> list[_Place]:
        """Ray shows each actor one GPU, which ``auto`` then finds, whoever made it."""
        cores, gpus = (int(node["Resources"].get(name, 0)) for name in ("CPU", "GPU"))
        emulators = self._emulators * (cores if len(self._emulators) == 1 else min(cores, 1))
        specs = ["auto"] * (gpus * self._gpus) + emulators
        return [
            _Place(
                node["NodeID"],
                f"{'GPU' if spec == 'auto' else 'emulator'} {i} of {node['NodeManagerAddress']}",
                spec,
                self._jobs or max(1, cores // len(specs)),
            )
            for i, spec in enumerate(specs)
        ]


def _actor_class(executor: MakeExecutor) -> type[Agent]:
    """An agent that refuses to work for a driver with other code."""

    class Actor(Agent):
        def __init__(self, spec: str, jobs: int, drivers_release: str) -> None:
            if spec == "auto":
                _show_one_amd_gpu()
            super().__init__(executor(spec, jobs))
            self._wanted = spec, drivers_release

        def open(self) -> Any:
            spec, drivers_release = self._wanted
            if release() != drivers_release:
                raise AutotuneError(
                    "Its node has another release of portable-autotune than the driver.",
                    "Install the same on every node.",
                )
            opened = super().open()
            if spec == "auto" and opened.device.spec.startswith("cpu"):
                raise AutotuneError(
                    "Ray counts a GPU on its node, but none is found there.",
                    "Run 'autotune doctor' on that node.",
                )
            return opened

    return Actor


def _show_one_amd_gpu() -> None:
    """Narrow HIP_VISIBLE_DEVICES to this actor's GPU, if Ray has not.

    Without amdsmi, Ray sets only CUDA_VISIBLE_DEVICES, which HIP ignores where its own is set.
    """
    import ray

    shown = os.environ.get("HIP_VISIBLE_DEVICES", "").split(",")
    # A place among the node's GPUs, or an item of the CUDA_VISIBLE_DEVICES that it started with.
    (given,) = ray.get_gpu_ids()
    if len(shown) > 1 and isinstance(given, int) and given < len(shown):
        os.environ["HIP_VISIBLE_DEVICES"] = shown[given]
    elif given in shown:
        os.environ["HIP_VISIBLE_DEVICES"] = str(given)


def _join(address: str) -> Any:
    import ray

    ray.init(address, log_to_driver=False)
    return ray


def _start_local() -> Any:
    """A cluster that listens on loopback, contacts nothing else, and ends with this process."""
    os.environ.update(
        # Despite its name this holds on Linux too. Without it Ray swaps a loopback address for the
        # one that routes to a public name server, and listens there.
        RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        # Other users of this machine can reach loopback too, and Ray runs what it is sent.
        RAY_AUTH_MODE="token",
        RAY_AUTH_TOKEN=secrets.token_hex(32),
    )
    if shown := os.environ.get("ROCR_VISIBLE_DEVICES"):
        # Slurm sets this one, and Ray refuses it unless HIP's, which counts within it, is set too.
        numbers = range(len(shown.split(",")))
        os.environ.setdefault("HIP_VISIBLE_DEVICES", ",".join(map(str, numbers)))
    import ray
    from ray._private.node import Node

    # Even with the dashboard and usage statistics off, Ray starts the dashboard's process, which
    # then asks three clouds' metadata services where it is. No option stops that.
    if not hasattr(Node, "start_api_server"):
        raise AutotuneError(
            f"Ray {ray.__version__} cannot be kept from contacting other addresses.",
            "Install Ray 2.61, or start a cluster yourself and give its address.",
        )
    Node.start_api_server = lambda *_, **__: None

    folder = tempfile.gettempdir()  # this process's own, which is removed when it ends
    if len(os.fsencode(folder)) > _FOLDER_BYTES:
        folder = str(Path("/proc", str(os.getpid()), "fd", str(os.open(folder, os.O_RDONLY))))
    ray.init(
        "local",
        include_dashboard=False,
        log_to_driver=False,
        _node_ip_address="127.0.0.1",
        _temp_dir=folder,
    )
    return ray


def _gist(error: Exception) -> str:
    """The line of Ray's long message that tells most."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    causes = [line for line in lines if line.partition(":")[0].endswith("Error")]
    return (causes[-1] if causes else lines[0] if lines else type(error).__name__)[:300]


if __name__ == "__main__":
    serve(RayService())
