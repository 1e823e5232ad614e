"""The kernels in DaCe's generated source, and their variants.

A kernel of GT4Py's computes each point of a box on its own. A variant keeps the code of one point,
and changes only which thread takes which points.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

# DaCe indents its code, so a brace at the start of a line ends a function.
_HELPER = re.compile(r"^DACE_DFI \w+ (\w+)\(.*?^}\n", re.M | re.S)
LAUNCH = re.compile(
    r"(cuda|hip)LaunchKernel\(\(void\*\)(\w+), dim3\((.*?)\), dim3\((.*?)\), (?=\2)"
)
_SCAN_LOOP = re.compile(r"(?:#pragma unroll.*\s*)?(for \(\w+_gtx_vertical = )")
_TASKLET = re.compile(r"// Tasklet code.*\n((?s:.*?))/////")
_COOPERATION = re.compile(r"__shared__|__sync|\batomic|_atomic|(thread|block)Idx|(block|grid)Dim")
_FAR = r"\(?\(1<<30\)(?:\+\d+\))?"
_LITERAL = re.compile(
    rf"\(int\(\(Min\((?:(?P<last>-?\d+),{_FAR}|{_FAR},(?P<late>-?\d+))\)\+1\)\)"
    r"-int\((?:0|\(0(?P<start>[-+]\d+)\))\)\)"
)
_INDEX_FUNCTIONS = {"Min", "Max", "min", "max", "int_ceil", "int_floor"}
_LOAD_ONCE = """
template <typename T> DACE_DFI T {name}(const T* address) {{
#if defined(__HIP__) || defined(__HIPCC_RTC__)
    return __builtin_nontemporal_load(address);
#elif defined(__CUDA_ARCH__)
    return __ldcs(address);
#else
    return *address;
#endif
}}
"""


class CannotVary(Exception):
    """A kernel is not of the form that variants are made from. The message says why."""


class Parameter(NamedTuple):
    name: str
    type: str
    pointer: bool
    const: bool


@dataclass(frozen=True)
class Kernel:
    """A kernel as DaCe wrote it, with the device functions that it calls, and its block."""

    name: str
    helpers: tuple[str, ...]
    definition: str
    block: tuple[int, ...]

    @property
    def declarations(self) -> str:
        return self.definition.partition("\n")[0].partition(f"{self.name}(")[2].rpartition(")")[0]

    @cached_property
    def parameters(self) -> list[Parameter]:
        found = []
        for text in self.declarations.split(","):
            *words, name = re.findall(r"[\w:]+", text.replace("__restrict__", ""))
            kind = " ".join(word for word in words if word != "const")
            found.append(Parameter(name, kind, "*" in text, "const" in words))
        return found

    @cached_property
    def is_scan(self) -> bool:
        return any(map(_SCAN_LOOP.search, (*self.helpers, self.definition)))

    @property
    def key(self) -> str:
        """What it computes. Whole numbers and indices are left out, since they follow the mesh."""
        steps = _TASKLET.findall("".join((*self.helpers, self.definition)))
        arrays = [f"{each.type} {each.name}" for each in self.parameters if each.pointer]
        numbers = r"(\d+\.\d*(?:e[-+]?\d+)?|\b\d+e[-+]?\d+)|\[.*\]|\d+|\s+"
        words = sorted(re.sub(numbers, r"\1", text) for text in (*steps, *arrays))
        return hashlib.sha256("\n".join(words).encode()).hexdigest()[:12]

    @cached_property
    def point(self) -> tuple[str, list[str]]:
        """The code of the point (x_, y_, z_), counted from 0, and the box's extents as C++."""
        body, extents = self.definition.partition("\n")[2], []
        for axis, size in zip("xyz", self.block, strict=True):
            origin = re.search(rf"int (b_(\w+)) = (.*\bblockIdx\.{axis}\b.*);", body)
            if not origin:
                break
            line, first, index, value = origin[0], *origin.groups()
            step = f"({size} * blockIdx.{axis})" if size > 1 else f"blockIdx.{axis}"
            guard = re.search(rf"if \({index} >= {first} && {index} < (.*)\) {{", body)
            own = f"int {index} = (threadIdx.{axis} + {first});"
            if not guard or own not in body or step not in value or f"* {step}" in value:
                raise CannotVary(f"its threads do not take successive points along {index}")
            start = value.replace(step, "0")
            end = re.sub(rf"\b{first}\b", "(1 << 30)", guard[1])
            extents.append(f"(int({end}) - int({start}))")
            body = body.replace(guard[0], "{").replace(own, f"int {index} = {first};")
            body = body.replace(line, f"int {first} = {axis}_ + {start};")
        if found := _COOPERATION.search("".join((*self.helpers, body))):
            raise CannotVary(f"its threads do not work each on a point of their own ({found[0]})")
        known = {"int", *_INDEX_FUNCTIONS, *(p.name for p in self.parameters if not p.pointer)}
        if not extents or not known.issuperset(re.findall(r"[A-Za-z_]\w*", " ".join(extents))):
            raise CannotVary("its range is not known before it starts")
        return body, extents

    def variant(self, config: Mapping[str, int]) -> "Kernel":
        """The same kernel with other tunables. Its grid has one dimension."""
        body, extents = self.point
        helpers, point = self.helpers, f"{self.name}_point"
        unroll = config["unroll_levels"]
        if self.is_scan and unroll:
            pragma = rf"\n#pragma unroll {unroll}\n\1"
            *edited, body = (_SCAN_LOOP.sub(pragma, text) for text in (*helpers, body))
            helpers = tuple(edited)
        head, block = "", (config["block_size_x"], config["block_size_y"], 1)
        if config["streaming"]:
            head = _LOAD_ONCE.format(name=f"{self.name}_once")
            body = self._streaming(body, f"{self.name}_once")
        head += f"DACE_DFI void {point}(int x_, int y_, int z_, {self.declarations}) {{\n{body}\n"
        names = ", ".join(each.name for each in self.parameters)
        lines = "".join(f"    {line}\n" for line in _walk(extents, config, f"{point}(@, {names});"))
        bounds = _launch_bounds(block[0] * block[1], config["resident_threads"])
        entry = f"__global__ void\n{bounds}{self.name}({self.declarations}) {{\n{lines}}}\n"
        return replace(self, helpers=helpers, definition=head + entry, block=block)

    def _streaming(self, body: str, load: str) -> str:
        """Tell the caches of the fields of which a point reads just its own value."""
        mentions = Counter(re.findall(r"\w+", body))
        for each in self.parameters:
            once = mentions[each.name] == 1
            if once and each.pointer and each.const and each.type in ("float", "double"):
                access = rf"= ({each.name}\[(?=.*_horizontal)(?=.*_vertical).*\]);"
                body = re.sub(access, rf"= {load}(&\1);", body)
        return body


def tiles(axes: int, config: Mapping[str, int]) -> list[int]:
    """The points that a block of a variant takes along each axis. The last axis is the level."""
    sizes = [config["block_size_x"], config["block_size_y"], 1][:axes]
    return [*sizes[:-1], sizes[-1] * config["levels_per_thread"]]


def block_counts(extents: Sequence[str], config: Mapping[str, int]) -> list[str]:
    pairs = zip(extents, tiles(len(extents), config), strict=True)
    return [f"unsigned(({extent} + {tile - 1}) / {tile})" for extent, tile in pairs]


def _walk(extents: Sequence[str], config: Mapping[str, int], call: str) -> Iterator[str]:
    """The statements that take a thread to each of its points. ``@`` in ``call`` stands for one."""
    axes, levels, counts = (
        "xyz"[: len(extents)],
        config["levels_per_thread"],
        block_counts(extents, config),
    )
    order = [*range(len(axes))]
    order = order[-1:] + order[:-1] if config["levels_first"] else order
    yield "unsigned block_ = blockIdx.x;"
    for n in order:
        place = "block_" if n == order[-1] else f"block_ % {counts[n]}"
        threads = (config["block_size_x"], config["block_size_y"], 1)[n]
        run = levels if axes[n] == axes[-1] else 1
        yield f"const int {axes[n]}_ = ({place} * {threads} + threadIdx.{axes[n]}) * {run};"
        yield f"if ({axes[n]}_ >= {extents[n]}) return;"
        yield f"block_ /= {counts[n]};"
    last, extent = f"{axes[-1]}_", extents[-1]
    call = call.replace(
        "@", ", ".join([*(f"{a}_" for a in axes[:-1]), f"{last} + l_", "0", "0"][:3])
    )
    unroll = f"#pragma unroll {min(levels, config['unroll_levels'] or 1)}"
    if literal(extent) is None:
        # A compiler may round a second loop otherwise, and the captured range might never enter it.
        yield unroll
        yield f"for (int l_ = 0; l_ < {levels}; ++l_) if ({last} + l_ < {extent}) {call}"
        return
    yield f"if ({extent} % {levels} == 0 || {last} + {levels} <= {extent}) {{"
    yield unroll
    yield f"    for (int l_ = 0; l_ < {levels}; ++l_) {call}"
    yield "} else {"
    yield "#pragma unroll 1"
    yield f"    for (int l_ = 0; {last} + l_ < {extent}; ++l_) {call}"
    yield "}"


def literal(extent: str) -> int | None:
    """An extent that was compiled in; None for one that is known only at run time."""
    if not (found := _LITERAL.fullmatch(extent.replace(" ", ""))):
        return None
    return int(found["last"] or found["late"]) + 1 - int(found["start"] or 0)


def _launch_bounds(threads: int, resident: int) -> str:
    """HIP's second argument counts waves of 64 on each of four SIMDs, and CUDA's blocks."""
    if not resident:
        return f"__launch_bounds__({threads})\n"
    return (
        f"#if defined(__HIP__) || defined(__HIPCC_RTC__)\n"
        f"__launch_bounds__({threads}, {resident // 256})\n"
        f"#else\n__launch_bounds__({threads}, {resident // threads})\n#endif\n"
    )


def kernels_in(source: str) -> Iterator[tuple[Kernel, re.Match[str]]]:
    """Each kernel of a generated file, with its launch."""
    functions = {found[1]: found[0] for found in _HELPER.finditer(source)}
    for launch in LAUNCH.finditer(source):
        pattern = rf"^__global__ [^\n]*\b{launch[2]}\(.*?^}}\n"
        definition = re.search(pattern, source, re.M | re.S)
        if definition and re.fullmatch(r"\d+, \d+, \d+", launch[4]):
            text, helpers = definition[0], list[str]()
            for name in reversed(functions):  # Each is defined ahead of its callers.
                if f"{name}(" in text:
                    helpers.insert(0, functions[name])
                    text += functions[name]
            block = tuple(map(int, launch[4].split(",")))
            yield Kernel(launch[2], tuple(helpers), definition[0], block), launch


def with_variant(
    source: str, kernel: Kernel, launch: re.Match[str], config: Mapping[str, int]
) -> str:
    """A generated file with a variant in the place of this kernel."""
    new, grid = kernel.variant(config), " * ".join(block_counts(kernel.point[1], config))
    for old, text in zip(
        (*kernel.helpers, kernel.definition), (*new.helpers, new.definition), strict=True
    ):
        source = source.replace(old, text)
    shape = f"dim3({grid}, 1, 1), dim3{new.block}"
    return source.replace(launch[0], f"{launch[1]}LaunchKernel((void*){kernel.name}, {shape}, ")
