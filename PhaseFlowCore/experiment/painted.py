"""Methods whose labels come from segmenting their key frames: those that paint, and any other for a fair comparison."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from PhaseFlowCore.geometry.grids import resample
from PhaseFlowCore.heart.anchor import Anchor
from PhaseFlowCore.heart.layout import to_planes
from PhaseFlowCore.heart.segmenting import HeartSegmenter
from PhaseFlowCore.imaging.stack import DisplacementSequence
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.model.phase import TURN
from PhaseFlowCore.motion.beat import Beat
from PhaseFlowCore.motion.method import Frames, Method
from PhaseFlowCore.motion.slicewise.key_fields import KeyFrames, frame_places
from PhaseFlowCore.vocabulary import LABEL_COUNT, LV, Progress


class Painting:
    """`network` gives how each key frame differs from ED. Frames between are interpolated, as fields are."""

    def __init__(self, model: Model, anchor: Anchor, network: Callable[..., Tensor]) -> None:
        self._model, self._anchor, self._network, self._keys = model, anchor, network, KeyFrames(model, anchor)

    def frames(self, beat: Beat, count: int, progress: Progress) -> Frames:
        anchor, ed = self._anchor, self._anchor.planes.to(self._model.device)
        changes = resample(self._keys.run(self._network, beat)[:, :, 0], self._keys.view, anchor.layout.grid)
        # Added to the original voxels, so that a method loses no sharpness to the view's coarser pixels.
        keys = torch.cat([ed, ed + ed.new_tensor(np.diff(self._keys.windows))[..., None, None] * changes], 1)
        labels = _segmented(self._model, anchor, keys)
        es_key = 1 + int(np.count_nonzero(labels[:, 1:] == LV, axis=(0, 2, 3)).argmin())
        phases, places = frame_places(beat.template, count, es_key, self._model.config.view)
        cine = np.empty((*anchor.stack.voxels.shape, count), np.float32)
        for frame, (before, after, share) in enumerate(_between(places, keys.shape[1])):
            anchor.layout.to_table(cine)[:, frame] = keys[:, before].lerp(keys[:, after], share).cpu().numpy()
        return _frames(anchor, cine, labels, places, phases)


class ThroughSegmenter:
    """The images of `method`, with labels found as a painter's are."""

    def __init__(self, model: Model, anchor: Anchor, method: Method) -> None:
        self._model, self._anchor, self._animator = model, anchor, method(model, anchor)

    def frames(self, beat: Beat, count: int, progress: Progress) -> Frames:
        made, view = self._animator.frames(beat, count, progress), self._model.config.view
        along = made.phases / TURN if view.frame_spacing == "phase" else np.arange(count) / count
        nearest = np.abs(along - np.arange(view.frames)[:, None] / view.frames).argmin(1)
        keys = np.unique([*nearest, made.counts[LV].argmin()])
        images = self._anchor.layout.to_table(made.cine)
        labels = _segmented(self._model, self._anchor, torch.cat([to_planes(images[:, key]) for key in keys], 1))
        places = np.interp(along, [*along[keys], 1], range(len(keys) + 1))
        return _frames(self._anchor, made.cine, labels, places, made.phases)


def _segmented(model: Model, anchor: Anchor, keys: Tensor) -> np.ndarray:
    """Labels of (slices, keys, rows, columns) images."""
    segmenter, grid, pose = HeartSegmenter.of(model), anchor.layout.grid, anchor.anatomy.pose
    window = segmenter.window(anchor.planes, grid, pose)
    return np.stack([segmenter.label(key, grid, pose, window, mirror=False)[0] for key in keys.split(1, 1)], 1)


def _between(places: np.ndarray, keys: int) -> list[tuple[int, int, float]]:
    """For each place: the key frames before and after it, and how far it lies from the one to the other."""
    befores = places.astype(int).clip(max=keys - 1).tolist()
    return [(key, (key + 1) % keys, float(place - key)) for key, place in zip(befores, places, strict=True)]


def _frames(anchor: Anchor, cine: np.ndarray, key_labels: np.ndarray, places: np.ndarray, phases: np.ndarray) -> Frames:
    labels = np.zeros(cine.shape, np.uint8)
    table = anchor.layout.to_table(labels)
    for frame, (before, after, share) in enumerate(_between(places, key_labels.shape[1])):
        for index, keys in enumerate(key_labels):
            table[index, frame] = blended_labels(keys[before], keys[after], share)
    counts = np.array([np.count_nonzero(labels == label, axis=(0, 1, 2)) for label in range(LABEL_COUNT)])
    no_field = DisplacementSequence(np.zeros((0, 0, len(table), len(places), 3), np.float32), anchor.layout.affine)
    return Frames(cine, labels, no_field, counts, phases, folded_fraction=0.0)


def blended_labels(first: np.ndarray, second: np.ndarray, share: float) -> np.ndarray:
    """One slice's labels, `share` of the way to `second`: outlines move so that every area changes linearly."""
    blended = first.copy()
    for box in ndimage.find_objects(((first | second) > 0).astype(np.uint8)) if share else ():
        old, new = first[box], second[box]
        for label in np.unique(new[old != new]):
            distances = ndimage.distance_transform_edt(old != label)
            for source in np.unique(old[(new == label) & (old != label)]):
                pixels = np.argwhere((old == source) & (new == label))
                nearest = np.argsort(distances[tuple(pixels.T)], kind="stable")[: round(share * len(pixels))]
                blended[box][tuple(pixels[nearest].T)] = label
    return blended
