"""Whether a labelled cine or pair beats as a heart can."""

import numpy as np

from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.heart.volumes import ejection_fraction
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM

_EF_RANGE = (3, 90)
_FEWEST_FRAMES, _LEAST_JUDGED_EF = 8, 12
# A beat empties and fills once, and no frame of eight or more lies this share of the stroke beyond both neighbours.
_MOST_STROKES, _MOST_JUMP = 3.4, 0.45
_MOST_BRIGHTENING = 2.5
# Muscle keeps its volume. Labels of real beats keep more than this share of it.
_LEAST_WALL_SHARE = 0.7


def beat_warnings(study: Study, lv: np.ndarray) -> list[Notice]:
    """`lv` is the cavity's (t,) size."""
    if _is_first_pass(study):
        sentence = (
            "The blood's brightness changes severalfold between frames, as in first-pass perfusion or mapping, so they "
            "seem to be no beat and the figures are unreliable; give the bSSFP cine."
        )
        return [Notice("not_cine_contrast", sentence)]
    ef = ejection_fraction(lv.max(), lv.min())
    if ef < _EF_RANGE[0]:
        sentence = f"The LV hardly changes (an EF of {ef:.0f}%), as if all frames were one phase; check the frames."
        return [Notice("ef_near_zero", sentence)]
    # A slice near the apex does close.
    if ef > _EF_RANGE[1] and len(study.labels) > 1:
        sentence = (
            f"The LV all but vanishes in frame {lv.argmin()}, and an EF of {ef:.0f}% is hardly possible; check that "
            "frame and its labels."
        )
        return [Notice("ef_near_100", sentence)]
    if len(lv) >= _FEWEST_FRAMES and ef > _LEAST_JUDGED_EF:
        steps = np.diff(lv) / np.ptp(lv)
        jumps = np.minimum(np.abs(steps[1:]), np.abs(steps[:-1])) * (steps[1:] * steps[:-1] < 0)
        if np.abs(steps).sum() > _MOST_STROKES or jumps.max() > _MOST_JUMP:
            sentence = (
                "The LV's size jumps from frame to frame, as when frames are spoiled or out of order, so the figures "
                "are unreliable; look through the cine."
            )
            return [Notice("volume_jumps", sentence)]
    return []


def wall_warnings(sizes: np.ndarray) -> list[Notice]:
    """Of a made beat's (4, t) voxels of each label."""
    if (share := sizes[MYOCARDIUM].min() / max(sizes[MYOCARDIUM].max(), 1)) >= _LEAST_WALL_SHARE:
        return []
    sentence = (
        f"The myocardium shrinks to {share:.0%} of its size in this beat, as no real one does, so its thickening and "
        "strain mean little; ask for an EF that this heart could have."
    )
    return [Notice("wall_not_kept", sentence)]


def _is_first_pass(study: Study) -> bool:
    """In the slice with the most LV, where the cavity is in most frames."""
    index = int((np.count_nonzero(study.labels[:, study.ed] == LV, axis=(1, 2)) * study.acquired.sum(1)).argmax())
    images, labels = (table[index, study.acquired[index]] for table in (study.images, study.labels))
    if len(images) < 4 or not (cavity := (labels == LV).sum(0)).any():
        return False
    blood = np.nanpercentile(images[:, cavity >= 0.8 * cavity.max()], 75, axis=1)
    dim, bright = np.percentile(blood - np.nanpercentile(images[0], 5), (10, 90))
    return bool(bright > _MOST_BRIGHTENING * dim)
