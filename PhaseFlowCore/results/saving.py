"""Save a synthesis: decide whether it may take the folder, then write its files there. No torch."""

import hashlib
import json
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.results.exports import checked_exports
from PhaseFlowCore.results.folder import SUMMARY, changed_files, check_free, file_sizes, guarded, saved_summary, staging
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.results.writers import file_names, write_files
from PhaseFlowCore.whole_files import check_writable

FORMAT_VERSION = 1


def fingerprint_of(*parts: Any) -> str:
    """A hash of arrays and of anything that JSON can hold."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(f"{part.dtype.str}{part.shape}".encode())
            digest.update(np.asfortranarray(part).T.data)
        else:
            digest.update(json.dumps(part, sort_keys=True).encode())
    return digest.hexdigest()[:32]


def check_destination(
    folder: Path, job: str, fingerprint: str, exports: Collection[str], overwrite: bool
) -> dict[str, Any] | None:
    """Refuse a folder that the result must not take. Returns the same result's summary, if that is there unedited."""
    check_writable(folder)
    if not folder.is_dir():
        return None
    with guarded(folder):
        saved = saved_summary(folder)
        changed = changed_files(folder, saved) if saved else []
        if saved and saved["fingerprint"] == fingerprint and not changed:
            return saved  # An older release's may have a user's file beside it, under a name that we have since taken.
        check_free(folder, [SUMMARY, *file_names(job, exports)])
    if saved is None or overwrite:
        return None
    if saved["fingerprint"] != fingerprint:
        cause = "holds a result made from another input, options or model"
    else:
        cause = f"holds a result whose {changed[0]} has changed since it was saved"
    raise InputError(f"{folder} {cause}; choose another folder, or replace it with --overwrite (overwrite=True).")


def save(
    result: Result,
    folder: Path,
    *,
    overwrite: bool,
    exports: Iterable[str],
    fingerprint: str | None = None,
    more_files: Mapping[str, Callable[[Path], None]] | None = None,
) -> dict[str, Any]:
    """Returns the saved summary. `fingerprint` stands for what the result was made from."""
    exports = checked_exports(exports)
    if fingerprint is None:
        settings = result.summary["options"], result.summary["model"]
        others: list[Any] = []
        if result.acquired is not None and result.acquired[:, 1:].any():
            others = [result.job, result.cine[..., np.flatnonzero(result.acquired.any(0))], result.acquired]
        fingerprint = fingerprint_of(result.ed.voxels, result.ed.affine, result.labels[..., 0], settings, *others)
    check_writable(folder)
    with guarded(folder):
        if same := check_destination(folder, result.job, fingerprint, exports, overwrite):
            exports = checked_exports([*exports, *same["exports"]])
        with staging(folder) as partial:
            write_files(partial, result, exports, fingerprint)
            for name, write in (more_files or {}).items():
                write(partial / name)
            record = {"fingerprint": fingerprint, "exports": list(exports), "files": file_sizes(partial)}
            summary = {"format_version": FORMAT_VERSION, **result.summary, **_marks(result), **record}
            (partial / SUMMARY).write_text(json.dumps(summary, indent=2, allow_nan=False) + "\n", encoding="utf-8")
    return summary


def _marks(result: Result) -> dict[str, list[int] | None]:
    """None from a model that has no flow to expect a range from."""
    outside = result.segments.outside_expected if result.segments else None
    marked = None if outside is None else (np.flatnonzero(outside) + 1).tolist()
    return {"marked_segments": marked} if result.job == "measure" else {}
