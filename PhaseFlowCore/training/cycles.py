"""One patient's real cycle: the frames that were observed, with the experts' labels at ED and ES and ours between."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.motion.phase import closed_phase, linear_phase, open_phase, smoothed
from PhaseFlowCore.synthesis.anatomy import Anatomy
from PhaseFlowCore.synthesis.config import PhaseConfig
from PhaseFlowCore.synthesis.segmentation import HeartSegmenter
from PhaseFlowCore.synthesis.slices import Layout, finite
from PhaseFlowCore.training.patient import Patient
from PhaseFlowCore.vocabulary import LV

# A slice whose LV changes by less than this share of the largest slice's change has no phase of its own.
_OWN_PHASE_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class Cycle:
    """Arrays are (slices, t, rows, columns) from ED on. A patient without a cine has two frames, ED and ES."""

    layout: Layout
    es: int
    images: np.ndarray
    """The ED image where a frame was not observed."""
    observed: np.ndarray
    labels: np.ndarray
    """The experts' at ED and ES; model-labelled in the other frames of the `whole` slices."""
    whole: np.ndarray
    """(slices,): the LV cavity was observed, uncut, in every frame."""
    areas: np.ndarray
    """(slices, t) LV pixels by the segmenter alone, ED and ES too, so that the curve has no step. 0 unless `whole`."""

    @property
    def anatomy(self) -> Anatomy:
        return Anatomy(self.labels[:, 0], self.layout.grid, self.layout.gap_mm)

    def ejection_fraction(self, label: int) -> float:
        """In percent, from the experts' labels of the whole heart."""
        at_ed, at_es = (np.count_nonzero(self.labels[:, frame] == label) for frame in (0, self.es))
        return 100 * (1 - at_es / at_ed) if at_ed else 0.0


def observe_cycle(patient: Patient, segmenter: HeartSegmenter) -> Cycle:
    layout = Layout.of(ed := patient.image(patient.ed))
    recording = patient.recording()
    voxels, seen = recording or (np.repeat(ed.voxels[..., None], 2, 3), np.zeros((*ed.voxels.shape, 2), bool))
    images, observed = (np.moveaxis(layout.to_slices(array), 3, 1).copy() for array in (finite(voxels), seen))
    es = (patient.es - patient.ed) % images.shape[1] if recording else 1
    labels = np.zeros(images.shape, np.uint8)
    labels[:, 0] = layout.to_slices(patient.labels(patient.ed).voxels)
    if not (labels[:, 0] == LV).any():
        raise InputError(f"The ED labels in {patient.folder} hold no LV cavity; it must have the label 3.")

    cavity = ndimage.binary_dilation(labels[:, 0] == LV, np.ones((1, 3, 3), bool))
    whole = cavity.any((1, 2)) & ~(cavity & ~observed.all(1)).any((1, 2))
    if whole.any():
        anatomy, planes = Anatomy(labels[:, 0].copy(), layout.grid, layout.gap_mm), torch.from_numpy(images[:, :, None])
        window = segmenter.window(planes[:, 0], layout.grid, anatomy.pose)
        for frame in range(images.shape[1]):
            labels[whole, frame], _ = segmenter.label(
                planes[whole, frame], layout.grid, anatomy.pose, window, mirror=False
            )
    areas = np.count_nonzero(labels == LV, axis=(2, 3)) * whole[:, None]

    for frame, number in ((0, patient.ed), (es, patient.es)):
        images[:, frame] = layout.planes(patient.image(number).voxels)[:, 0]
        labels[:, frame] = layout.to_slices(patient.labels(number).voxels)
        observed[:, frame] = True
    return Cycle(layout, es, images, observed, labels, whole, areas)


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
