"""A file of assignments, and the index space of each field in it."""

import ast
import math
import re
import warnings
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

from _fusion.formula import (
    Boundary,
    Formula,
    Neighbour,
    Operation,
    Variable,
    names_in,
    number,
    substituted,
    terms,
    variables_in,
)
from autotune import AutotuneError
from autotune.files.text import decode

MOST_BYTES = 256 * 1024
MOST_CHARACTERS = 4000
MOST_ASSIGNMENTS = 256
MOST_FIELDS = 500  # of one kernel: the pointers that fit its 4 KiB of parameters
MOST_INLINED = 64  # terms; without a limit, each line could double a constant's formula

# The spaces that can be written, each with those that it may read with no index.
READABLE = {
    "full": ("full", "surface", "profile", "scalar"),
    "half": ("half", "surface", "half_profile", "scalar"),
    "surface": ("surface", "scalar"),
}
SPACES = ("full", "half", "surface", "profile", "half_profile", "scalar")
PROFILES = ("profile", "half_profile")
# The spaces that have levels, each with how many more than the full levels.
EXTRA_LEVELS = {"full": 0, "half": 1, "profile": 0, "half_profile": 1}
_TAKEN = re.compile(r"stream|(scratch_)?pitch|(horizontal|vertical)_(start|end)")
_DECLARATION = re.compile(r"([\w\s,]+):\s*(\w+)( mask)?\s*(?:\((.*)\))?")


@dataclass(frozen=True)
class Field:
    """Test values are drawn from ``low`` to ``high``."""

    space: str = "full"
    low: float = 0.5
    high: float = 1.5
    mask: bool = False


@dataclass(frozen=True, eq=False)
class Assignment:
    line: int
    target: str
    formula: Formula
    space: str

    @cached_property
    def reads(self) -> list[str]:
        return names_in(self.formula)

    @cached_property
    def variables(self) -> list[Variable]:
        return variables_in(self.formula)

    @cached_property
    def neighbours(self) -> list[Neighbour]:
        return [each for each in self.variables if isinstance(each, Neighbour)]

    @cached_property
    def touches(self) -> frozenset[str]:
        return frozenset([self.target, *self.reads])

    @cached_property
    def room(self) -> frozenset[Variable]:
        """What counts against a kernel's limit on fields."""
        return self.touches | frozenset(self.neighbours)

    def reads_neighbour_of(self, name: str) -> bool:
        return any(each.name == name for each in self.neighbours)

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

    @cached_property
    def arguments(self) -> list[str]:
        """The fields that a caller gives or gets."""
        return list(dict.fromkeys(self.inputs + self.outputs))

    @cached_property
    def has_infinity(self) -> bool:
        return any(math.inf in terms(a.formula) for a in self.assignments)

    @cached_property
    def indexed(self) -> frozenset[str]:
        """The fields that are read on a neighbouring level."""
        return frozenset(each.name for a in self.assignments for each in a.neighbours)

    @cached_property
    def needs_all_levels(self) -> tuple[Assignment, Neighbour] | None:
        """The first read that would leave a vertical range, of a field computed only within it."""
        for a in self.assignments:
            for each in a.neighbours:
                adjacent = (a.space, self.fields[each.name].space) == ("full", "half")
                if each.name not in self.inputs and not (adjacent and each.offset >= 0):
                    return a, each
        return None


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


def _declare(
    program: Program, names: str, space: str, mask: str | None, values: str | None
) -> None:
    if space == "mask" and not mask:
        space, mask = "full", space
    if space not in SPACES:
        raise AutotuneError(f"Unknown index space {space!r}.", f"Choose from: {', '.join(SPACES)}.")
    if mask and (space == "scalar" or values is not None):
        raise AutotuneError(
            "A mask is an array of truth values, so it is no scalar and has no range.",
            "Write 'land: surface mask'. For a switch, compare a scalar with 0.",
        )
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
        if mask and temporary(name):
            raise AutotuneError(f"The mask {name} is an input, so it cannot be a temporary.")
        program.fields[_checked(name)] = Field(space, ends[0], ends[-1], bool(mask))


def _assign(program: Program, count: int, line: str) -> None:
    if len(program.assignments) == MOST_ASSIGNMENTS:
        raise AutotuneError(f"There are more than {MOST_ASSIGNMENTS} assignments.")
    target, formula = _sides(line)
    _check_conditions(program, formula)
    formula, fields = substituted(formula, program.constants), program.fields
    for name in names_in(formula):
        if name in program.constants:
            raise AutotuneError(f"{name} is a number, which has no levels.", "Drop the index.")
        if temporary(name) and all(earlier.target != name for earlier in program.assignments):
            raise AutotuneError(f"The temporary {name} is read before it is assigned.")
        fields.setdefault(_checked(name), Field())
    program.constants.pop(target, None)
    variables = variables_in(formula)
    spaces = {fields[v].space if isinstance(v, str) else "full" for v in variables} - {"scalar"}
    undeclared = temporary(_checked(target)) and target not in fields
    if undeclared and not spaces and len([*terms(formula)]) <= MOST_INLINED:
        program.constants[target] = formula
        return
    on_half_levels = spaces & {"half", "half_profile"}
    implied = "half" if on_half_levels else "surface" if spaces == {"surface"} else "full"
    space = fields.setdefault(target, Field(implied)).space
    if space not in READABLE or fields[target].mask:
        kind = "mask" if fields[target].mask else space
        raise AutotuneError(f"{target} is a {kind}, which can only be read.")
    for variable in variables:
        _check_read(program, target, variable)
    same_level = {
        Neighbour(n, 0): n for n in names_in(formula) if fields[n].space in READABLE[space]
    }
    assignment = Assignment(count, target, substituted(formula, same_level), space)
    if len(assignment.room) > MOST_FIELDS:
        raise AutotuneError(f"It has more than {MOST_FIELDS} fields.", "Split it up.")
    program.assignments.append(assignment)


def _check_conditions(program: Program, formula: Formula) -> None:
    for term in terms(formula):
        for name in names_in(term) if isinstance(term, Operation) and term.name == "is_set" else ():
            if not program.fields.get(name, Field()).mask:
                raise AutotuneError(
                    f"{name!r} is not a condition.",
                    f"Compare it, or declare it first, as in '{name}: mask'.",
                )


def _check_read(program: Program, target: str, variable: Variable) -> None:
    space = program.fields[target].space
    if isinstance(variable, str):
        if (other := program.fields[variable].space) not in READABLE[space]:
            index = "[k] and [k + 1]" if space == "full" else "[k - 1] and [k]"
            raise AutotuneError(
                f"{target} is on the {space} space and {variable} on the {other} one, "
                "so the assignment is not pointwise.",
                f"A field is full unless it is declared first, as in '{variable}: {space}'."
                + f" The two nearest levels of {variable} are {index}." * (space != "surface"),
            )
        return
    for name in (target, *names_in(variable)):
        if program.fields[name].space not in EXTRA_LEVELS:
            what = "a test of the level" if isinstance(variable, Boundary) else variable
            raise AutotuneError(
                f"{name} is on the {program.fields[name].space} space, which has no levels, "
                f"so {what} has no meaning here."
            )
    if isinstance(variable, Neighbour) and variable.name == target and variable.offset:
        raise AutotuneError(
            f"It reads {variable} while other threads write {target}.",
            f"Assign to a temporary, and that to {target} on the next line.",
        )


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
