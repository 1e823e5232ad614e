"""The copy rate: the ceiling that a kernel bound by memory is held against."""

from functools import partial
from statistics import median

from autotune.devices.device import Work
from autotune.sweep.measure.instruments import CHUNK_BYTES, COPY, Instruments
from autotune.sweep.measure.timing import Timer

GPU_BYTES = 2**30
CPU_BYTES = 2**20
_SAMPLES = 7


def copy_rates(instruments: Instruments, timer: Timer) -> dict[str, float]:
    """GB/s, read plus written, of the device's memcpy and of the best of nine copy kernels."""
    device = instruments.device
    nbytes = CPU_BYTES if device.info.emulated else GPU_BYTES
    both = instruments.noise(2 * nbytes)
    try:
        ways: dict[str, list[Work]] = {
            "memcpy": [partial(device.copy, both + nbytes, both, nbytes)],
            "kernel": [
                instruments.bind(
                    name, nbytes // (CHUNK_BYTES * items * threads), threads, both + nbytes, both
                )
                for items, name in COPY.items()
                for threads in (128, 256, 512)
            ],
        }
        rates = {}
        for way, copies in ways.items():
            for copy in copies:
                copy()
            rates[way] = 2e-6 * nbytes / min(median(timer.cold(copy, _SAMPLES)) for copy in copies)
        return rates
    finally:
        device.free(both)
