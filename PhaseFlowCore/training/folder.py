"""The folder of a training run. Nothing is written into one that is neither empty nor provably ours."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.locks import LOCK, BusyError, locked
from PhaseFlowCore.model.folder import STAGE_FILES, ModelFolder
from PhaseFlowCore.whole_files import check_writable, is_empty, write_whole

WORK = "training"
"""The subfolder of logs, checkpoints and records. ACDC's download has one of that name, so it proves nothing."""
_MARK = f"{WORK}/phaseflow-run.json"
_FIRST_RELEASE = json.dumps({"presets": "0.1"}).encode()


def check_training_folder(folder: Path, only: str | None, source: Path | None) -> None:
    if source and source.resolve() == folder.resolve():
        raise InputError(f"Fine-tuning would replace the model {source} that it starts from; choose a new folder.")
    check_writable(folder)
    if not (is_empty(folder) or (folder / _MARK).is_file() or _is_unmarked_run(folder, only)):
        raise InputError(f"{folder} already holds something other than a training run; choose a new folder.")


def begun_by_first_release(folder: Path) -> bool:
    """Such a run goes on with the presets of 0.1."""
    if (folder / _MARK).is_file():
        return (folder / _MARK).read_bytes() == _FIRST_RELEASE
    return (model := model_in(folder)) is not None and model.format_version == 1


def model_in(folder: Path) -> ModelFolder | None:
    try:
        return ModelFolder.read(folder)
    except InputError:
        return None


def mark(folder: Path) -> None:
    if not (folder / _MARK).is_file():
        (folder / WORK).mkdir(parents=True, exist_ok=True)
        write_whole(folder / _MARK, _FIRST_RELEASE if begun_by_first_release(folder) else b"{}")


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Marked as ours, and closed to any other run."""
    mark(folder)
    try:
        with locked(folder / WORK / LOCK, wait=False):
            yield
    except BusyError as error:
        raise InputError(f"Another run is training into {folder}; wait for it, or choose a new folder.") from error


def _is_unmarked_run(folder: Path, only: str | None) -> bool:
    work = folder / WORK
    if model_in(folder):  # a run of 0.1, or a model of which one stage is to be replaced
        has_records = any((work / f"{stage}.started.json").is_file() for stage in STAGE_FILES)
        return has_records or (bool(only) and all(path.name in STAGE_FILES for path in work.glob("*")))
    # Killed before it was marked or, in 0.1, while it labelled cines.
    labelled = [path.name.startswith("model-labelled-") for path in work.glob("cache/*")]
    is_labelling = bool(labelled) and all(labelled) and [path.name for path in work.glob("*")] == ["cache"]
    return list(folder.iterdir()) == [work] and work.is_dir() and (is_empty(work) or is_labelling)
