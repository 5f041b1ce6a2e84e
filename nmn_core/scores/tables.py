"""Tables as Markdown, CSV or LaTeX. A cell's text stays text in each."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "±": r"$\pm$",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",
    "]": "{]}",
}
_LATEX |= {mark: "\\" + mark for mark in "&%$#_{}"}


class Table(NamedTuple):
    title: str
    columns: list[str]
    rows: list[list[Any]]


def markdown_table(table: Table) -> str:
    def line(cells: Iterable[Any]) -> str:
        return "| " + " | ".join(map(markdown_text, cells)) + " |"

    return "\n".join(
        [
            f"## {markdown_text(table.title)}",
            "",
            line(table.columns),
            line(["---"] * len(table.columns)),
            *map(line, table.rows),
        ]
    )


def markdown_text(cell: Any) -> str:
    return re.sub(r"[\\|*`\[\]]|<(?=[\w/!])(?!\d)|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(str(cell).split()))


def latex_table(table: Table) -> str:
    """It needs the package booktabs."""

    def line(cells: Iterable[Any]) -> str:
        return " & ".join(map(latex_text, cells)) + r" \\"

    alignment = "l" + "r" * (len(table.columns) - 1)
    body = [r"\toprule", line(table.columns), r"\midrule", *map(line, table.rows), r"\bottomrule"]
    tabular = [rf"\begin{{tabular}}{{{alignment}}}", *body, r"\end{tabular}"]
    return "\n".join(
        [r"\begin{table}", r"\centering", rf"\caption{{{latex_text(table.title)}}}", *tabular, r"\end{table}"]
    )


def latex_text(cell: Any) -> str:
    return "".join(_LATEX.get(letter, letter) for letter in " ".join(str(cell).split()))


def csv_table(table: Table) -> str:
    """A spreadsheet would run text that starts as a formula does."""
    text = io.StringIO()
    rows = (
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell for cell in row]
        for row in [table.columns, *table.rows]
    )
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def mean_and_spread(spread: dict[str, Any] | None) -> str:
    """In percent."""
    if spread is None:
        return ""
    return f"{100 * spread['mean']:.1f}" + ("" if spread["std"] is None else f" ± {100 * spread['std']:.1f}")
