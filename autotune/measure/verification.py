"""Holding one run against the reference, on the device: only a few counters come back."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from autotune.devices.device import DeviceFault, Work
from autotune.errors import AutotuneError
from autotune.measure.memory import Guarded, Memory, without_poison, word_bytes
from autotune.measure.support import COMPARE, COMPARE_BFLOAT16, TALLY, SupportKernels
from autotune.problem.reals import BFLOAT16, is_inexact
from autotune.problem.workload import idle_kernel_passes, nothing_written
from autotune.results.records import Failure


class Verifier:
    def __init__(self, support: SupportKernels, memory: Memory) -> None:
        self._support = support
        self._memory = memory
        self._constants = [
            *memory.inputs.values(),
            *memory.expected.values(),
            *memory.pristine.values(),
        ]
        self._slots = len(memory.live) + len(self._constants)
        self._tallies = support.device.allocate(self._slots * TALLY.itemsize)
        self._bands: dict[str, int] = {}
        for name, buffer in memory.buffers.items():
            if bands := buffer.tolerance.bands:
                table = np.array([(band.least, band.atol) for band in bands], np.float64)
                self._bands[name] = support.device.allocate(table.nbytes)
                support.device.upload(self._bands[name], table)
        self._allocations = [self._tallies, *self._bands.values()]
        self._sound = self._constant_checksums()
        sound = dict(zip(self._constants, self._sound, strict=False))
        self._input_checksums = {name: sound[array] for name, array in memory.inputs.items()}
        self._first_checksums = {name: sound[array] for name, array in memory.pristine.items()}

    def adopt(self, work: Work, bits: str) -> None:
        """Take what ``work`` writes as the reference, if it has these ``output_bits``."""
        memory, origin = self._memory, "The default configuration"
        self._prepare(keep_scratch=False)
        before = self._output_checksums()
        work()
        if self.output_bits() != bits:
            raise AutotuneError(
                "Two runs of the default configuration disagree, so it cannot be the reference.",
                "Look for a race, or for a faulty GPU. --no-verify times without checking outputs.",
            )
        idle = [name for name, now in self._output_checksums().items() if now == before[name]]
        for name in idle:
            if name not in memory.pristine:
                raise nothing_written(origin, name)
        if len(idle) == len(before):
            raise idle_kernel_passes(origin.lower())
        for name, array in memory.expected.items():
            self._support.device.copy(array.address, memory.live[name].address, array.nbytes)
        self._sound = self._constant_checksums()

    def verify(self, work: Work, keep_scratch: bool = False) -> Failure | None:
        """Leaves the inputs and the reference sound, whatever the kernel did to them."""
        only_read = len(self._memory.only_read)
        failure = self._attempt(work, keep_scratch)
        if failure and (self._repair() or len(self._memory.only_read) < only_read):
            # The damage may be an earlier configuration's, so this one gets a clean start.
            failure = self._attempt(work, keep_scratch)
            if failure:
                self._repair()
        return failure

    def output_bits(self) -> str:
        """A checksum of the outputs as the last run left them."""
        outputs = (self._memory.live[name] for name in self._memory.expected)
        return f"{self._tally(array.checksum(self._slot(0)) for array in outputs)[0]['checksum']:x}"

    def free(self) -> None:
        while self._allocations:
            self._support.device.free(self._allocations.pop())

    def _output_checksums(self) -> dict[str, int]:
        names = [*self._memory.expected]
        arrays = map(self._memory.live.__getitem__, names)
        tallies = self._tally(array.checksum(self._slot(n)) for n, array in enumerate(arrays))
        return dict(zip(names, tallies["checksum"].tolist(), strict=False))

    def _prepare(self, keep_scratch: bool) -> None:
        memory, inputs = self._memory, self._memory.inputs
        for name, array in memory.live.items():
            if name in memory.pristine or (keep_scratch and name not in memory.buffers):
                array.poison_guards()
            elif name not in inputs:
                array.poison_all()()
        memory.restore_written()

    def _attempt(self, work: Work, keep_scratch: bool) -> Failure | None:
        self._prepare(keep_scratch)
        work()
        tallies = self._tally(self._checks())
        failures = (self._judge(*pair) for pair in zip(self._memory.live, tallies, strict=False))
        # A write out of bounds may well be the cause of the rest.
        found = sorted(filter(None, failures), key=lambda failure: failure.kind != "out_of_bounds")
        return found[0] if found else None

    def _checks(self) -> Iterable[Work]:
        for slot, (name, array) in enumerate(self._memory.live.items()):
            yield array.check_guards(self._slot(slot))
            if name in self._input_checksums or name in self._memory.only_read:
                yield array.checksum(self._slot(slot))
            elif name in self._memory.expected:
                yield self._compare(name, array, self._slot(slot))

    def _compare(self, name: str, array: Guarded, tally: int) -> Work:
        buffer = self._memory.buffers[name]
        width = word_bytes(buffer.model.dtype)
        count = array.nbytes // width
        atol = buffer.tolerance.atol if is_inexact(buffer.model.dtype) else -1
        arrays = (array.address, self._memory.expected[name].address, count, array.poison)
        tolerances = (np.float64(buffer.tolerance.rtol), np.float64(atol))
        bands = (self._bands.get(name, 0), np.int32(buffer.model.dtype.kind == "c"))
        kernel = COMPARE_BFLOAT16 if buffer.model.dtype == BFLOAT16 else COMPARE[width]
        return self._support.over(count, kernel, *arrays, *tolerances, *bands, tally)

    def _judge(self, name: str, tally: np.void) -> Failure | None:
        if tally["guard_bytes"]:
            return Failure(
                "out_of_bounds", f"{tally['guard_bytes']} bytes were written outside '{name}'"
            )
        if name in self._memory.only_read:
            if tally["checksum"] != self._first_checksums[name]:
                self._memory.only_read.remove(name)
        elif tally["checksum"] != self._input_checksums.get(name, 0):
            return Failure("input_modified", f"the input '{name}' was changed")
        if tally["stray"] and self._memory.buffers[name].untouched is None:
            # Nothing is masked: an integer of the reference happens to equal the poison.
            tally["wrong"], tally["stray"] = tally["wrong"] + tally["stray"], 0
        bands = self._memory.buffers[name].tolerance.bands if name in self._bands else ()
        for band, count, first in zip(
            bands, tally["borrowed"], tally["first_borrowed_inverted"], strict=False
        ):
            if count > band.cancelled:
                tally["wrong"] += count
                tally["first_inverted"] = max(tally["first_inverted"], first)
        for field, kind, what in (
            ("stray", "out_of_bounds", "were written where the reference is masked"),
            ("nans", "nan", "are NaN"),
            ("unwritten", "wrong_answer", "were never written"),
            ("wrong", "wrong_answer", "are wrong"),
        ):
            if tally[field]:
                first = self._example(name, int(~tally["first_inverted"]))
                return Failure(kind, f"{tally[field]:,} values of '{name}' {what}; {first}")
        return None

    def _example(self, name: str, word: int) -> str:
        buffer = self._memory.buffers[name]
        assert buffer.expected is not None
        dtype = buffer.expected.dtype
        item = word * word_bytes(dtype) // dtype.itemsize
        got, want = np.empty((2, 1), dtype)
        for arrays, value in ((self._memory.live, got), (self._memory.expected, want)):
            self._support.device.download(arrays[name].address + item * dtype.itemsize, value)
        index = ", ".join(map(str, np.unravel_index(item, buffer.expected.shape or (1,))))
        text = f"the first fault is {name}[{index}] = {got[0]}"
        if buffer.untouched is not None and buffer.untouched.reshape(-1)[item : item + 1][0]:
            return text
        if not is_inexact(dtype):
            if np.ma.is_masked(without_poison(want, self._memory.poison_of(name))):
                return text
            return f"{text}, not {want[0]} (compared exactly)"
        rtol, atol = buffer.tolerance.rtol, buffer.tolerance.atol_at(want)[0]
        return f"{text}, not {want[0]} (rtol {rtol:.2g}, atol {atol:.2g})"

    def _repair(self) -> bool:
        """Upload the constant arrays again if any of them, or their guards, changed."""
        damaged = self._constant_checksums() != self._sound
        if damaged:
            self._memory.upload()
            if self._constant_checksums() != self._sound:  # Only a new worker can adopt it again.
                raise DeviceFault("out_of_bounds", "the reference was overwritten", fatal=True)
        return damaged

    def _constant_checksums(self) -> list[int]:
        """With sound guards, these are the plain checksums."""
        tallies = self._tally(
            check(self._slot(slot))
            for slot, array in enumerate(self._constants)
            for check in (array.checksum, array.check_guards)
        )
        return [int(tally["checksum"]) + int(tally["guard_bytes"]) for tally in tallies]

    def _slot(self, slot: int) -> int:
        return self._tallies + slot * TALLY.itemsize

    def _tally(self, checks: Iterable[Work]) -> NDArray[np.void]:
        tallies = np.empty(self._slots, TALLY)
        self._support.fill(self._tallies, tallies.nbytes, 0)()
        for check in checks:
            check()
        self._support.device.download(self._tallies, tallies)
        return tallies
