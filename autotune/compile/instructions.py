"""Whether a kernel's machine code has instructions for the matrix units."""

import io
from collections.abc import Iterator

import numpy as np
from elftools.elf.elffile import ELFFile

from autotune.compile.compiler import Binary

# By the low nine bits of an instruction, under the names that nvdisasm prints.
_NVIDIA = {
    **{0x037: "IMMA", 0x03C: "HMMA", 0x03D: "BMMA", 0x03F: "DMMA", 0x07A: "QMMA"},
    **{0x1F0: "HGMMA", 0x1F1: "IGMMA", 0x1F2: "BGMMA", 0x1F3: "QGMMA", 0x1EA: "UTCMMA"},
}
# By the high half of an instruction's first word. The gap holds the moves to and from AGPRs.
_CDNA = dict.fromkeys(
    {*range(0xD3AD, 0xD400)} - {0xD3B0, 0xD3B1, 0xD3B2, 0xD3B3, 0xD3D8, 0xD3D9}, "MFMA"
)
_RDNA = dict.fromkeys(range(0xCC40, 0xCC60), "WMMA")
_LITERAL = 0xFF


def matrix_instructions(binary: Binary, kernel: str, target: str) -> tuple[str, ...]:
    """Their kinds, such as HGMMA or MFMA. The CPU device has none."""
    elf, symbol = ELFFile(io.BytesIO(binary.image)), binary.symbols[kernel]
    if target.startswith("sm_"):
        code = elf.get_section_by_name(f".text.{symbol}").data()
        names, found = _NVIDIA, (np.frombuffer(code, "<u2")[::8] & 0x1FF).tolist()
    elif target.startswith("gfx"):
        text = elf.get_section_by_name(".text")
        (entry, *_) = elf.get_section_by_name(".symtab").get_symbol_by_name(symbol)
        code = text.data()[entry["st_value"] - text["sh_addr"] :][: entry["st_size"]]
        names, found = _CDNA if target.startswith("gfx9") else _RDNA, _amd_heads(code)
    else:
        return ()
    return tuple(sorted({names[each] for each in found if each in names}))


def _amd_heads(code: bytes) -> Iterator[int]:
    """A second word or a literal could look like any instruction, so those are passed over."""
    words = iter(np.frombuffer(code, "<u4").tolist())
    for word in words:
        yield word >> 16
        if word >> 31 == 0:  # a vector instruction of one word
            operands = [word & 0x1FF]
        else:  # Of the scalar ones, those that start with 1011 mostly hold a constant there.
            sources = word >> 28 != 0b1011 or word >> 23 in (0x17D, 0x17E)
            operands = [word & 0xFF, word >> 8 & 0xFF] * sources
        if word >> 30 == 0b11 or _LITERAL in operands:
            next(words, None)
