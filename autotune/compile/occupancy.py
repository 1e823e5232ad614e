"""How many blocks of a launch a multiprocessor holds at once, and what sets that number."""

from dataclasses import dataclass

from autotune.compile.architectures import Architecture
from autotune.compile.compiler import Usage

SIMDS = 4
MAX_THREADS = 1024


@dataclass(frozen=True)
class Occupancy:
    """How full a launch keeps a multiprocessor.

    ``fraction`` is the resident warps of whole blocks, over the most that there can be.
    ``warps_a_simd`` is the figure that AMD's compiler reports, which lets registers hold part of a
    block. ``limited_by`` is empty at full occupancy.
    """

    blocks: int
    fraction: float
    warps_a_simd: int
    limited_by: tuple[str, ...]


def occupancy(
    chip: Architecture, usage: Usage, threads: int, dynamic_shared_bytes: int
) -> Occupancy:
    warps = _ceil_div(threads, chip.warp_size)
    most_warps = SIMDS * chip.warps_a_simd
    granules = _ceil_div(max(usage.registers, 1), chip.register_granule)
    a_simd = {"registers": chip.registers // (granules * chip.register_granule)}
    if chip.counts_scalar_registers:
        a_simd["scalar registers"] = 10 - sum(
            (usage.scalar_registers or 0) > n for n in (80, 88, 100)
        )

    whole = {"block size": most_warps // warps if threads <= MAX_THREADS else 0}
    # On AMD a block of one wave needs no barrier, and barriers are what limit the blocks.
    if chip.vendor == "NVIDIA" or warps > 1:
        whole["block count"] = chip.blocks
    if chip.barriers and usage.barriers:
        whole["barriers"] = chip.barriers // usage.barriers
    shared = usage.shared_bytes + dynamic_shared_bytes
    if taken := _ceil_div(shared + chip.reserved_shared_bytes, chip.shared_granule):
        fitting = chip.shared_bytes // (taken * chip.shared_granule)
        whole["shared memory"] = fitting if shared <= chip.block_shared_bytes else 0

    allowed = {**{name: SIMDS * count // warps for name, count in a_simd.items()}, **whole}
    blocks = min(allowed.values())
    limits = [name for name, count in allowed.items() if count == blocks]
    return Occupancy(
        blocks=blocks,
        fraction=blocks * warps / most_warps,
        warps_a_simd=min(*a_simd.values(), _ceil_div(min(whole.values()) * warps, SIMDS)),
        limited_by=tuple(limits) if blocks * warps < most_warps else (),
    )


def _ceil_div(count: int, group: int) -> int:
    return -(-count // group)
