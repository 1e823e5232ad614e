"""The table of a model's step, for the terminal and the report. Several GPUs stand side by side."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from autotune.report.number_format import duration
from autotune.results.bounds import IMPLAUSIBLE_SHARE
from autotune.results.naming import printable
from autotune.results.step import KernelTime, Step

_LONGEST_NAME = 80


def conclusions(steps: Sequence[Step]) -> list[str]:
    """A sentence for each GPU, under the letter that its columns have."""
    return [_letter(steps, n) + _conclusion(step) for n, step in enumerate(steps)]


def _conclusion(step: Step) -> str:
    count = len(step.kernels)
    which = f"{count - step.untimed} of its {count} kernels were timed there, and those alone"
    text = f"{printable(step.label)}: {which if step.untimed else 'the kernels'}"
    text += f" take {duration(step.total_ms)}"
    if step.saved_ms:
        text += f", and {duration(step.total_ms - step.saved_ms)} tuned: a gain of {step.gain:.3f}×"
    return f"{text}."


def step_table(steps: Sequence[Step]) -> tuple[list[str], list[list[str]]]:
    """The header and the rows: programs by their time, each followed by its kernels."""
    columns = ("calls", "time", "noise", "of step", "of floor", "saved", "remark")
    header = ["kernel", *(_letter(steps, n) + name for n in range(len(steps)) for name in columns)]
    rows = []
    for title, groups in _groups(steps):
        cells = (
            cell
            for step, some in zip(steps, groups, strict=True)
            for cell in _cells(step, some, title)
        )
        rows.append([_shortened(printable(title)), *cells])
    used = [n for n in range(len(header)) if any(row[n] for row in rows)]
    return [header[n] for n in used], [[row[n] for n in used] for row in rows]


def _letter(steps: Sequence[Step], n: int) -> str:
    return f"[{n + 1}] " if len(steps) > 1 else ""


def _shortened(name: str) -> str:
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[1 - half :]}"


def _common_name(name: str) -> str:
    """Without what profilers spell differently: the result, the parameters, casts and blanks."""
    name = re.sub(r"^void |\.kd$| \[clone .*|\(anonymous namespace\)::|<unnamed>::", "", name)
    name = name.replace("(bool)0", "false").replace("(bool)1", "true")
    name = re.sub(r"\([\w: ]+\)(?=-?\d)|(?<=\d)[ul]+(?=[,>])| (?=[>*&])", "", name)
    name = re.sub(r"\bconst ((?:unsigned |long )*[\w:]+)(?=[*&])", r"\1 const", name)
    return re.sub(r"\((?:[^()]|\([^()]*\))*\)$", "", name)


def _groups(steps: Sequence[Step]) -> Iterator[tuple[str, list[list[KernelTime]]]]:
    """Each row's title, with its kernels in each step. A profiler's kernels have no program."""
    programs: dict[str, dict[tuple[str, str], list[list[KernelTime]]]] = {}
    for n, step in enumerate(steps):
        for kernel in step.kernels:
            own = programs.setdefault(kernel.program, {})
            name = _common_name(kernel.kernel) if steps[1:] else kernel.kernel
            own.setdefault((name, kernel.problem), [[] for _ in steps])[n].append(kernel)

    def by_time(row: tuple[object, list[list[KernelTime]]]) -> list[float]:
        return [-sum(kernel.total_ms for kernel in some) for some in row[1]]

    sums = {
        program: [[k for k in step.kernels if k.program == program] for step in steps]
        for program in programs
    }
    for program, whole in sorted(sums.items(), key=by_time):
        if program:
            yield program, whole
        names = Counter(name for name, _ in programs[program])
        for (name, problem), groups in sorted(programs[program].items(), key=by_time):
            yield "  " * bool(program) + name + f" ({problem})" * (names[name] > 1), groups


def _cells(step: Step, kernels: Sequence[KernelTime], title: str) -> list[str]:
    """The share of the floor is that of the tuned kernels, among those whose floor is known."""
    if not kernels:
        return [""] * 7
    if title == kernels[0].program:
        calls, remark = max(k.program_calls or k.calls for k in kernels), ""
    else:
        calls, remark = sum(k.calls for k in kernels), printable(kernels[0].remark)
    total_ms, saved_ms = sum(k.total_ms for k in kernels), sum(k.saved_ms for k in kernels)
    if not total_ms:
        return [f"{calls:,}", *[""] * 5, remark]
    noises = [kernel.noise for kernel in kernels if kernel.noise is not None]
    bounded = [kernel for kernel in kernels if kernel.floor_ms]
    floor_ms = sum(kernel.calls * (kernel.floor_ms or 0) for kernel in bounded)
    share = floor_ms and floor_ms / sum(kernel.total_ms - kernel.saved_ms for kernel in bounded)
    return [
        f"{calls:,}",
        duration(total_ms),
        f"±{max(noises):.1%}" if noises else "",
        f"{total_ms / step.total_ms:.1%}",
        f"{share:.0%}" if 0 < share <= IMPLAUSIBLE_SHARE else "",
        duration(saved_ms) if saved_ms else "",
        remark,
    ]
