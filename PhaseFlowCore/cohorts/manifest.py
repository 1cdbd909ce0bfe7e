"""Read a cohort from a CSV table: one case a row, with a column `input` and any of the settings."""

import csv
import io
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from PhaseFlowCore.cohorts.cases import SETTING_NAMES, Case, parse_settings
from PhaseFlowCore.errors import InputError

_COLUMNS = {name.replace("_", ""): name for name in ("input", "name", *SETTING_NAMES)}
# What R, pandas, databases and people write for "no value".
_BLANKS = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_MAX_BYTES = 50_000_000


def is_manifest(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv") and not path.is_dir()


def read_manifest(path: Path, defaults: Mapping[str, str]) -> list[Case]:
    """`defaults` fill the empty cells. Relative paths start from the manifest's folder."""
    try:
        return _cases(path, *_table(path), defaults)
    except OSError as error:
        raise InputError(f"Cannot use {path}: {str(error.strerror).lower()}; check the path.") from error
    except (UnicodeDecodeError, csv.Error) as error:
        cause = "it is not UTF-8 text" if isinstance(error, UnicodeDecodeError) else f"it is not a table ({error})"
        raise InputError(f'Cannot use {path}: {cause}; save it from a spreadsheet as "CSV UTF-8".') from error
    except InputError as error:
        raise InputError(f"Cannot use {path}: {error}") from error


def _table(path: Path) -> tuple[list[str], list[tuple[int, list[str]]]]:
    """The header, which is the first row with a cell `input`, and each later row with its line number."""
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"it is past the limit of {_MAX_BYTES // 10**6} MB for a manifest; split it.")
    lines = io.StringIO(path.read_text(encoding="utf-8-sig")).readlines()
    for start, line in enumerate(lines):
        for delimiter in ",;\t|":
            if "input" not in map(_column, line.split(delimiter)):
                continue
            # A header of one column says nothing about the delimiter, and its paths may hold commas.
            header, *body = _rows(lines, start, delimiter if delimiter in line else "\t")
            return header[1], body
    raise InputError("it has no column headed input; put that word above the images' paths.")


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


def _column(heading: str) -> str | None:
    """Case, punctuation and a unit mean nothing: "Heart rate (bpm)" is heart_rate."""
    return _COLUMNS.get(re.sub(r"[(\[].*|percent|bpm|[\W_]", "", heading.lower()))


def _cases(path: Path, header: list[str], rows: list[tuple[int, list[str]]], defaults: Mapping[str, str]) -> list[Case]:
    columns = [_column(heading) for heading in header]
    if repeated := [column for column in columns if column and columns.count(column) > 1]:
        raise InputError(f"it has two columns for {repeated[0]}; remove one.")
    if ignored := [heading for heading, column in zip(header, columns, strict=True) if heading and not column]:
        known = ", ".join(_COLUMNS.values())
        print(f"Warning: ignoring {', '.join(map(repr, ignored))} in {path}; the columns are {known}.", file=sys.stderr)

    cases = []
    for line, row in rows:
        filled = [cell for cell in row if cell]
        if not filled or row == header or (len(filled) == 1 and row[0].startswith("# ")):
            continue
        cells = {name: cell for name, cell in zip(columns, row, strict=False) if name and cell.lower() not in _BLANKS}
        source, name, fault = cells.pop("input", ""), cells.pop("name", None), None
        if "mask" in cells:
            cells["mask"] = str(_beside(path, cells["mask"]))
        try:
            if any(row[len(header) :]) or any("\n" in cell for cell in (source, *cells.values())):
                raise InputError("its cells do not match the header; put quotes around a value that holds a comma.")
            if not source:
                raise InputError("its input is empty; give the image's path, or delete the row.")
            parse_settings(cells)
        except InputError as error:
            fault = f"Cannot use line {line} of {path}: {str(error)[0].lower()}{str(error)[1:]}"
        cases.append(Case(_beside(path, source or f"line-{line}"), {**defaults, **cells}, name, fault))
    if not cases:
        raise InputError("it lists no cases; add one row for each image below the header.")
    return cases


def _beside(manifest: Path, cell: str) -> Path:
    # A table made on Windows has backslashes.
    return manifest.parent / os.path.expanduser(cell.replace("\\", "/"))
