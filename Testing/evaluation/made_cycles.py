"""A phantom's cycle with its true labels in every frame, so that each score has a known answer."""

import numpy as np

from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.vocabulary import LV
from Testing.cohorts import ES, phantom_patient


def true_cycle(index=0):
    _, phantom = phantom_patient(index)
    layout = Layout.of(phantom.cine.frame(0))
    images, labels = (np.moveaxis(layout.to_slices(a), 3, 1).copy() for a in (phantom.cine.voxels, phantom.labels))
    areas = np.count_nonzero(labels == LV, axis=(2, 3))
    whole = areas[:, 0] > 0
    observed = np.ones(images.shape, bool)
    return Study(
        layout,
        images.astype(np.float32),
        observed.all((2, 3)),
        np.arange(5) / 5,
        labels,
        es=ES,
        recorded=observed,
        lv_areas=areas * whole[:, None],
    )


def true_ef(index):
    labels = phantom_patient(index)[1].labels
    return 100 * (1 - np.sum(labels[..., ES] == LV) / np.sum(labels[..., 0] == LV))
