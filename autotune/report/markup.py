"""Tables as text, CSV, Markdown or LaTeX, and pages as HTML. Every name from a file stays text."""

import re
from collections.abc import Callable, Mapping
from importlib.resources import files

from autotune.report.plain_text import aligned
from autotune.report.tables import EMPTY, Table, TableCell
from autotune.results.convert import csv_text
from autotune.results.naming import printable

_LATEX = str.maketrans(
    {
        **{mark: "\\" + mark for mark in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row these would be read as options of the line break before it.
        "[": "{[}",
        "*": "{*}",
        "µ": r"\textmu{}",
        "×": r"\texttimes{}",
        "–": "--",
        "±": r"\textpm{}",
    }
)
# An underscore within a word is not emphasis, and parameters are full of them.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def asset(package: str, name: str) -> str:
    return (files(package) / "assets" / name).read_text("utf-8")


def html(template: str, filters: Mapping[str, Callable[..., object]], **values: object) -> str:
    """Fill in a Jinja template, which also gets ``style``, the style sheet of all our pages."""
    import jinja2  # Commands that print a table need not wait for it.

    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters.update(filters)
    style = asset("autotune.report", "page.css")
    return environment.from_string(template).render(style=style, **values)


def numeric_columns(table: Table) -> list[bool]:
    return [
        any(row[column].number is not None for row in table.rows)
        for column in range(len(table.header))
    ]


def markdown_text(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", text)


def markdown(table: Table) -> str:
    def line(texts: list[str]) -> str:
        return "| " + " | ".join(map(markdown_text, texts)) + " |"

    rule = "|" + "".join(" ---: |" if right else " --- |" for right in numeric_columns(table))
    rows = (line([cell.text for cell in row]) for row in table.rows)
    return "\n".join([line(list(table.header)), rule, *rows]) + "\n"


def latex(table: Table) -> str:
    """A plain tabular, which needs no package."""

    def line(texts: list[str]) -> str:
        return " & ".join(text.translate(_LATEX) for text in texts) + r" \\"

    columns = "".join("r" if right else "l" for right in numeric_columns(table))
    rows = (line([cell.text for cell in row]) for row in table.rows)
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", line(list(table.header)), r"\hline"]
    return "\n".join([*lines, *rows, r"\hline", r"\end{tabular}"]) + "\n"


def value_of(cell: TableCell) -> float | str | None:
    """A cell for a program: its unrounded number, its text, or None."""
    return None if cell is EMPTY else cell.text if cell.number is None else cell.number


def csv(table: Table) -> str:
    return csv_text(table.header, ([*map(value_of, row)] for row in table.rows))


def plain(table: Table) -> str:
    return aligned(table.header, ([cell.text for cell in row] for row in table.rows))


FORMATS = {"table": plain, "csv": csv, "markdown": markdown, "latex": latex}
