"""Is this a short-axis heart at ED, of a kind that the model knows?"""

import numpy as np
from scipy import ndimage

from PhaseFlowCore.errors import InputError, NoHeartError
from PhaseFlowCore.geometry.masks import dice
from PhaseFlowCore.heart.anatomy import Anatomy
from PhaseFlowCore.heart.anchor import Anchor
from PhaseFlowCore.heart.segmenting import NO_HEART
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

_LEAST_CONFIDENCE = 0.84
_LEAST_CAVITY_MM2 = 150
# Of the LV's contrast to its wall. Real RVs have a third or more, trabeculae included.
_LEAST_RV_CONTRAST = 0.15
_LEAST_ENCLOSURE = 0.85
_MOST_ELONGATION = 1.7
_MOST_STRANGENESS = 5.5
_MOST_SYSTOLE_LOG_ODDS = 4.0
_MASK_REFUSED_BELOW, _MASK_DOUBTED_BELOW = 0.3, 0.75


def require_short_axis(anatomy: Anatomy, confidence: float, image: np.ndarray) -> None:
    """A short-axis LV is, in most of its larger slices, a round cavity in a closed ring of muscle.

    `image` is shaped like the labels. A bladder has such a ring too, but no second pool of blood beside it.
    """
    areas = anatomy.areas[LV]
    if confidence < _LEAST_CONFIDENCE or areas.max() < _LEAST_CAVITY_MM2:
        raise NoHeartError(NO_HEART)
    if anatomy.is_covered and _rv_is_dark(anatomy.labels, image):
        raise NoHeartError(NO_HEART)
    shapes = [cavity_shape(plane, anatomy.grid.spacing) for plane in anatomy.labels[areas > areas.max() / 2]]
    enclosure, elongation = np.median(shapes, axis=0)
    if enclosure < _LEAST_ENCLOSURE or elongation > _MOST_ELONGATION:
        raise NoHeartError(
            "No short-axis heart was found: the left ventricle is not a ring here, as in a long-axis view or "
            "another part of the body; give the short-axis stack."
        )


def _rv_is_dark(labels: np.ndarray, image: np.ndarray) -> bool:
    rv, muscle, lv = (image[labels == label] for label in (RV, MYOCARDIUM, LV))
    if rv.size < lv.size / 2 or not muscle.size:  # a field cropped to the LV shows too little of it to judge
        return False
    return bool(np.median(rv) - np.median(muscle) < _LEAST_RV_CONTRAST * (np.median(lv) - np.median(muscle)))


def cavity_shape(labels: np.ndarray, spacing: np.ndarray) -> tuple[float, float]:
    """Of one slice: the share of the cavity's rim that is myocardium, and its long diameter over its short one."""
    cavity = labels == LV
    rim = labels[ndimage.binary_dilation(cavity) & ~cavity]
    narrow, wide = np.linalg.eigvalsh(np.cov(np.argwhere(cavity).T * spacing[::-1, None], bias=True) + np.eye(2))
    return float(np.mean(rim == MYOCARDIUM)), float(np.sqrt(wide / narrow))


def mask_warnings(given: Anatomy, found: Anatomy) -> list[str]:
    """A mask of another patient, or a mirrored one, can lie on the image's grid and still miss its heart."""
    overlap = min(
        dice(given.labels == LV, found.labels == LV), dice(given.labels >= MYOCARDIUM, found.labels >= MYOCARDIUM)
    )
    if overlap < _MASK_REFUSED_BELOW:
        raise InputError("The mask does not fit: its LV lies away from the image's; give this image's own ED mask.")
    if overlap < _MASK_DOUBTED_BELOW:
        return [
            Notice(
                "mask_fits_poorly",
                f"The mask's LV matches the image's poorly (Dice {overlap:.2f}); check its frame and slice order.",
            )
        ]
    return []


def anatomy_warnings(anchor: Anchor, model: Model, *, is_ed: bool) -> list[str]:
    """`is_ed`: the stack is taken for ED, with nothing else to say that it is."""
    anatomy, prior, warnings = anchor.anatomy, model.prior, list[str]()
    measures = model.strength.as_adult(anchor.measures) if model.strength else anchor.measures
    if len(anatomy.labels) == 1:
        sentence = "A single slice has no volumes: sizes are areas, and the EF is this slice's change of area."
        warnings.append(Notice("single_slice", sentence))
    elif not anatomy.is_covered:
        sentence = "The stack does not seem to cover the LV from base to apex, so its volumes are too small."
        warnings.append(Notice("lv_not_covered", sentence))
    if is_ed and prior.systole_log_odds(measures) > _MOST_SYSTOLE_LOG_ODDS:
        sentence = "The image is probably far from end-diastole (a thick wall for its cavity); give its --phase."
        warnings.append(Notice("not_end_diastole", sentence))
    if is_ed and prior.strangeness(measures) > _MOST_STRANGENESS:
        sentence = (
            "This heart's size or wall thickness is far outside the training range, so the predicted EF and its "
            "interval are unreliable; check the voxel spacing and the labels."
        )
        warnings.append(Notice("outside_training_range", sentence))
    return warnings
