"""The content of summary.json, typed. docs/results-format.md explains each key."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from PhaseFlowCore.metrics.ventricles import MEASUREMENTS
from PhaseFlowCore.notices import Notice, Severity

FORMAT_VERSION = 2


class Provenance(TypedDict):
    """What made a result."""

    model: dict[str, str]
    version: str
    device: str
    device_reason: str


class WarningDetail(TypedDict):
    """One warning. Its slices and frames count as in the input."""

    code: str
    severity: Severity
    message: str
    slices: list[int]
    frames: list[int]


Summary = dict[str, Any]
"""Each of MEASUREMENTS is a key, and None where it cannot be had. The two areas are there for one slice alone."""


def warning_keys(notices: Iterable[Notice]) -> Summary:
    """Return the keys of a summary that follow from its warnings."""
    details = [
        WarningDetail(
            code=one.code, severity=one.severity, message=one.message, slices=list(one.slices), frames=list(one.frames)
        )
        for one in notices
    ]
    return {
        "needs_review": any(detail["severity"] == "review" for detail in details),
        "warnings": [detail["message"] for detail in details],
        "warning_codes": [detail["code"] for detail in details],
        "warning_details": details,
    }


def ed_index(summary: Mapping[str, Any]) -> int:
    """Return which frame of the result is ED."""
    return 0 if summary["job"] == "synthesize" else int(summary["ed_frame"])


def measurements_by_source(summary: Mapping[str, Any]) -> tuple[dict[str, float], dict[str, float]]:
    """Return the measured values, and those that are wholly or partly predicted, each by its key.

    A beat that was synthesized from a cine's ED has both: the cine's own values are the measured ones.
    """
    own = {key: summary[key] for key in MEASUREMENTS if summary.get(key) is not None}
    predicted = {key: value for key, value in own.items() if summary["sources"][key] != "measured"}
    of_cine = {} if summary["input_synthetic"] else summary["measured_figures"]
    return {key: value for key, value in own.items() if key not in predicted} | of_cine, predicted
