"""A summary in words. A measured figure never shares a row, or a look, with one that is not."""

import re
from html import escape
from typing import Any

from slicer.i18n import tr as _

from PhaseFlowCore.figures.headlines import SOURCE_WORDS, main_figures, remarks, source_of
from PhaseFlowCore.figures.summary import Source, figures_by_source
from PhaseFlowCore.results.report.markup import GLYPHS, number

_SIDES = {"": "LV", "rv_": "RV"}
_MEASURED_STYLE = "background: #dbe9fa; color: #000000;"
_MADE_STYLE = "background: #ffe9a8; color: #000000; font-style: italic;"
_CONTROLS = {
    "--ef measured": "the EF slider, set to that,",
    "--phase 0": "a phase of ED",
    "--phase es": "ES",
    "--phase": "phase",
    "--es": "“ES stack”",
    "--rv-ef": "“RV EF”",
    "--mask": "“ED mask”",
    "--model": "“Model folder”",
    "--series": "“Image”",
}


def groupName(group: str) -> str:
    return {
        "NOR": _("Normal"),
        "DCM": _("Dilated cardiomyopathy"),
        "HCM": _("Hypertrophic cardiomyopathy"),
        "MINF": _("Previous infarction"),
        "ARV": _("Abnormal right ventricle"),
    }[group]


def figuresHtml(summary: dict[str, Any]) -> str:
    """The EFs come first, so that they are in sight on a small screen."""
    if summary["edv_ml"] is None:
        columns = {"ef_percent": _("Area change"), "ed_area_cm2": _("ED area"), "es_area_cm2": _("ES area")}
    else:
        columns = {"ef_percent": _("EF"), "edv_ml": _("EDV"), "esv_ml": _("ESV"), "stroke_volume_ml": _("SV")}
        columns["lv_mass_g"] = _("Mass")
    notes = [f"{figure.name}: {figure.note}." for figure in main_figures(summary)[:2] if _isNews(figure)]
    return _table(summary, "", columns) + escape(" ".join(notes))


def notesHtml(summary: dict[str, Any]) -> str:
    """What matters less: the figures for each square metre, and how it was made."""
    indexed = ""
    if summary.get("edv_ml_m2") is not None:
        names = {
            "edv_ml_m2": _("EDV"),
            "esv_ml_m2": _("ESV"),
            "stroke_volume_ml_m2": _("SV"),
            "lv_mass_g_m2": _("Mass"),
        }
        indexed = _table(summary, _("Indexed to {area:.2f} m²").format(area=summary["body_surface_m2"]), names)
    notes = [_("A single slice has no volumes.")] * (summary["edv_ml"] is None)
    if "partly predicted" in summary.get("sources", {}).values():
        notes.append(f"{GLYPHS['partly predicted']} {SOURCE_WORDS['partly predicted'].capitalize()}.")
    if summary.get("measured_ef_percent") is not None and not summary.get("input_synthetic"):
        notes.append(_("The measured figures are the cine's own; its ED is frame {ed_frame}.").format(**summary))
    notes += [f"{each.name}: {each.value}, {each.note}." for each in main_figures(summary) if each.source is None]
    device = _("Made on the GPU.") if summary["device"] == "cuda" else _("Made on the CPU.")
    return indexed + escape(" ".join([*notes, *remarks(summary), device, summary["device_reason"]]), quote=False)


def sourceHtml(source: Source) -> str:
    return f'<span style="{styleOf(source == "measured")}">&nbsp;{GLYPHS[source]} {SOURCE_WORDS[source]}&nbsp;</span>'


def styleOf(isMeasured: bool) -> str:
    return _MEASURED_STYLE if isMeasured else _MADE_STYLE


def warningsHtml(summary: dict[str, Any]) -> str:
    return "<br>".join(f"⚠ {escape(withoutFlags(warning))}" for warning in summary["warnings"])


def withoutFlags(sentence: str) -> str:
    """The engine names the command line's flags, and the panel has controls."""
    return re.sub(f"(?<!\\S)({'|'.join(_CONTROLS)})(?![\\w-])", lambda flag: _CONTROLS[flag[0]], sentence)


def _isNews(figure: Any) -> bool:
    return figure.source is not None and figure.note not in SOURCE_WORDS.values()


def _table(summary: dict[str, Any], corner: str, columns: dict[str, str]) -> str:
    """A row for each ventricle and source."""
    measured, made = figures_by_source(summary)
    rows = [
        f"<td>{escape(corner)}</td>" + "".join(f'<td align="right">{escape(name)}</td>' for name in columns.values())
    ]
    for side, ventricle in _SIDES.items():
        for source, glyph in GLYPHS.items():
            values = measured if source == "measured" else {k: made[k] for k in made if source_of(summary, k) == source}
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
