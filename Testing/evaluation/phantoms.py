"""Cycles and backbones whose scores can be worked out by hand."""

import json

import numpy as np

from PhaseFlowCore.evaluation.backbones import Backbones
from PhaseFlowCore.study.layout import Layout
from PhaseFlowCore.training.cycles import Cycle
from PhaseFlowCore.vocabulary import LV
from Testing.cohorts import ES, phantom_patient


def true_cycle(index=0):
    """Return a phantom's cycle with its true labels in every frame."""
    _, phantom = phantom_patient(index)
    layout = Layout.of(phantom.cine.frame(0))
    images, labels = (layout.to_table(voxels).copy() for voxels in (phantom.cine.voxels, phantom.labels))
    areas = np.count_nonzero(labels == LV, axis=(2, 3))
    return Cycle(layout, images.astype(np.float32), labels, np.ones(images.shape, bool), ES, areas * (areas[:, :1] > 0))


def true_ef(index):
    labels = phantom_patient(index)[1].labels
    return 100 * (1 - np.sum(labels[..., ES] == LV) / np.sum(labels[..., 0] == LV))


def plain_backbones():
    """The distance is the mean absolute difference, and the features are the mean and the standard deviation."""
    return Backbones(
        lambda first, second: np.abs(first - second).mean((1, 2)),
        lambda images: np.column_stack([images.mean((1, 2)), images.std((1, 2))]),
        "They are plain.",
    )


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())
