"""Stock Kernel Tuner with the CPU emulator as its backend. All else of it runs as it is."""

import time
from pathlib import Path
from unittest import mock

import kernel_tuner
import numpy as np
from kernel_tuner.backends import cupy as backend

from autotune.compile.compiler import compiler_for
from autotune.devices.cpu import CpuDevice
from autotune.problem.launch import ResolvedLaunch
from autotune.problem.source import snapshot


class Emulated(backend.CupyFunctions):
    """It is also the observer that gives the times."""

    def __init__(self, device, iterations, compiler_options, observers):
        self.cpu, self.flags = CpuDevice(), compiler_options or []
        self.name, self.max_threads, self.smem_size = self.cpu.info.name, 1024, 0
        self.env = {"device_name": self.name}
        self.observers, self.times = [*observers, self], []
        self.compiler = compiler_for("cpu32")

    def ready_argument_list(self, arguments):
        return [a.copy(order="K") if isinstance(a, np.ndarray) else a for a in arguments]

    def compile(self, instance):
        source = snapshot(instance.kernel_string, "stock.cu", Path())
        variables = ["weights"] * source.mentions("weights")
        unit = source.unit({}, [instance.name], self.flags, variables=variables)
        self.binary = self.compiler.compile(unit)
        self.kernel = self.cpu.load(self.binary)[instance.name]
        return self.kernel

    def copy_constant_memory_args(self, cmem_args):
        for name, array in cmem_args.items():
            self.cpu.upload(self.cpu.locate(self.kernel, self.binary.variables[name])[0], array)

    def run_kernel(self, kernel, arguments, threads, grid):
        values = [np.uint64(a.ctypes.data) if isinstance(a, np.ndarray) else a for a in arguments]
        started = time.perf_counter()
        self.cpu.bind(kernel, ResolvedLaunch("kernel", grid, threads, (), self.smem_size), values)()
        self.last_ms = (time.perf_counter() - started) * 1000

    def memcpy_dtoh(self, destination, source):
        destination[...] = source

    def after_finish(self):
        self.times.append(self.last_ms)

    def get_results(self):
        times, self.times = self.times, []
        return {"time": float(np.mean(times)), "times": times}

    def kernel_finished(self, *_):
        return True

    memcpy_htod = memcpy_dtoh
    start_event = stop_event = synchronize = kernel_finished
    register_configuration = before_start = after_start = kernel_finished


def tune_kernel(*arguments, **options):
    with mock.patch.object(backend, "CupyFunctions", Emulated):
        return kernel_tuner.tune_kernel(*arguments, **{**options, "lang": "cupy"})


def run_kernel(*arguments, **options):
    with mock.patch.object(backend, "CupyFunctions", Emulated):
        return kernel_tuner.run_kernel(*arguments, **{**options, "lang": "cupy"})
