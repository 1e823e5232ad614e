"""The functions of libamdhip64.so that the hip device calls, with the CPU emulator behind them.

A stream is a thread, so launches, copies and events happen after their calls return. Each function
refuses what HIP's documentation forbids. No AMD instruction runs: a kernel is its twin, which g++
made from the same source. Its arguments are still read by the real code object's metadata.
"""

import ctypes
import inspect
import io
import queue
import struct
import threading
import time
from collections import Counter
from ctypes import c_char_p, c_float, c_int, c_size_t, c_uint, c_void_p
from dataclasses import dataclass, field

import numpy as np
from elftools.elf.elffile import ELFFile

from autotune.compile.hip_metadata import kernel_notes, parameter_bytes
from autotune.devices.cpu import CpuDevice
from autotune.devices.device import DeviceFault
from autotune.problem.launch import ResolvedLaunch

INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE, INVALID_DEVICE, NO_BINARY = 1, 2, 100, 101, 209
INVALID_HANDLE, NOT_FOUND, NOT_READY, ILLEGAL_ADDRESS, LAUNCH_FAILURE = 400, 500, 600, 700, 719
ILLEGAL_STATE, OUT_OF_RESOURCES, CAPTURE_UNSUPPORTED, UNKNOWN = 401, 701, 900, 999

NAME = "Stand-in on the CPU, no GPU"
MEMORY_BYTES = 2**30
LDS_BYTES = 64 * 1024
_COHERENT = 0x4000_0000
_POLL_S = 2e-6
_FUNCTION_ATTRIBUTES = {
    0: ".max_flat_workgroup_size",
    1: ".group_segment_fixed_size",
    3: ".private_segment_fixed_size",
    4: ".vgpr_count",
}


class Refused(Exception):
    """A call ends with this status."""


def require(condition, status):
    if not condition:
        raise Refused(status)


@dataclass(frozen=True)
class Card:
    name: str = NAME
    target: str = "gfx942:sramecc+:xnack-"
    wave: int = 64
    compute_units: int = 2
    uuid: bytes = b"0123456789abcdef"
    integrated: bool = False
    pci_bus: int = 0xC1


@dataclass
class Held:
    """Whatever a handle stands for."""

    kind: str
    card: int
    value: object = None


@dataclass
class Stream:
    tasks: queue.Queue = field(default_factory=queue.Queue)
    captured: list | None = None
    status: int = 0


def _put(address, ctype, value):
    ctype.from_address(address).value = value


class Runtime:
    """Methods named hip... are exported; their annotations are their C types.

    ``failures`` maps a function's name to the status that it gives in place of doing its work.
    """

    def __init__(self, twin_of, on_first_stream=lambda: None):
        self.cards = [Card(), Card(target="gfx1100", wave=32, uuid=b"fedcba9876543210")]
        self.failures = {}
        self.called = set()
        self.misuse = []
        self.blocking = False
        self.version = 60342134
        self._twin_of = twin_of
        self._on_first_stream = on_first_stream
        self._cpu = CpuDevice()
        self._held = {}
        self._functions = {}
        self._handles = iter(range(0x1000, 2**32, 8))
        self._thread = threading.local()

    def exports(self):
        for name in filter(lambda name: name.startswith("hip"), dir(self)):
            method = getattr(self, name)
            types = [p.annotation for p in inspect.signature(method).parameters.values()]
            yield name, ctypes.CFUNCTYPE(c_int, *types)(self._answering(name, method))

    def held(self):
        """How many of each kind of thing have been taken and not given back."""
        return Counter(held.kind for held in self._held.values())

    def hold_up(self, event):
        """Nothing that is queued from now on runs until the event is set."""
        for held in self._held.values():
            if held.kind == "stream":
                held.value.tasks.put(event.wait)

    def _answering(self, name, method):
        def answer(*arguments):
            self.called.add(name)
            try:
                # hip-python reads hipStreamIsCapturing's answer even when the call fails.
                if name not in self.failures or name == "hipStreamIsCapturing":
                    method(*arguments)
                elif name == "hipStreamEndCapture":  # It ends the capture even when it fails.
                    self._get(arguments[0], "stream").value.captured = None
                elif name in ("hipGraphDestroy", "hipGraphExecDestroy"):  # It leaks, but empty.
                    self._held[arguments[0]].value.clear()
                return self.failures.get(name, 0)
            except Refused as refusal:
                return refusal.args[0]
            except Exception as error:  # ctypes would swallow it, and the call would succeed.
                self.misuse.append(f"{name}: {error!r}")
                return UNKNOWN

        return answer

    @property
    def _card(self):
        return getattr(self._thread, "card", 0)

    def _hand_out(self, out, kind, value=None, handle=None):
        handle = handle or next(self._handles)
        self._held[handle] = Held(kind, self._card, value)
        _put(out, c_void_p, handle)

    def _get(self, handle, kind):
        held = self._held.get(handle)
        if not (held and (held.kind, held.card) == (kind, self._card)):
            self.misuse.append(f"{handle} is no {kind} of the current device")
            raise Refused(INVALID_HANDLE)
        return held

    def _take_back(self, handle, kind):
        self._get(handle, kind)
        return self._held.pop(handle).value

    def _enqueue(self, handle, task):
        stream = self._get(handle, "stream").value
        if stream.captured is not None:
            stream.captured.append(task)
            return
        stream.tasks.put(task)
        if self.blocking:
            stream.tasks.join()

    def _drain(self, stream):
        while task := stream.tasks.get():
            try:
                task()
            except DeviceFault:
                stream.status = LAUNCH_FAILURE
            except Exception as error:
                self.misuse.append(f"in the queue: {error!r}")
                stream.status = UNKNOWN
            stream.tasks.task_done()

    def _poll_across_a_bus(self, mailbox, ticket, patience):
        """The gate counts polls, and a CPU would use them up in a fraction of a millisecond."""
        assert self._held[mailbox].value[1] & _COHERENT, "a GPU would poll its own cache"
        deadline = time.monotonic() + patience * _POLL_S
        while c_uint.from_address(mailbox).value < ticket and time.monotonic() < deadline:
            time.sleep(1e-4)

    def hipRuntimeGetVersion(self, out: c_void_p):
        _put(out, c_int, self.version)

    def hipGetDeviceCount(self, out: c_void_p):
        _put(out, c_int, len(self.cards))
        require(self.cards, NO_DEVICE)

    def hipGetDevice(self, out: c_void_p):
        _put(out, c_int, self._card)

    def hipSetDevice(self, index: c_int):
        require(0 <= index < len(self.cards), INVALID_DEVICE)
        self._thread.card = index

    def hipGetDevicePropertiesR0600(self, out: c_void_p, index: c_int):
        card = self.cards[index]
        ctypes.memset(out, 0, 1472)
        for offset, layout, *values in [
            (0, "256s16s8s", card.name.encode(), card.uuid, b"not text"),
            (296, "Q", LDS_BYTES),
            (308, "i", card.wave),
            (320, "7i", 1024, 1024, 1024, 1024, 2**31 - 1, 65536, 65536),
            (388, "i", card.compute_units),
            (396, "i", card.integrated),
            (584, "i", card.pci_bus),
            (616, "i", 4 * 2**20),
            (1160, "256s", card.target.encode()),
        ]:
            ctypes.memmove(out + offset, struct.pack(layout, *values), struct.calcsize(layout))

    def hipMemGetInfo(self, free: c_void_p, total: c_void_p):
        used = sum(held.value for held in self._held.values() if held.kind == "memory")
        _put(free, c_size_t, MEMORY_BYTES - used)
        _put(total, c_size_t, MEMORY_BYTES)

    def hipMalloc(self, out: c_void_p, nbytes: c_size_t):
        require(nbytes <= MEMORY_BYTES, OUT_OF_MEMORY)
        if nbytes:
            self._hand_out(out, "memory", nbytes, handle=self._cpu.allocate(nbytes))

    def hipFree(self, address: c_void_p):
        self.hipDeviceSynchronize()
        self._take_back(address, "memory")
        self._cpu.free(address)

    def hipHostMalloc(self, out: c_void_p, nbytes: c_size_t, flags: c_uint):
        host = np.zeros(nbytes, np.uint8)
        self._hand_out(out, "host memory", (host, flags), handle=host.ctypes.data)

    def hipHostGetDevicePointer(self, out: c_void_p, address: c_void_p, flags: c_uint):
        require(flags == 0, INVALID_VALUE)
        _put(out, c_void_p, self._get(address, "host memory").value[0].ctypes.data)

    def hipHostFree(self, address: c_void_p):
        self.hipDeviceSynchronize()
        self._take_back(address, "host memory")

    def hipMemcpyAsync(
        self, to: c_void_p, source: c_void_p, nbytes: c_size_t, kind: c_int, stream: c_void_p
    ):
        require(kind == 4, INVALID_VALUE)  # hipMemcpyDefault
        self._enqueue(stream, lambda: ctypes.memmove(to, source, nbytes))

    def hipStreamCreateWithFlags(self, out: c_void_p, flags: c_uint):
        self._on_first_stream()
        self._hand_out(out, "stream", stream := Stream())
        threading.Thread(target=self._drain, args=(stream,), daemon=True).start()

    def hipStreamDestroy(self, stream: c_void_p):
        self._take_back(stream, "stream").tasks.put(None)

    def hipStreamIsCapturing(self, handle: c_void_p, out: c_void_p):
        _put(out, c_int, self._get(handle, "stream").value.captured is not None)

    def hipStreamSynchronize(self, handle: c_void_p):
        stream = self._get(handle, "stream").value
        require(stream.captured is None, CAPTURE_UNSUPPORTED)
        stream.tasks.join()
        require(not stream.status, stream.status)

    def hipDeviceSynchronize(self):
        for handle, held in list(self._held.items()):
            if (held.kind, held.card) == ("stream", self._card):
                self.hipStreamSynchronize(handle)

    def hipModuleLoadData(self, out: c_void_p, address: c_void_p):
        sections_at, entry_bytes, entries = struct.unpack(
            "<40xQ10xHH", ctypes.string_at(address, 62)
        )
        image = ctypes.string_at(address, sections_at + entry_bytes * entries)
        require(f"amdhsa--{self.cards[self._card].target}".encode() in image, NO_BINARY)
        twin = self._twin_of(image)
        twins, notes = self._cpu.load(twin), kernel_notes(image)
        contents = {name: (twins[name], notes[name]) for name in twins}
        exported = ELFFile(io.BytesIO(image)).get_section_by_name(".dynsym")
        for name, symbol in twin.variables.items():
            if found := exported.get_symbol_by_name(name):
                address, _ = self._cpu.locate(next(iter(twins.values())), symbol)
                contents[name] = (address, found[0]["st_size"])
        self._hand_out(out, "module", contents)

    def hipModuleGetGlobal(self, out: c_void_p, size: c_void_p, module: c_void_p, name: c_char_p):
        require(name.decode() in self._get(module, "module").value, NOT_FOUND)
        address, nbytes = self._get(module, "module").value[name.decode()]
        _put(out, c_void_p, address)
        _put(size, c_size_t, nbytes)

    def hipModuleUnload(self, module: c_void_p):
        graphs = (held.value for held in self._held.values() if held.kind.endswith("graph"))
        if any(getattr(task, "module", None) == module for tasks in graphs for task in tasks):
            self.misuse.append("a module was unloaded while a graph held its kernel")
        self._take_back(module, "module")

    def hipModuleGetFunction(self, out: c_void_p, module: c_void_p, symbol: c_char_p):
        require(symbol.decode() in self._get(module, "module").value, NOT_FOUND)
        self._functions[handle := next(self._handles)] = (module, symbol.decode())
        _put(out, c_void_p, handle)

    def _function(self, handle):
        module, symbol = self._functions[handle]
        return self._get(module, "module").value[symbol]

    def hipFuncGetAttribute(self, out: c_void_p, attribute: c_int, function: c_void_p):
        _put(out, c_int, self._function(function)[1][_FUNCTION_ATTRIBUTES[attribute]])

    def hipModuleLaunchKernel(
        self,
        function: c_void_p,
        grid_x: c_uint,
        grid_y: c_uint,
        grid_z: c_uint,
        block_x: c_uint,
        block_y: c_uint,
        block_z: c_uint,
        shared_bytes: c_uint,
        stream: c_void_p,
        parameters: c_void_p,
        extra: c_void_p,
    ):
        twin, note = self._function(function)
        require(parameters and not extra and shared_bytes <= LDS_BYTES, INVALID_VALUE)
        require(block_x * block_y * block_z <= note[".max_flat_workgroup_size"], LAUNCH_FAILURE)
        sizes = parameter_bytes(note)
        pointers = (c_void_p * len(sizes)).from_address(parameters)
        values = [np.void(ctypes.string_at(*pair)) for pair in zip(pointers, sizes, strict=True)]
        grid, block = (grid_x, grid_y, grid_z), (block_x, block_y, block_z)
        run = self._cpu.bind(
            twin, ResolvedLaunch(note[".name"], grid, block, (), shared_bytes), values
        )
        module = self._functions[function][0]

        def task():
            assert module in self._held, "a module was unloaded while its kernel was queued"
            if note[".name"] == "gate":
                self._poll_across_a_bus(*struct.unpack("QIi", b"".join(map(bytes, values))))
            run()

        task.module = module
        self._enqueue(stream, task)

    def hipStreamBeginCapture(self, handle: c_void_p, mode: c_int):
        stream = self._get(handle, "stream").value
        require(stream.captured is None, ILLEGAL_STATE)
        stream.captured = []

    def hipStreamEndCapture(self, handle: c_void_p, out: c_void_p):
        stream = self._get(handle, "stream").value
        require(stream.captured is not None, ILLEGAL_STATE)
        self._hand_out(out, "graph", stream.captured)
        stream.captured = None

    def hipGraphInstantiateWithFlags(self, out: c_void_p, graph: c_void_p, flags: c_size_t):
        self._hand_out(out, "executable graph", list(self._get(graph, "graph").value))

    def hipGraphLaunch(self, graph: c_void_p, stream: c_void_p):
        tasks = self._get(graph, "executable graph").value

        def replay():
            assert graph in self._held, "a graph was destroyed while it was queued"
            for task in tasks:
                task()

        self._enqueue(stream, replay)

    def hipGraphDestroy(self, graph: c_void_p):
        self._take_back(graph, "graph")

    def hipGraphExecDestroy(self, graph: c_void_p):
        self._take_back(graph, "executable graph")

    def hipEventCreateWithFlags(self, out: c_void_p, flags: c_uint):
        require(not flags & 0x2, INVALID_HANDLE)  # hipEventDisableTiming
        self._hand_out(out, "event")

    def hipEventDestroy(self, event: c_void_p):
        self._take_back(event, "event")

    def hipEventRecord(self, handle: c_void_p, stream: c_void_p):
        event = self._get(handle, "event")
        event.value = None
        self._enqueue(stream, lambda: setattr(event, "value", time.perf_counter()))

    def hipEventElapsedTime(self, out: c_void_p, start: c_void_p, stop: c_void_p):
        started, stopped = (self._get(event, "event").value for event in (start, stop))
        require(started and stopped, NOT_READY)
        _put(out, c_float, (stopped - started) * 1000)
