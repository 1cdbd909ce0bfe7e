"""Run the flow and the decoder for the key frames, and place the output's frames between them."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.geometry.grids import resample
from PhaseFlowCore.geometry.masks import to_masks
from PhaseFlowCore.heart.anchor import Anchor
from PhaseFlowCore.heart.windowing import look
from PhaseFlowCore.model.config import ViewConfig
from PhaseFlowCore.model.device import in_batches
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.model.phase import TURN, linear_phase, phase_at
from PhaseFlowCore.motion.beat import Beat
from PhaseFlowCore.motion.slicewise.conditions import motion_view, motion_windows, neighbours, scenes, slice_conditions
from PhaseFlowCore.motion.slicewise.regions import edge_fade

_BATCH_FRAMES = 96


class KeyFrames:
    """One heart as the slicewise networks see it."""

    def __init__(self, model: Model, anchor: Anchor) -> None:
        self._config, self._anatomy = model.config, (anatomy := anchor.anatomy)
        self.view = motion_view(anatomy, model.config.view)
        self.windows = motion_windows(anchor.planes, anatomy, model.config.view)
        images = look(anchor.planes, anatomy.grid, self.view, self.windows).to(model.device)
        masks = resample(to_masks(anatomy.labels).to(model.device), anatomy.grid, self.view)
        self._scene = scenes(images, masks, neighbours(anatomy))
        keys = model.config.view.frames
        assert model.vae is not None  # as in every slicewise model
        batch = 16 if model.vae.cyclic else max(1, _BATCH_FRAMES // keys)
        self._latent = in_batches(partial(model.vae.encode_still, frames=keys), batch, images[:, None])

    def run(self, network: Callable[..., Tensor], beat: Beat) -> Tensor:
        """(slices, keys - 1, channels, size, size) on the view: what `network` makes of the key frames after ED."""
        config, keys = self._config, self._config.view.frames
        by_phase = config.view.frame_spacing == "phase"
        phases = linear_phase(keys) if by_phase else phase_at(beat.template, np.arange(keys) / keys)
        latent = self._latent
        if beat.noise_seed is not None:
            # One draw for all slices, so that neighbours do not wobble against each other.
            noise = torch.randn(latent.shape[1:], generator=torch.Generator().manual_seed(beat.noise_seed))
            latent = latent + config.flow.anchor_noise * noise.to(latent.device)
        conditions = latent.new_tensor(slice_conditions(self._anatomy, config, beat.lv_ef, beat.rv_ef))
        inputs = latent, latent.new_tensor(phases).expand(len(latent), -1), self._scene, conditions
        made = in_batches(network, max(1, _BATCH_FRAMES // keys), *inputs)
        return made * edge_fade(config.view, made.shape[-1]).to(made.device)


def frame_places(template: np.ndarray, frames: int, es_key: int, config: ViewConfig) -> tuple[np.ndarray, np.ndarray]:
    """Each output frame's phase, and its place among the key frames, from 0 up to their count.

    The frame nearest to `es_key` is put on it, so that the beat's strength does not depend on the frame count.
    """
    times = np.arange(frames) / frames
    phases = phase_at(template, times)
    by_phase = config.frame_spacing == "phase"
    places = config.frames * (phases / TURN if by_phase else times)
    places[1 + np.abs(places[1:] - es_key).argmin()] = es_key
    return (places * TURN / config.frames if by_phase else phases), places
