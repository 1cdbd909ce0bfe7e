"""Read a CSV table as people save one: with any usual delimiter, and with titles above its header."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from PhaseFlowCore.errors import InputError

SAVE_AS_CSV = 'save it from a spreadsheet as "CSV UTF-8"'
_MAX_BYTES = 50_000_000


class Table(NamedTuple):
    """A table's cells, without the spaces around them."""

    header: list[str]
    rows: list[tuple[int, list[str]]]
    """Each with its line number."""


def plain_heading(heading: str) -> str:
    """Return a heading in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", heading).lower().replace("%", "percent"))


def plain_cell(text: str) -> str:
    """Return a cell in ordinary letters and digits. A whole number loses the .0 that pandas and spreadsheets add."""
    return re.sub(r"^(\d+)[.,]0*$", r"\1", unicodedata.normalize("NFKC", text))


def read_records(path: Path, columns: Iterable[str], errors: str = "strict") -> list[tuple[int, dict[str, str]]] | None:
    """Return each row's line number and its cells by `plain_heading`, or None unless the table has these columns."""
    wanted = set(map(plain_heading, columns))
    if (table := read_table(path, lambda cells: wanted <= set(map(plain_heading, cells)), errors)) is None:
        return None
    headings = list(map(plain_heading, table.header))
    return [(line, dict(zip(headings, map(plain_cell, row), strict=False))) for line, row in table.rows if any(row)]


def read_table(path: Path, is_header: Callable[[list[str]], bool], errors: str = "strict") -> Table | None:
    """Read from the first line whose cells are a header, if any. An InputError gives the cause, but not the file."""
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise InputError(f"it is past the limit of {_MAX_BYTES // 10**6} MB for a table; split it.")
        lines = io.StringIO(path.read_text(encoding="utf-8-sig", errors=errors)).readlines()
        for start, line in enumerate(lines):
            for delimiter in ",;\t|":
                if is_header(line.split(delimiter)):
                    # A header of one column says nothing about the delimiter, and its paths may hold commas.
                    header, *body = _rows(lines, start, delimiter if delimiter in line else "\t")
                    return Table(header[1], body)
    except OSError as error:
        raise InputError(f"{str(error.strerror).lower()}; check the path.") from error
    except (UnicodeDecodeError, csv.Error) as error:
        cause = "it is not UTF-8 text" if isinstance(error, UnicodeDecodeError) else f"it is not a table ({error})"
        raise InputError(f"{cause}; {SAVE_AS_CSV}.") from error
    return None


def _rows(lines: list[str], start: int, delimiter: str) -> list[tuple[int, list[str]]]:
    # The added empty line comes back as an empty row, unless an open quote has swallowed the rest of the file.
    reader = csv.reader([*lines[start:], "\n"], delimiter=delimiter, skipinitialspace=True)
    rows, line = [], start + 1
    for row in reader:
        rows.append((line, [cell.strip() for cell in row]))
        line = start + reader.line_num + 1
    if rows[-1][1]:
        raise InputError(f"a quote on line {rows[-1][0]} is never closed; close it.")
    return rows
