"""Which frame each of a user's masks was drawn on."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.geometry.masks import dice
from PhaseFlowCore.heart.layout import finite
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.imaging.masks import fitted_mask, labelled_frames
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

SAME_HEART = 0.6
"""The Dice above which the segmenter sees what a mask shows."""
_EDGE_WEIGHT = 0.3
# Frames beside ED are all much the same, so a mask that fits one of them is ED's.
_AS_GOOD = 0.97


class Drawn(NamedTuple):
    masks: dict[int, np.ndarray]
    """By their frame in the mask's file, each (x, y, z) on the image's grid."""
    frame_count: int
    warnings: list[str]

    @classmethod
    def of(cls, mask: Stack | Cine, image: Stack) -> "Drawn":
        frames = {0: mask} if isinstance(mask, Stack) else {at: mask.frame(at) for at in labelled_frames(mask)}
        fitted, fault = {}, InputError("The mask is empty; label the LV, or leave the mask out.")
        for at, frame in frames.items():
            try:
                fitted[at] = fitted_mask(frame, image)
            except InputError as error:
                fault = error
        if not fitted:
            raise fault
        warnings = list(dict.fromkeys(warning for one in fitted.values() for warning in one.warnings))
        if unusable := ", ".join(str(at) for at in frames if at not in fitted):
            sentence = f"Frames of the mask that show no LV in a ring of myocardium were left out: {unusable}."
            warnings.append(Notice("mask_frames_left_out", sentence))
        count = mask.frame_count if isinstance(mask, Cine) else 1
        return cls({at: one.voxels for at, one in fitted.items()}, count, warnings)

    @property
    def shows_rv(self) -> bool:
        return any((mask == RV).any() for mask in self.masks.values())

    @property
    def fullest_first(self) -> list[np.ndarray]:
        return sorted(self.masks.values(), key=lambda mask: -np.count_nonzero(mask == LV))


def placed(drawn: Drawn, study: Study, likely: int) -> dict[int, np.ndarray]:
    """(slices, rows, columns) masks by the labelled study's frames. In doubt, a mask is of the `likely` frame."""
    masks = {at: study.layout.to_slices(mask) for at, mask in drawn.masks.items()}
    if drawn.frame_count == study.frame_count > 2:
        return masks
    claims = []
    for mask in masks.values():
        fits = fit_of(mask, study)
        claims.append((fits.max(), likely if fits[likely] >= _AS_GOOD * fits.max() else int(fits.argmax()), mask))
    return {frame: mask for _, frame, mask in sorted(claims, key=lambda claim: claim[0])}


def fit_of(mask: np.ndarray, study: Study) -> np.ndarray:
    """(t,): how well `mask` agrees with each frame's labels, where those are of its heart, and with its edges."""
    slices, rows, columns = ndimage.find_objects((mask > 0).astype(np.uint8))[0]
    mask, labels = mask[slices, rows, columns], study.labels[slices, :, rows, columns].swapaxes(0, 1)
    agreement = np.array([[dice(mask == label, frame == label) for label in (LV, MYOCARDIUM)] for frame in labels])
    images = finite(study.images[slices, :, rows, columns].swapaxes(0, 1))
    slopes = np.stack(np.gradient(ndimage.gaussian_filter(images, (0, 0, 0.7, 0.7)), axis=(2, 3)), -1)

    def across(region: np.ndarray) -> np.ndarray:
        normals = np.stack(np.gradient(ndimage.gaussian_filter(1.0 * region, (0, 1, 1)), axis=(1, 2)), -1)
        near = np.linalg.norm(normals, axis=-1) > 0.15
        return (slopes[:, near] * normals[near]).sum(-1)

    # Blood is brighter than what holds it; outside the wall lies bright fat or dark lung.
    edges = across(np.isin(mask, (LV, RV))).sum(1).clip(0) + np.abs(across(mask >= MYOCARDIUM)).sum(1)
    return agreement.mean(1) * (agreement[:, 0].max() > SAME_HEART) + _EDGE_WEIGHT * edges / (edges.max() or 1)
