"""Is this a short-axis heart at ED, of a kind that the model knows?"""

import numpy as np
from scipy import ndimage

from PhaseFlowCore.errors import NoHeartError
from PhaseFlowCore.synthesis.anatomy import Anatomy
from PhaseFlowCore.synthesis.prior import Prior
from PhaseFlowCore.synthesis.segmentation import NO_HEART
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM

_LEAST_CONFIDENCE = 0.8
_LEAST_CAVITY_MM2 = 150
_LEAST_ENCLOSURE = 0.85
_MOST_ELONGATION = 1.7
_LEAST_LENGTH_MM = 50
_MOST_APICAL_SHARE = 0.6
_MOST_STRANGENESS = 5.5
_MOST_SYSTOLE_LOG_ODDS = 2.5


def require_short_axis(anatomy: Anatomy, confidence: float) -> None:
    """A short-axis LV is, in most of its larger slices, a round cavity in a closed ring of muscle."""
    areas = anatomy.areas[LV]
    if confidence < _LEAST_CONFIDENCE or areas.max() < _LEAST_CAVITY_MM2:
        raise NoHeartError(NO_HEART)
    shapes = [cavity_shape(plane, anatomy.grid.spacing) for plane in anatomy.labels[areas > areas.max() / 2]]
    enclosure, elongation = np.median(shapes, axis=0)
    if enclosure < _LEAST_ENCLOSURE or elongation > _MOST_ELONGATION:
        raise NoHeartError(
            "No short-axis heart was found: the left ventricle is not a ring here, as in a long-axis view or "
            "another part of the body; give the short-axis stack."
        )


def cavity_shape(labels: np.ndarray, spacing: np.ndarray) -> tuple[float, float]:
    """Of one slice: the share of the cavity's rim that is myocardium, and its long diameter over its short one."""
    cavity = labels == LV
    rim = labels[ndimage.binary_dilation(cavity) & ~cavity]
    narrow, wide = np.linalg.eigvalsh(np.cov(np.argwhere(cavity).T * spacing[::-1, None], bias=True) + np.eye(2))
    return float(np.mean(rim == MYOCARDIUM)), float(np.sqrt(wide / narrow))


def anatomy_warnings(anatomy: Anatomy, measures: np.ndarray, prior: Prior) -> list[str]:
    warnings = []
    areas, apex = anatomy.areas[LV], anatomy.lv_slices[-1]
    if len(areas) == 1:
        warnings.append("A single slice has no volumes: sizes are areas, and the EF is this slice's change of area.")
    elif (np.ptp(anatomy.lv_slices) + 1) * anatomy.gap_mm < _LEAST_LENGTH_MM or (
        apex in (0, len(areas) - 1) and areas[apex] > _MOST_APICAL_SHARE * areas.max()
    ):
        warnings.append("The stack does not seem to cover the LV from base to apex, so its volumes are too small.")
    if prior.systole_log_odds(measures) > _MOST_SYSTOLE_LOG_ODDS:
        warnings.append("The image is probably far from end-diastole (small cavities, a thick wall); check the frame.")
    elif prior.strangeness(measures) > _MOST_STRANGENESS:
        warnings.append(
            "This heart's size or wall thickness is far outside the training range, so the predicted EF and its "
            "interval are unreliable; check the voxel spacing and the labels."
        )
    return warnings
