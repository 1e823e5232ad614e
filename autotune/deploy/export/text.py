"""Escaping users' text as identifiers, literals and comments in C and Fortran."""

import re
import shlex
from collections.abc import Iterable

from autotune.errors import AutotuneError

# The keywords of C and C++, and names that compilers or common headers define as macros.
_RESERVED = """
    alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char char8_t
    char16_t char32_t class co_await co_return co_yield compl complex concept const const_cast
    consteval constexpr constinit continue decltype default delete do double dynamic_cast else enum
    eof errno explicit export extern false float for friend goto if inline int linux long mutable
    namespace new noexcept not not_eq null nullptr operator or or_eq private protected public
    register reinterpret_cast requires restrict return short signed sizeof static static_assert
    static_cast stderr stdin stdout struct switch template this thread_local throw true try typedef
    typeid typename typeof union unix unsigned using virtual void volatile wchar_t while xor xor_eq
"""
_KEYWORDS = frozenset(_RESERVED.split())
# Fortran allows 63, and suffixes need room.
_NAME_LENGTH = 40
_FORTRAN_BYTES = 1000
_FORTRAN_WIDTH = 60


def identifiers(names: Iterable[str]) -> dict[str, str]:
    """A name for each that C, C++ and Fortran all take, and that differ in more than case."""
    chosen: dict[str, str] = {}
    taken = set(_KEYWORDS)
    for name in dict.fromkeys(names):
        word = re.sub(r"[\W_]+", "_", name, flags=re.ASCII)[:_NAME_LENGTH].strip("_")
        word = stem = word if word[:1].isalpha() else f"x{word}"
        number = 1
        while word.lower() in taken:
            word = f"{stem}_{(number := number + 1)}"
        taken.add(word.lower())
        chosen[name] = word
    return chosen


def comment(text: object, width: int = 120) -> str:
    """Text as one line that cannot end a comment, continue it, or make it a directive."""
    return re.sub(r"[^\w .,:;=+()%-]", "_", str(text), flags=re.ASCII)[:width]


def c_string(text: str | None) -> str:
    """A C string literal. Escapes are octal, which end after three digits; no trigraph can form."""
    escaped = re.sub(rb"[^\w .,:;=+()<>-]", lambda m: b"\\%03o" % m[0][0], _bytes(text))
    return f'"{escaped.decode()}"'


def fortran_string(text: str | None) -> str:
    """A Fortran string expression, over several lines if long, with no literal backslash."""
    data = _bytes(text)
    if len(data) > _FORTRAN_BYTES:
        raise AutotuneError(f"The text {text!r:.40}... is too long for a Fortran statement.")
    lines = [""]
    for plain, other in re.findall(rb"([\w .,:;=+()<>-]{1,40})|(.)", data, re.DOTALL):
        piece = f'"{plain.decode()}"' if plain else f"char({other[0]})"
        if len(lines[-1]) + len(piece) > _FORTRAN_WIDTH:
            lines.append("")
        lines[-1] += f"//{piece}" if lines[-1] else piece
    return "// &\n      ".join(lines) or '""'


def make_word(text: str) -> str:
    """One argument of a command in a makefile."""
    return shlex.quote(text).replace("$", "$$")


def cmake_word(text: str) -> str:
    """One compile option in CMake, which would split a list or expand what it finds."""
    escaped = re.sub(r'[\\";]', r"\\\g<0>", text)
    return f'"{escaped.replace("$", "$<1:$>")}"'


def byte_length(text: str | None) -> int:
    return len(_bytes(text))


def _bytes(text: str | None) -> bytes:
    return (text or "").encode(errors="replace")
