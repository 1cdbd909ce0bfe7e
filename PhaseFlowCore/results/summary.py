"""The content of summary.json, typed. docs/results-format.md explains each key."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from PhaseFlowCore.notices import Notice, Severity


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
