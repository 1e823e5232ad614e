"""What one multiprocessor (on AMD, one compute unit or workgroup processor) can hold."""

import re
from dataclasses import dataclass, replace

KIB = 1024


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """The limits of one GPU architecture.

    Both vendors split a multiprocessor into four SIMDs, each with its own registers. ``registers``
    is one SIMD's file in 32-bit registers a lane, handed out in multiples of ``register_granule``.
    A block takes ``reserved_shared_bytes`` on top of its own shared memory.
    """

    vendor: str
    warp_size: int
    warps_a_simd: int
    blocks: int
    registers: int
    register_granule: int
    shared_bytes: int
    block_shared_bytes: int
    shared_granule: int
    reserved_shared_bytes: int = 0
    barriers: int | None = None
    counts_scalar_registers: bool = False


def _nvidia(warps: int, blocks: int, shared_kib: int, barriers: int | None = None) -> Architecture:
    return Architecture(
        vendor="NVIDIA",
        warp_size=32,
        warps_a_simd=warps // 4,
        blocks=blocks,
        registers=512,
        register_granule=8,
        shared_bytes=shared_kib * KIB,
        block_shared_bytes=(shared_kib - 1) * KIB,
        shared_granule=128,
        reserved_shared_bytes=KIB,
        barriers=barriers,
    )


def _before_ampere(warps: int, blocks: int, shared_kib: int) -> Architecture:
    later = _nvidia(warps, blocks, shared_kib)
    return replace(
        later, block_shared_bytes=later.shared_bytes, shared_granule=256, reserved_shared_bytes=0
    )


_GCN = Architecture(
    vendor="AMD",
    warp_size=64,
    warps_a_simd=10,
    blocks=16,
    registers=256,
    register_granule=4,
    shared_bytes=64 * KIB,
    block_shared_bytes=64 * KIB,
    shared_granule=512,
    counts_scalar_registers=True,
)
_CDNA2 = replace(_GCN, warps_a_simd=8, registers=512, register_granule=8)
_RDNA2 = replace(
    _GCN,
    warp_size=32,
    warps_a_simd=16,
    blocks=32,
    registers=1024,
    register_granule=16,
    shared_bytes=128 * KIB,
    counts_scalar_registers=False,
)
_RDNA3 = replace(_RDNA2, registers=1536, register_granule=24)

ARCHITECTURES = {
    "sm_70": _before_ampere(64, 32, 96),
    "sm_75": _before_ampere(32, 16, 64),
    "sm_80": _nvidia(64, 32, 164),
    "sm_86": _nvidia(48, 16, 100),
    "sm_87": _nvidia(48, 16, 164),
    "sm_89": _nvidia(48, 24, 100),
    "sm_90": _nvidia(64, 32, 228, barriers=64),
    "sm_100": _nvidia(64, 32, 228, barriers=64),
    "sm_103": _nvidia(64, 32, 228, barriers=64),
    "sm_110": _nvidia(48, 24, 228, barriers=24),
    "sm_120": _nvidia(48, 24, 100, barriers=24),
    "sm_121": _nvidia(48, 24, 100, barriers=24),
    "gfx906": _GCN,
    "gfx908": _GCN,
    "gfx90a": _CDNA2,
    "gfx942": _CDNA2,
    "gfx950": replace(
        _CDNA2, shared_bytes=160 * KIB, block_shared_bytes=160 * KIB, shared_granule=1280
    ),
    "gfx1030": _RDNA2,
    "gfx1032": _RDNA2,
    "gfx1100": _RDNA3,
    "gfx1101": _RDNA3,
    "gfx1200": _RDNA3,
    "gfx1201": _RDNA3,
}


def base_of(target: str) -> str:
    """The architecture of ``sm_90a`` or of ``gfx942:xnack-``."""
    return re.sub(r"(?<=^sm_)(\d+)[af]$|:.*", r"\1", target)


def architecture_of(target: str) -> Architecture | None:
    return ARCHITECTURES.get(base_of(target))
