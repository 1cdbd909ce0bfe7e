"""A summary in words. Each figure says where it comes from."""

from html import escape
from typing import Any

from slicer.i18n import tr as _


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
    rows = _syntheticRows(summary)
    if summary.get("measured_ef_percent") is not None and not summary.get("input_synthetic"):
        name = _("Measured {quantity}").format(quantity=_quantity(summary))
        note = _("real cine, automatic contours; ED is frame {frame}").format(frame=summary["ed_frame"])
        rows.insert(1, (name, f"{summary['measured_ef_percent']:.0f} %", note))
    prior = f"{groupName(summary['pathology'])}, {_groupNote(summary)}"
    return _table(rows, last=(_("Motion prior"), prior))


def warningsHtml(summary: dict[str, Any]) -> str:
    return "<br>".join(f"⚠ {escape(warning)}" for warning in summary["warnings"])


def deviceSentence(summary: dict[str, Any]) -> str:
    done = _("Synthesized on the GPU.") if summary["device"] == "cuda" else _("Synthesized on the CPU.")
    return f"{done} {summary['device_reason']}"


def _syntheticRows(summary: dict[str, Any]) -> list[tuple[str, str, str]]:
    source = summary["ef_source"]
    efNames = {
        "predicted": _("Predicted {quantity}"),
        "user": _("Synthetic {quantity}"),
        "sampled": _("Sampled {quantity}"),
    }
    efNote = _("set by you") if source == "user" else ""
    if interval := summary["ef_interval"]:
        efNote = _("90% interval {low:.0f} to {high:.0f} %").format(low=interval[0], high=interval[1])
    esNote = _("predicted") if source == "predicted" else _("synthetic")
    if summary["edv_ml"] is None:
        edNote = _("a single slice has no volumes")
        sizes = [
            (_("ED area"), f"{summary['ed_area_cm2']:.1f} cm²", edNote),
            (_("ES area"), f"{summary['es_area_cm2']:.1f} cm²", esNote),
        ]
    else:
        sizes = [
            (_("EDV"), f"{summary['edv_ml']:.0f} mL", _("from the ED contours")),
            (_("ESV"), f"{summary['esv_ml']:.0f} mL", esNote),
        ]
    rateNotes = {"user": _("set by you"), "input": _("from the image"), "assumed": _("assumed")}
    return [
        (efNames[source].format(quantity=_quantity(summary)), f"{summary['ef_percent']:.0f} %", efNote),
        *sizes,
        (_("Heart rate"), f"{summary['heart_rate_bpm']:.0f} bpm", rateNotes[summary["heart_rate_source"]]),
    ]


def _quantity(summary: dict[str, Any]) -> str:
    return str(_("area change") if summary["edv_ml"] is None else _("EF"))


def _groupNote(summary: dict[str, Any]) -> str:
    if summary["pathology_source"] == "user":
        return _("set by you")
    return _("guessed with probability {probability:.0%}; it shapes the motion and is not a diagnosis").format(
        probability=summary["pathology_probability"]
    )


def _table(rows: list[tuple[str, str, str]], last: tuple[str, str]) -> str:
    cells = '<tr><td width="27%">{}</td><td width="17%"><b>{}</b></td><td>{}</td></tr>'
    wide = '<tr><td>{}</td><td colspan="2">{}</td></tr>'.format(*map(escape, last))
    return (
        f'<table width="100%" cellspacing="3">{"".join(cells.format(*map(escape, row)) for row in rows)}{wide}</table>'
    )
