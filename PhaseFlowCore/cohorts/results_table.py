"""The file cohort.csv: each case's measurements, warnings or error.

A row's values are always those of its result's own summary.json. Several runs and releases may share one table.
"""

import csv
import sys
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from PhaseFlowCore.cohorts.cases import TABLE_NAME, Case
from PhaseFlowCore.cohorts.index_page import index_path, write_index
from PhaseFlowCore.errors import InputError, is_disk_full
from PhaseFlowCore.metrics.ventricles import MEASUREMENTS
from PhaseFlowCore.results.headlines import warning_messages
from PhaseFlowCore.results.migration import is_readable
from PhaseFlowCore.results.saving import SUMMARY, saved_summary
from PhaseFlowCore.results.summary import Summary, measurements_by_source
from PhaseFlowCore.storage.files import LOCK, cell, locked, table_bytes, write_whole
from PhaseFlowCore.storage.folders import check_writable
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import SEGMENT_NAMES

# Every release has written these, so a table that has them all is ours.
_COMMON = (
    *("case", "status", "synthetic", "edv_ml", "esv_ml", "ef_percent", "ef_low", "ef_high", "ef_source"),
    *("measured_ef_percent", "ed_area_cm2", "es_area_cm2", "es_frame", "frames", "heart_rate_bpm", "heart_rate_source"),
    *("pathology", "pathology_source", "pathology_probability", "folded_fraction", "warnings", "error", "input"),
)
_LEADING = (
    *("case", "status", "needs_review", "job", "synthetic", "ef_percent", "ef_source", "edv_ml", "esv_ml"),
    *("rv_ef_percent", "lv_mass_g", "global_circumferential_strain_percent", "global_radial_strain_percent"),
    *("ed_frame", "es_frame", "frames", "heart_rate_bpm", "heart_rate_source", "marked_segment_names"),
    *("review_reasons", "error", "warnings", "warning_codes", "filled_images", "discarded_images", "suspect_images"),
    *("marked_segments", "labels_source", "body_surface_m2"),
    *(f"{source}_{name}" for source in ("measured", "predicted") for name in MEASUREMENTS),
)
COLUMNS = tuple(dict.fromkeys((*_LEADING, *_COMMON, "version", "fingerprint")))
"""Most are keys of the summary. A new one goes before `fingerprint`, which ends ours: the user's follow it."""

_OF_THE_RUN = ("case", "input", "error")
_DAMAGED = {"status": "failed", "error": "Its summary.json has been damaged; run this case again."}
# During a run, the page waits until this fraction of its rows is new, so that its cost for each case stays constant.
_PAGE_LAG = 0.1

Row = dict[str, Any]


def case_row(name: str, case: Case, summary: Summary | None = None, error: str = "") -> Row:
    """Return the row of a case's result, or else of its failure."""
    row = {"case": cell(name), "input": cell(str(case.path)), "error": cell(error)}
    row |= _cells(summary) if summary else {"status": "failed"}
    for heading, text in case.own_cells.items():
        row[_free_heading(cell(heading), row)] = cell(text)
    return row


def _cells(summary: Summary) -> Row:
    low, high = summary["ef_interval"] or (None, None)
    values = {**summary, "ef_low": low, "ef_high": high, "status": "done"}
    values |= {key: str(summary[key]).lower() for key in ("synthetic", "needs_review")}
    values["warnings"] = " ".join(summary["warnings"])
    values["review_reasons"] = " ".join(warning_messages(summary, "review"))
    marked = summary.get("marked_segments") or ()
    values["marked_segment_names"] = ", ".join(name for each, name in enumerate(SEGMENT_NAMES, 1) if each in marked)
    values["warning_codes"] = " ".join(dict.fromkeys(summary["warning_codes"]))
    for column, key in (("filled_images", "filled"), ("marked_segments", "marked_segments")):
        values[column] = None if summary.get(key) is None else len(summary[key])
    for key in ("discarded", "suspect"):
        values[f"{key}_images"] = len({(group["slice"], frame) for group in summary[key] for frame in group["frames"]})
    for source, measurements in zip(("measured", "predicted"), measurements_by_source(summary), strict=True):
        values |= {f"{source}_{name}": measurements.get(name) for name in MEASUREMENTS}
    return {column: cell(values.get(column)) for column in COLUMNS if column not in _OF_THE_RUN}


def _free_heading(heading: str, taken: Collection[str]) -> str:
    while heading.casefold() in COLUMNS or heading in taken:
        heading = f"manifest_{heading}"
    return heading


def _refreshed(row: Row, summary: Summary) -> Row:
    """Return `row` for the result that its folder now holds. If that is another result, its input is unknown."""
    if row["status"] != "done":
        return row
    if not is_readable(summary):
        return {column: row[column] for column in row if column in _OF_THE_RUN or column not in COLUMNS} | _DAMAGED
    is_same = row.get("fingerprint") in (None, "", summary["fingerprint"])
    return (row if is_same else {"case": row["case"]}) | _cells(summary)


def _merged(earlier: Row | None, row: Row) -> Row:
    """Return the row that replaces `earlier`. The user's cells stay with their input."""
    if not earlier:
        return row
    # This release cannot make an earlier one's result again, so a failure to replace it must not erase its row.
    if (row["status"], earlier["status"]) == ("failed", "done") and earlier.get("version") != __version__:
        return earlier | {"error": row["error"]}
    if earlier.get("input") != row["input"]:
        return row
    return {column: value for column, value in earlier.items() if column not in COLUMNS} | row


def _migrated_header(header: Sequence[str]) -> list[str] | None:
    """Return what each column of a stored table is now called, or None if PhaseFlow did not write the table."""
    if not set(_COMMON) <= set(header) or len(set(header)) < len(header):
        return None
    last = header.index("fingerprint" if "fingerprint" in header else "input")
    # One of the user's headings may have become ours since the table was written.
    return [
        _free_heading(heading, header) if place > last and heading in COLUMNS and heading not in _COMMON else heading
        for place, heading in enumerate(header)
    ]


class CohortTable:
    """One table on disk with its page, to which this run adds its rows."""

    def __init__(self, path: Path) -> None:
        check_writable(path.parent)
        self.path = path
        self.own_rows: dict[str, Row] = {}
        """The rows that this run has added, by case."""
        self.fault: str | None = None
        """Why the file is not up to date."""
        self.has_page = True
        """It turns false if the page cannot be written."""
        self._not_on_page = 0
        self._rows: dict[str, Row] = {}
        self._unwritten: dict[str, Row] = {}
        self._stamp: tuple[int, int] | None = None
        self._gone: set[str] = set()
        """Earlier runs' cases stay listed only for as long as their folders hold a result."""
        with suppress(OSError):  # `write` tries again, and says so
            present = self._folders()
            self._gone = {case for case in self._read() if case not in present}

    def add(self, row: Row) -> None:
        """Add or replace a case's row. It reaches the file with the next `write`."""
        self.own_rows[row["case"]] = self._unwritten[row["case"]] = row
        self._not_on_page += 1

    def write(self, *, refresh: bool = False, is_last: bool = True) -> None:
        """Replace the file, or set `fault` if the system refuses. `refresh` reads every result's summary again.

        The page may lag behind until a write `is_last`.
        """
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with locked(self.path.with_name(f"{LOCK}-{self.path.name}")):
                self._write(refresh or self._stamp is None)
                if is_last or self._not_on_page >= _PAGE_LAG * len(self._rows):
                    self._write_page()
        except (OSError, InputError) as error:
            if is_disk_full(error):
                raise
            is_first, self.fault = self.fault is None, _cause(self.path, error)
            if is_first:
                print(f"Warning: {self.fault}", file=sys.stderr)
        else:
            self.fault = None

    def update(self, rows: Mapping[str, Row]) -> None:
        """Take those of another run's `rows` that replace a result which is listed here."""
        listed = self._read()
        for case in listed.keys() & rows.keys():
            if rows[case]["status"] == "done" and listed[case].get("fingerprint") != rows[case]["fingerprint"]:
                self.add(rows[case])
        if self.own_rows:
            self.write()

    def _write(self, refresh: bool) -> None:
        if self._stamp is None or self._stamp != self._stamp_now():
            self._rows = {case: row for case, row in self._read().items() if case not in self._gone}
        for case, row in self._unwritten.items():
            self._rows[case] = _merged(self._rows.get(case), row)
            self._gone.discard(case)
        if refresh:
            folders = self._folders()
            for case, row in list(self._rows.items()):
                if case in folders and (summary := saved_summary(folders[case])):
                    self._rows[case] = _refreshed(row, summary)
                elif row["status"] == "done":
                    del self._rows[case]
        write_whole(self.path, table_bytes(list(self._rows.values()), COLUMNS), keep_on_refusal=False)
        self._stamp, self._unwritten, self._gone = self._stamp_now(), {}, set()

    def _write_page(self) -> None:
        """The table holds all that the page does, so a page that cannot be written fails nothing."""
        self._not_on_page, had_page = 0, self.has_page
        try:
            write_index(self.path, self._rows.values(), self._folders())
            self.has_page = True
        except OSError as error:
            self.has_page = False
            if had_page:
                cause = error.strerror.lower() if error.strerror else error
                print(f"Warning: {index_path(self.path)} is not written: {cause}.", file=sys.stderr)

    def _read(self) -> dict[str, Row]:
        if not self.path.exists():
            return {}
        with suppress(csv.Error, ValueError), self.path.open(newline="", encoding="utf-8-sig") as file:
            header, *lines = filter(any, csv.reader(file))
            if columns := _migrated_header(header):
                rows = [dict(zip(map(cell, columns), map(cell, line), strict=True)) for line in lines]
                return {row["case"]: row for row in rows}
        raise InputError(
            f"Cannot write {self.path}: a table that PhaseFlow did not write, or that has been edited, "
            "has that name; move it, or choose another output folder."
        )

    def _folders(self) -> dict[str, Path]:
        """Return the folders that hold a result, by their names as the table has them."""
        folders = (summary.parent for summary in self.path.parent.glob(f"*/{SUMMARY}"))
        return {cell(folder.name.encode(errors="backslashreplace").decode()): folder for folder in folders}

    def _stamp_now(self) -> tuple[int, int]:
        stat = self.path.stat() if self.path.exists() else None
        return (stat.st_mtime_ns, stat.st_size) if stat else (0, 0)


def update_tables(folder: Path, rows: Mapping[str, Row], but: Path | None = None) -> None:
    """Give `rows` to every table in `folder` that lists their cases, so that none keeps a replaced result's values."""
    for path in folder.glob("cohort*.csv"):
        if TABLE_NAME.fullmatch(path.name) and path != but:
            with suppress(InputError, OSError):  # it is somebody else's
                CohortTable(path).update(rows)


def _cause(path: Path, error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    cause = str(getattr(error, "strerror", error)).lower()
    return f"{path} cannot be replaced ({cause}), and is out of date; close or move it, and run the cohort again."
