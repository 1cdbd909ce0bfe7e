"""A summary in words, for the terminal, the preview, the report and Slicer. A stored one must first be upgraded."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from PhaseFlowCore.notices import Severity, counted, numbered, spans
from PhaseFlowCore.results.summary import measurements_by_source
from PhaseFlowCore.study.record import REASONS, Source

GROUP_WORDS = {
    "NOR": "a normal heart",
    "DCM": "dilated cardiomyopathy",
    "HCM": "hypertrophic cardiomyopathy",
    "MINF": "an old infarct",
    "ARV": "an abnormal right ventricle",
}
RESEARCH_AID = "This is a research aid, never a diagnosis."
SET_BY_USER = "set by you"

_EF_ORIGINS = {"user": SET_BY_USER, "sampled": "one random draw", "measured": "set to the cine's own"}
QUANTITIES = {
    "ef_percent": ("Ejection fraction", "%", 1),
    "edv_ml": ("ED volume", "mL", 0),
    "esv_ml": ("ES volume", "mL", 0),
    "stroke_volume_ml": ("Stroke volume", "mL", 0),
    "ed_area_cm2": ("ED area", "cm²", 1),
    "es_area_cm2": ("ES area", "cm²", 1),
    "lv_mass_g": ("Mass", "g", 0),
    "cardiac_output_l_min": ("Cardiac output", "L/min", 1),
    "peak_ejection_rate_ml_s": ("Peak ejection", "mL/s", 0),
    "peak_filling_rate_ml_s": ("Peak filling", "mL/s", 0),
    "early_peak_filling_rate_ml_s": ("Early filling", "mL/s", 0),
    "atrial_peak_filling_rate_ml_s": ("Atrial filling", "mL/s", 0),
    "global_circumferential_strain_percent": ("GCS", "%", 1),
    "global_radial_strain_percent": ("GRS", "%", 1),
}
"""By the key of the LV's measurement: its name, its unit and the digits with which a page shows it."""
HEART_RATE_ORIGINS = {"user": SET_BY_USER, "input": "from the input", "assumed": "assumed"}
APPEARANCES = {
    "generated": "The synthesized images are generated: a network repainted the warp, so fine detail is not real.",
    "warp": "The synthesized images are a pure warp of the acquired ones.",
}
_PATTERNS = {"percent": "{:.1f}%", "ml": "{:.0f} mL", "g": "{:.0f} g", "cm2": "{:.1f} cm2"}
# In points of EF. The labels are whole voxels, so a request is never met exactly.
_MISSED_BY = 1.0


class Headline(NamedTuple):
    """One of a result's main values, as text."""

    name: str
    value: str
    source: Source | None
    """It is None for the heart rate, which is only stated."""
    note: str
    """`basis`, with any interval or other detail after it."""
    basis: str
    """Where the value comes from, in a few words: its source or, for example, "set by you"."""


def headlines(summary: Mapping[str, Any]) -> list[Headline]:
    """Return the main values of a result. The EFs come first."""
    if summary["edv_ml"] is None:
        change, sizes = "area change", {"LV ED area": "ed_area_cm2", "LV ES area": "es_area_cm2"}
    else:
        change, sizes = "EF", {"LV EDV": "edv_ml", "LV ESV": "esv_ml"}
    keys = {f"LV {change}": "ef_percent", f"RV {change}": "rv_ef_percent", **sizes, "LV mass": "lv_mass_g"}
    lines = [_headline(summary, name, key) for name, key in keys.items() if summary[key] is not None]
    of_cine = measurements_by_source(summary)[0].get("ef_percent")
    if of_cine is not None and summary["sources"]["ef_percent"] != "measured":
        lines.append(Headline("Cine's own", f"{of_cine:.1f}%", "measured", f"measured LV {change}", "measured"))
    if summary["job"] == "measure" and summary["heart_rate_source"] == "assumed":
        return lines
    origin = HEART_RATE_ORIGINS[summary["heart_rate_source"]]
    return [*lines, Headline("Heart rate", f"{summary['heart_rate_bpm']:.0f} bpm", None, origin, origin)]


def _headline(summary: Mapping[str, Any], name: str, key: str) -> Headline:
    note = basis = basis_of(summary, key)
    if key == "ef_percent" and summary["ef_interval"]:
        note += "; 90% interval {:.0f} to {:.0f}".format(*summary["ef_interval"])
    if basis == SET_BY_USER and abs((requested := _requested(summary, key)) - summary[key]) > _MISSED_BY:
        note += f"; {requested:g} was not reached"
    value = _PATTERNS[key.rpartition("_")[2]].format(summary[key])
    return Headline(name, value, summary["sources"][key], note, basis)


def basis_of(summary: Mapping[str, Any], key: str) -> str:
    """Return where the measurement `key` comes from, in a few words. An EF that the user set is no prediction."""
    if (source := summary["sources"][key]) != "predicted":
        return source
    if key in ("ef_percent", "rv_ef_percent") and isinstance(_requested(summary, key), int | float):
        return SET_BY_USER
    if summary["input_synthetic"]:
        return "synthetic input"
    return _EF_ORIGINS.get(summary["ef_source"], source) if key == "ef_percent" else source


def _requested(summary: Mapping[str, Any], key: str) -> Any:
    return summary["options"].get(key.removesuffix("_percent"))


def remarks(summary: Mapping[str, Any]) -> list[str]:
    """Return the sentences that go with the headlines, the most important first."""
    sentences = []
    if (filled := summary.get("filled")) is not None:
        sentences.append(f"{counted(len(filled), 'image')} filled or repaired." if filled else "No image was filled.")
    if (marked := summary.get("marked_segments")) is not None:
        sentences.append(f"Segments that contract less than normal ones: {spans(marked) or 'none'}. {RESEARCH_AID}")
    if summary["appearance"]:
        sentences.append(APPEARANCES[summary["appearance"]])
    if summary["labels_source"] == "user":
        sentences.append("Your mask was used.")
    return [*sentences, *filter(None, [group_remark(summary)])]


def group_remark(summary: Mapping[str, Any]) -> str | None:
    """Return a sentence on the disease group if the user gave it or it set the motion. A mere guess is not shown."""
    if summary["pathology"] is None:
        return None
    group, probability = GROUP_WORDS[summary["pathology"]], summary["pathology_probability"]
    if summary["pathology_source"] == "user":
        return f"Motion prior: {group}, as given."
    if "motion prior" not in summary["pathology_note"]:
        return None
    chance = "over 99%" if probability > 0.99 else f"{probability:.0%}"
    return f"Motion prior: {group}. It is a guess ({chance}), not a diagnosis."


def image_lines(summary: Mapping[str, Any], key: Literal["discarded", "suspect"]) -> list[str]:
    """Describe the input's excluded or suspect images, as in "slices 3-4, frames 10-12: blank"."""
    alike: dict[tuple[str, str], list[int]] = {}
    for group in summary[key]:
        alike.setdefault((numbered("frame", group["frames"]), group["reason"]), []).append(group["slice"])
    return [
        f"{numbered('slice', slices)}, {frames}: {REASONS.get(why, why)}" for (frames, why), slices in alike.items()
    ]


def warning_messages(summary: Mapping[str, Any], severity: Severity) -> list[str]:
    """Return the messages of the warnings that call for review, or of those that are only notes."""
    return [detail["message"] for detail in summary["warning_details"] if detail["severity"] == severity]
