"""Gather what the report says, and fill its template."""

from base64 import b64encode
from collections.abc import Mapping
from datetime import datetime
from functools import cache
from hashlib import sha256
from importlib.resources import files
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jinja2 import Template

from PhaseFlowCore.notices import counted, spans
from PhaseFlowCore.options import OPTIONS, Options, flag_of
from PhaseFlowCore.results.film import Film
from PhaseFlowCore.results.headlines import (
    APPEARANCES,
    RESEARCH_AID,
    SET_BY_USER,
    basis_of,
    group_remark,
    headlines,
    warning_messages,
)
from PhaseFlowCore.results.origins import ACQUIRED, key_frames, origin_of
from PhaseFlowCore.results.report.plots import (
    bullseyes,
    curves_drawing,
    image_map,
    ranges_drawing,
    simulated_walls,
    strain_drawings,
)
from PhaseFlowCore.results.report.viewer import links, mosaic_columns, stills, viewer_data
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.results.style import GLYPHS, LV_COLOUR, MYOCARDIUM_COLOUR, RV_COLOUR, hexadecimal, number
from PhaseFlowCore.results.summary import measurements_by_source
from PhaseFlowCore.results.templates import html_templates
from PhaseFlowCore.vocabulary import SEGMENT_NAMES


class _Row(NamedTuple):
    name: str
    unit: str
    key: str
    digits: int = 0
    indexed: str = ""


class _Column(NamedTuple):
    side: str
    """How the keys of its ventricle's measurements begin."""
    is_measured: bool
    heading: str
    values: dict[str, float]


class _Cell(NamedTuple):
    is_measured: bool
    value: str = ""
    indexed: str = ""
    glyph: str = ""


class _Table(NamedTuple):
    ventricles: dict[str, int]
    """The number of columns under each heading."""
    columns: list[_Column]
    rows: list[tuple[_Row, list[_Cell]]]
    notes: list[str]


_ROWS = (
    _Row("Ejection fraction", "%", "ef_percent", 1),
    _Row("ED volume", "mL", "edv_ml", indexed="edv_ml_m2"),
    _Row("ES volume", "mL", "esv_ml", indexed="esv_ml_m2"),
    _Row("Stroke volume", "mL", "stroke_volume_ml", indexed="stroke_volume_ml_m2"),
    _Row("ED area", "cm²", "ed_area_cm2", 1),
    _Row("ES area", "cm²", "es_area_cm2", 1),
    _Row("Mass", "g", "lv_mass_g", indexed="lv_mass_g_m2"),
    _Row("Cardiac output", "L/min", "cardiac_output_l_min", 1, "cardiac_index_l_min_m2"),
    _Row("Peak ejection", "mL/s", "peak_ejection_rate_ml_s"),
    _Row("Peak filling", "mL/s", "peak_filling_rate_ml_s"),
    _Row("Early filling", "mL/s", "early_peak_filling_rate_ml_s"),
    _Row("Atrial filling", "mL/s", "atrial_peak_filling_rate_ml_s"),
    _Row("GCS", "%", "global_circumferential_strain_percent", 1),
    _Row("GRS", "%", "global_radial_strain_percent", 1),
)
_SIDES = {"": "Left ventricle", "rv_": "Right ventricle"}
_CONTOURS = {"LV cavity": LV_COLOUR, "Epicardium": MYOCARDIUM_COLOUR, "RV cavity": RV_COLOUR}
_ORIENTATIONS = {
    "patient": "Anterior was told from inferior by the patient's orientation in the file.",
    "anatomy": "Anterior was told from inferior by the anatomy, not by the file's orientation.",
}
# In millimetres on paper, with the widest of the fonts: what Letter holds, and what the parts of the page take.
_SHEET_MM, _FIXED_MM, _FUNCTION_MM, _TABLE_ROW_MM, _PANEL_MM, _LINE_MM, _LETTERS_A_LINE = (
    256,
    137,
    66,
    4.9,
    52,
    3.8,
    118,
)


def write_report(path: Path, film: Film, fingerprint: str) -> None:
    """Write the report of the film's result as one HTML file."""
    result, summary = film.result, film.result.summary
    style, script = ((files(__package__) / name).read_text("utf-8") for name in ("report.css", "viewer.js"))
    content: dict[str, Any] = {
        "summary": summary,
        "label": result.label,
        "fingerprint": fingerprint,
        "origin": origin_of(result.job, result.record),
        "reviews": warning_messages(summary, "review"),
        "notes": warning_messages(summary, "note"),
        "links": {detail["message"]: links(result, detail) for detail in summary["warning_details"]},
        "date": datetime.now().astimezone().date().isoformat(),
        "simulated": list(simulated_walls(result)),
        "viewer": viewer_data(film),
        "stills": stills(film),
        "chosen": film.views.slices,
        "columns": mosaic_columns(result.record.shape[0]),
        "strains": strain_drawings(result),
        "contours": {name: ink for name, ink in _CONTOURS.items() if ink != RV_COLOUR or result.curves.rv.any()},
        "table": _function_table(summary),
        "curves": curves_drawing(result),
        "bullseyes": bullseyes(result),
        "ranges": ranges_drawing(result),
        "map": image_map(result),
        "facts": _facts(result),
        "style": style,
        "script": script,
        "script_digest": b64encode(sha256(script.encode()).digest()).decode(),
    }
    # The error handler is for text from a file name that was not valid Unicode.
    with path.open("w", encoding="utf-8", errors="xmlcharrefreplace", newline="\n") as file:
        file.writelines(_template().generate(content, fit=_print_scale(content)))


@cache
def _template() -> Template:
    environment = html_templates(__package__)
    environment.filters.update(hexadecimal=hexadecimal, spans=spans)
    environment.globals.update(ACQUIRED=ACQUIRED, GLYPHS=GLYPHS, RESEARCH_AID=RESEARCH_AID, SEGMENT_NAMES=SEGMENT_NAMES)
    return environment.get_template("report.html.jinja")


def _function_table(summary: Mapping[str, Any]) -> _Table:
    """Lay out both ventricles' measurements, so that measured and predicted ones never share a column."""
    columns = [
        _Column(side, is_measured, _heading(summary, side, values) if not is_measured else "● measured", values)
        for side in _SIDES
        for is_measured, values in zip((True, False), measurements_by_source(summary), strict=True)
        if any(side + row.key in values for row in _ROWS)
    ]
    rows = [row for row in _ROWS if any(column.side + row.key in column.values for column in columns)]
    if summary["edv_ml"] is None:
        rows[0] = rows[0]._replace(name="Change of area")
    sides = [_SIDES[column.side] for column in columns]
    cells = [(row, [_cell(summary, row, column) for column in columns]) for row in rows]
    return _Table({side: sides.count(side) for side in sides}, columns, cells, _table_notes(summary))


def _heading(summary: Mapping[str, Any], side: str, predicted: Mapping[str, float]) -> str:
    if f"{side}ef_percent" in predicted and basis_of(summary, f"{side}ef_percent") == SET_BY_USER:
        return "◇ from your EF"
    sources = {summary["sources"][side + row.key] for row in _ROWS if side + row.key in predicted}
    return "◐ partly predicted" if sources == {"partly predicted"} else "○ predicted"


def _cell(summary: Mapping[str, Any], row: _Row, column: _Column) -> _Cell:
    if (key := column.side + row.key) not in column.values:
        return _Cell(column.is_measured)
    is_partly = not column.is_measured and summary["sources"][key] == "partly predicted"
    glyph = GLYPHS["partly predicted"]
    indexed = column.values.get(column.side + row.indexed)
    return _Cell(
        column.is_measured,
        number(column.values[key], row.digits),
        "" if indexed is None else number(indexed, row.digits),
        glyph if is_partly and glyph not in column.heading else "",
    )


def _table_notes(summary: Mapping[str, Any]) -> list[str]:
    notes = [f"{line.name}: {line.note}." for line in headlines(summary)[:2] if line.note != line.source]
    if "partly predicted" in summary["sources"].values():
        notes.append(f"{GLYPHS['partly predicted']} Some of the images behind it are missing, filled or repaired.")
    if summary["measured_figures"] and not summary["input_synthetic"]:
        notes.append("The measured values are the input cine's own.")
    if summary["global_circumferential_strain_percent"] is not None:
        notes.append("GCS, GRS: global circumferential and radial strain at ES.")
    if summary["edv_ml_m2"] is not None:
        notes.append(
            f"In brackets: per m² of body surface ({summary['body_surface_m2']:.2f} m², by Mosteller's formula)."
        )
    return notes


def _facts(result: Result) -> dict[str, str]:
    """Return how the result was made, and the conventions that its values follow, by their headings."""
    summary, axis, spacing = result.summary, result.ed.slice_axis, result.ed.spacing
    pixel = " \N{MULTIPLICATION SIGN} ".join(f"{step:.2g}" for step in np.delete(spacing, axis))
    gap = f", {spacing[axis]:.3g} mm apart" * (result.cine.shape[axis] > 1)
    frames = "{}, counted from 0. The LV's end-diastole (ED) is {} and its end-systole (ES) {}."
    frames = frames.format(result.cine.shape[3], *key_frames(result).values())
    if summary["rv_ef_percent"] is not None:
        frames += f" The RV has its own: {summary['rv_ed_frame']} and {summary['rv_es_frame']}."
    rate = f"{summary['heart_rate_bpm']:.0f} bpm"
    rates = {
        "user": f"{rate}, {SET_BY_USER}.",
        "input": f"{rate}, from the input.",
        "assumed": f"Unknown; played at {rate}.",
    }
    papillary = "myocardium" if summary["options"].get("papillary") == "wall" else "cavity"
    walls = "A anterior, S septal, I inferior, L lateral; the base is outermost."
    facts = {
        "Stack": f"{counted(result.cine.shape[axis], 'slice')}{gap}, with pixels of {pixel} mm.",
        "Frames": frames,
        "Heart rate": rates[summary["heart_rate_source"]],
        "Contours": f"{_contours(result)} Papillary muscles and trabeculae count as {papillary}.".strip(),
        "Pictures": APPEARANCES.get(summary["appearance"]),
        "Segments": result.wall and f"{_ORIENTATIONS.get(summary['orientation_source'], '')} {walls}".strip(),
        "Motion": summary["long_axis_prior"]
        and "The base's descent and the twist follow a prior, and are never measured.",
        "Options": " ".join(_flags(summary["options"])),
        "Group": group_remark(summary),
    }
    return {name: text for name, text in facts.items() if text}


def _contours(result: Result) -> str:
    if result.summary["labels_source"] != "user":
        return "They are the model's." if result.summary["labels_source"] else ""
    drawn, followed = (int((result.record["labels"] == kind).sum()) for kind in ("user", "propagated"))
    where = f" for {counted(drawn, 'image')}" * bool(drawn) + f", and propagated to {followed}" * bool(followed)
    return f"Your mask was used{where}."


def _flags(options: Mapping[str, Any]) -> list[str]:
    """Return the options that were given, as they are typed. The patient's size is left out, as the table has it."""
    given = {name: options[name] for name in OPTIONS if options.get(name) not in (None, getattr(Options, name))}
    shown = {name: f"{value:g}" if isinstance(value, float) else value for name, value in given.items()}
    return [
        flag_of(name) if value is True else f"{flag_of(name)} {value}"
        for name, value in shown.items()
        if name not in ("height", "weight")
    ]


def _print_scale(content: Mapping[str, Any]) -> float:
    """Estimate the scale at which the summary fits on one sheet."""

    def lines(texts: Any, width: float = 1) -> float:
        return sum(ceil(len(text) / (width * _LETTERS_A_LINE)) for text in texts)

    table, panels = content["table"], [panel for panel in (content["ranges"], content["map"]) if panel]
    function = max(
        _FUNCTION_MM, _TABLE_ROW_MM * (len(table.rows) + 3) + _LINE_MM * lines([" ".join(table.notes)], 0.55)
    )
    facts = _LINE_MM * (2 + lines(content["facts"].values(), 0.42))
    panel = _PANEL_MM + _LINE_MM * (len(content["map"].reasons) + 2 if content["map"] else 3)
    bottom = max(panel, facts) if len(panels) == 1 else panel * bool(panels) + facts * 0.65
    listed = sum(lines(content[name]) + 2.5 for name in ("reviews", "notes") if content[name])
    listed += 1.4 * lines([content["label"] or ""], 0.4) + lines([content["summary"]["model"]["name"]]) - 1
    listed += lines(content["simulated"], 0.45)
    return min(1.0, _SHEET_MM / (_FIXED_MM + function + bottom + _LINE_MM * listed))
