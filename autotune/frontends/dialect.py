"""Kernel Tuner's way of writing kernels, which scripts and T1 files share.

That is a grid from a problem size and its divisors, macros for the launch shape, unroll factors in
pragmas, and search paths among the compiler's options.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

BLOCK_NAMES = ("block_size_x", "block_size_y", "block_size_z")
WORD = re.compile(r"\w+", re.ASCII)

_UNROLL = re.compile(r"^([ \t]*#[ \t]*pragma[ \t]+unroll\b)(.*loop_unroll_factor.*)$", re.MULTILINE)
_LONE_COUNT = re.compile(r"[ \t(]*(\d+)[ \t)]*(?=$|/[/*])")
_INCLUDE = re.compile(r"(?:-I|--?include-path|-isystem|-iquote)[= ]?(.*)")
_PRE_INCLUDE = re.compile(r"--?(?:pre-)?include(?:[= ]\s*(.*))?")


def grid_covering(extents: Sequence[int], divisors: Sequence[float]) -> tuple[int, ...]:
    """Blocks along x, y and z. Extents that are left out are 1."""
    return tuple(math.ceil(n / by) for n, by in zip([*extents, 1, 1], divisors, strict=False))


def launch_macros(
    grid: Sequence[int],
    block: Sequence[int],
    names: Sequence[str] = BLOCK_NAMES,
    config: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """The macros that Kernel Tuner gives every kernel."""
    grids = {f"grid_size_{axis}": blocks for axis, blocks in zip("xyz", grid, strict=True)}
    return {**grids, **dict(zip(names, block, strict=True)), **(config or {}), "kernel_tuner": 1}


def unroll_factors(names: Iterable[str]) -> list[str]:
    return [name for name in names if "loop_unroll_factor" in str(name)]


def filled(text: str, values: Mapping[str, Any]) -> str:
    """The text with each value in the place of its name."""
    return WORD.sub(lambda word: spelt(values.get(word[0], word[0])), text)


def spelt(value: Any) -> str:
    """A value as a macro has it."""
    return str(int(value) if isinstance(value, bool | np.bool_) else value)


def unrolled(text: str, factors: Mapping[str, Any], tidy: bool = False) -> str:
    """Write factors into their pragmas, where not every compiler expands macros. 0 drops a pragma.

    Stored digests cover the text, so T1 files (``tidy``) and scripts each keep their spacing.
    """

    def pragma(line: re.Match[str]) -> str:
        count = filled(line[2], factors)
        lone = _LONE_COUNT.match(count)
        if lone and tidy:
            return f"#pragma unroll {lone[1]} " * bool(int(lone[1])) + count[lone.end() :]
        return "" if lone and not int(lone[1]) else line[1] + count

    return _UNROLL.sub(pragma, text)


def read_options(options: Iterable[str]) -> tuple[list[str], list[Path], str]:
    """The flags, the folders to search for headers, and the lines that stand for ``-include``.

    Headers must not stay among the flags, since a cache has to see them change. A value may be the
    entry after its flag.
    """
    flags, folders, prefix = [], [], ""
    rest = filter(None, map(str.strip, options))
    for option in rest:
        if include := _INCLUDE.fullmatch(option):
            folders.append(Path(include[1].strip() or next(rest, "")))
        elif header := _PRE_INCLUDE.fullmatch(option):
            prefix += f'#include "{header[1] or next(rest, "")}"\n'
        else:
            flags.append(option + next(rest, "") if option in ("-D", "-U") else option)
    return flags, folders, prefix and f"{prefix}#line 1\n"
