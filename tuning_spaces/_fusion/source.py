"""The kernels of a list of groups, on top of kernels/fused_map.cu and the headers beside it."""

from _fusion.formula import Boundary, Neighbour, Variable, as_code
from _fusion.grouping import Group
from _fusion.program import PROFILES
from _fusion.storage import ROWS, Storage, stride_name

# Prefixes keep a field's name apart from keywords, macros and the kernel's own names.
POINTER, VALUE, STRIDE = "p_", "v_", "s_"
NEIGHBOUR = {-1: "before_", 0: "at_", 1: "after_"}
RANGE = ("horizontal_start", "horizontal_end", "vertical_start", "vertical_end")

_KERNEL = """
extern "C" __global__ void PORTABLE_LAUNCH_BOUNDS(pointwise::kMaxThreads, 0)
    fused_map_{number}({parameters}) {{
  using namespace pointwise;
  const auto formula = [=]({values}) {{
    {statements}
  }};
  const {output} outputs[] = {{{outputs}}};
  {map}(fused::{space}({range}), outputs, formula{inputs});
}}
"""


def argument_names(storage: Storage, group: Group) -> list[str]:
    fields = dict.fromkeys(group.loads + group.stores)
    strides = map(stride_name, filter(storage.has_stride, fields))
    return [*fields, *storage.pitches, *strides, *RANGE]


def source(storage: Storage, groups: list[Group]) -> str:
    """A header is included only where it is needed, so that an edit to it spares other sweeps."""
    program, headers = storage.program, ["fused_map.cu"]
    variables = (variable for a in program.assignments for variable in a.variables)
    if storage.strided:
        headers.append("fused_strided.cuh")
    elif program.has_infinity or any(
        not isinstance(each, str) or program.fields[each].mask for each in variables
    ):
        headers.append("fused_inputs.cuh")
    kernels = (_kernel(storage, group, number) for number, group in enumerate(groups))
    return "".join([*(f'#include "{header}"\n' for header in headers), *kernels])


def _kernel(storage: Storage, group: Group, number: int) -> str:
    fields = storage.program.fields

    def parameter(name: str) -> str:
        if name not in fields:
            return f"int {name}" if name in RANGE else f"portable::Index {_step(storage, name)}"
        if fields[name].space == "scalar":
            return f"REAL {VALUE}{name}"
        ctype = "unsigned char" if fields[name].mask else "REAL"
        return f"{'const ' * (name not in group.stores)}{ctype}* __restrict__ {POINTER}{name}"

    read = dict.fromkeys(variable for a in group.assignments for variable in a.variables)
    loads: list[Variable] = [n for n in group.loads if n in read and fields[n].space != "scalar"]
    loads += [variable for variable in read if not isinstance(variable, str)]
    statements, known = [], set(loads)
    for a in group.assignments:
        declared = "Real " * (a.target not in known)
        statements.append(f"{declared}{VALUE}{a.target} = {as_code(a.formula, _spelt)};")
        known.add(a.target)
    statements += [f"results[{n}] = {VALUE}{name};" for n, name in enumerate(group.stores)]
    output = f"fused::Strided<Real, {storage.nproma}>" if storage.strided else "Output"
    inputs = ("".join(_input(storage, group.space, variable)) for variable in loads)
    return _KERNEL.format(
        number=number,
        parameters=",\n        ".join(map(parameter, argument_names(storage, group))),
        values=", ".join(["Real* results", *(f"Real {_spelt(variable)}" for variable in loads)]),
        statements="\n    ".join(statements),
        output=output,
        outputs=", ".join(output + _place(storage, name) for name in group.stores),
        map=f"fused::strided_map<{storage.adjacent}>" if storage.strided else "map",
        space=group.space,
        range=f"{{{', '.join(RANGE)}}}",
        inputs="".join(f",\n      {text}" for text in inputs),
    )


def _spelt(variable: Variable) -> str:
    if isinstance(variable, Boundary):
        return "last_level" if variable.last else "first_level"
    if isinstance(variable, Neighbour):
        return NEIGHBOUR[variable.offset] + variable.name
    return VALUE + variable


def _input(storage: Storage, space: str, variable: Variable) -> tuple[str, str]:
    """The type and the initialiser of what an assignment on this space reads it through."""
    fields, evaluate = storage.program.fields, storage.case.evaluate
    if isinstance(variable, Boundary):
        return f"fused::OnLevel<{evaluate(ROWS[space]) - 1 if variable.last else 0}>", "{}"
    if isinstance(variable, Neighbour):
        kind, place = _input(storage, space, variable.name)
        levels = evaluate(ROWS[fields[variable.name].space])
        return f"fused::Shifted<{variable.offset}, {levels}, {kind}>", f"{{{place}}}"
    if fields[variable].mask:
        return f"fused::Mask<{storage.nproma}>", f"{{{_place(storage, variable)}}}"
    if fields[variable].space in PROFILES:
        return "Profile", f"{{{POINTER}{variable}}}"
    kind = f"fused::Strided<const Real, {storage.nproma}>" if storage.strided else "Input"
    return kind, _place(storage, variable)


def _place(storage: Storage, name: str) -> str:
    """The initialiser of a Strided; or of pointwise's Rows, which take the first step alone."""
    count = 3 if storage.strided or storage.program.fields[name].mask else 1
    steps = (_step(storage, step) for step in storage.steps(name)[:count])
    return f"{{{POINTER}{name}, {', '.join(steps)}}}"


def _step(storage: Storage, step: int | str) -> str:
    return str(step) if isinstance(step, int) or step in storage.pitches else STRIDE + step
