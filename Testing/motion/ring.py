"""A ring that shrinks and grows again, by a motion that is known and needs no model."""

from dataclasses import replace

import numpy as np
import torch

from PhaseFlowCore.geometry.field import Field, Kind, StackGrid, Unit
from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.motion.spatial.filling import fill
from PhaseFlowCore.motion.spatial.timeline import Timeline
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
    acquired = np.ones(images.shape[:2], bool)
    return Study(layout, images.astype(np.float32), acquired, np.arange(FRAMES) / FRAMES, labels, 0, ES)


def timeline(squeeze=SQUEEZE, slices=SLICES, device=HOST):
    """On a turned grid of other pixels, as the network's is."""
    outwards = np.stack([*np.indices((32, 32))[::-1] - 15.5, np.zeros((32, 32))])
    vectors = torch.tensor(np.multiply.outer(np.outer(squeeze, np.ones(slices)), outwards), dtype=torch.float32)
    grid = StackGrid(Grid.square(np.zeros(2), BOX * 2 / 32, 32, np.pi / 2), slices, 10.0)
    return Timeline(Field(vectors.to(device), grid, Unit.VOXELS, Kind.VELOCITY), 1 - np.exp(-2 * squeeze))


def without(truth, *cells):
    acquired = truth.acquired.copy()
    for cell in cells:
        acquired[cell] = False
    kept = acquired[..., None, None]
    return replace(truth, images=truth.images * kept, labels=truth.labels * kept, acquired=acquired)


def filled(truth, *cells, motion=SQUEEZE, device=HOST):
    study = without(truth, *cells)
    fill(study, timeline(motion, len(truth.images), device), device, quietly)
    return study
