"""Run a rival that paints its frames as a method of the pipeline. Its labels come from segmenting its key frames."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage

from PhaseFlowCore.anatomy.anatomy import LabelledStack
from PhaseFlowCore.anatomy.segmentation import HeartSegmenter
from PhaseFlowCore.anatomy.wall import Wall
from PhaseFlowCore.evaluation.subjects import Runner
from PhaseFlowCore.geometry.fields import Field, Kind, Unit
from PhaseFlowCore.geometry.grids import resample
from PhaseFlowCore.methods.interface import BeatPlan, Method, Motion, Priors
from PhaseFlowCore.methods.paper.method import PaperMethod, PaperPredictor, frame_places
from PhaseFlowCore.metrics.phase import TURN, contraction
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.study.record import Record
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import LV


@dataclass(frozen=True, eq=False)
class PaintingMethod(Method):
    """A rival that is given the published method's inputs."""

    inner: PaperMethod
    """Its network gives how each key frame differs from ED."""
    segmenter: HeartSegmenter
    priors: Priors
    tracks = False

    def predictor(self, stack: LabelledStack, wall: Wall) -> "PaintingPredictor":
        """Prepare to paint one stack's beat."""
        return PaintingPredictor(self, stack, wall)

    def labels_of(self, runner: Runner, result: Result) -> np.ndarray:
        """Return (x, y, z, t) labels of any method's synthesis, found as this rival's own are."""
        stack, view, count = runner.analysis.stack, self.inner.config.view, result.cine.shape[3]
        along = result.curves.phase / TURN if view.frame_spacing == "phase" else np.arange(count) / count
        nearest = np.abs(along - np.arange(view.frames)[:, None] / view.frames).argmin(1)
        keys = np.unique([*nearest, result.summary["es_frame"]])
        labels = _segmented(self.segmenter, stack, stack.layout.to_table(result.cine)[:, keys])
        places = np.interp(along, [*along[keys], 1], range(len(keys) + 1))
        return stack.layout.to_voxels(_interpolated_labels(labels, places))

    def with_segmented_ed(self, runner: Runner, result: Result) -> np.ndarray:
        """Return the (x, y, z, t) labels of this rival's synthesis, with ED segmented as the other frames are.

        The pipeline keeps a given mask at ED, and its offset from the segmenter's labels would count as ejection.
        """
        stack, labels = runner.analysis.stack, result.labels.copy()
        stack.layout.to_table(labels)[:, :1] = _segmented(self.segmenter, stack, stack.planes.numpy())
        return labels


class PaintingPredictor(PaperPredictor):
    """Paint the key frames of one stack, and interpolate the frames between."""

    def __init__(self, method: PaintingMethod, stack: LabelledStack, wall: Wall) -> None:
        super().__init__(method.inner, stack, wall)
        self._segmenter = method.segmenter

    def predict(self, plan: BeatPlan, count: int) -> Motion:
        """Return the painted frames and their labels, beside a field of zeros."""
        stack, ed = self.stack, self.stack.planes.to(self.device)
        changes = resample(self.key_outputs(plan)[:, :, 0], self.view, stack.layout.grid)
        # They are added to the original voxels, so that a rival loses no sharpness to the view's coarser pixels.
        keys = torch.cat([ed, ed + ed.new_tensor(np.diff(self.windows))[..., None, None] * changes], 1).cpu()
        key_labels = _segmented(self._segmenter, stack, keys.numpy())
        es_key = 1 + int(np.count_nonzero(key_labels[:, 1:] == LV, axis=(0, 2, 3)).argmin())
        phases, places = frame_places(plan.template, count, es_key, self.config.view)
        frames = [keys[:, a].lerp(keys[:, b], fraction) for a, b, fraction in _between(places, keys.shape[1])]
        painted = torch.stack(frames, 1).numpy(), _interpolated_labels(key_labels, places)
        zeros = ed.new_zeros(count, len(ed), 3, *self.grid.plane.shape)
        still, velocities = (Field(zeros, self.grid, Unit.VOXELS, kind, 0.0) for kind in (Kind.PULL, Kind.VELOCITY))
        return Motion(still, velocities, contraction(phases) * plan.lv_ef / 100, phases, still, painted=painted)


def _segmented(segmenter: HeartSegmenter, stack: LabelledStack, images: np.ndarray) -> np.ndarray:
    """Label (slices, keys, rows, columns) images."""
    layout, count = stack.layout, images.shape[1]
    record = Record.empty(layout.numbers, count).updated(origin="acquired")
    study = Study(layout, images, layout.empty_table(count, np.uint8), record, np.arange(count) / count)
    return segmenter.label(study, stack.anatomy.pose).labels


def _between(places: np.ndarray, keys: int) -> list[tuple[int, int, float]]:
    """Return the key frames before and after each place, and the fraction of the way between them."""
    befores = places.astype(int).clip(max=keys - 1).tolist()
    return [(key, (key + 1) % keys, float(place - key)) for key, place in zip(befores, places, strict=True)]


def _interpolated_labels(key_labels: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return (slices, t, rows, columns) labels at the (t,) `places` among the key frames."""
    frames = _between(places, key_labels.shape[1])
    return np.array([[blended_labels(keys[a], keys[b], fraction) for a, b, fraction in frames] for keys in key_labels])


def blended_labels(first: np.ndarray, second: np.ndarray, fraction: float) -> np.ndarray:
    """Return one slice's labels `fraction` of the way to `second`, so that every area changes linearly."""
    blended = first.copy()
    for box in ndimage.find_objects(((first | second) > 0).astype(np.uint8)) if fraction else ():
        old, new = first[box], second[box]
        for label in np.unique(new[old != new]):
            distances = ndimage.distance_transform_edt(old != label)
            for source in np.unique(old[(new == label) & (old != label)]):
                pixels = np.argwhere((old == source) & (new == label))
                nearest = np.argsort(distances[tuple(pixels.T)], kind="stable")[: round(fraction * len(pixels))]
                blended[box][tuple(pixels[nearest].T)] = label
    return blended
