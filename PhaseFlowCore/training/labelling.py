"""Let a model label a site's unlabelled cines, so that it can be fine-tuned on them."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from PhaseFlowCore.cohorts.acdc import read_patient
from PhaseFlowCore.cohorts.cohort import labelled_folders
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.heart.segmenting import HeartSegmenter
from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.imaging.reading import NIFTI_SUFFIXES, NRRD_SUFFIXES, read_stack
from PhaseFlowCore.imaging.stack import Cine
from PhaseFlowCore.inputs import Inputs
from PhaseFlowCore.locks import LOCK, locked
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.options import Options
from PhaseFlowCore.results.saving import fingerprint_of
from PhaseFlowCore.training.progress import tracked
from PhaseFlowCore.vocabulary import GROUPS
from PhaseFlowCore.whole_files import write_whole


def label_cines(data: Path, source: Path, cache: Path, device: str) -> list[Patient]:
    """Each unlabelled cine of `data`, copied to `cache` in ACDC's layout. One that cannot be used is left out."""
    model, patients = Model.load(source, device), []
    cines = _unlabelled_cines(data)
    for name, path in tracked(cines.items(), "labelling", len(cines)):
        try:
            if not isinstance(cine := read_stack(path), Cine):
                raise InputError("It has one frame, and motion is learned from whole cines.")
            key = fingerprint_of(cine.voxels, cine.affine, model.fingerprint)
            (folder := cache / "model-labelled" / key / name).mkdir(parents=True, exist_ok=True)
            with locked(folder / LOCK):
                patient = _labelled_earlier(folder) or _label(model, cine, folder)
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
    """4D files in `data`, and its folders that hold a *_4d file or DICOM."""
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


def _label(model: Model, cine: Cine, folder: Path) -> Patient:
    at_ed = Engine(model).prepare(Inputs(cine), Options())
    if at_ed.real is None or at_ed.real.is_resorted or not at_ed.real.study.acquired.all():
        raise InputError("Some of its images are missing, bad or out of step, and motion is learned from clean cines.")
    ed, es = at_ed.real.study.ed, at_ed.real.study.es
    layout = Layout.of(cine.frame(ed))
    es_labels, _ = HeartSegmenter.of(model).find(layout.planes(cine.voxels[..., es]), layout.grid)

    files = {"4d": cine.voxels}
    for frame, slices in ((ed, at_ed.anchor.anatomy.labels), (es, es_labels)):
        layout.to_slices(labels := np.zeros(cine.voxels.shape[:3], np.uint8))[...] = slices
        files |= {f"frame{frame + 1:02d}": cine.voxels[..., frame], f"frame{frame + 1:02d}_gt": labels}
    for suffix, voxels in files.items():
        write_nifti(folder / f"{folder.name}_{suffix}.nii.gz", voxels, cine.affine, synthetic=False)
    group = GROUPS[model.prior.group_probabilities(at_ed.anchor.measures).argmax()]
    write_whole(folder / "Info.cfg", f"ED: {ed + 1}\nES: {es + 1}\nGroup: {group}\n".encode())
    return read_patient(folder)
