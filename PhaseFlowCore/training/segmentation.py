"""Train the locator, which finds the heart in the whole field, and the segmenter, which labels it."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from PhaseFlowCore.anatomy.anatomy import USUAL_RADIUS_MM, Pose
from PhaseFlowCore.anatomy.segmentation import make_segmenter, segmenter_view
from PhaseFlowCore.cohorts.cache import CachedArrays
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.geometry.fields import warp
from PhaseFlowCore.geometry.grids import Grid, resample
from PhaseFlowCore.geometry.masks import to_masks
from PhaseFlowCore.model.settings import SegmenterConfig
from PhaseFlowCore.model.weights import weight_bytes
from PhaseFlowCore.networks.segmenter import Segmenter
from PhaseFlowCore.study.layout import Layout, apply_window, intensity_window, window_within
from PhaseFlowCore.training import augmentation
from PhaseFlowCore.training.artefacts import Slab, with_artefacts
from PhaseFlowCore.training.losses import segmentation_losses, weighted_mean
from PhaseFlowCore.training.run import SEGMENTERS, Run, Stage
from PhaseFlowCore.vocabulary import ARTEFACTS, LV, MYOCARDIUM, RV

_SMALL_HEARTS = 0.3
_ARTEFACT_WEIGHT = 0.15


def train_segmentation(run: Run, stage: str) -> bytes:
    """Train the stage "locator" or "segmenter", and return its weights."""
    config, segmenter = getattr(run.recipe.model, stage), run.recipe.model.segmenter
    prepare = partial(prepare_labelled_slices, segmenter=segmenter)
    cases = run.cached(f"labels-{segmenter.spacing_mm * segmenter.size:g}", _expert_labelled(run), prepare)
    augment = getattr(run.recipe.training, stage).augment
    network = run.initial(partial(make_segmenter, config), stage)
    samples = SegmentationSamples(cases, config, whole_field=stage == "locator", augment=augment)
    run.fit(stage, SegmentationObjective(network), samples)
    return weight_bytes(network)


def _expert_labelled(run: Run) -> list[Patient]:
    """A segmenter learns nothing from its own labels."""
    return [patient for patient in run.segmenter_patients if not patient.model_labelled]


SEGMENTER_STAGES = {
    name: Stage(partial(train_segmentation, stage=name), _expert_labelled, (f"model.{name}", f"training.{name}"))
    for name in SEGMENTERS
}


class SegmentationObjective(nn.Module):
    """The losses of the labels and, if the network has that head, of the artefacts."""

    def __init__(self, network: Segmenter) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: dict[str, Tensor]) -> dict[str, Tensor]:
        logits, artefacts = self.network(batch["image"])
        losses = segmentation_losses(logits, batch["masks"], batch["drawn"])
        if artefacts.numel():
            errors = functional.binary_cross_entropy_with_logits(
                artefacts.float(), batch["artefacts"], reduction="none"
            )
            shows_heart = batch["masks"].flatten(1).any(1, keepdim=True)
            losses["artefacts"] = _ARTEFACT_WEIGHT * weighted_mean(errors, shows_heart.float())
        return losses


def prepare_labelled_slices(patient: Patient, segmenter: SegmenterConfig) -> dict[str, np.ndarray]:
    """Return the `images` and `labels` at ED and ES, (2, slices, rows, columns), and what a sample needs with them."""
    layout = Layout.of(patient.image(patient.ed))
    frames = patient.ed, patient.es
    images = torch.stack([layout.planes(patient.image(frame).voxels) for frame in frames])
    labels = np.stack([layout.to_slices(patient.labels(frame).voxels) for frame in frames]).astype(np.uint8)
    present = np.stack([(labels == label).any((2, 3)) for label in (RV, MYOCARDIUM, LV)], -1)
    drawn = np.broadcast_to([[np.isin((RV, MYOCARDIUM, LV), own)] for own in patient.drawn], present.shape).copy()
    if not patient.is_fully_labelled:  # such cohorts draw the epicardium on some slices only
        drawn[..., 1] &= present[..., 1]
    pose = Pose.of(labels[0], layout.grid)
    view = segmenter_view(pose, segmenter)
    return {
        "images": images[:, :, 0].numpy(),
        "labels": labels,
        "present": present,
        "drawn": drawn,
        "windows": np.array([intensity_window(images[0].numpy()), window_within(images[0], layout.grid, view)]),
        "geometry": np.array([*layout.grid.spacing, layout.gap_mm, *pose.centre, pose.angle, pose.radius_mm]),
    }


class SegmentationSamples:
    """Slices at ED and ES. Those in which a cavity begins or ends, where most errors lie, count double."""

    def __init__(self, cases: list[CachedArrays], config: SegmenterConfig, *, whole_field: bool, augment: bool) -> None:
        self._config, self._whole_field, self._augment = config, whole_field, augment
        self._slices = []
        for case in cases:
            cavities = np.pad(case["present"][..., ::2], ((0, 0), (1, 1), (0, 0)), "edge")
            at_an_end = (cavities[:, :-2] != cavities[:, 2:]).any(2)
            cells = [*np.ndindex(at_an_end.shape), *np.argwhere(at_an_end).tolist()]
            self._slices += [(case, frame, index) for frame, index in cells]

    def __len__(self) -> int:
        return len(self._slices)

    def draw(self, random: Generator) -> dict[str, Tensor]:
        """Return an `image` (1 or 3, size, size), its soft `masks` (3, size, size), which of those were `drawn` (3,),
        and how plainly it shows each of the `artefacts`.
        """
        case, frame, index = self._slices[random.integers(len(self))]
        geometry, labels = np.array(case["geometry"]), case["labels"][frame]
        grid, pose = Grid(np.zeros(2), np.diag(geometry[:2]), labels.shape[1:]), Pose(geometry[3:5], *geometry[5:])
        drawn = torch.tensor(case["drawn"][frame, index]).float()
        view = self._view(pose, random, knows_direction=bool(drawn[0]))
        slices = self._slab(index, pose.neighbour_step(geometry[2]), random)
        shown = torch.from_numpy((slices >= 0) & (slices < len(labels))).view(-1, 1, 1, 1)
        slices = slices.clip(0, len(labels) - 1)
        window = case["windows"][0 if self._whole_field else 1]

        def planes_in(view: Grid) -> Tensor:
            box = grid.covering(view)
            image = apply_window(torch.from_numpy(case["images"][frame, :, None, :, :][slices, :, *box]), window)
            planes = torch.cat([image, to_masks(labels[slices, *box]), torch.ones_like(image)], 1)
            return resample(planes, grid.window(*box), view)

        def chest() -> Tensor:
            offset = (
                Grid.square(pose.centre, 1, 1, random.uniform(0, 7)).axes[0] * random.uniform(2, 3) * pose.radius_mm
            )
            return planes_in(replace(view, centre=pose.centre + offset))[:, :1]

        planes, artefacts = planes_in(view), torch.zeros(len(ARTEFACTS))
        if self._augment:
            points = (view.to_mm(np.indices(view.shape)[::-1].transpose(1, 2, 0)) - pose.centre).transpose(2, 0, 1)
            images, masks, inside = self._deformed(planes, random).split([1, 3, 1], 1)
            slab = Slab(images, masks, torch.from_numpy(points * USUAL_RADIUS_MM / pose.radius_mm).float(), chest)
            images, masks, artefacts = _altered(slab, random)
            planes = torch.cat([images * inside, masks], 1)
            if random.random() < 0.2:
                planes = planes * augmentation.partial_field(view, pose.centre, random)
        return {"image": (planes[:, :1] * shown)[:, 0], "masks": planes[0, 1:4], "drawn": drawn, "artefacts": artefacts}

    def _slab(self, index: int, step: int, random: Generator) -> np.ndarray:
        """Return a slice and its two neighbours in either order. A neighbour that is hidden has the index -1."""
        if not self._config.neighbours:
            return np.array([index])
        slices = index + np.array([0, -step, step]) * random.choice([-1, 1])
        if self._augment:
            slices[1:][(random.random(2) < 0.06) | (random.random() < 0.04)] = -1
        return slices

    def _view(self, pose: Pose, random: Generator, *, knows_direction: bool) -> Grid:
        config = self._config
        view = pose.view(config.spacing_mm, config.size) if self._whole_field else segmenter_view(pose, config)
        if not self._augment:
            return view
        if self._whole_field:
            if random.random() < _SMALL_HEARTS:
                view = replace(view, axes=view.axes * random.uniform(1.2, 1.9))
            return augmentation.jittered(view, random, turn=np.pi, zoom=0.28, shift_mm=100)
        # Now and then the locator is wrong about the heart's direction, or even its place.
        turn = np.pi if random.random() < 0.12 or not knows_direction else 0.45
        shift = 2.0 if random.random() < 0.03 else 0.18
        return augmentation.jittered(view, random, turn=turn, zoom=0.22, shift_mm=shift * pose.radius_mm)

    def _deformed(self, planes: Tensor, random: Generator) -> Tensor:
        """Warp the slab smoothly, shift its slices apart as breath-holds do, and now and then contract its LV."""
        shape, pixel_mm = planes.shape[-2:], self._config.spacing_mm
        shifts = random.normal(0, 8 if random.random() < 0.06 else 1.5, (len(planes), 2, 1, 1))
        field = planes.new_tensor((shifts - shifts[0]) / pixel_mm).expand(-1, -1, *shape)
        if random.random() < 0.5:
            field = field + augmentation.smooth_noise(random, 2, 6, shape) * (2.5 / pixel_mm)
        if random.random() < 0.15 and (area := float((cavity := planes[0, 3]).sum())) > 30:
            places = torch.stack(torch.meshgrid(*map(torch.arange, shape[::-1]), indexing="xy")).float()
            offsets = places - (places * cavity).sum((1, 2), keepdim=True) / area
            # The wall keeps its area, so it thickens as the cavity closes.
            lost = random.uniform(0.2, 0.8) * area / np.pi
            field = field + offsets * ((1 + lost / (offsets.square().sum(0) + 0.3 * lost)).sqrt() - 1)
        return warp(planes, field)


def _altered(slab: Slab, random: Generator) -> tuple[Tensor, Tensor, Tensor]:
    """Return the slab's images as another scanner might show them, its masks, and its artefacts."""
    images, masks = slab.images, slab.masks
    if random.random() < 0.3:  # the blood-to-muscle contrast differs between sequences
        gains = images.new_tensor(random.uniform(-0.2, 0.25, 3))
        images = images * (1 + torch.einsum("c,ncyx->nyx", gains, masks)[:, None])
    if random.random() < 0.3:
        images = augmentation.with_tone_curve(images, random)
    images, artefacts = with_artefacts(slab._replace(images=images), random)
    if random.random() < 0.02:  # an image with no heart
        noise = augmentation.smooth_noise(random, len(images), int(random.integers(4, 96)), images.shape[-2:])
        images, masks = 0.5 + 0.25 * noise.transpose(0, 1), torch.zeros_like(masks)
    if random.random() < 0.4:
        images = augmentation.blurred_or_sharpened(images, random)
    if random.random() < 0.35:
        images = augmentation.with_rician_noise(images, random, random.uniform(0, 0.05))
    images = augmentation.recontrasted(images, random, random.uniform(0.4, 1))
    if random.random() < 0.1:  # a dim 8-bit export leaves the heart a few dozen grey levels
        levels = random.uniform(16, 64)
        images = (images * levels).round() / levels
    return images, masks, artefacts
