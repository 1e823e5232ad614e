"""Telling that two machines run the same code. A version number would not, between releases."""

from pathlib import Path

from autotune.problem.source import digest

_MEASURING = ("compile", "devices", "measure", "problem", "results", "sweep")


def release() -> str:
    package = Path(__file__).parents[2]
    files = sorted(file for name in _MEASURING for file in (package / name).rglob("*.py"))
    return digest([file.read_text("utf-8") for file in files])
