"""A summary in words. A measured value never shares a row, or a look, with one that is not."""

import re
from html import escape
from typing import Any

from slicer.i18n import tr as _

from PhaseFlowCore.results.headlines import APPEARANCES, SET_BY_USER, basis_of, headlines, remarks, warning_messages
from PhaseFlowCore.results.style import GLYPHS, number
from PhaseFlowCore.results.summary import measurements_by_source
from PhaseFlowCore.study.record import Source

_SIDES = {"": "LV", "rv_": "RV"}
_ROWS = {str(source): glyph for source, glyph in GLYPHS.items()} | {SET_BY_USER: "\N{WHITE DIAMOND}"}
_MEASURED_STYLE = "background: #dbe9fa; color: #000000;"
_PREDICTED_STYLE = "background: #ffe9a8; color: #000000; font-style: italic;"
_CONTROLS = {
    "--ef measured": "the EF slider, set to that,",
    "--ef": "the EF slider",
    "--phase 0": "a phase of ED",
    "--phase es": "ES",
    "--phase": "phase",
    "--es": "“ES stack”",
    "--ed-frame": "“ED frame”",
    "--es-frame": "“ES frame”",
    "--rv-ef": "“RV EF”",
    "--covers": "“Cine covers”",
    "--heart-rate": "“Heart rate”",
    "--frames": "“Frames”",
    "complete's --repair": "Complete's “Repair”",
    "--repair": "“Repair”",
    "--discard": "“Exclude”",
    "--keep": "“Keep”",
    "--mask": "“ED mask”",
    "--appearance": "“Appearance”",
    "--model": "“Model folder”",
    "--series": "“Image”",
}


def measurementsHtml(summary: dict[str, Any], isMasked: bool) -> str:
    """The EFs come first, so that they are in sight on a small screen."""
    if summary["edv_ml"] is None:
        columns = {"ef_percent": _("Area change"), "ed_area_cm2": _("ED area"), "es_area_cm2": _("ES area")}
    else:
        columns = {"ef_percent": _("EF"), "edv_ml": _("EDV"), "esv_ml": _("ESV"), "stroke_volume_ml": _("SV")}
        columns["lv_mass_g"] = _("Mass")
    notes = [f"{each.name}: {each.note}." for each in headlines(summary)[:2] if each.note not in _ROWS]
    notes += [_("Your mask was used.")] * isMasked
    notes += filter(None, [APPEARANCES.get(summary["appearance"])])
    return _table(summary, "", columns) + escape(" ".join(notes))


def engineText(summary: dict[str, Any]) -> str:
    """Return what concerns the computer, and not the heart."""
    device = _("It ran on the GPU.") if summary["device"] == "cuda" else _("It ran on the CPU.")
    return f"{_('Computer:')} {device} {summary['device_reason']}"


def notesHtml(summary: dict[str, Any]) -> str:
    """What matters less: the indexed values, and the notes about the heart."""
    indexed = ""
    if summary.get("edv_ml_m2") is not None:
        names = {
            "edv_ml_m2": _("EDV"),
            "esv_ml_m2": _("ESV"),
            "stroke_volume_ml_m2": _("SV"),
            "lv_mass_g_m2": _("Mass"),
        }
        indexed = _table(summary, _("Indexed to {area:.2f} m²").format(area=summary["body_surface_m2"]), names)
    notes = []
    if summary["measured_figures"] and not summary["input_synthetic"]:
        notes.append(_("The measured values are the cine's own; its ED is frame {ed_frame}.").format(**summary))
    notes += [f"{each.name}: {each.value}, {each.note}." for each in headlines(summary) if each.source is None]
    # The mask and the appearance are named beside the measurements, and a guessed group nowhere.
    group = summary["pathology"] if summary["pathology_source"] == "user" else None
    notes += remarks(summary | {"labels_source": None, "appearance": None, "pathology": group})
    paragraphs = [
        *(_("Note: {message}").format(message=withoutFlags(each)) for each in warning_messages(summary, "note")),
        " ".join(notes),
    ]
    return indexed + "<br>".join(escape(each, quote=False) for each in paragraphs if each)


def sourceHtml(source: Source) -> str:
    """Return a source as a coloured tag."""
    return f'<span style="{styleOf(source == "measured")}">&nbsp;{GLYPHS[source]} {source}&nbsp;</span>'


def styleOf(isMeasured: bool) -> str:
    """Return the CSS of a measured value, or of any other."""
    return _MEASURED_STYLE if isMeasured else _PREDICTED_STYLE


def withoutFlags(sentence: str) -> str:
    """The engine names the command line's flags, and the panel has controls."""
    return re.sub(f"(?<!\\S)({'|'.join(_CONTROLS)})(?![\\w-])", lambda flag: _CONTROLS[flag[0]], sentence)


def _table(summary: dict[str, Any], corner: str, columns: dict[str, str]) -> str:
    """Return a row for each ventricle and source."""
    measured, others = measurements_by_source(summary)
    rowOf = {key: SET_BY_USER if basis_of(summary, key) == SET_BY_USER else summary["sources"][key] for key in others}
    rows = [
        f"<td>{escape(corner)}</td>" + "".join(f'<td align="right">{escape(name)}</td>' for name in columns.values())
    ]
    for side, ventricle in _SIDES.items():
        for source, glyph in _ROWS.items():
            values = measured if source == "measured" else {key: others[key] for key in others if rowOf[key] == source}
            if any(side + key in values for key in columns):
                style = styleOf(source == "measured")
                cells = (f'<td align="right" style="{style}">{_value(values, side + key)}</td>' for key in columns)
                rows.append(f'<td style="{style}">{ventricle} {glyph} {source}</td>{"".join(cells)}')
    return f'<table width="100%" cellspacing="0" cellpadding="1"><tr>{"</tr><tr>".join(rows)}</tr></table>'


def _value(values: dict[str, float], key: str) -> str:
    if key not in values:
        return ""
    unit = {"percent": "%", "ml": "mL", "g": "g", "cm2": "cm²"}[key.removesuffix("_m2").rpartition("_")[2]]
    text = f"<nobr>{number(values[key], int(unit == 'cm²'))} {unit}{'/m²' * key.endswith('_m2')}</nobr>"
    return f"<b>{text}</b>" if unit == "%" else text
