"""Save a result: decide whether it may take a folder, and put its files there together. It needs no torch."""

import os
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from PhaseFlowCore.errors import InputError, missing_extra
from PhaseFlowCore.results.migration import is_readable, upgraded
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.results.summary import FORMAT_VERSION, Summary
from PhaseFlowCore.storage.files import fingerprint_of
from PhaseFlowCore.storage.folders import FileSet, changed_files, check_writable, is_intact

SUMMARY, REPORT, THUMBNAIL = "summary.json", "report.html", "thumbnail.jpg"

_EXPORTED = {
    "seq.nrrd": ("cine.seq.nrrd", "labels.seq.nrrd"),
    "mp4": ("preview.mp4",),
    "dicom": ("dicom",),
    "seg": ("seg",),
    "sr": ("sr.dcm",),
    "mesh": ("meshes",),
}
EXPORTS = tuple(_EXPORTED)
DICOM_EXPORTS = frozenset(("dicom", "seg", "sr"))
_MODULES = {"mp4": "av", "seg": "highdicom", "sr": "highdicom"}
_VOXELS = ("labels.nii.gz", "displacement.seq.nrrd")
_OTHERS = ("volumes.csv", "segments.csv", "strain.csv", "images.csv", "preview.gif", REPORT, THUMBNAIL)


def _is_ours(index: dict[str, Any]) -> bool:
    has_keys = {"format_version", "fingerprint"} <= index.keys() and isinstance(index.get("synthetic"), bool)
    return has_keys and isinstance(index.get("exports"), list) and all(name in EXPORTS for name in index["exports"])


_FILES = FileSet("a PhaseFlow result", SUMMARY, _is_ours)


def checked_exports(names: Iterable[str]) -> tuple[str, ...]:
    """Return each export format once, in a fixed order. Refuse one that is unknown or cannot be written here."""
    wanted = {name.strip().lstrip(".").lower() for name in ([names] if isinstance(names, str) else names)}
    if unknown := sorted(wanted - set(EXPORTS)):
        raise InputError(f"There is no export format {unknown[0]!r}; choose from {', '.join(EXPORTS)}.")
    for name, module in _MODULES.items():
        if name in wanted and find_spec(module) is None:
            raise missing_extra(module)
    return tuple(name for name in EXPORTS if name in wanted)


def file_names(job: str, exports: Collection[str], *, is_resorted: bool = False) -> list[str]:
    """Return the names of a result's files. `measure` writes its cine only if that was sorted into one beat."""
    cine = ["cine.nii.gz"] * (job != "measure" or is_resorted)
    return [*cine, *_VOXELS, *_OTHERS, *(name for export in exports for name in _EXPORTED[export])]


def saved_summary(folder: Path) -> Summary | None:
    """Return the summary of the result in `folder` in today's format, whichever release wrote it, or else None."""
    index = _FILES.read(folder)
    return index and upgraded(index)


def is_whole(folder: Path, saved: Summary, exports: Collection[str] = ()) -> bool:
    """Return whether a saved result is undamaged and has these exports, so that a rerun may keep it."""
    if not (is_readable(saved) and set(exports) <= set(saved["exports"])):
        return False
    return set(file_names(saved["job"], ())) <= saved["files"].keys() and is_intact(folder, saved)


def check_destination(
    folder: Path, job: str, fingerprint: str, exports: Collection[str], overwrite: bool, inputs: Iterable[Path] = ()
) -> Summary | None:
    """Refuse a folder that a result must not take, or in which it would replace one of the files `inputs`.

    Return the saved summary if the folder already holds this same result, unedited.
    """
    check_writable(folder)
    if not folder.is_dir():
        return None
    with _FILES.guarded(folder):
        saved = saved_summary(folder)
        changed = changed_files(folder, saved) if saved else []
        if saved:
            _check_inputs_survive(folder, saved["files"], inputs)
        if saved and saved["fingerprint"] == fingerprint and not changed:
            return saved
        _FILES.kind.check(folder, [SUMMARY, *file_names(job, exports)])
    if saved is None or overwrite:
        return None
    if saved["fingerprint"] != fingerprint:
        cause = "holds a result made from another input, options, model or release"
    else:
        cause = f"holds a result whose {changed[0]} has changed since it was saved"
    raise InputError(f"{folder} {cause}; choose another folder, or replace it with --overwrite (overwrite=True).")


def _check_inputs_survive(folder: Path, names: Iterable[str], inputs: Iterable[Path]) -> None:
    read = set(map(_identity, inputs)) - {None}
    for name in names if read else ():
        if _identity(folder / name) in read:
            raise InputError(
                f"Cannot replace the result in {folder}: its {name.partition('/')[0]} is an input of this run; "
                "choose another output folder."
            )


def _identity(path: Path) -> object:
    """Return what is equal for every name of a file, through links and in any letter case, or None if it is gone."""
    with suppress(OSError):
        status = path.stat()
        # Some network file systems number no files.
        return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(os.path.realpath(path))
    return None


def save(
    result: Result,
    folder: Path,
    *,
    overwrite: bool = False,
    exports: Iterable[str] = (),
    inputs: Iterable[Path] = (),
    more_files: Mapping[str, Callable[[Path], None]] | None = None,
) -> Summary:
    """Write all of a result's files into `folder` or none, and return the saved summary.

    `inputs` are files that must survive, beside those that the result itself knows of. `more_files` gives further
    files of the result by their names, each with the function that writes it.
    """
    from PhaseFlowCore.results.writers import write_files  # a rerun that keeps its result never draws

    exports, more_files = checked_exports(exports), more_files or {}
    # A result that was rebuilt from an old Slicer scene has no fingerprint.
    fingerprint = result.fingerprint or fingerprint_of(result.cine, result.labels, result.ed.affine, result.summary)
    sources = filter(None, result.dicom_sources.values())
    inputs = [*inputs, *map(Path, result.input_files), *(file for source in sources for file in source.files)]
    check_writable(folder)
    with _FILES.guarded(folder):
        if same := check_destination(folder, result.job, fingerprint, exports, overwrite, inputs):
            exports = checked_exports([*exports, *same["exports"]])
        if "seg" in exports or "sr" in exports:
            from PhaseFlowCore.results.dicom import needs_cine  # pydicom is slow to import

            exports = checked_exports([*exports, *["dicom"] * needs_cine(result, exports)])
        names = file_names(result.job, exports, is_resorted=bool((result.record["origin"] == "resorted").any()))
        _FILES.kind.check(folder, [*names, *more_files])

        def write(staging: Path) -> Summary:
            write_files(staging, result, names, fingerprint)
            for name, write_more in more_files.items():
                write_more(staging / name)
            saved = {"fingerprint": fingerprint, "exports": list(exports)}
            return {"format_version": FORMAT_VERSION, **result.summary, **saved}

        return _FILES.publish(folder, write)
