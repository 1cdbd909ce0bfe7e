"""Read a cohort from a CSV table: one case a row, with a column `input` and any of the settings."""

import os
import re
import sys
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path

from PhaseFlowCore.cohorts.cases import FILE_SETTINGS, SETTING_NAMES, Case, parse_settings
from PhaseFlowCore.cohorts.tables import SAVE_AS_CSV, Table, plain_heading, read_table
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import naming

_OTHER_NAMES = {"ef": ("LV EF", "EF LV"), "rv_ef": ("EF RV",)}
_PERCENT = ("%", "pct", "in %")
_UNITS = {
    "ef": _PERCENT,
    "rv_ef": _PERCENT,
    "heart_rate": ("bpm", "/min", "1/min", "beats/min", "beats per minute"),
    "height": ("cm", "m"),
    "weight": ("kg",),
}


def spellings(settings: tuple[str, ...] = SETTING_NAMES) -> dict[str, str]:
    """The column of each plain heading. Only its own unit may stand beside a name: "EF (RV)" is not `ef`."""
    return {
        plain_heading(heading): column
        for column in ("input", "name", *settings)
        for name in (column, *_OTHER_NAMES.get(column, ()))
        for unit in ("", *_UNITS.get(column, ()))
        for heading in (name + unit, unit + name)
    }


_COLUMNS = spellings()


def column_of(heading: str) -> str | None:
    return _COLUMNS.get(plain_heading(heading))


def near_miss(heading: str) -> str | None:
    """The column that a heading which is none of ours may have been meant for."""
    stem = plain_heading(re.sub(r"[(\[].*", "", heading))
    close = get_close_matches(stem, _COLUMNS, n=1, cutoff=0.8)
    return _COLUMNS[close[0]] if close else None


# What R, pandas, databases and people write for "no value".
_BLANKS = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")


def is_manifest(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", *_WORKBOOKS) and not path.is_dir()


def read_manifest(path: Path, defaults: Mapping[str, str], settings: Collection[str] = SETTING_NAMES) -> list[Case]:
    """`defaults` fill the empty cells of the job's `settings`. Relative paths start from the manifest's folder."""
    with naming(path):
        if path.suffix.lower() in _WORKBOOKS:
            raise InputError(f"it is a workbook, and a manifest is a CSV file; {SAVE_AS_CSV}.")
        if (table := read_table(path, lambda cells: "input" in map(column_of, cells))) is None:
            raise InputError("it has no column headed input; put that word above the images' paths.")
        if not (cases := _cases(path, table, defaults, settings)):
            raise InputError("it lists no cases; add one row for each image below the header.")
    return cases


def _cases(path: Path, table: Table, defaults: Mapping[str, str], settings: Collection[str]) -> list[Case]:
    header, columns = table.header, [column_of(heading) for heading in table.header]
    # A setting of another job is one of the user's own columns here.
    columns = [column if column in ("input", "name", *settings) else None for column in columns]
    if repeated := [column for column in columns if column and columns.count(column) > 1]:
        raise InputError(f"it has two columns for {repeated[0]}; remove one.")
    others = _other_columns(path, header, columns)

    cases = []
    for line, row in table.rows:
        filled = [cell for cell in row if cell]
        if not filled or row == header or (len(filled) == 1 and row[0].startswith("# ")):
            continue
        cells = {name: cell for name, cell in zip(columns, row, strict=False) if name and cell.lower() not in _BLANKS}
        source, name, fault = cells.pop("input", ""), cells.pop("name", None), None
        cells |= {name: str(_beside(path, cells[name])) for name in FILE_SETTINGS if name in cells}
        try:
            if any(row[len(header) :]) or any("\n" in cell for cell in (source, *cells.values())):
                raise InputError("its cells do not match the header; put quotes around a value that holds a comma.")
            if not source:
                raise InputError("its input is empty; give the image's path, or delete the row.")
            parse_settings(cells)
        except InputError as error:
            fault = f"Cannot use line {line} of {path}: {str(error)[0].lower()}{str(error)[1:]}"
        carried = {heading: row[place] if place < len(row) else "" for heading, place in others.items()}
        cases.append(Case(_beside(path, source or f"line-{line}"), {**defaults, **cells}, name, fault, carried))
    return cases


def _other_columns(path: Path, header: list[str], columns: list[str | None]) -> dict[str, int]:
    """The places of the user's own columns, by heading. A heading that comes again gets a number."""
    places: dict[str, int] = {}
    for place, (heading, column) in enumerate(zip(header, columns, strict=True)):
        if column or not heading:
            continue
        if (meant := near_miss(heading)) and meant not in columns and not column_of(heading):
            print(f"Warning: {heading!r} in {path} is only copied; head it {meant} if it is that.", file=sys.stderr)
        numbered = (f"{heading}_{number}" for number in range(2, len(header) + 2))
        places[next(name for name in numbered if name not in (*places, *header)) if heading in places else heading] = (
            place
        )
    return places


def _beside(manifest: Path, cell: str) -> Path:
    # A table made on Windows has backslashes.
    return manifest.parent / os.path.expanduser(cell.replace("\\", "/"))
