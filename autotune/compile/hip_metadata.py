"""What an AMD code object says of its kernels, in the note that the runtime reads too."""

import io
from collections.abc import Mapping
from typing import Any

import msgspec
from elftools.elf.elffile import ELFFile

_NT_AMDGPU_METADATA = 32


def kernel_notes(image: bytes) -> dict[str, Mapping[str, Any]]:
    """Each kernel's entry in ``amdhsa.kernels``, by its symbol."""
    elf = ELFFile(io.BytesIO(image))
    return {
        kernel[".name"]: kernel
        for section in elf.iter_sections("SHT_NOTE")
        for note in section.iter_notes()
        if (note["n_name"], note["n_type"]) == ("AMDGPU", _NT_AMDGPU_METADATA)
        for kernel in msgspec.msgpack.decode(note["n_descdata"]).get("amdhsa.kernels", ())
    }


def parameter_bytes(note: Mapping[str, Any]) -> tuple[int, ...]:
    """The sizes of the arguments that a launch passes. The runtime adds the hidden ones."""
    arguments = note.get(".args", ())
    return tuple(a[".size"] for a in arguments if not a[".value_kind"].startswith("hidden_"))
