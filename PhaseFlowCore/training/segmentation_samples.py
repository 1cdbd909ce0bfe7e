"""Labelled slices, at ED and ES, as the locator and the segmenter learn from them."""

import math
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from PhaseFlowCore.cohorts.cache import CachedArrays
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.geometry.grids import Grid, resample
from PhaseFlowCore.geometry.masks import to_masks
from PhaseFlowCore.geometry.planar import warp
from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.heart.pose import Pose
from PhaseFlowCore.heart.segmenting import segmenter_view
from PhaseFlowCore.heart.windowing import apply_window, intensity_window, window_within
from PhaseFlowCore.model.config import SegmenterConfig
from PhaseFlowCore.training.augmentation import degraded, jittered, partial_field, recontrasted, smooth_noise

# The segmenter is fully convolutional, and learns quicker from the middle of its view, where the heart is.
_PATCH_SHARE = 0.8
_SMALL_HEARTS = 0.3


def prepare_labelled_slices(patient: Patient, segmenter: SegmenterConfig) -> dict[str, np.ndarray]:
    layout = Layout.of(patient.image(patient.ed))
    pairs = [(patient.image(frame).voxels, patient.labels(frame).voxels) for frame in (patient.ed, patient.es)]
    images = torch.stack([layout.planes(image) for image, _ in pairs])
    labels = np.stack([layout.to_slices(labels) for _, labels in pairs]).astype(np.uint8)
    pose = Pose.of(labels[0], layout.grid)
    view = segmenter_view(pose, segmenter)
    return {
        "images": images.flatten(0, 1).numpy(),
        "labels": np.concatenate(labels),
        "windows": np.array([intensity_window(images[0].numpy()), window_within(images[0], layout.grid, view)]),
        "geometry": np.array([*layout.grid.spacing, *pose.centre, pose.angle, pose.radius_mm]),
    }


class SegmentationSamples:
    def __init__(self, cases: list[CachedArrays], config: SegmenterConfig, *, whole_field: bool, augment: bool) -> None:
        self._slices = [(case, index) for case in cases for index in range(len(case["labels"]))]
        self._config, self._whole_field, self._augment = config, whole_field, augment

    def __len__(self) -> int:
        return len(self._slices)

    def draw(self, random: Generator) -> dict[str, Tensor]:
        """`image` (1, size, size) and its soft `masks` (3, size, size)."""
        case, index = self._slices[random.integers(len(self))]
        geometry, labels = np.array(case["geometry"]), case["labels"][index]
        grid, pose = Grid(np.zeros(2), np.diag(geometry[:2]), labels.shape), Pose(geometry[2:4], *geometry[4:])
        if self._whole_field:
            view = pose.view(self._config.spacing_mm, self._config.size)
        else:
            view = segmenter_view(
                pose, replace(self._config, size=16 * math.ceil(self._config.size * _PATCH_SHARE / 16))
            )
        if self._augment:
            view = self._moved(view, random)
        box = grid.covering(view)
        image = torch.tensor(case["images"][index, None, :, *box])
        image = apply_window(image, case["windows"][0 if self._whole_field else 1])
        planes = torch.cat([image, to_masks(labels[None, *box]), torch.ones_like(image)], 1)
        planes = resample(planes, grid.window(*box), view)
        if self._augment:
            planes = self._altered(planes, view, pose, random)
        return {"image": planes[0, :1], "masks": planes[0, 1:4]}

    def _moved(self, view: Grid, random: Generator) -> Grid:
        if self._whole_field:
            if self._config.any_size and random.random() < _SMALL_HEARTS:
                view = replace(view, axes=view.axes * random.uniform(1.2, 1.9))
            return jittered(view, random, turn=np.pi, zoom=0.28, shift_mm=100)
        # Now and then the locator is wrong about the heart's direction, or even its place.
        turn = np.pi if random.random() < 0.12 else 0.45
        return jittered(view, random, turn=turn, zoom=0.24, shift_mm=120 if random.random() < 0.04 else 14)

    def _altered(self, planes: Tensor, view: Grid, pose: Pose, random: Generator) -> Tensor:
        if random.random() < 0.5:
            planes = warp(planes, smooth_noise(random, 2, 6, view.shape) * (2.5 / self._config.spacing_mm))
        image, masks, inside = planes.split([1, 3, 1], 1)
        if random.random() < 0.3:  # the blood-to-muscle contrast differs between sequences
            image = image * (1 + torch.einsum("c,ncyx->nyx", image.new_tensor(random.uniform(-0.2, 0.25, 3)), masks))
        if random.random() < 0.02:
            cells = int(random.integers(4, view.shape[0]))
            image, masks = 0.5 + 0.25 * smooth_noise(random, 1, cells, view.shape), torch.zeros_like(masks)
        planes = torch.cat([recontrasted(degraded(image, random), random, 1.0) * inside, masks], 1)
        return planes * partial_field(view, pose.centre, random) if random.random() < 0.2 else planes
