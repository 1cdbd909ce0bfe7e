"""Predict one stack's motion with the published method: a velocity for each key frame, within each slice's plane."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from PhaseFlowCore.anatomy.anatomy import LabelledStack
from PhaseFlowCore.anatomy.wall import Wall
from PhaseFlowCore.geometry.fields import Field, Kind, StackGrid, Unit
from PhaseFlowCore.geometry.grids import Grid, resample, resample_vectors, tent
from PhaseFlowCore.geometry.masks import to_masks
from PhaseFlowCore.methods.folder import ModelFolder
from PhaseFlowCore.methods.interface import BeatPlan, Method, Motion, Predictor, Priors
from PhaseFlowCore.methods.paper.conditions import (
    edge_fade,
    motion_view,
    motion_windows,
    moving_region,
    neighbours,
    slice_conditions,
    slice_scenes,
)
from PhaseFlowCore.methods.paper.config import PaperConfig, ViewConfig
from PhaseFlowCore.methods.paper.networks import LatentFlowModel, Vae
from PhaseFlowCore.methods.priors import GroupPriors, PooledPriors
from PhaseFlowCore.metrics.phase import TURN, contraction, linear_phase, phase_at
from PhaseFlowCore.model.device import in_batches
from PhaseFlowCore.model.weights import load_weights
from PhaseFlowCore.study.labels import label_counts
from PhaseFlowCore.study.layout import look
from PhaseFlowCore.vocabulary import LV

_BATCH_FRAMES = 96
_PUBLISHED_SEED = 42


@dataclass(frozen=True, eq=False)
class PaperMethod(Method):
    """The published method, at its own size or as the preset compact."""

    config: PaperConfig
    vae: Vae
    network: nn.Module
    """It is called as a LatentFlowModel is."""
    priors: Priors
    tracks = False

    @classmethod
    def load(cls, folder: ModelFolder, device: str, network: nn.Module | None = None) -> Self:
        """Load the networks and the priors of a model folder. Another `network` may take the place of its motion."""
        config = folder.config
        assert isinstance(config, PaperConfig)
        vae = load_weights(Vae(config.vae), folder.file("vae"))
        network = network or load_weights(LatentFlowModel(config), folder.file("motion"))
        priors = PooledPriors.load(folder) if config.pooled_priors else GroupPriors.load(folder, config.phase)
        return cls(config, vae.to(device), network.to(device), priors)

    def predictor(self, stack: LabelledStack, wall: Wall) -> Predictor:
        """Prepare to move one stack."""
        return PaperPredictor(self, stack, wall)


class PaperPredictor(Predictor):
    """One stack as the published method's networks see it."""

    def __init__(self, method: PaperMethod, stack: LabelledStack, wall: Wall) -> None:
        super().__init__(stack, wall, method.vae.latent_scale.device)
        anatomy, self.method, self.config = stack.anatomy, method, (config := method.config)
        self.view = motion_view(anatomy, config.view)
        self.windows = motion_windows(stack.planes, anatomy, config.view)
        images = look(stack.planes, anatomy.grid, self.view, self.windows).to(self.device)
        masks = resample(to_masks(anatomy.labels).to(self.device), anatomy.grid, self.view)
        self._scene = slice_scenes(images, masks, neighbours(anatomy))
        batch = 16 if method.vae.cyclic else max(1, _BATCH_FRAMES // config.view.frames)
        self._latent = in_batches(partial(method.vae.encode_still, frames=config.view.frames), batch, images[:, None])
        upright = Grid(self.view.centre, np.diag(self.view.spacing), self.view.shape)
        plane = upright.resized((config.view.size // config.field_stride,) * 2)
        self.grid = StackGrid(plane, len(anatomy.labels), anatomy.gap_mm)
        # A saved field is zero on its outermost points.
        region = moving_region(anatomy, config.view, plane).to(self.device)
        self._region = functional.pad(region[..., 1:-1, 1:-1], (1,) * 4)

    def key_outputs(self, plan: BeatPlan) -> Tensor:
        """Return the network's output for the key frames after ED: (slices, keys - 1, channels, size, size)."""
        config, keys, latent = self.config, self.config.view.frames, self._latent
        by_phase = config.view.frame_spacing == "phase"
        phases = linear_phase(keys) if by_phase else phase_at(plan.template, np.arange(keys) / keys)
        if (seed := _PUBLISHED_SEED if plan.seed is None and config.flow.noise_at_inference else plan.seed) is not None:
            # One draw serves all slices, so that neighbours do not wobble against each other.
            noise = torch.randn(latent.shape[1:], generator=torch.Generator().manual_seed(seed))
            latent = latent + config.flow.anchor_noise * noise.to(latent.device)
        conditions = latent.new_tensor(slice_conditions(self.stack.anatomy, config, plan.lv_ef, plan.rv_ef))
        inputs = latent, latent.new_tensor(phases).expand(len(latent), -1), self._scene, conditions
        outputs = in_batches(self.method.network, max(1, _BATCH_FRAMES // keys), *inputs)
        return outputs * edge_fade(config.view, outputs.shape[-1]).to(outputs.device)

    def predict(self, plan: BeatPlan, count: int) -> Motion:
        """Interpolate the key frames' velocities to `count` frames, and integrate each."""
        config, outputs = self.config, self.key_outputs(plan)
        planes = resample_vectors(outputs.flatten(0, 1), self.view.resized(self.grid.plane.shape), self.grid.plane)
        vectors = planes.unflatten(0, outputs.shape[:2]).transpose(0, 1) * self._region
        # ED, at both ends of the cycle, has no velocity, and none has a component through the plane.
        keys = Field(functional.pad(vectors, (0, 0, 0, 0, 0, 1, 0, 0, 1, 1)), self.grid, Unit.VOXELS, Kind.VELOCITY)
        integrated = partial(Field.integrated, squarings=config.decoder.squaring_steps)
        if config.phase.kind == "closed" and config.view.frame_spacing == "phase":
            es_key = config.view.frames // 2
        else:
            es_key = 1 + int(label_counts(self.warper.labels(integrated(keys[1:-1])).cpu().numpy())[LV].argmin())
        if config.ef_control or plan.ef_source == "user":
            wanted = np.array([1 - plan.lv_ef / 100, np.nan])
            keys = self.ef_control.controlled(keys, wanted, lambda trial: integrated(trial[[es_key]]))
        phases, places = frame_places(plan.template, count, es_key, config.view)
        weights = tent(torch.from_numpy(places), len(keys)).to(self.device)
        velocities = keys.holding(torch.tensordot(weights, keys.vectors, 1))
        pulls = integrated(velocities)
        pulls = pulls.unfolded() if config.unfold else pulls
        return Motion(pulls, velocities, contraction(phases) * plan.lv_ef / 100, phases, pulls)


def frame_places(template: np.ndarray, frames: int, es_key: int, config: ViewConfig) -> tuple[np.ndarray, np.ndarray]:
    """Return each output frame's phase, and its place among the key frames, from 0 up to their count.

    The frame nearest to `es_key` is put on it, so that the beat's strength does not depend on the number of frames.
    """
    times = np.arange(frames) / frames
    phases, by_phase = phase_at(template, times), config.frame_spacing == "phase"
    places = config.frames * (phases / TURN if by_phase else times)
    places[1 + np.abs(places[1:] - es_key).argmin()] = es_key
    return (places * TURN / config.frames if by_phase else phases), places
