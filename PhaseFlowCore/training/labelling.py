"""Let a model label a site's unlabelled cines, so that it can be fine-tuned on them."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from PhaseFlowCore.cohorts.layouts import labelled_folders, read_patient
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.imaging.reading import NIFTI_SUFFIXES, NRRD_SUFFIXES, read_stack
from PhaseFlowCore.imaging.stack import Cine
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.storage.files import LOCK, fingerprint_of, locked, write_whole
from PhaseFlowCore.training.progress import tracked
from PhaseFlowCore.vocabulary import GROUPS


def label_cines(data: Path, source: Path, cache: Path, device: str) -> list[Patient]:
    """Label each unlabelled cine of `data` into `cache`, in ACDC's layout. One that cannot be used is left out."""
    engine, patients = Engine(source, device), []
    cines = _unlabelled_cines(data)
    for name, path in tracked(cines.items(), "labelling", len(cines)):
        try:
            if not isinstance(cine := read_stack(path), Cine):
                raise InputError("It has one frame, and motion is learned from whole cines.")
            key = fingerprint_of(cine.voxels, cine.affine, engine.model.fingerprint)
            (folder := cache / "model-labelled" / key / name).mkdir(parents=True, exist_ok=True)
            with locked(folder / LOCK):
                patient = _labelled_earlier(folder) or _label(engine, cine, folder)
            patients.append(replace(patient, made_from=key))
        except InputError as error:
            print(f"Warning: leaving out {path.name}. {error}", file=sys.stderr)
    return patients


def _labelled_earlier(folder: Path) -> Patient | None:
    try:
        return read_patient(folder)
    except (FileNotFoundError, InputError):
        return None


def _unlabelled_cines(data: Path) -> dict[str, Path]:
    """Find the 4D files in `data`, and its folders that hold a *_4d file or DICOM."""
    taken = labelled_folders(data)
    cines: dict[str, Path] = {}
    for path in sorted(data.glob("[!.]*")):
        if path.is_dir() and not any(folder.is_relative_to(path) for folder in taken):
            name, cine = path.name, next(path.glob("[!.]*_4d.nii*"), path)
        elif path.name.lower().endswith(NIFTI_SUFFIXES + NRRD_SUFFIXES):
            name, cine = Path(path.name.removesuffix(".gz")).stem, path
        else:
            continue
        if cines.setdefault(name, cine) != cine:
            raise InputError(f"{data} holds two cines named {name}; rename one.")
    return cines


def _label(engine: Engine, cine: Cine, folder: Path) -> Patient:
    analysis = engine.analyse("synthesize", Inputs(cine), Options()).cine
    assert analysis is not None
    study, image = analysis.study, analysis.image
    record, (ed, es) = study.record, study.keys[:2]
    if not np.isin(record["origin"], ("acquired", "resampled")).all() or (record["suspect"] != "").any():
        raise InputError("Some of its images are missing or suspect, and motion is learned from clean cines.")
    if ed == es or not (study.keys.shows_ed and study.keys.shows_es):
        raise InputError("It does not show both ED and ES, and motion is learned from whole beats.")
    files, labels = {"4d": image.voxels}, study.layout.to_voxels(study.labels)
    for frame in (ed, es):
        files |= {f"frame{frame + 1:02d}": image.voxels[..., frame], f"frame{frame + 1:02d}_gt": labels[..., frame]}
    for suffix, voxels in files.items():
        write_nifti(folder / f"{folder.name}_{suffix}.nii.gz", voxels, image.affine, synthetic=False)
    group = GROUPS[engine.model.method.priors.groups.group_probabilities(analysis.stack.measures).argmax()]
    write_whole(folder / "Info.cfg", f"ED: {ed + 1}\nES: {es + 1}\nGroup: {group}\n".encode())
    return read_patient(folder)
