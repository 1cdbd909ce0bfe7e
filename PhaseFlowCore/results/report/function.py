"""The table of both ventricles' figures. Measured and predicted ones never share a column."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from PhaseFlowCore.figures.headlines import main_figures, source_of
from PhaseFlowCore.figures.summary import Source, figures_by_source
from PhaseFlowCore.results.report.markup import GLYPHS, Markup, kind_of, number, section, source_label, tag


class _Row(NamedTuple):
    name: str
    unit: str
    key: str
    digits: int = 0
    indexed: str = ""


class _Column(NamedTuple):
    side: str
    """The start of its figures' keys."""
    source: Source
    values: dict[str, float]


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
)
_SIDES = {"": "Left ventricle", "rv_": "Right ventricle"}
_SOURCES: tuple[Source, Source] = ("measured", "predicted")


def function_section(summary: Mapping[str, Any]) -> Markup:
    columns = [
        _Column(side, source, values)
        for side in _SIDES
        for source, values in zip(_SOURCES, figures_by_source(summary), strict=True)
        if any(side + row.key in values for row in _ROWS)
    ]
    rows = [row for row in _ROWS if any(column.side + row.key in column.values for column in columns)]
    if summary["edv_ml"] is None:
        rows[0] = rows[0]._replace(name="Change of area")
    sides = [column.side for column in columns]
    head = tag(
        "thead",
        tag("tr", tag("td"), *(tag("th", _SIDES[side], colspan=sides.count(side)) for side in dict.fromkeys(sides))),
        tag("tr", tag("td"), *(tag(f"th.{kind_of(column.source)}", source_label(column.source)) for column in columns)),
    )
    body = (
        tag("tr", tag("th", row.name, tag("small", f" {row.unit}")), *(_cell(summary, row, one) for one in columns))
        for row in rows
    )
    table = tag("table", head, tag("tbody", *body))
    return section("function", "Function", table, tag("p.note", " ".join(_notes(summary))))


def _cell(summary: Mapping[str, Any], row: _Row, column: _Column) -> Markup:
    name, key = f"td.{kind_of(column.source)}", column.side + row.key
    if key not in column.values:
        return tag(name)
    is_partly = column.source != "measured" and source_of(summary, key) == "partly predicted"
    indexed = column.values.get(column.side + row.indexed)
    return tag(
        name,
        tag("span.glyph", GLYPHS["partly predicted"]) if is_partly else None,
        number(column.values[key], row.digits),
        None if indexed is None else tag("small", f" ({number(indexed, row.digits)})"),
    )


def _notes(summary: Mapping[str, Any]) -> list[str]:
    figures = main_figures(summary)
    plain = ("measured", "predicted", "rests on filled images")
    notes = [f"{figure.name}: {figure.note}." for figure in figures[:2] if figure.note not in plain]
    if "partly predicted" in summary.get("sources", {}).values():
        notes.append(f"{GLYPHS['partly predicted']} Rests on filled images in some slices.")
    if summary.get("measured_ef_percent") is not None and not summary.get("input_synthetic"):
        notes.append("The measured figures are the input cine's own.")
    if summary.get("edv_ml_m2") is not None:
        notes.append(f"In brackets: per m² of body surface ({summary['body_surface_m2']:.2f} m²).")
    return notes
