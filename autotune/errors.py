"""The one exception that users are expected to meet."""

from collections.abc import Iterable
from difflib import get_close_matches


class AutotuneError(Exception):
    """Bad input or an unusable machine: a cause and, where there is one, a remedy."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(cause, remedy)
        self.cause = cause
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.cause}\n{self.remedy}" if self.remedy else self.cause


class KernelFailed(AutotuneError, RuntimeError):
    """No configuration of a Kernel Tuner script works. Scripts expect a RuntimeError for that."""


def unknown(what: str, name: object, known: Iterable[str]) -> AutotuneError:
    """The error for a name that is not among the known ones, with the nearest as a hint."""
    names = list(known)
    near = get_close_matches(str(name), names, n=1)
    hint = f"Did you mean {near[0]!r}? " if near else ""
    choices = f"Choose from: {', '.join(names)}." if names else "There are none to choose from."
    return AutotuneError(f"Unknown {what} {name!r}.", hint + choices)
