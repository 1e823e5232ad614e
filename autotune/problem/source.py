"""Kernel source as a compiler gets it: a snapshot of the text and of every header it includes.

Compilers are given no search path of the user's, so what is compiled is exactly what is hashed,
even if a file is edited during a sweep.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from autotune.errors import AutotuneError
from autotune.files.text import decode
from autotune.paths import bundled
from autotune.problem.compiler_options import CompilerOptions
from autotune.problem.config import Value

MAX_SOURCE_BYTES = 16 * 2**20

_INCLUDE = re.compile(r'^([ \t]*#[ \t]*include[ \t]*)(?:"([^"\n]+)"|<([^>\n]+)>)', re.MULTILINE)
_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|(//[^\n]*|/\*.*?\*/)', re.DOTALL)
_WORD = re.compile(r"\w+|##")
_BREAKS_A_DEFINE = re.compile(r"[\x00-\x1f]|/[/*]|\\\s*$")
_NO_OPTIONS = CompilerOptions()


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


@dataclass(frozen=True)
class CompileUnit:
    """One compilation. Equal units share one binary.

    ``variables`` name the ``__constant__`` and ``__device__`` variables that the host fills.
    """

    text: str
    headers: tuple[tuple[str, str], ...]
    kernels: tuple[str, ...]
    flags: tuple[str, ...]
    digest: str
    options: CompilerOptions = _NO_OPTIONS
    variables: tuple[str, ...] = ()


@dataclass(frozen=True)
class Source:
    """A kernel's text, with its includes renamed to those of ``headers``."""

    text: str
    headers: tuple[tuple[str, str], ...]

    @cached_property
    def digest(self) -> str:
        return digest(self.text, self.headers)

    @cached_property
    def _words(self) -> frozenset[str]:
        texts = [self.text, *(text for name, text in self.headers if name != self._portable)]
        code = (_COMMENT.sub(lambda match: " " if match[1] else match[0], text) for text in texts)
        return frozenset(word for text in code for word in _WORD.findall(text))

    @cached_property
    def _portable(self) -> str | None:
        return next((name for name, _ in self.headers if name.endswith("-portable.cuh")), None)

    def mentions(self, name: str) -> bool:
        """Whether a macro could matter. Token pasting can form any name, so then all could."""
        return name in self._words or "##" in self._words

    def unit(
        self,
        defines: Mapping[str, Value],
        kernels: Sequence[str],
        flags: Sequence[str] = (),
        options: CompilerOptions = _NO_OPTIONS,
        variables: Sequence[str] = (),
    ) -> CompileUnit:
        # Included ahead of the macros, portable.cuh is safe from a parameter called `width`.
        lines = [f'#include "{self._portable}"\n'] if self._portable else []
        lines += [_define(name, value) for name, value in defines.items()]
        head, names = "".join(lines), tuple(dict.fromkeys(kernels))
        identity = digest(self.digest, head, names, flags)
        if chosen := {name: value for name, value in vars(options).items() if value}:
            identity = digest(identity, chosen)
        if filled := tuple(variables):
            identity = digest(identity, filled)
        text = head + self.text
        return CompileUnit(text, self.headers, names, tuple(flags), identity, options, filled)


def read_source(file: Path, include_dirs: Sequence[Path] = ()) -> Source:
    return snapshot(read_text(file), file.name, file.parent, include_dirs)


def snapshot(
    text: str,
    name: str,
    folder: Path,
    include_dirs: Sequence[Path] = (),
    already_read: dict[Path, str] | None = None,
) -> Source:
    """Follow includes through ``folder``, ``include_dirs`` and the shipped kernels, in that order.

    One that is not found is left to the compiler, which knows its own headers. Snapshots that
    share ``already_read`` see the same text of each header.
    """
    texts = {} if already_read is None else already_read
    names: dict[Path, str] = {}
    headers: list[tuple[str, str]] = []

    def gathered(text: str, name: str, folder: Path) -> str:
        def renamed(include: re.Match[str]) -> str:
            folders = [folder] * bool(include[2]) + [*include_dirs, bundled("kernels")]
            candidates = (place / (include[2] or include[3]) for place in folders)
            file = next((path.resolve() for path in candidates if path.is_file()), None)
            if file is None:
                return include[0]
            if file not in names:
                names[file] = f"{len(names)}-{_plain(file.name)}"
                if file not in texts:
                    texts[file] = read_text(file)
                headers.append((names[file], gathered(texts[file], file.name, file.parent)))
            return f'{include[1]}"{names[file]}"'

        return f'#line 1 "{_plain(name)}"\n{_INCLUDE.sub(renamed, text)}\n'

    return Source(gathered(text, name, folder), tuple(headers))


def _plain(name: str) -> str:
    return re.sub(r"[^\w.+-]", "_", name, flags=re.ASCII)


def read_text(file: Path) -> str:
    """The text of a file, whatever its byte-order mark and line ends."""
    try:
        if file.stat().st_size > MAX_SOURCE_BYTES:
            raise AutotuneError(f"{file} is larger than {MAX_SOURCE_BYTES >> 20} MiB.")
        data = file.read_bytes()
    except OSError as error:
        raise AutotuneError(f"Cannot read {file}: {error.strerror}.") from None
    text = decode(data, file)
    if "\0" in text:
        raise AutotuneError(f"{file} is not a text file.")
    return re.sub(r"\r\n?", "\n", text)


def _define(name: str, value: Value) -> str:
    if not (isinstance(name, str) and name.isidentifier() and name.isascii()):
        raise AutotuneError(f"{name!r} cannot be the name of a macro.")
    text = str(int(value) if isinstance(value, bool) else value)
    if _BREAKS_A_DEFINE.search(text):
        raise AutotuneError(
            f"The value {text!r} of {name} would reach beyond its #define.",
            "Leave out line breaks, comments and a final backslash.",
        )
    return f"#define {name} {text}\n"
