"""A summary in words, for the terminal, the preview and the report. It reads the summaries of every release."""

from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from PhaseFlowCore.figures.summary import Source, figures_by_source

SOURCE_WORDS: dict[Source, str] = {
    "measured": "measured",
    "partly predicted": "rests on filled images",
    "predicted": "predicted",
}
GROUP_WORDS = {
    "NOR": "a normal heart",
    "DCM": "dilated cardiomyopathy",
    "HCM": "hypertrophic cardiomyopathy",
    "MINF": "an old infarct",
    "ARV": "an abnormal right ventricle",
}
RESEARCH_AID = "A research aid, never a diagnosis."

_EF_ORIGINS = {"user": "as asked", "sampled": "one draw", "measured": "set to the cine's own"}
_HEART_RATE_ORIGINS = {"user": "as asked", "input": "from the input", "assumed": "assumed"}
_REASONS = {
    "named": "named by you",
    "ghosted": "ghosts, stripes or blur",
    "misplaced": "of another slice",
    "shifted": "shifted, as by a breath",
    "out_of_step": "out of step with the other slices",
    "no_beat": "no beat",
    "arrhythmia": "an irregular beat",
}


class Figure(NamedTuple):
    name: str
    value: str
    source: Source | None
    """None for the heart rate, which is only stated."""
    note: str


def source_of(summary: Mapping[str, Any], key: str) -> Source:
    if "sources" in summary:
        return summary["sources"][key]
    return "measured" if key in ("edv_ml", "ed_area_cm2") else "predicted"


def main_figures(summary: Mapping[str, Any]) -> list[Figure]:
    if summary["edv_ml"] is None:
        change, sizes = "area change", {"ED area": "ed_area_cm2", "ES area": "es_area_cm2"}
    else:
        change, sizes = "EF", {"EDV": "edv_ml", "ESV": "esv_ml"}
    figures = [_figure(summary, f"LV {change}", "ef_percent")]
    figures += [_figure(summary, f"RV {change}", "rv_ef_percent")] if summary.get("rv_ef_percent") is not None else []
    figures += [_figure(summary, f"LV {name}", key) for name, key in sizes.items()]
    figures += [_figure(summary, "LV mass", "lv_mass_g")] if summary.get("lv_mass_g") is not None else []
    if figures[0].source != "measured" and (of_cine := figures_by_source(summary)[0].get("ef_percent")) is not None:
        figures.append(Figure("Cine's own", f"{of_cine:.1f}%", "measured", f"measured LV {change}"))
    if summary.get("job") == "measure" and summary["heart_rate_source"] == "assumed":
        return figures
    rate, origin = summary["heart_rate_bpm"], _HEART_RATE_ORIGINS[summary["heart_rate_source"]]
    return [*figures, Figure("Heart rate", f"{rate:.0f} bpm", None, origin)]


def _figure(summary: Mapping[str, Any], name: str, key: str) -> Figure:
    source, unit = source_of(summary, key), key.rpartition("_")[2]
    note = "synthetic input" if summary.get("input_synthetic") else SOURCE_WORDS[source]
    if key == "ef_percent" and source == "predicted" and summary.get("job", "synthesize") == "synthesize":
        note = note if summary.get("input_synthetic") else _EF_ORIGINS.get(summary["ef_source"], note)
        note += "; 90% interval {:.0f} to {:.0f}".format(*summary["ef_interval"]) if summary["ef_interval"] else ""
    if key == "rv_ef_percent" and summary["options"].get("rv_ef"):
        note = _EF_ORIGINS["user"]
    pattern = {"percent": "{:.1f}%", "ml": "{:.0f} mL", "g": "{:.0f} g", "cm2": "{:.1f} cm2"}[unit]
    return Figure(name, pattern.format(summary[key]), source, note)


def remarks(summary: Mapping[str, Any]) -> list[str]:
    """What each job has to say beside its figures, the weightiest first."""
    sentences = []
    if (filled := summary.get("filled")) is not None:
        sentences.append(f"{counted(len(filled), 'image')} filled." if filled else "No image had to be filled.")
    if (marked := summary.get("marked_segments")) is not None:
        sentences.append(f"Segments outside the expected range: {spans(marked) or 'none'}. {RESEARCH_AID}")
    if summary["pathology"] is not None:
        sentences.append(_group(summary))
    return sentences


def _group(summary: Mapping[str, Any]) -> str:
    group, probability = GROUP_WORDS[summary["pathology"]], summary["pathology_probability"]
    if probability is None:
        return f"Motion prior: {group}, as given."
    guess = f"a guess ({'over 99%' if probability > 0.99 else f'{probability:.0%}'})"
    # Only a model without pooled priors moves the heart by its guess, and only its note says so.
    if "motion prior" in summary["pathology_note"]:
        return f"Motion prior: {group}. It is {guess}, not a diagnosis."
    return f"The shape resembles {group}: {guess} that sets nothing, and not a diagnosis."


def discards(summary: Mapping[str, Any]) -> list[str]:
    """Such as "slices 3-4, frames 10-12: blank", counted as in the input."""
    alike: dict[tuple[str, str], list[int]] = {}
    for one in summary.get("discarded", ()):
        alike.setdefault((numbered("frame", one["frames"]), one["reason"]), []).append(one["slice"])
    return [f"{numbered('slice', slices)}, {frames}: {reason_words(why)}" for (frames, why), slices in alike.items()]


def reason_words(reason: str) -> str:
    return _REASONS.get(reason, reason.replace("_", " "))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def numbered(noun: str, numbers: list[int]) -> str:
    return f"{noun}{'s' * (len(set(numbers)) > 1)} {spans(numbers)}"


def spans(numbers: Iterable[int]) -> str:
    """As users type them: "1, 4-7"."""
    runs = groupby(enumerate(sorted(set(numbers))), lambda pair: pair[1] - pair[0])
    members = ([number for _, number in run] for _, run in runs)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in members)
