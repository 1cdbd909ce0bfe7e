"""Read a stored summary as today's. Nothing else asks which release wrote one."""

from collections.abc import Mapping
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints, is_typeddict

from PhaseFlowCore.metrics.ventricles import MEASUREMENTS
from PhaseFlowCore.notices import SEVERITIES, Notice
from PhaseFlowCore.options import Job
from PhaseFlowCore.results.headlines import headlines, remarks
from PhaseFlowCore.results.summary import FORMAT_VERSION, Provenance, Summary, WarningDetail, ed_index, warning_keys
from PhaseFlowCore.study.record import ImageGroup, Source

_AREAS = ("ed_area_cm2", "es_area_cm2")
# In 0.1, this warning was the only sign of a synthetic input.
_SYNTHETIC_INPUT = "The input is itself marked as synthetic"

_TYPES: dict[str, Any] = {
    **get_type_hints(Provenance),
    **{key: float | None for key in MEASUREMENTS if key not in _AREAS},
    **dict.fromkeys(("synthetic", "input_synthetic", "needs_review", "long_axis_prior"), bool),
    **dict.fromkeys(("notice", "ef_source", "heart_rate_source"), str),
    **dict.fromkeys(("pathology", "pathology_source", "pathology_note", "labels_source", "appearance"), str | None),
    **dict.fromkeys(("frames", "es_frame"), int),
    **dict.fromkeys(("heart_rate_bpm", "folded_fraction"), float),
    **dict.fromkeys(("body_surface_m2", "pathology_probability"), float | None),
    **dict.fromkeys(("warnings", "warning_codes"), list[str]),
    **dict.fromkeys(("discarded", "suspect"), list[ImageGroup]),
    "job": Job,
    "ef_percent": float,
    "sources": dict[str, Source],
    "measured_figures": dict[str, float],
    "ef_interval": list[float] | None,
    "ed_frame": int | None,
    "warning_details": list[WarningDetail],
    "options": dict[str, Any],
}
_TYPES_BY_JOB: dict[str, dict[str, Any]] = {
    "complete": {"filled": list[list[int]]},
    "measure": {"marked_segments": list[int] | None},
}


def upgraded(stored: Mapping[str, Any]) -> Summary:
    """Return a stored summary in today's format. What its release did not record is None or empty.

    It takes the content of summary.json, or the summary in a Slicer scene, which has no `format_version`. One that is
    too damaged to convert comes back as it is, and `is_readable` refuses it.
    """
    if stored.get("format_version", FORMAT_VERSION if "warning_details" in stored else 1) != 1:
        return dict(stored)
    try:
        return _from_version_1(stored)
    except (LookupError, TypeError, ValueError, AttributeError):
        return dict(stored)


def _from_version_1(stored: Mapping[str, Any]) -> Summary:
    """Releases 0.1 and 0.2 both wrote version 1, and 0.2 only added keys to it."""
    summary = dict(stored) if "job" in stored else _added_in_0_2(stored) | dict(stored)
    pairs = zip(summary["warning_codes"], summary["warnings"], strict=True)
    return {
        **{key: None for key in MEASUREMENTS if key not in _AREAS},
        **summary,
        **warning_keys(Notice(code if code in SEVERITIES else "other", message) for code, message in pairs),
        **({"format_version": FORMAT_VERSION} if "format_version" in stored else {}),
        **({"marked_segments": summary.get("marked_segments")} if summary["job"] == "measure" else {}),
        "suspect": [],
        "long_axis_prior": False,
        "appearance": None if summary["job"] == "measure" else "warp",
        # The RV was measured in the LV's frames.
        "rv_ed_frame": ed_index(summary),
        "rv_es_frame": summary["es_frame"],
        "labels_source": None,
        "expected_ef_error": {},
    }


def _added_in_0_2(stored: Mapping[str, Any]) -> Summary:
    """Release 0.1 could only synthesize from ED, and so measured nothing but the LV's size there."""
    codes = ["synthetic_input" if text.startswith(_SYNTHETIC_INPUT) else "other" for text in stored["warnings"]]
    is_synthetic, of_cine = "synthetic_input" in codes, stored.get("measured_ef_percent")
    measured = () if is_synthetic else ("edv_ml", "ed_area_cm2")
    known = [key for key in MEASUREMENTS if stored.get(key) is not None]
    return {
        "job": "synthesize",
        "input_synthetic": is_synthetic,
        "sources": {key: "measured" if key in measured else "predicted" for key in known},
        "measured_figures": {} if of_cine is None else {"ef_percent": of_cine},
        "input_frame": 0,
        "discarded": [],
        "body_surface_m2": None,
        "orientation_source": None,
        "warning_codes": codes,
    }


def is_readable(summary: Mapping[str, Any]) -> bool:
    """Return whether an upgraded summary has all that its readers need. It has not if it was damaged or is too new."""
    types = _TYPES | _TYPES_BY_JOB.get(str(summary.get("job")), {})
    if summary.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        return False
    if not all(key in summary and _fits(summary[key], hint) for key, hint in types.items()):
        return False
    try:
        return len(summary["ef_interval"] or (0, 0)) == 2 and bool([*headlines(summary), *remarks(summary)])
    except (LookupError, TypeError, ValueError):
        return False


def _fits(value: Any, hint: Any) -> bool:
    kind, parts = get_origin(hint), get_args(hint)
    if is_typeddict(hint):
        return isinstance(value, dict) and all(
            _fits(value.get(key), part) for key, part in get_type_hints(hint).items()
        )
    if kind is UnionType:
        return any(_fits(value, part) for part in parts)
    if kind is Literal:
        return value in parts
    if kind is list:
        return isinstance(value, list) and all(_fits(member, parts[0]) for member in value)
    if kind is dict:
        return isinstance(value, dict) and all(_fits(member, parts[1]) for member in value.values())
    return hint is Any or isinstance(value, (int, float) if hint is float else hint)
