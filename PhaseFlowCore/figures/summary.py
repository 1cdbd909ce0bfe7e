"""The content of summary.json, typed. docs/results-format.md explains each key."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict

Source = Literal["measured", "predicted", "partly predicted"]


class Provenance(TypedDict):
    model: dict[str, str]
    version: str
    device: str
    device_reason: str


class Figures(TypedDict):
    """None where a figure cannot be had: volumes of one slice, rates without a heart rate, indices without a size."""

    edv_ml: float | None
    esv_ml: float | None
    stroke_volume_ml: float | None
    ef_percent: float
    rv_edv_ml: float | None
    rv_esv_ml: float | None
    rv_stroke_volume_ml: float | None
    rv_ef_percent: float | None
    lv_mass_g: float | None
    cardiac_output_l_min: float | None
    peak_ejection_rate_ml_s: float | None
    peak_filling_rate_ml_s: float | None
    edv_ml_m2: float | None
    esv_ml_m2: float | None
    stroke_volume_ml_m2: float | None
    rv_edv_ml_m2: float | None
    rv_esv_ml_m2: float | None
    rv_stroke_volume_ml_m2: float | None
    lv_mass_g_m2: float | None
    cardiac_index_l_min_m2: float | None
    ed_area_cm2: NotRequired[float]
    es_area_cm2: NotRequired[float]


FIGURE_NAMES = tuple(Figures.__annotations__)


class Discarded(TypedDict):
    slice: int
    frames: list[int]
    """Both as the input counts them."""
    reason: str


class Summary(Provenance, Figures):
    job: str
    synthetic: bool
    input_synthetic: bool
    notice: str
    sources: dict[str, Source]
    """For each of the figures that is not None."""
    measured_figures: dict[str, float]
    """Those of a real cine of which only ED was set in motion."""
    measured_ef_percent: NotRequired[float]
    ef_interval: list[float] | None
    ef_source: str
    es_frame: int
    ed_frame: int | None
    input_frame: int | None
    frames: int
    filled: NotRequired[list[list[int]]]
    discarded: list[Discarded]
    heart_rate_bpm: float
    heart_rate_source: str
    body_surface_m2: float | None
    orientation_source: str
    pathology: str | None
    pathology_source: str | None
    pathology_probability: float | None
    pathology_probabilities: dict[str, float] | None
    pathology_note: str | None
    folded_fraction: float
    warnings: list[str]
    warning_codes: list[str]
    options: dict[str, Any]


def figures_by_source(summary: Mapping[str, Any]) -> tuple[dict[str, float], dict[str, float]]:
    """The measured figures, and those that rest on anything made. It reads the summaries of every release."""
    sources = summary.get("sources") or dict.fromkeys(("edv_ml", "ed_area_cm2"), "measured")
    own = {name: summary[name] for name in FIGURE_NAMES if summary.get(name) is not None}
    of_cine = summary.get("measured_figures") or {"ef_percent": summary.get("measured_ef_percent")}
    measured = {
        name: value for name, value in of_cine.items() if value is not None and not summary.get("input_synthetic")
    }
    measured |= {name: value for name, value in own.items() if sources.get(name) == "measured"}
    return measured, {name: value for name, value in own.items() if sources.get(name) != "measured"}


def ed_index(summary: Mapping[str, Any]) -> int:
    """Which frame of the result is ED."""
    return 0 if summary.get("job", "synthesize") == "synthesize" else int(summary["ed_frame"])
