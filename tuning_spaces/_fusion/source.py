"""The kernels of a list of groups, on top of kernels/fused_map.cu."""

from _fusion.formula import as_code
from _fusion.grouping import Group
from _fusion.program import Program, temporary

# Prefixes keep a field's name apart from keywords, macros and the kernel's own names.
POINTER, VALUE = "p_", "v_"
RANGE = ("horizontal_start", "horizontal_end", "vertical_start", "vertical_end")

_KERNEL = """
extern "C" __global__ void PORTABLE_LAUNCH_BOUNDS(pointwise::kMaxThreads, 0)
    fused_map_{number}({parameters}) {{
  using namespace pointwise;
  const auto formula = [=]({values}) {{
    {statements}
  }};
  const Output outputs[] = {{{outputs}}};
  map(fused::{space}({range}), outputs, formula{inputs});
}}
"""


def argument_names(group: Group) -> list[str]:
    return [*dict.fromkeys(group.loads + group.stores), "pitch", "scratch_pitch", *RANGE]


def source(program: Program, groups: list[Group]) -> str:
    kernels = (_kernel(program, group, number) for number, group in enumerate(groups))
    return '#include "fused_map.cu"\n' + "".join(kernels)


def _kernel(program: Program, group: Group, number: int) -> str:
    def space(name: str) -> str:
        return program.fields[name].space

    def parameter(name: str) -> str:
        if name not in program.fields:
            return f"int {name}" if name in RANGE else f"portable::Index {name}"
        if space(name) == "scalar":
            return f"REAL {VALUE}{name}"
        return f"{'const ' * (name not in group.stores)}REAL* __restrict__ {POINTER}{name}"

    def array(kind: str, name: str) -> str:
        if space(name) == "profile":
            return f"Profile{{{POINTER}{name}}}"
        pitch = "0" if space(name) == "surface" else "scratch_" * temporary(name) + "pitch"
        return f"{kind}{{{POINTER}{name}, {pitch}}}"

    arrays = [name for name in group.loads if space(name) != "scalar"]
    statements, known = [], set(group.loads)
    for a in group.assignments:
        declared = "Real " * (a.target not in known)
        statements.append(f"{declared}{VALUE}{a.target} = {as_code(a.formula, VALUE)};")
        known.add(a.target)
    statements += [f"results[{n}] = {VALUE}{name};" for n, name in enumerate(group.stores)]
    return _KERNEL.format(
        number=number,
        parameters=",\n        ".join(map(parameter, argument_names(group))),
        values=", ".join(["Real* results", *(f"Real {VALUE}{name}" for name in arrays)]),
        statements="\n    ".join(statements),
        outputs=", ".join(array("Output", name) for name in group.stores),
        space=group.space,
        range=f"{{{', '.join(RANGE)}}}",
        inputs="".join(f",\n      {array('Input', name)}" for name in arrays),
    )
