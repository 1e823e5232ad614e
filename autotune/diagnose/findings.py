"""What a compiled launch suggests, in plain words and with a remedy."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from autotune.compile.architectures import Architecture
from autotune.compile.compiler import Usage
from autotune.compile.occupancy import Occupancy
from autotune.problem.case import Limits
from autotune.problem.launch import ResolvedLaunch

LOW_OCCUPANCY = 0.25

_NOTE = re.compile(r"\((C75\d\d)\) *(.*)")
_WARNING = re.compile(r"\bwarning( #\S+)? *:")
_NOTE_REMEDIES = {
    "C7510": "Each wgmma now waits for the last. Force the functions that hold wgmma.mma_async "
    "inline, and leave the accumulators alone until wgmma.wait_group.",
    "C7517": "Put wgmma.wait_group before the first use of the accumulators, in the same function.",
    "C7519": "Put wgmma.fence before the first wgmma.mma_async, in the same function.",
    "C7508": "Give the kernel __launch_bounds__(threads, 1), or a register cap.",
}
_OCCUPANCY_REMEDIES = {
    "registers": "Hold less in each thread, or cap registers with launch bounds.",
    "scalar registers": "Pass fewer arguments, or keep fewer uniform values alive.",
    "shared memory": "Use less shared memory for each thread.",
    "block count": "Use larger blocks.",
    "barriers": "Use fewer named barriers, or larger blocks.",
    "block size": "Use a block size that divides the multiprocessor's threads.",
}


@dataclass(frozen=True)
class Finding:
    """An ``error`` keeps the configuration from running; the others may make it slow."""

    kind: str
    severity: Literal["error", "warning", "note"]
    message: str
    remedy: str


def launch_findings(
    chip: Architecture, limits: Limits, step: ResolvedLaunch, usage: Usage, resident: Occupancy
) -> Iterator[Finding]:
    name, threads = step.kernel, math.prod(step.block)
    warp = "warp" if chip.vendor == "NVIDIA" else "wave"
    if refusal := _refusal(limits, step, usage, resident):
        yield Finding(
            "limit_exceeded", "error", f"{name} cannot be launched: {refusal[0]}.", refusal[1]
        )
    if usage.spill_bytes:
        yield Finding(
            "spills",
            "warning",
            f"{name} needs more than its {usage.registers} registers, and spills "
            f"{usage.spill_bytes} bytes a thread to memory.",
            "Loosen the launch bounds or the register cap, or give each thread less to hold.",
        )
    elif usage.local_bytes:
        yield Finding(
            "local_memory",
            "warning",
            f"{name} keeps {usage.local_bytes} bytes a thread in memory, on its stack.",
            "Index local arrays with constants only (unroll their loops), and inline calls.",
        )
    if idle := -threads % chip.warp_size:
        yield Finding(
            "partial_warp",
            "warning",
            f"{name} has {threads} threads a block, no multiple of the {warp} of "
            f"{chip.warp_size}: {idle} of {threads + idle} lanes idle.",
            f"Use a block of {threads + idle} threads, or another multiple of {chip.warp_size}.",
        )
    if 0 < resident.fraction < LOW_OCCUPANCY:
        yield Finding(
            "low_occupancy",
            "note",
            f"{name} fills {resident.fraction:.0%} of the {warp} slots, limited by "
            f"{' and '.join(resident.limited_by)}. That hides latency only if each thread has "
            "many loads in flight.",
            " ".join(_OCCUPANCY_REMEDIES[limit] for limit in resident.limited_by),
        )


def compiler_findings(log: str) -> Iterator[Finding]:
    """The compiler's performance notes, by their code, and its warnings."""
    for code, text in sorted(dict(_NOTE.findall(log)).items()):
        remedy = _NOTE_REMEDIES.get(code, "See the PTX manual for the instruction that it names.")
        yield Finding(code, "warning", f"The compiler says ({code}): {text.strip()}", remedy)
    for line in dict.fromkeys(log.splitlines()):
        if _WARNING.search(line) and not _NOTE.search(line):
            yield Finding("compiler_warning", "note", line.strip(), "Mend what the compiler names.")


def _refusal(
    limits: Limits, step: ResolvedLaunch, usage: Usage, resident: Occupancy
) -> tuple[str, str] | None:
    threads, shared = math.prod(step.block), usage.shared_bytes + step.shared_bytes
    if shared > limits.max_shared_bytes:
        cause = (
            f"it needs {shared:,} bytes of shared memory, of at most {limits.max_shared_bytes:,}"
        )
        return cause, "Use smaller tiles or blocks."
    if limit := step.exceeds(limits):
        return f"it breaks {limit}", "Use a smaller block or grid."
    if threads > (usage.max_threads or threads):
        cause = f"it has {threads} threads a block, and its launch bounds allow {usage.max_threads}"
        return cause, "Use a smaller block, or raise the launch bounds."
    if not resident.blocks:
        cause = (
            f"{threads} threads of {usage.registers} registers are more than a multiprocessor has"
        )
        return cause, "Use a smaller block, or tell the compiler its size with launch bounds."
    return None
