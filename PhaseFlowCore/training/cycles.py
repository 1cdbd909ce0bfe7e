"""One patient's real cycle: the frames that were observed, with the experts' labels at ED and ES and ours between."""

from dataclasses import replace

import numpy as np

from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.heart.labelling import label_frames
from PhaseFlowCore.heart.layout import Layout, finite
from PhaseFlowCore.heart.segmenting import HeartSegmenter
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.model.config import PhaseConfig
from PhaseFlowCore.model.phase import closed_phase, linear_phase, open_phase, smoothed
from PhaseFlowCore.vocabulary import LV

# A slice whose LV changes by less than this share of the largest slice's change has no phase of its own.
_OWN_PHASE_SHARE = 0.4


def observe_cycle(patient: Patient, segmenter: HeartSegmenter) -> Study:
    """From ED on, with the ED image where nothing was observed. A patient without a cine has two frames, ED and ES."""
    layout = Layout.of(ed := patient.image(patient.ed))
    recording = patient.recording()
    voxels, seen = recording or (np.repeat(ed.voxels[..., None], 2, 3), np.zeros((*ed.voxels.shape, 2), bool))
    images, observed = (layout.to_table(array).copy() for array in (finite(voxels), seen))
    es = (patient.es - patient.ed) % images.shape[1] if recording else 1
    labels = np.zeros(images.shape, np.uint8)
    labels[:, 0] = layout.to_slices(patient.labels(patient.ed).voxels)

    times = np.arange(images.shape[1]) / images.shape[1]
    study = Study(layout, images, np.asarray(observed.any((2, 3))), times, labels, es=es, recorded=observed)
    if study.whole.any():
        labels = label_frames(study, segmenter, study.anatomy.pose, study.whole)
    areas = np.count_nonzero(labels == LV, axis=(2, 3)) * study.whole[:, None]
    for frame, number in ((0, patient.ed), (es, patient.es)):
        images[:, frame] = layout.planes(patient.image(number).voxels)[:, 0]
        labels[:, frame] = layout.to_slices(patient.labels(number).voxels)
        observed[:, frame] = True
    return replace(study, acquired=np.asarray(observed.any((2, 3))), labels=labels, lv_areas=areas)


def heart_phase(areas: np.ndarray, es: int, config: PhaseConfig) -> np.ndarray:
    """(t,) phases of (t,) LV `areas`. Where nothing was observed, they rise evenly to ES and on from there."""
    if config.kind == "linear":
        return linear_phase(len(areas))
    if config.kind == "open" and areas.any():
        return open_phase(areas)
    return closed_phase(smoothed(areas), es)


def slice_phases(areas: np.ndarray, es: int, config: PhaseConfig) -> np.ndarray:
    """(slices, t): each slice's own phase, or the whole heart's for one that shows too little of the LV's change."""
    change = np.ptp(areas, axis=1)
    own = change > (_OWN_PHASE_SHARE * change.max() if config.kind == "closed" else 0)
    return np.array(
        [heart_phase(curve if has_own else areas.sum(0), es, config) for curve, has_own in zip(areas, own, strict=True)]
    )
