"""A table as Markdown or LaTeX, in which every name from a file stays text."""

import re

from autotune.report.tables import Table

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
    }
)
# An underscore within a word is not emphasis, and parameters are full of them.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$!]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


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
