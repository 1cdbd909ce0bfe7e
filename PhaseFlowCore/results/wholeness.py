"""Whether a saved summary has all that its readers need. A result whose summary has not is made again."""

from collections.abc import Mapping
from typing import Any

from PhaseFlowCore.figures.headlines import main_figures

# What every release has written. Keys and files that came later are not missed in an older result.
_KEYS = {
    *("notice", "edv_ml", "esv_ml", "ef_percent", "ef_interval", "ef_source", "es_frame", "ed_frame", "frames"),
    *("heart_rate_bpm", "heart_rate_source", "pathology", "pathology_source", "pathology_probability"),
    *("pathology_probabilities", "pathology_note", "folded_fraction", "warnings", "options", "model", "version"),
    *("device", "device_reason"),
}
_FILES = {"cine.nii.gz", "labels.nii.gz", "displacement.seq.nrrd", "volumes.csv", "preview.gif"}


def is_whole(summary: Mapping[str, Any]) -> bool:
    try:
        texts = [*(figure.value for figure in main_figures(summary)), *summary["warnings"]]
    except (LookupError, TypeError, ValueError):
        return False
    files = _FILES - {"cine.nii.gz"} if summary.get("job") == "measure" else _FILES
    return summary.keys() >= _KEYS and summary["files"].keys() >= files and all(isinstance(t, str) for t in texts)
