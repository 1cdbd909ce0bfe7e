"""A table of figures, as HTML, Markdown or plain text."""

import re
from dataclasses import dataclass
from html import escape
from typing import NamedTuple


class Cell(NamedTuple):
    text: str
    detail: str = ""
    """An interval or a p value, shown smaller."""
    strong: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    header: list[str]
    rows: list[list[Cell]]

    def html(self, *, sortable: bool = False) -> str:
        def content(cell: Cell) -> str:
            text = f"<b>{escape(cell.text)}</b>" if cell.strong else escape(cell.text)
            return f"{text}<small>{escape(cell.detail)}</small>" if cell.detail else text

        heading = "<th><button>{}</button></th>" if sortable else "<th>{}</th>"
        head = "".join(heading.format(escape(title)) for title in self.header)
        body = "".join(f"<tr>{''.join(f'<td>{content(cell)}</td>' for cell in row)}</tr>" for row in self.rows)
        table = f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
        return f'<h2>{escape(self.title)}</h2><p>{escape(self.note)}</p><div class="wide">{table}</div>'

    def markdown(self) -> str:
        def content(cell: Cell) -> str:
            text = f"**{literal(cell.text)}**" if cell.strong else literal(cell.text)
            return f"{text} ({literal(cell.detail)})" if cell.detail else text

        rows = [self.header, ["---"] * len(self.header), *(list(map(content, row)) for row in self.rows)]
        lines = (f"| {' | '.join(row)} |" for row in rows)
        return "\n".join([f"## {self.title}", "", literal(self.note), "", *lines, ""])

    def text(self) -> str:
        """Without the details, to fit a terminal."""
        rows = [self.header, *([cell.text for cell in row] for row in self.rows)]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows)


def literal(text: str) -> str:
    """As Markdown that shows it unchanged."""
    return re.sub(r"([\\`*|<\[])", r"\\\1", " ".join(text.split()))
