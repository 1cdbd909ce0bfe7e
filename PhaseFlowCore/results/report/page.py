"""Gather what the report says, and fill its template."""

from base64 import b64encode
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from hashlib import sha256
from importlib.resources import files
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from PhaseFlowCore.metrics.ventricles import INDEXED
from PhaseFlowCore.notices import counted, spans
from PhaseFlowCore.options import OPTIONS, Options, flag_of
from PhaseFlowCore.results import headlines as words
from PhaseFlowCore.results import plots
from PhaseFlowCore.results.film import CONTOURS, Film
from PhaseFlowCore.results.origins import key_frames, origin_of
from PhaseFlowCore.results.report.viewer import links, mosaic_columns, stills, viewer_data
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.results.style import GLYPHS, hexadecimal, number
from PhaseFlowCore.results.summary import measurements_by_source
from PhaseFlowCore.results.templates import html_templates
from PhaseFlowCore.vocabulary import SEGMENT_NAMES


class _Column(NamedTuple):
    """One ventricle's measured values, or its predicted ones."""

    ventricle: str
    is_measured: bool
    heading: str
    cells: dict[str, tuple[str, str, str]]
    """By the keys of QUANTITIES: a glyph, the value and the indexed value. The first and the last may be empty."""


_SIDES = {"": "Left ventricle", "rv_": "Right ventricle"}
_ORIENTATIONS = {
    "patient": "Anterior was told from inferior by the patient's orientation in the file.",
    "anatomy": "Anterior was told from inferior by the anatomy, not by the file's orientation.",
}
# In millimetres on paper, with the widest of the fonts: what Letter holds, and what the parts of the page take.
_SHEET_MM, _FIXED_MM, _FUNCTION_MM, _TABLE_ROW_MM, _PANEL_MM, _LINE_MM = 256, 137, 66, 4.9, 52, 3.8
_LETTERS_A_LINE = 118


def write_report(path: Path, film: Film, fingerprint: str) -> None:
    """Write the report of the film's result as one HTML file."""
    result, summary = film.result, film.result.summary
    style, script = ((files(__package__) / name).read_text("utf-8") for name in ("report.css", "viewer.js"))
    content: dict[str, Any] = {
        "summary": summary,
        "label": result.label,
        "fingerprint": fingerprint,
        "origin": origin_of(result.job, result.record),
        "reviews": words.warning_messages(summary, "review"),
        "notes": words.warning_messages(summary, "note"),
        "links": {detail["message"]: links(result, detail) for detail in summary["warning_details"]},
        "date": datetime.now().astimezone().date().isoformat(),
        "simulated": list(plots.simulated_walls(result)),
        "viewer": viewer_data(film),
        "stills": stills(film),
        "chosen": film.slices,
        "across": mosaic_columns(result.record.shape[0]),
        "strains": plots.strain_drawings(result),
        "contours": {name: hexadecimal(ink) for name, _, ink in CONTOURS if "RV" not in name or result.curves.rv.any()},
        "table": _function_table(summary),
        "curves": plots.volumes_drawing(result),
        "bullseyes": plots.bullseyes(result),
        "ranges": plots.ranges_drawing(result),
        "marked": spans(summary.get("marked_segments") or ()),
        "map": plots.image_map(result),
        "facts": _facts(result),
        "style": style,
        "script": script,
        "script_digest": b64encode(sha256(script.encode()).digest()).decode(),
    }
    constants = {"GLYPHS": GLYPHS, "RESEARCH_AID": words.RESEARCH_AID, "SEGMENT_NAMES": SEGMENT_NAMES}
    template = html_templates(__package__).get_template("report.html.jinja")
    # The error handler is for text from a file name that was not valid Unicode.
    path.write_bytes(
        template.render(content, **constants, fit=_print_scale(content)).encode(errors="xmlcharrefreplace")
    )


def _function_table(summary: Mapping[str, Any]) -> dict[str, Any]:
    """Lay out both ventricles' measurements, so that measured and predicted ones never share a column."""
    halves = dict(zip((True, False), measurements_by_source(summary), strict=True))
    columns = [_column(summary, side, *half) for side in _SIDES for half in halves.items()]
    columns = [column for column in columns if column.cells]
    rows = {key: row for key, row in words.QUANTITIES.items() if any(key in column.cells for column in columns)}
    if summary["edv_ml"] is None:
        rows["ef_percent"] = ("Change of area", "%", 1)
    ventricles = Counter(column.ventricle for column in columns)
    return {"ventricles": ventricles, "columns": columns, "rows": rows, "notes": _table_notes(summary)}


def _column(summary: Mapping[str, Any], side: str, is_measured: bool, values: Mapping[str, float]) -> _Column:
    """`side` is how the keys of its ventricle's measurements begin."""
    keys, ef = [key for key in words.QUANTITIES if side + key in values], f"{side}ef_percent"
    sources = {key: "measured" if is_measured else summary["sources"][side + key] for key in keys}
    weakest = max(sources.values(), key=list(GLYPHS).index, default="measured")
    is_set = not is_measured and ef in values and words.basis_of(summary, ef) == words.SET_BY_USER
    heading = "◇ from your EF" if is_set else f"{GLYPHS[weakest]} {weakest}"
    indexed, cells = {plain: values[key] for key, plain in INDEXED.items() if key in values}, {}
    for key, own in sources.items():
        glyph = GLYPHS[own] if own == "partly predicted" and own not in heading else ""
        value, per_m2, digits = values[side + key], indexed.get(side + key), words.QUANTITIES[key][2]
        cells[key] = glyph, number(value, digits), "" if per_m2 is None else number(per_m2, digits)
    return _Column(_SIDES[side], is_measured, heading, cells)


def _table_notes(summary: Mapping[str, Any]) -> list[str]:
    notes = [f"{line.name}: {line.note}." for line in words.headlines(summary)[:2] if line.note != line.source]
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
    basis = words.HEART_RATE_ORIGINS[summary["heart_rate_source"]]
    papillary = "myocardium" if summary["options"].get("papillary") == "wall" else "cavity"
    walls = "A anterior, S septal, I inferior, L lateral; the base is outermost."
    facts = {
        "Stack": f"{counted(result.cine.shape[axis], 'slice')}{gap}, with pixels of {pixel} mm.",
        "Frames": frames,
        "Heart rate": f"{rate}, {basis}." if result.known_heart_rate else f"Unknown; played at {rate}.",
        "Contours": f"{_contours(result)} Papillary muscles and trabeculae count as {papillary}.".strip(),
        "Pictures": words.APPEARANCES.get(summary["appearance"]),
        "Segments": result.wall and f"{_ORIENTATIONS.get(summary['orientation_source'], '')} {walls}".strip(),
        "Motion": summary["long_axis_prior"]
        and "The base's descent and the twist follow a prior, and are never measured.",
        "Options": " ".join(_flags(summary["options"])),
        "Group": words.group_remark(summary),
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

    panels = [panel for panel in (content["ranges"], content["map"]) if panel]
    rows, notes = len(content["table"]["rows"]), " ".join(content["table"]["notes"])
    function = max(_FUNCTION_MM, _TABLE_ROW_MM * (rows + 3) + _LINE_MM * lines([notes], 0.55))
    facts = _LINE_MM * (2 + lines(content["facts"].values(), 0.42))
    panel = _PANEL_MM + _LINE_MM * (len(content["map"].reasons) + 2 if content["map"] else 3)
    bottom = max(panel, facts) if len(panels) == 1 else panel * bool(panels) + facts * 0.65
    listed = sum(lines(content[name]) + 2.5 for name in ("reviews", "notes") if content[name])
    listed += 1.4 * lines([content["label"] or ""], 0.4) + lines([content["summary"]["model"]["name"]]) - 1
    listed += lines(content["simulated"], 0.45)
    return min(1.0, _SHEET_MM / (_FIXED_MM + function + bottom + _LINE_MM * listed))
