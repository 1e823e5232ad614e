"""Building a program so that it shows its launches, and noting what each kernel reads."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .kernels import CannotVary, kernels_in

INTERPOSER = Path(__file__).with_name("interposer.h")
_INCLUDE = "#include <dace/dace.h>\n"
_ALLOCATION = re.compile(
    r"DACE_GPU_CHECK\(\w+Malloc(?:Async)?\(\(void\*\*\)&([\w>-]+), (.*sizeof\([\w: ]+\)).*\);"
)
# The flags of a model's build that change a kernel's code.
FLAGS = re.compile(
    r"--?use_fast_math|-ffast-math|--?(fmad|ftz|prec-div|prec-sqrt)=(true|false)"
    r"|-ffp-contract=(off|fast)|--?maxrregcount=\d+"
)


def watched(sdfg: Any, host: str, device: str) -> tuple[str, str, list[dict[str, Any]]]:
    import dace

    notes, vendor, accesses = [], "cuda", _accesses(sdfg)
    for number, (kernel, launch) in enumerate(list(kernels_in(device))):
        try:
            extents, reason = kernel.point[1], None
        except CannotVary as error:
            extents, reason = [], str(error)
        vendor, box = launch[1], ", ".join([*extents, "1", "1", "1"][:3])
        shape = f"(void*){kernel.name}, dim3({launch[3]}), dim3({launch[4]})"
        device = device.replace(launch[0], f"autotune_launch({number}, {box}, {shape}, ")
        words = dace.Config.get("compiler", "cuda", "hip_args" if vendor == "hip" else "args")
        notes.append(
            {
                "kernel": asdict(kernel),
                "axes": len(extents),
                "reason": reason,
                "flags": [word for word in words.split() if FLAGS.fullmatch(word)],
                "accesses": accesses.get(kernel.name),
            }
        )
    interposer = INTERPOSER.read_text().replace("cuda", vendor)
    interposer = interposer.replace("hipDeviceProp ", "hipDeviceProp_t ")
    host = _ALLOCATION.sub(r"\g<0> autotune_allocated(\1, \2);", host)
    declaration = "DACE_EXPORTED void autotune_allocated(void*, long long);\n"
    return (
        host.replace(_INCLUDE, _INCLUDE + declaration, 1),
        device.replace(_INCLUDE, _INCLUDE + interposer, 1),
        notes,
    )


def _accesses(sdfg: Any) -> dict[str, list[tuple[str, bool, str]]]:
    """By kernel: an array's name, whether it is written, and a formula of how many values."""
    from dace import dtypes, nodes

    found = {}
    for node, state in sdfg.all_nodes_recursive():
        if isinstance(node, nodes.MapEntry) and node.schedule == dtypes.ScheduleType.GPU_Device:
            place = f"{state.parent_graph.cfg_id}_{state.block_id}_{state.node_id(node)}"
            sides = {False: state.in_edges(node), True: state.out_edges(state.exit_node(node))}
            found[f"{node.map.label}_{place}"] = [
                (
                    edge.data.data,
                    written and not edge.data.wcr,
                    str(edge.data.subset.num_elements()),
                )
                for written, edges in sides.items()
                for edge in edges
                if edge.data.data
            ]
    return found
