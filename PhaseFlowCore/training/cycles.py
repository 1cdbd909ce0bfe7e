"""One patient's real cycle, with the experts' labels at ED and ES and the segmenter's between, and its cached form."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from scipy import ndimage

from PhaseFlowCore.anatomy.anatomy import Anatomy
from PhaseFlowCore.anatomy.segmentation import HeartSegmenter
from PhaseFlowCore.cohorts.cache import CachedArrays
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.errors import NoHeartError
from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.study.labels import ejection_fraction
from PhaseFlowCore.study.layout import Layout, Window, apply_window, finite
from PhaseFlowCore.study.record import Record
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import LV, RV

# This leaves room around a view for augmentation to turn, zoom and shift it.
_MARGIN = 1.15


@dataclass(frozen=True, eq=False)
class Cycle:
    """The truth that training and evaluation compare with. Frame 0 is ED. Without a cine, the only other is ES."""

    layout: Layout
    images: np.ndarray
    """(slices, t, rows, columns) float32 in the file's units, with the ED image wherever nothing was observed."""
    labels: np.ndarray
    """Shaped like the images. Between ED and ES, only the `whole` slices have any."""
    observed: np.ndarray
    """Shaped like the images: the pixels that are real."""
    es: int
    areas: np.ndarray
    """(slices, t) LV pixels of the `whole` slices by the segmenter alone, since experts' would add steps."""

    @property
    def frame_count(self) -> int:
        """Return the number of frames."""
        return self.images.shape[1]

    @cached_property
    def anatomy(self) -> Anatomy:
        """Return the anatomy at ED."""
        return Anatomy(self.labels[:, 0].copy(), self.layout.grid, self.layout.gap_mm)

    @cached_property
    def whole(self) -> np.ndarray:
        """Return the (slices,) whose LV cavity was observed, uncut, in every frame of a cine."""
        cavity = ndimage.binary_dilation(self.labels[:, 0] == LV, np.ones((1, 3, 3), bool))
        return cavity.any((1, 2)) & ~(cavity & ~self.observed.all(1)).any((1, 2)) & (self.frame_count > 2)

    def ejection_fraction(self, ventricle: int) -> float:
        """Return the EF of the LV or the RV in percent, by the experts' labels."""
        return ejection_fraction(*(np.count_nonzero(self.labels[:, frame] == ventricle) for frame in (0, self.es)))


def observe_cycle(patient: Patient, segmenter: HeartSegmenter, *, by_model: bool = False) -> Cycle:
    """Read a patient's cycle, and label the frames between ED and ES. `by_model` gives those two `model_labels`."""
    layout = Layout.of(ed := patient.image(patient.ed))
    recording = patient.recording()
    voxels, seen = recording or (np.repeat(ed.voxels[..., None], 2, 3), np.zeros((*ed.voxels.shape, 2), bool))
    images, observed = (layout.to_table(array).copy() for array in (finite(voxels), seen))
    es = (patient.es - patient.ed) % images.shape[1] if recording else 1
    labels = np.zeros(images.shape, np.uint8)
    drawn = model_labels(patient, layout, segmenter) if by_model else expert_labels(patient, layout)
    labels[:, 0], observed[:, [0, es]] = drawn[0], True
    cycle = Cycle(layout, images, labels, observed, es, np.zeros(images.shape[:2], int))
    if cycle.whole.any():
        labels = _model_labels(cycle, segmenter)
    areas = np.count_nonzero(labels == LV, axis=(2, 3)) * cycle.whole[:, None]
    for frame, number, own in zip((0, es), (patient.ed, patient.es), drawn, strict=True):
        images[:, frame], labels[:, frame] = layout.planes(patient.image(number).voxels)[:, 0], own
    return replace(cycle, labels=labels, areas=areas)


def _model_labels(cycle: Cycle, segmenter: HeartSegmenter) -> np.ndarray:
    # Slices that the cine lacks are left out even at ES, where they still hold the ED image.
    has_image = np.asarray(cycle.observed.any((2, 3)))
    has_image[:, cycle.es] = np.delete(has_image, [0, cycle.es], 1).any(1)
    has_image[:, 0] = True
    record = Record.empty(cycle.layout.numbers, cycle.frame_count).updated(has_image, origin="acquired")
    study = Study(cycle.layout, cycle.images, cycle.labels, record, np.arange(cycle.frame_count) / cycle.frame_count)
    return np.ascontiguousarray(segmenter.label(study, cycle.anatomy.pose).labels) * cycle.whole[:, None, None, None]


def expert_labels(patient: Patient, layout: Layout) -> np.ndarray:
    """Return a patient's (2, slices, rows, columns) labels at ED and ES."""
    return np.stack([layout.to_slices(patient.labels(frame).voxels) for frame in (patient.ed, patient.es)])


def model_labels(patient: Patient, layout: Layout, segmenter: HeartSegmenter) -> np.ndarray:
    """Return `expert_labels` as the segmenter gives them at inference. Where it finds no LV, the experts' serve."""
    labels = expert_labels(patient, layout)
    if not (labels[1] == LV).any():
        labels[1] = labels[0]
    for place, frame in enumerate((patient.ed, patient.es)):
        try:
            own = segmenter.label_stack(layout.planes(patient.image(frame).voxels), layout)
        except NoHeartError:
            continue
        if (own == LV).any():
            labels[place] = own
    return labels


def cycle_arrays(cycle: Cycle, view: Grid, window: Window | np.ndarray, **others: np.ndarray) -> dict[str, np.ndarray]:
    """Return what is cached of a cycle: its windowed images, labels and `others`, cropped to the surround of `view`."""
    grid = cycle.layout.grid
    box = grid.covering(Grid(view.centre, view.axes * _MARGIN, view.shape))
    kept, planes = grid.window(*box), {"labels": cycle.labels, "observed": cycle.observed, **others}
    return {name: array[..., *box] for name, array in planes.items()} | {
        "images": apply_window(torch.from_numpy(cycle.images[..., *box]), window).half().numpy(),
        "geometry": np.array([*kept.centre, *kept.spacing, cycle.layout.gap_mm]),
        "es": np.array([cycle.es]),
        "whole": cycle.whole,
        "areas": cycle.areas,
        "efs": np.array([cycle.ejection_fraction(ventricle) for ventricle in (LV, RV)]),
    }


def cached_anatomy(case: CachedArrays, frame: int = 0) -> Anatomy:
    """Return the anatomy of one frame of cached `cycle_arrays`."""
    geometry, labels = np.array(case["geometry"]), np.array(case["labels"][:, frame])
    return Anatomy(labels, Grid(geometry[:2], np.diag(geometry[2:4]), labels.shape[1:]), float(geometry[4]))
