"""The content of summary.json, typed. docs/results-format.md explains each key."""

from typing import Any, NotRequired, TypedDict


class Provenance(TypedDict):
    model: dict[str, str]
    version: str
    device: str
    device_reason: str


class Summary(Provenance):
    synthetic: bool
    notice: str
    edv_ml: float | None
    esv_ml: float | None
    ed_area_cm2: NotRequired[float]
    es_area_cm2: NotRequired[float]
    ef_percent: float
    ef_interval: list[float] | None
    ef_source: str
    measured_ef_percent: NotRequired[float]
    es_frame: int
    ed_frame: int | None
    frames: int
    heart_rate_bpm: float
    heart_rate_source: str
    pathology: str
    pathology_source: str
    pathology_probability: float | None
    pathology_probabilities: dict[str, float] | None
    pathology_note: str | None
    folded_fraction: float
    warnings: list[str]
    options: dict[str, Any]
