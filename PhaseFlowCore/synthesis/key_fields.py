"""Run the flow and the decoder for the key frames, and place the output's frames between them."""

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.motion.phase import TURN, linear_phase, phase_at
from PhaseFlowCore.synthesis.analysis import Analysis
from PhaseFlowCore.synthesis.beat import Beat
from PhaseFlowCore.synthesis.conditions import slice_conditions
from PhaseFlowCore.synthesis.config import ViewConfig
from PhaseFlowCore.synthesis.device import in_batches
from PhaseFlowCore.synthesis.model import Model
from PhaseFlowCore.synthesis.regions import edge_fade

_BATCH_FRAMES = 96


def key_velocities(model: Model, analysis: Analysis, beat: Beat) -> Tensor:
    """(slices, keys - 1, 2, size, size) stationary velocities on the view, for the key frames after ED."""
    config, anchor = model.config, analysis.anchor
    keys = config.view.frames
    phases = (
        linear_phase(keys) if config.view.frame_spacing == "phase" else phase_at(beat.template, np.arange(keys) / keys)
    )
    anchor = anchor.expand(-1, keys, -1, -1, -1)
    if beat.noise_seed is not None:
        # One draw for all slices, so that neighbours do not wobble against each other.
        noise = torch.randn(anchor.shape[1:], generator=torch.Generator().manual_seed(beat.noise_seed))
        anchor = anchor + config.flow.anchor_noise * noise.to(anchor.device)
    conditions = anchor.new_tensor(slice_conditions(analysis.anatomy, config, beat.lv_ef, beat.rv_ef))
    inputs = anchor, anchor.new_tensor(phases).expand(len(anchor), -1), analysis.scene, conditions
    fields = in_batches(model.motion, max(1, _BATCH_FRAMES // keys), *inputs)
    return fields * edge_fade(config.view, fields.shape[-1]).to(fields.device)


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
