"""A summary's main figures in words, for the terminal and the preview."""

from collections.abc import Mapping
from typing import Any, NamedTuple

_EF_SOURCES = {
    "user": "as asked",
    "sampled": "one draw",
    "predicted": "predicted",
    "measured": "measured",
    "partly predicted": "rests on filled images",
}
_HEART_RATE_SOURCES = {"user": "as asked", "input": "from the input", "assumed": "assumed"}


class Figure(NamedTuple):
    name: str
    value: str
    note: str = ""


def main_figures(summary: Mapping[str, Any]) -> list[Figure]:
    ef_note = _EF_SOURCES[summary["ef_source"]]
    if summary["ef_interval"]:
        ef_note += "; 90% interval {:.0f} to {:.0f}".format(*summary["ef_interval"])
    if summary["edv_ml"] is None:
        figures = [
            Figure("Area change", f"{summary['ef_percent']:.1f}%", ef_note),
            Figure("ED area", f"{summary['ed_area_cm2']:.1f} cm2", "one slice has no volumes"),
            Figure("ES area", f"{summary['es_area_cm2']:.1f} cm2", f"frame {summary['es_frame']}"),
        ]
    else:
        figures = [
            Figure("EF", f"{summary['ef_percent']:.1f}%", ef_note),
            Figure("EDV", f"{summary['edv_ml']:.0f} mL"),
            Figure("ESV", f"{summary['esv_ml']:.0f} mL", f"frame {summary['es_frame']}"),
        ]
    if summary.get("measured_ef_percent") is not None:
        figures.append(Figure("Measured", f"{summary['measured_ef_percent']:.1f}%", "on the input cine"))
    if summary["pathology"] is None:
        return figures
    probability = summary["pathology_probability"]
    group_note = "as given" if probability is None else f"a guess ({probability:.0%}), not a diagnosis"
    return [
        *figures,
        Figure("Heart rate", f"{summary['heart_rate_bpm']:.0f} bpm", _HEART_RATE_SOURCES[summary["heart_rate_source"]]),
        Figure("Motion prior", summary["pathology"], group_note),
    ]
