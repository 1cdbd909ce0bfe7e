"""The rows of cohort.csv. A row's figures are always those of its result's own summary.json."""

from collections.abc import Mapping, Sequence
from typing import Any

from PhaseFlowCore.cohorts.cases import Case
from PhaseFlowCore.figures.summary import FIGURE_NAMES, figures_by_source
from PhaseFlowCore.results.wholeness import is_readable
from PhaseFlowCore.spreadsheet import cell

_RELEASED = (
    *("case", "status", "synthetic", "edv_ml", "esv_ml", "ef_percent", "ef_low", "ef_high", "ef_source"),
    *("measured_ef_percent", "ed_area_cm2", "es_area_cm2", "es_frame", "frames", "heart_rate_bpm", "heart_rate_source"),
    *("pathology", "pathology_source", "pathology_probability", "folded_fraction", "warnings", "error", "input"),
)
_BY_SOURCE = tuple(f"{source}_{name}" for source in ("measured", "predicted") for name in FIGURE_NAMES)
_LATER = (
    "job",
    "body_surface_m2",
    "filled_images",
    "discarded_images",
    "marked_segments",
    "warning_codes",
    *_BY_SOURCE,
)
COLUMNS = tuple(dict.fromkeys((*_RELEASED, *_LATER, "fingerprint")))
"""A new one goes before `fingerprint`, which ends ours: the user's follow it. Most are keys of the summary."""
_DAMAGED = {"status": "failed", "error": "Its summary.json has been damaged; run this case again."}

Row = dict[str, Any]


def case_row(name: str, case: Case, summary: Mapping[str, Any] | None = None, error: str = "") -> Row:
    """Of a result, or else of a failure."""
    row = {"case": cell(name), "input": cell(str(case.path))}
    row |= _figures(summary) if summary else {"status": "failed", "error": cell(error)}
    for heading, text in case.carried.items():
        row[_free(cell(heading), row)] = cell(text)
    return row


def refreshed(row: Row, summary: Mapping[str, Any]) -> Row:
    """`row` for the result that its folder now holds. Of another result, it no longer knows whose it is."""
    if row["status"] != "done":
        return row
    if not is_readable(summary):
        return {
            column: row.get(column) for column in row if column in ("case", "input") or column not in COLUMNS
        } | _DAMAGED
    is_same = row.get("fingerprint") in (None, "", summary["fingerprint"])
    return (row if is_same else {"case": row["case"]}) | _figures(summary)


def merged(earlier: Row | None, row: Row) -> Row:
    """The user's cells stay with their input."""
    if not earlier or earlier.get("input") != row["input"]:
        return row
    return {column: value for column, value in earlier.items() if column not in COLUMNS} | row


def earlier_columns(header: Sequence[str]) -> list[str] | None:
    """What each column of an earlier table is now called. None if PhaseFlow did not write it."""
    if not set(_RELEASED) <= set(header) or len(set(header)) < len(header):
        return None
    last = header.index("fingerprint" if "fingerprint" in header else "input")
    # A later release may take the name of one of the user's.
    is_ours = [place <= last or heading in _RELEASED for place, heading in enumerate(header)]
    return [
        heading if ours or heading not in COLUMNS else _free(heading, header)
        for heading, ours in zip(header, is_ours, strict=True)
    ]


def _figures(summary: Mapping[str, Any]) -> Row:
    low, high = summary["ef_interval"] or (None, None)
    values = {"job": "synthesize", **summary, "ef_low": low, "ef_high": high, "status": "done"}
    values["synthetic"] = str(summary["synthetic"]).lower()
    values["warnings"] = " ".join(summary["warnings"])
    values["warning_codes"] = " ".join(dict.fromkeys(summary.get("warning_codes", ())))
    for column, key in (("filled_images", "filled"), ("marked_segments", "marked_segments")):
        values[column] = None if summary.get(key) is None else len(summary[key])
    if "discarded" in summary:
        values["discarded_images"] = sum(len(one["frames"]) for one in summary["discarded"])
    for source, figures in zip(("measured", "predicted"), figures_by_source(summary), strict=True):
        values |= {f"{source}_{name}": figures.get(name) for name in FIGURE_NAMES}
    return {column: cell(values.get(column)) for column in COLUMNS if column not in ("case", "input")}


def _free(heading: str, taken: Mapping[str, Any] | Sequence[str]) -> str:
    while heading.casefold() in COLUMNS or heading in taken:
        heading = f"manifest_{heading}"
    return heading
