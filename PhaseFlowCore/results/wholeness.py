"""Whether a saved summary has all that its readers need. A result whose summary has not is made again."""

from collections.abc import Mapping
from functools import cache
from types import UnionType
from typing import Any, Literal, get_args, get_origin, get_type_hints, is_typeddict

from PhaseFlowCore.figures.headlines import main_figures, remarks
from PhaseFlowCore.figures.summary import Summary

# What 0.1 wrote. A summary that has any later key must have them all.
_FIRST_KEYS = {
    *("synthetic", "notice", "edv_ml", "esv_ml", "ef_percent", "ef_interval", "ef_source", "es_frame", "ed_frame"),
    *("frames", "heart_rate_bpm", "heart_rate_source", "pathology", "pathology_source", "pathology_probability"),
    *("pathology_probabilities", "pathology_note", "folded_fraction", "warnings", "options", "model", "version"),
    *("device", "device_reason"),
}
_LATER_KEYS = Summary.__required_keys__ - _FIRST_KEYS
_FIRST_FILES = {"cine.nii.gz", "labels.nii.gz", "displacement.seq.nrrd", "volumes.csv", "preview.gif"}
_LATER_FILES = {"segments.csv", "report.html"}
_hints = cache(get_type_hints)


def is_readable(summary: Mapping[str, Any]) -> bool:
    """It has every key that its release wrote, each of the right type."""
    needed = _FIRST_KEYS | (set() if _is_first_release(summary) else _LATER_KEYS)
    needed |= {"filled"} if summary.get("job") == "complete" else set()
    needed |= {"marked_segments"} if summary.get("job") == "measure" else set()
    needed |= {"measured_ef_percent"} if summary.get("measured_figures") else set()
    hints = _hints(Summary) | {"marked_segments": list[int] | None}
    if not summary.keys() >= needed or not all(_fits(summary[key], hints[key]) for key in hints.keys() & summary):
        return False
    if summary["ef_interval"] is not None and len(summary["ef_interval"]) != 2:
        return False
    try:
        return bool([*main_figures(summary), *remarks(summary)])
    except (LookupError, TypeError, ValueError):
        return False


def is_whole(summary: Mapping[str, Any]) -> bool:
    """It is readable, and lists every file that its release wrote."""
    files = _FIRST_FILES | (set() if _is_first_release(summary) else _LATER_FILES)
    files -= {"cine.nii.gz"} if summary.get("job") == "measure" else set()
    return is_readable(summary) and summary["files"].keys() >= files


def _is_first_release(summary: Mapping[str, Any]) -> bool:
    return _LATER_KEYS.isdisjoint(summary)


def _fits(value: Any, hint: Any) -> bool:
    kind, parts = get_origin(hint), get_args(hint)
    if is_typeddict(hint):
        return isinstance(value, dict) and all(_fits(value.get(key), hint) for key, hint in _hints(hint).items())
    if kind is UnionType:
        return any(_fits(value, part) for part in parts)
    if kind is Literal:
        return value in parts
    if kind in (list, dict):
        return isinstance(value, kind) and all(_fits(one, parts[-1]) for one in _members(value))
    return hint is Any or isinstance(value, (int, float) if hint is float else hint)


def _members(values: Any) -> Any:
    return values.values() if isinstance(values, dict) else values
