"""Read a cohort from a CSV table: one case a row, with a column `input` and any of the settings."""

import os
import re
import sys
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path

from PhaseFlowCore.cohorts.cases import FILE_SETTINGS, SETTINGS, Case, parse_settings
from PhaseFlowCore.cohorts.tables import SAVE_AS_CSV, Table, plain_heading, read_table
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import naming

# What R, pandas, databases and people write for "no value".
_BLANKS = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
_OTHER_NAMES = {"ef": ("LV EF", "EF LV"), "rv_ef": ("EF RV",)}
_OTHER_UNITS = {"%": ("pct", "in %"), "bpm": ("/min", "1/min", "beats/min", "beats per minute"), "cm": ("m",)}

# The column of each plain heading. Only its own unit may stand beside a name, so "EF (RV)" is not `ef`.
_COLUMNS = {"input": "input", "name": "name"} | {
    plain_heading(heading): column
    for column, declaration in SETTINGS.items()
    for name in (column, *_OTHER_NAMES.get(column, ()))
    for unit in ("", declaration.unit, *_OTHER_UNITS.get(declaration.unit, ()))
    for heading in (name + unit, unit + name)
}


def is_manifest(path: Path) -> bool:
    """Return whether the path is meant as a manifest. A workbook is, and `read_manifest` says how to convert it."""
    return path.suffix.lower() in (".csv", ".tsv", *_WORKBOOKS) and not path.is_dir()


def read_manifest(path: Path, defaults: Mapping[str, str], settings: Collection[str] = SETTINGS) -> list[Case]:
    """Return a case for each row. A faulty row gives a case with a `fault`, and a faulty table raises InputError.

    `defaults` fill the empty cells of the job's `settings`. Relative paths start from the manifest's folder.
    """
    with naming(path):
        if path.suffix.lower() in _WORKBOOKS:
            raise InputError(f"it is a workbook, and a manifest is a CSV file; {SAVE_AS_CSV}.")
        if (table := read_table(path, lambda cells: "input" in map(_column_of, cells))) is None:
            raise InputError("it has no column headed input; put that word above the images' paths.")
        if not (cases := _cases(path, table, defaults, settings)):
            raise InputError("it lists no cases; add one row for each image below the header.")
    return cases


def _cases(path: Path, table: Table, defaults: Mapping[str, str], settings: Collection[str]) -> list[Case]:
    header = table.header
    # A setting of another job is one of the user's own columns here.
    columns = [column if column in ("input", "name", *settings) else None for column in map(_column_of, header)]
    if repeated := [column for column in columns if column and columns.count(column) > 1]:
        raise InputError(f"it has two columns for {repeated[0]}; remove one.")
    own_columns = _own_columns(path, header, columns)

    cases = []
    for line, row in table.rows:
        filled = [cell for cell in row if cell]
        if not filled or row == header or (len(filled) == 1 and row[0].startswith("# ")):
            continue
        cells = {name: cell for name, cell in zip(columns, row, strict=False) if name and cell.lower() not in _BLANKS}
        source, name, fault = cells.pop("input", ""), cells.pop("name", None), None
        cells |= {name: str(_beside(path, cells[name])) for name in FILE_SETTINGS if name in cells}
        where = f"line {line} of {path}"
        places = {name: f"the column {header[columns.index(name)]!r} on {where}" for name in cells}
        try:
            with naming(where):
                if any(row[len(header) :]) or any("\n" in cell for cell in (source, *cells.values())):
                    raise InputError("its cells do not match the header; put quotes around a value that holds a comma.")
                if not source:
                    raise InputError("its input is empty; give the image's path, or delete the row.")
            for setting, cell in cells.items():
                with naming(places[setting]):
                    _check_cell(setting, cell)
        except InputError as error:
            fault = str(error)
        own = {heading: row[place] if place < len(row) else "" for heading, place in own_columns.items()}
        cases.append(Case(_beside(path, source or f"line-{line}"), {**defaults, **cells}, name, fault, own, places))
    return cases


def _check_cell(setting: str, cell: str) -> None:
    try:
        parse_settings({setting: cell})
    except InputError as error:
        raise InputError(f"{str(error).removesuffix('.')}; rename the column if it means something else.") from error


def _own_columns(path: Path, header: list[str], columns: list[str | None]) -> dict[str, int]:
    """Return the index of each column that is copied to cohort.csv, by heading. A repeated heading gets a number."""
    places: dict[str, int] = {}
    for place, (heading, column) in enumerate(zip(header, columns, strict=True)):
        # No summary holds the label, so the table can only have it from here.
        if not heading or column not in (None, "label"):
            continue
        if not _column_of(heading) and (meant := _near_miss(heading)) and meant not in columns:
            print(f"Warning: {heading!r} in {path} is only copied; head it {meant} if it is that.", file=sys.stderr)
        if heading in places:
            numbered = (f"{heading}_{number}" for number in range(2, len(header) + 2))
            heading = next(name for name in numbered if name not in (*places, *header))
        places[heading] = place
    return places


def _column_of(heading: str) -> str | None:
    return _COLUMNS.get(plain_heading(heading))


def _near_miss(heading: str) -> str | None:
    """Return the column that a heading which is none of ours may have been meant for."""
    close = get_close_matches(plain_heading(re.sub(r"[(\[].*", "", heading)), _COLUMNS, n=1, cutoff=0.8)
    return _COLUMNS[close[0]] if close else None


def _beside(manifest: Path, cell: str) -> Path:
    # A table made on Windows has backslashes.
    return manifest.parent / os.path.expanduser(cell.replace("\\", "/"))
