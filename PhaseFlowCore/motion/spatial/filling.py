"""Make the missing images of a study from each slice's nearest acquired ones, carried along the beat's motion."""

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.geometry.masks import blended_labels
from PhaseFlowCore.geometry.morphing import morph
from PhaseFlowCore.geometry.warper import Warper
from PhaseFlowCore.heart.layout import to_planes
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.motion.spatial.timeline import Timeline
from PhaseFlowCore.motion.voxels import as_type
from PhaseFlowCore.vocabulary import Progress

# A blend follows the heart's change of size; and time, by this much of the ED volume a cycle, where it rests.
_TIME_WEIGHT = 0.5
_MOST_WARPERS = 6


def fill(study: Study, timeline: Timeline, device: torch.device, progress: Progress) -> None:
    """Write images and labels into the cells of `study` that were not acquired."""
    carrier, count = _Carrier(study, timeline, device), study.frame_count
    steps = np.abs(np.diff(timeline.emptied, append=timeline.emptied[0])) + _TIME_WEIGHT / count
    travelled = np.concatenate([[0], np.tile(steps, 3).cumsum()])
    for frame in range(count):
        progress("Filling the missing images", 0.75 + 0.25 * frame / count)
        slices = np.flatnonzero(~study.acquired[:, frame] & study.acquired.any(1))
        if not slices.size:
            continue
        onward = np.roll(study.acquired[slices], -frame, 1)
        before, after = frame - 1 - onward[:, ::-1].argmax(1), frame + onward.argmax(1)
        start, here, end = (travelled[count + at] for at in (before, frame, after))
        share = torch.tensor((here - start) / (end - start), dtype=torch.float32, device=device)
        (first, first_labels), (second, second_labels) = (
            carrier.to(frame, slices, at % count) for at in (before, after)
        )
        study.images[slices, frame] = as_type(morph(first, second, share, carrier.box), study.images.dtype)
        study.labels[slices, frame] = blended_labels(first_labels, second_labels, share).cpu().numpy()
    _fill_lost_slices(study, carrier.box, device)


def _fill_lost_slices(study: Study, box: tuple[slice, slice], device: torch.device) -> None:
    """From the slices on either side. One at the end of the stack repeats its neighbour, with no labels."""
    present = np.flatnonzero(study.acquired.any(1))
    for index in np.flatnonzero(~study.acquired.any(1)):
        place = np.searchsorted(present, index)
        sides = present[np.clip([place - 1, place], 0, len(present) - 1)]
        if sides[0] == sides[1]:
            study.images[index], study.labels[index] = study.images[sides[0]], 0
            continue
        share = torch.full((study.frame_count,), float((index - sides[0]) / np.ptp(sides)), device=device)
        first, second = (to_planes(study.images[side])[:, 0].to(device) for side in sides)
        study.images[index] = as_type(morph(first, second, share, box), study.images.dtype)
        first, second = torch.from_numpy(study.labels[sides].copy()).to(device)
        study.labels[index] = blended_labels(first, second, share).cpu().numpy()


class _Carrier:
    def __init__(self, study: Study, timeline: Timeline, device: torch.device) -> None:
        self._study, self._velocities, self._device = study, timeline.velocities, device
        self.box = study.layout.grid.covering(timeline.velocities.grid.plane)
        self._warpers: dict[int, tuple[Tensor, Tensor, Warper]] = {}

    def to(self, frame: int, slices: np.ndarray, sources: np.ndarray) -> tuple[Tensor, Tensor]:
        """(n, rows, columns) images and labels: each of `slices`, carried from its frame in `sources` to `frame`."""
        images = torch.empty(len(slices), *self._study.images.shape[2:], device=self._device)
        labels = torch.empty_like(images, dtype=torch.uint8)
        for source in np.unique(sources).tolist():
            wanted = sources == source
            images[wanted], labels[wanted] = (stack[slices[wanted]] for stack in self._carried(source, frame))
        return images, labels

    def _carried(self, source: int, frame: int) -> tuple[Tensor, Tensor]:
        image, labels, warper = self._warper(source)
        vectors = self._velocities.vectors[[frame]] - self._velocities.vectors[[source]]
        # Nothing is drawn from a neighbouring slice that is itself missing.
        real = np.pad(self._study.acquired[:, source], 1, constant_values=True)
        vectors[0, ~(real[:-2] & real[2:]), 2] = 0
        moved, moved_labels = warper.warp(self._velocities.holding(vectors).integrated())
        image, labels = image.clone(), labels.clone()
        image[:, *warper.box], labels[:, *warper.box] = moved[0], moved_labels[0]
        return image, labels

    def _warper(self, source: int) -> tuple[Tensor, Tensor, Warper]:
        if (entry := self._warpers.pop(source, None)) is None:
            study = self._study
            planes, labels = to_planes(study.images[:, source]), study.labels[:, source].copy()
            warper = Warper(planes, labels, study.layout.grid, self._velocities.grid.plane, self._device)
            entry = planes[:, 0].to(self._device), torch.from_numpy(labels).to(self._device), warper
        self._warpers = dict(list(self._warpers.items())[1 - _MOST_WARPERS :]) | {source: entry}
        return entry
