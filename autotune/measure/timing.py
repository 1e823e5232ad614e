"""The two named measurements, cold and warm. Neither has any host delay inside it."""

import numpy as np

from autotune.devices.device import DeviceInfo, Work
from autotune.errors import AutotuneError
from autotune.measure.support import CHUNK_BYTES, SupportKernels

# Part of the fingerprint: change a text when its method changes.
METHODS = {
    "cold": "median of single runs between device events, each after reading 4 x the L2 size",
    "warm": "median time of one run in a replayed graph of up to 200, between device events",
}
_WARM_WITHOUT_GRAPH = "median time of one run in a queue of up to 200, between device events"
FLUSH_FACTOR = 4

_GRAPH_MS = 1.0
_GRAPH_RUNS = 200
_GATE_POLLS = 500_000  # each crosses the bus, so about half a second
_ATTEMPTS = 3
_RESOLUTION_MS = 1e-6


def method_on(device: DeviceInfo, mode: str) -> str:
    """How a timing mode is measured on this device."""
    return _WARM_WITHOUT_GRAPH if mode == "warm" and device.graphs_wait_for_host else METHODS[mode]


def _nothing() -> None:
    """There is nothing to restore."""


class Timer:
    def __init__(self, support: SupportKernels) -> None:
        self._support = support
        self._device = support.device
        chunks = FLUSH_FACTOR * self._device.info.l2_bytes // CHUNK_BYTES
        self._noise = support.noise(chunks * CHUNK_BYTES)
        self.flush = support.over(chunks, "flush", self._noise, chunks)
        self.flush()

    def free(self) -> None:
        self._device.free(self._noise)

    def cold(self, work: Work, count: int, restore: Work = _nothing) -> list[float]:
        """Single runs that find none of their data in the L2 cache."""

        def prepare() -> None:
            restore()
            self.flush()

        return self.samples(work, count, prepare)

    def warm(self, work: Work, count: int, restore: Work = _nothing) -> list[float]:
        """Runs back to back in a graph, as in a time step. ``restore`` precedes each replay.

        Where a graph would bring the host into the sample, the runs queue up behind the gate.
        """
        (rough_ms,) = self.samples(work, 1, restore)
        runs = max(1, min(_GRAPH_RUNS, round(_GRAPH_MS / rough_ms)))

        def repeated() -> None:
            for _ in range(runs):
                work()

        graph = not self._device.info.graphs_wait_for_host
        replay = self._device.capture(repeated) if graph else repeated
        replay()
        return [time_ms / runs for time_ms in self.samples(replay, count, restore)]

    def samples(self, work: Work, count: int, prepare: Work = _nothing) -> list[float]:
        for _ in range(_ATTEMPTS):
            if samples := self._gated(work, count, prepare):
                return samples
        raise AutotuneError(
            "Launches do not queue up on this device, so times would include the host's delays.",
            "Unset CUDA_LAUNCH_BLOCKING, HIP_LAUNCH_BLOCKING and AMD_SERIALIZE_KERNEL, and do not "
            "tune under a profiler or a debugger.",
        )

    def _gated(self, work: Work, count: int, prepare: Work) -> list[float] | None:
        """A sample starts only once all of it is queued. None if the host was ever too late."""
        device = self._device
        device.synchronize()
        address, mailbox = device.mailbox() or (None, np.empty(2, np.uint32))
        mailbox[:] = 0
        marks = []
        for ticket in range(1, count + 1):
            try:
                if address is not None:
                    patience = np.int32(_GATE_POLLS)
                    self._support.bind("gate", 1, 1, address, np.uint32(ticket), patience)()
                prepare()
                start = device.mark()
                work()
                marks.append((start, device.mark()))
            finally:
                mailbox[0] = ticket
            # Queueing the next sample meanwhile would add up to a microsecond to this one.
            device.synchronize()
        samples = [max(device.elapsed_ms(*pair), _RESOLUTION_MS) for pair in marks]
        return None if mailbox[1] else samples
