"""A ring that shrinks and grows again, by a motion that is known and needs no model."""

from dataclasses import replace

import numpy as np
import torch

from PhaseFlowCore.geometry.fields import Field, Kind, StackGrid, Unit
from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.methods.interface import Motion
from PhaseFlowCore.rendering import filling
from PhaseFlowCore.study.layout import Layout
from PhaseFlowCore.study.record import Record
from PhaseFlowCore.study.study import KeyFrames, Study
from PhaseFlowCore.vocabulary import quietly

SLICES, FRAMES, ES, SIZE, BOX = 3, 16, 8, 64, 48
HOST = torch.device("cpu")
SQUEEZE = 0.3 * np.sin(np.pi * np.arange(FRAMES) / FRAMES) ** 2
"""Frame t shows at x what ED shows at x times exp(SQUEEZE[t])."""
RADII = np.hypot(*(np.indices((SIZE, SIZE)) - (SIZE - 1) / 2))


def ring(squeeze=SQUEEZE, sizes=(1, 1, 1)):
    """A bright cavity in a dark wall. `sizes` are each slice's."""
    radii = RADII * np.exp(squeeze)[:, None, None] / np.reshape(sizes, (-1, 1, 1, 1))
    images = 350 + 350 * (1 - np.tanh(radii - 11)) - 150 * (1 - np.tanh(radii - 15))
    labels = np.select([radii < 11, radii < 15], [3, 2]).astype(np.uint8)
    layout = Layout((0, 1, 2), (), (len(sizes), SIZE, SIZE), np.diag([2.0, 2, 10, 1]))
    record = Record.empty(layout.numbers, FRAMES).updated(origin="acquired", labels="model")
    return Study(layout, images.astype(np.float32), labels, record, np.arange(FRAMES) / FRAMES, KeyFrames.at(0, ES))


def motion_of(squeeze=SQUEEZE, slices=SLICES, device=HOST):
    """On a turned grid of other pixels, as the network's is."""
    outwards = np.stack([*np.indices((32, 32))[::-1] - 15.5, np.zeros((32, 32))])
    vectors = torch.tensor(np.multiply.outer(np.outer(squeeze, np.ones(slices)), outwards), dtype=torch.float32)
    grid = StackGrid(Grid.square(np.zeros(2), BOX * 2 / 32, 32, np.pi / 2), slices, 10.0)
    velocities = Field(vectors.to(device), grid, Unit.VOXELS, Kind.VELOCITY)
    return Motion(velocities, velocities, 1 - np.exp(-2 * squeeze))


def without(truth, *cells):
    missing = np.zeros(truth.record.shape, bool)
    for cell in cells:
        missing[cell] = True
    kept, record = ~missing[..., None, None], truth.record.updated(missing, origin="missing", labels="")
    return replace(truth, images=truth.images * kept, labels=truth.labels * kept, record=record)


def filled(truth, *cells, motion=SQUEEZE, device=HOST):
    study = without(truth, *cells)
    study = filling.filled(study, motion_of(motion, len(truth.images), device), device, quietly, draws_images=True)
    return filling.with_lost_slices(study, device, draws_images=True)
