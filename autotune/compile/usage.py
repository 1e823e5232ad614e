"""Reading what each kernel of a binary uses, from the compiler's own records."""

import io
import math
import re
import struct
from dataclasses import replace

from elftools.elf.elffile import ELFFile

from autotune.compile.architectures import ARCHITECTURES
from autotune.compile.compiler import Binary, Usage
from autotune.compile.hip_metadata import kernel_notes

_SIZED_ATTRIBUTE, _MAX_THREADS_ATTRIBUTE = 4, 5
_LINKED = re.compile(r"properties for '(.+)':\n.*used (\d+) reg.* (\d+) stack, (\d+) bytes smem")


def with_usage(binary: Binary) -> Binary:
    """The binary, with ``usage`` filled in if it is a cubin or an AMD code object."""
    elf = ELFFile(io.BytesIO(binary.image))
    read = {"EM_CUDA": _from_cubin, "EM_AMDGPU": _from_code_object}.get(elf["e_machine"])
    found = read(elf, binary) if read else {}
    usage = {name: found[symbol] for name, symbol in binary.symbols.items() if symbol in found}
    return replace(binary, usage=usage)


def _from_cubin(elf: ELFFile, binary: Binary) -> dict[str, Usage]:
    """Read usage from a cubin, and spills from the log of ptxas. Called functions are included."""
    found = {}
    for part in binary.log.split("Compiling entry function '")[1:]:
        symbol = part.partition("'")[0]

        def numbers(unit: str, part: str = part) -> list[int]:
            return [int(number) for number in re.findall(rf"(\d+) {unit}", part)] or [0]

        found[symbol] = Usage(
            registers=numbers("registers")[0],
            shared_bytes=numbers("bytes smem")[0],
            local_bytes=max(numbers("bytes (?:stack frame|cumulative stack size)")),
            spill_bytes=sum(numbers("bytes spill stores")),
            barriers=numbers("barriers")[0],
            max_threads=_launch_bound(elf, symbol),
        )
    # Of relocatable code, only the linker knows what a kernel's callees and its file add.
    # For sm_90 alone, it also counts the driver's part of shared memory.
    reserved = ARCHITECTURES["sm_90"].reserved_shared_bytes * ("for 'sm_90" in binary.log)
    for symbol, registers, stack, shared in _LINKED.findall(binary.log):
        if symbol in found:
            found[symbol] = replace(
                found[symbol],
                registers=int(registers),
                local_bytes=int(stack),
                shared_bytes=max(0, int(shared) - reserved),
            )
    return found


def _launch_bound(elf: ELFFile, symbol: str) -> int | None:
    section = elf.get_section_by_name(f".nv.info.{symbol}")
    data, at = section.data() if section else b"", 0
    while at + 4 <= len(data):
        form, attribute, size = struct.unpack_from("<BBH", data, at)
        if (form, attribute) == (_SIZED_ATTRIBUTE, _MAX_THREADS_ATTRIBUTE):
            return int(math.prod(struct.unpack_from("<3I", data, at + 4)))
        at += 4 + (size if form == _SIZED_ATTRIBUTE else 0)
    return None


def _from_code_object(_elf: ELFFile, binary: Binary) -> dict[str, Usage]:
    return {
        symbol: Usage(
            registers=kernel[".vgpr_count"],
            scalar_registers=kernel[".sgpr_count"],
            shared_bytes=kernel[".group_segment_fixed_size"],
            local_bytes=kernel[".private_segment_fixed_size"],
            # Scalar registers spill into lanes of vector registers, and so cost no memory.
            spill_bytes=4 * kernel.get(".vgpr_spill_count", 0),
            max_threads=kernel[".max_flat_workgroup_size"],
        )
        for symbol, kernel in kernel_notes(binary.image).items()
    }
