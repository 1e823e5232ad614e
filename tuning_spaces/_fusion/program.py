"""A file of assignments, and the index space of each field in it."""

import ast
import math
import re
import warnings
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from _fusion.formula import Formula, names_in, number, size_of, substituted
from autotune import AutotuneError
from autotune.files.text import decode

MOST_BYTES = 256 * 1024
MOST_CHARACTERS = 4000
MOST_ASSIGNMENTS = 256
MOST_FIELDS = 500  # of one kernel: the pointers that fit its 4 KiB of parameters
MOST_INLINED = 64  # terms; without a limit, each line could double a constant's formula

# The spaces that can be written, each with those that it may read.
READABLE = {
    "full": ("full", "surface", "profile", "scalar"),
    "half": ("half", "surface", "scalar"),
    "surface": ("surface", "scalar"),
}
SPACES = ("full", "half", "surface", "profile", "scalar")
_TAKEN = re.compile(r"stream|(scratch_)?pitch|(horizontal|vertical)_(start|end)")
_DECLARATION = re.compile(r"([\w\s,]+):\s*(\w+)\s*(?:\((.*)\))?")


@dataclass(frozen=True)
class Field:
    """Test values are drawn from ``low`` to ``high``."""

    space: str = "full"
    low: float = 0.5
    high: float = 1.5


@dataclass(frozen=True, eq=False)
class Assignment:
    line: int
    target: str
    formula: Formula
    space: str

    @cached_property
    def reads(self) -> list[str]:
        return list(dict.fromkeys(names_in(self.formula)))

    @cached_property
    def touches(self) -> frozenset[str]:
        return frozenset([self.target, *self.reads])

    def __str__(self) -> str:
        return f"line {self.line} ({self.target})"


@dataclass(eq=False)
class Program:
    """``constants`` are the temporaries of numbers and scalars alone.

    They suit any space, so their formulas are written out wherever they are read.
    """

    assignments: list[Assignment] = field(default_factory=list)
    fields: dict[str, Field] = field(default_factory=dict)
    constants: dict[str, Formula] = field(default_factory=dict)

    @cached_property
    def inputs(self) -> list[str]:
        return read_first(self.assignments)

    @cached_property
    def outputs(self) -> list[str]:
        return list(dict.fromkeys(a.target for a in self.assignments if not temporary(a.target)))


def temporary(name: str) -> bool:
    return name.startswith("_")


def read_first(assignments: list[Assignment]) -> list[str]:
    """The fields that these read before they write them."""
    first_use: dict[str, str] = {}
    for assignment in assignments:
        for name in assignment.reads:
            first_use.setdefault(name, "read")
        first_use.setdefault(assignment.target, "written")
    return [name for name, use in first_use.items() if use == "read"]


def read_program(file: Path) -> Program:
    try:
        with file.open("rb") as opened:
            data = opened.read(MOST_BYTES + 1)
    except OSError as error:
        raise AutotuneError(f"Cannot read {file}: {error.strerror}.") from None
    if len(data) > MOST_BYTES:
        raise AutotuneError(f"{file} is larger than {MOST_BYTES >> 10} KiB.")
    return _parsed(data, file.name)


@lru_cache(maxsize=32)
def _parsed(data: bytes, source: str) -> Program:
    text = decode(data, source)
    program = Program()
    for count, whole in enumerate(re.split(r"\r\n?|\n", text), start=1):
        line = " ".join(whole.partition("#")[0].split()).rstrip("; ")
        try:
            if len(line) > MOST_CHARACTERS:
                raise AutotuneError(f"It is longer than {MOST_CHARACTERS:,} characters.")
            if declaration := _DECLARATION.fullmatch(line):
                _declare(program, *declaration.groups())
            elif line:
                _assign(program, count, line)
        except AutotuneError as error:
            raise AutotuneError(f"{source}, line {count}: {error.cause}", error.remedy) from None
    for place, assignment in enumerate(program.assignments):
        name, later = assignment.target, program.assignments[place + 1 :]
        if temporary(name) and name not in read_first(later):
            raise AutotuneError(
                f"{source}, line {assignment.line}: The temporary {name} is never used.",
                "Drop the underscore to make it an output.",
            )
    if not program.assignments:
        raise AutotuneError(f"{source} has no assignments.", "Write one a line, as in c = a * b.")
    return program


def _declare(program: Program, names: str, space: str, values: str | None) -> None:
    if space not in SPACES:
        raise AutotuneError(f"Unknown index space {space!r}.", f"Choose from: {', '.join(SPACES)}.")
    try:
        ends = [float(value) for value in (values or "0.5, 1.5").split(",")]
    except ValueError:
        ends = []
    if not (0 < len(ends) <= 2 and ends[0] <= ends[-1] and math.isfinite(ends[-1] - ends[0])):
        raise AutotuneError(
            f"({values}) is not a range.", f"Write {space}(250, 300), or one value."
        )
    for name in names.replace(",", " ").split():
        if name in program.fields or name in program.constants:
            raise AutotuneError(f"{name} is declared after its first mention.")
        program.fields[_checked(name)] = Field(space, ends[0], ends[-1])


def _assign(program: Program, count: int, line: str) -> None:
    if len(program.assignments) == MOST_ASSIGNMENTS:
        raise AutotuneError(f"There are more than {MOST_ASSIGNMENTS} assignments.")
    target, formula = _sides(line)
    formula = substituted(formula, program.constants)
    program.constants.pop(target, None)
    reads, fields = dict.fromkeys(names_in(formula)), program.fields
    for name in reads:
        if temporary(name) and all(earlier.target != name for earlier in program.assignments):
            raise AutotuneError(f"The temporary {name} is read before it is assigned.")
        fields.setdefault(_checked(name), Field())
    if len({target, *reads}) > MOST_FIELDS:
        raise AutotuneError(f"It has more than {MOST_FIELDS} fields.", "Split it up.")
    spaces = {fields[name].space for name in reads} - {"scalar"}
    undeclared = temporary(_checked(target)) and target not in fields
    if undeclared and not spaces and size_of(formula) <= MOST_INLINED:
        program.constants[target] = formula
        return
    implied = "half" if "half" in spaces else "surface" if spaces == {"surface"} else "full"
    space = fields.setdefault(target, Field(implied)).space
    if space not in READABLE:
        raise AutotuneError(f"{target} is a {space}, which can only be read.")
    for name in reads:
        if fields[name].space not in READABLE[space]:
            raise AutotuneError(
                f"{target} is on the {space} space and {name} on the {fields[name].space} one, "
                "so the assignment is not pointwise.",
                f"A field is full unless it is declared first, as in '{name}: {space}'.",
            )
    program.assignments.append(Assignment(count, target, formula, space))


def _sides(line: str) -> tuple[str, Formula]:
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(line).body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise AutotuneError(f"It is not an assignment: {getattr(error, 'msg', error)}.") from None
    match statements:
        case [ast.Assign(targets=[ast.Name(id=name)], value=value)]:
            return name, number(value)
        case [ast.AugAssign(target=ast.Name(id=name), op=op, value=value)]:
            return name, number(ast.BinOp(ast.Name(name), op, value))
    raise AutotuneError(
        "It is not one assignment to a whole field.", "Write c = a * b, or declare as in 'w: half'."
    )


def _checked(name: str) -> str:
    if not (name.isidentifier() and name.isascii()):
        raise AutotuneError(f"{name!r} cannot name a field.", "Use ASCII letters, digits and _.")
    if _TAKEN.fullmatch(name):
        raise AutotuneError(f"The field {name} needs another name: that one is taken.")
    return name
