"""What the shapes of a call's arrays, of any rank, say of its size and strides."""

import math

from _fusion.program import EXTRA_LEVELS, PROFILES, READABLE, Program
from _fusion.storage import pitch_name, stride_name
from autotune import AutotuneError, Call, Form, Signature, icon

_AXES = {
    "column": "([blocks, ...,] levels, columns)",
    "level": "([elements, ...,] columns, levels)",
}


def signature(program: Program, call: Call) -> Signature:
    spaces = {name: program.fields[name].space for name in program.arguments}
    levels, grid, with_levels = _extents(call, spaces)
    level_fastest, columns = call.layout == "level", math.prod(grid)
    # The axes that count blocks or elements, and those within one.
    split = min(1, max(len(grid) - 1, 0)) if level_fastest else len(grid) - 1
    outer, inner = grid[:split], grid[split:]
    nproma = math.prod(inner) if math.prod(outer) > 1 else 0

    def form(name: str) -> Form:
        space = spaces[name]
        rows, pitch = levels + EXTRA_LEVELS.get(space, 0), pitch_name(call.layout, space)
        if space in PROFILES:
            return Form((rows,), (1,))
        blocks = _strides(outer, stride_name(name)) if nproma else (1,) * len(outer)
        if space == "surface" or not with_levels:
            return Form(grid, (*blocks, *_strides(inner, 1)))
        if level_fastest:
            return Form((*grid, rows), (*blocks, *_strides(inner, pitch), 1))
        return Form((*outer, rows, *inner), (*blocks, pitch, 1))

    size = {"columns": columns, "levels": levels, "nproma": nproma}
    return Signature(
        icon.called_size(call, size, horizontal=columns, vertical=max(levels, 0)),
        {name: form(name) for name, space in spaces.items() if space != "scalar"},
        {name: None for name, space in spaces.items() if space == "scalar"},
    )


def _extents(call: Call, spaces: dict[str, str]) -> tuple[int, tuple[int, ...], bool]:
    """The full levels, the shape of the columns, and whether fields have an axis of levels.

    They come from any given field of full or half levels, else from the others.
    """
    given = {space: name for name, space in reversed(spaces.items()) if name in call.shapes}
    if solid := given.get("full") or given.get("half"):
        shape = list(call.shapes[solid])
        if len(shape) == 1 and call.layout == "column" and "half" not in spaces.values():
            return 1, tuple(shape), False
        if len(shape) < (axis := 1 if call.layout == "level" else 2):
            raise AutotuneError(
                f"'{solid}' has the shape {tuple(shape)}, not {_AXES[str(call.layout)]}."
            )
        return shape.pop(-axis) - EXTRA_LEVELS[spaces[solid]], tuple(shape), True
    if not call.shapes.get(given.get("surface", "")):
        name = given.get("surface") or next(n for n in spaces if spaces[n] in READABLE)
        axes = ["levels", "columns"][:: -1 if call.layout == "level" else 1]
        call.shape(name, *(["columns"] if spaces[name] == "surface" else axes))  # It says why not.
    grid = call.shapes[given["surface"]]
    if profile := given.get("profile") or given.get("half_profile"):
        return call.shape(profile, "levels")[0] - EXTRA_LEVELS[spaces[profile]], grid, True
    if {"full", "half"} & set(spaces.values()):
        raise AutotuneError("No array tells the levels.", "Pass the outputs too.")
    return 1, grid, True


def _strides(shape: tuple[int, ...], last: int | str) -> tuple[int | str, ...]:
    """Of axes in C order, given that of the last."""
    counts = [math.prod(shape[axis + 1 :]) for axis in range(len(shape) - 1)]
    earlier = (f"{n} * {last}" if isinstance(last, str) else n * last for n in counts)
    return (*earlier, last) if shape else ()
