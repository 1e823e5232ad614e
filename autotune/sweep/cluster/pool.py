"""The GPUs of a sweep as the driver knows them: which there are, and what each is doing."""

import time
import warnings
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field
from typing import Any

from autotune.errors import AutotuneError
from autotune.measure.method import Task
from autotune.sweep.cluster.agent import GpuLost, Opened
from autotune.sweep.cluster.transport import Order, Starting, Transport

# How long a sweep waits for its slowest GPUs before it goes on without them; they may still join.
GRACE_S = 30.0
# How long it waits when it has no GPU at all.
PATIENCE_S = 300.0
TICK_S = 1.0


@dataclass(eq=False)
class Gpu:
    """``scale`` is None until the GPU is calibrated. ``held`` are the tasks that it has not
    answered, ``prepared`` counts the preparations that it has had, and ``on_reply`` takes the
    reply to its one open order."""

    number: int
    label: str
    opened: Opened
    scale: float | None = None
    prepared: int = 0
    held: dict[str, Task] = field(default_factory=dict)
    on_reply: Callable[[Any], None] | None = None
    measured: int = 0
    compiled: int = 0
    gone: AutotuneError | None = None

    @property
    def model(self) -> Hashable:
        """GPUs of one model share a file of results."""
        device = self.opened.device
        return device.name, device.target, device.limits, self.opened.compiler

    @property
    def name(self) -> str:
        """What is stored of it. The label is not, for it may hold a node's address."""
        return self.opened.device.uuid or f"worker {self.number}"


class GpuPool:
    """``kinds`` are those wanted of cuda, hip and cpu; with auto, all are."""

    def __init__(self, transport: Transport, kinds: Collection[str]) -> None:
        self.transport = transport
        self.gpus: dict[int, Gpu] = {}
        self._kinds = kinds
        self._starting: dict[int, str] = {}
        self._orders: list[Order] = []
        self._begun = False
        self._trouble: tuple[str, AutotuneError] | None = None

    def wait_for_gpus(self) -> None:
        """Wait for the GPUs that are starting."""
        self.poll(0)
        self.wait_for(lambda: bool(self.alive()))
        self.wait_for_stragglers(lambda: bool(self._starting))
        self._begun = True
        if late := len(self._starting):
            message = f"{late} GPU(s) are busy or slow to start. They join when they can."
            warnings.warn(message, stacklevel=2)

    def alive(self, model: Hashable = None) -> list[Gpu]:
        gpus = (self.gpus[number] for number in sorted(self.gpus))
        return [gpu for gpu in gpus if not gpu.gone and model in (None, gpu.model)]

    def send(self, gpu: Gpu, on_reply: Callable[[Any], None], method: str, *arguments: Any) -> None:
        assert gpu.on_reply is None
        gpu.on_reply = on_reply
        self._orders.append(Order(gpu.number, method, arguments))

    def call(self, gpu: Gpu, method: str, *arguments: Any) -> Any:
        """Wait for the answer. Raises GpuLost if the GPU goes first."""
        answers: list[Any] = []
        while gpu.on_reply and not gpu.gone:
            self.poll()
        if not gpu.gone:
            self.send(gpu, answers.append, method, *arguments)
        while not (answers or gpu.gone):
            self.poll()
        if not answers:
            raise GpuLost(f"{gpu.label} is lost.")
        return answers[0]

    def poll(self, timeout_s: float = TICK_S) -> None:
        """Send the orders, and deal with whatever replies arrive."""
        orders, self._orders = self._orders, []
        for number, value in self.transport.exchange(orders, timeout_s):
            gpu = self.gpus.get(number)
            if isinstance(value, Starting):
                self._starting[number] = value.label
            elif gpu and gpu.gone:
                continue
            elif isinstance(value, AutotuneError):
                self._drop(number, value)
            elif isinstance(value, Exception):
                raise value
            elif gpu:
                on_reply, gpu.on_reply = gpu.on_reply, None
                assert on_reply
                on_reply(value)
            else:
                assert isinstance(value, Opened)
                self._admit(Gpu(number, self._starting.pop(number), value))

    def wait_for(self, found: Callable[[], bool]) -> None:
        """Wait until ``found`` sees a GPU, for as long as any is starting."""
        deadline = time.monotonic() + PATIENCE_S
        while not found():
            if not self._starting or time.monotonic() > deadline:
                raise self._nobody()
            self.poll()

    def wait_for_stragglers(self, behind: Callable[[], bool]) -> None:
        deadline = time.monotonic() + GRACE_S
        while behind() and time.monotonic() < deadline:
            self.poll()

    def dismiss(self, gpu: Gpu, why: AutotuneError | None = None) -> None:
        """Let a GPU go. With ``why``, the user hears of it."""
        if why:
            self._drop(gpu.number, why)
        else:
            gpu.gone = AutotuneError("Its work is done.")
            self._orders.append(Order(gpu.number, "close"))

    def _admit(self, gpu: Gpu) -> None:
        physical = gpu.opened.physical
        twin = next((g for g in self.alive() if physical and g.opened.physical == physical), None)
        if "auto" not in self._kinds and gpu.opened.device.spec.split(":")[0] not in self._kinds:
            self.dismiss(gpu)
        elif twin is None:
            self.gpus[gpu.number] = gpu
        else:
            shared = AutotuneError(
                f"{twin.label} and {gpu.label} are one physical GPU, and two workers on it would "
                "spoil each other's times.",
                "Check CUDA_VISIBLE_DEVICES, HIP_VISIBLE_DEVICES and ROCR_VISIBLE_DEVICES. Under "
                "Ray, give each GPU to one node, and install the extra ray-hip on AMD nodes.",
            )
            if not self._begun:
                raise shared
            self._starting[gpu.number] = gpu.label  # It comes late, and has timed nothing.
            self._drop(gpu.number, shared)

    def _drop(self, number: int, why: AutotuneError) -> None:
        gpu = self.gpus.get(number)
        label = gpu.label if gpu else self._starting.pop(number)
        if gpu:
            gpu.gone = why
        self._trouble = label, why
        self._orders.append(Order(number, "close"))
        if self.alive() or self._starting or isinstance(why, GpuLost):
            verb = "is lost" if isinstance(why, GpuLost) else "is left out"
            warnings.warn(f"{label} {verb}: {why.cause}", stacklevel=2)

    def _nobody(self) -> AutotuneError:
        if self._starting:
            return AutotuneError(
                f"No GPU has become free within {PATIENCE_S:g} s.",
                "'ray status' shows what holds them. The same command resumes.",
            )
        if self._trouble is None:
            return AutotuneError(
                f"The Ray cluster has no {' or '.join(sorted(self._kinds))} device.",
                "Check 'ray status', or leave out --device.",
            )
        label, why = self._trouble
        return AutotuneError(
            f"No GPU is left. The last was {label}: {why.cause}",
            why.remedy or "What was measured is stored, and the same command resumes.",
        )
