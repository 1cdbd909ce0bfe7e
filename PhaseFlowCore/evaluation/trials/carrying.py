"""Carry the experts' ED labels along a field, as any reader of that field would, and score them at ES."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from PhaseFlowCore.evaluation.scoring import Scores, score_dice
from PhaseFlowCore.geometry.tracks import resampled_fields
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.heart.volumes import ejection_fraction
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.vocabulary import LABEL_COUNT, LV


def es_field(result: Result, cycle: Study) -> np.ndarray:
    """The saved pull-back at ES as (3, slices, rows, columns) voxels of the cycle, in the order of those axes."""
    saved, layout = result.displacement, cycle.layout
    at_es = replace(saved, vectors=saved.vectors[:, :, :, [result.summary["es_frame"]]])
    in_patient = resampled_fields(at_es, layout.shape[::-1], layout.affine, forward=False)[:, :, :, 0]
    return (in_patient @ np.linalg.inv(layout.affine[:3, :3]).T).T[::-1]


def score_carried(cycle: Study, field: np.ndarray) -> Scores:
    """`field` is as `es_field` gives it. Each label is pulled linearly, and nothing lies beyond the stack."""
    at_ed, moves = cycle.labels[:, 0], field.any(0)
    points = np.argwhere(moves).T + field[:, moves]
    masks = [
        ndimage.map_coordinates(at_ed == label, points, np.float32, order=1, mode="grid-constant")
        for label in range(1, LABEL_COUNT)
    ]
    carried = at_ed.copy()
    carried[moves] = np.argmax([1 - sum(masks), *masks], 0)
    ef = ejection_fraction(*(np.count_nonzero(labels == LV) for labels in (at_ed, carried)))
    scores = score_dice("es", carried, cycle.labels[:, cycle.es])
    return scores | {"carried_ef_error": abs(ef - cycle.ejection_fraction(LV))}
