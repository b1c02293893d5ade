"""Tables as CSV, Markdown and LaTeX, in which text stays text."""

import re

import pandas as pd

_LATEX = {c: "\\" + c for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # at the start of a row, these two would be read as options of the \\ before them
    "*": "{*}",
}


def to_csv(table: pd.DataFrame) -> str:
    """Return `table` as CSV. Text that a spreadsheet would take for a formula gets a leading apostrophe."""

    def escape_formula(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and re.match(r"\s*[=+\-@]", cell) else cell

    return table.map(escape_formula).rename(columns=escape_formula).to_csv(index=False)


def escape_markdown(text: object) -> str:
    """Return `text` with the punctuation that Markdown, HTML or MathJax would interpret escaped.

    Brackets stay, as in an interval; what would make them a link is escaped.
    """
    return re.sub(r"[\\`*_<>&|$~#]|(?<=\])[(\[:]", r"\\\g<0>", " ".join(str(text).split()))


def to_markdown(table: pd.DataFrame) -> str:
    """Return `table` as Markdown."""
    return (
        table.map(escape_markdown).rename(columns=escape_markdown).to_markdown(index=False, disable_numparse=True)
        + "\n"
    )


def to_latex(table: pd.DataFrame) -> str:
    """Return `table` as a LaTeX tabular, which needs the booktabs package."""

    def escape_latex(cell: object) -> str:
        return str(cell).translate(str.maketrans(_LATEX))

    return table.map(escape_latex).rename(columns=escape_latex).to_latex(index=False, escape=False)
