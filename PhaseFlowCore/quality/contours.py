"""One calibrated estimate of how wrong each ventricle's contours may be, and the artefacts that the segmenter saw."""

from dataclasses import dataclass

import numpy as np

from PhaseFlowCore.anatomy.segmentation import Evidence
from PhaseFlowCore.notices import Notice, numbered
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import ARTEFACTS, LV, MYOCARDIUM, RV

VENTRICLES = {"lv": LV, "rv": RV}
LARGE_EF_ERRORS = {"lv": 10.0, "rv": 15.0}
"""The errors in EF, in points, that a call for review is meant to catch."""
FEATURES = ("constant", "uncertain_volume", "disagreement", "mass_change", "stroke_volume_mismatch", "artefact")

_KINDS = Evidence.UNCERTAIN, Evidence.DISAGREEMENT
_MOST_NAMED_SLICES = 3
_PLAIN_ARTEFACT = 0.5
_ARTEFACT_WORDS = {
    "signal_void": "a signal void, as from an implanted device",
    "dark_band": "a dark band, as from off-resonance",
    "wrap_around": "wrap-around",
    "noise": "heavy noise",
}
_CONTRAST_WORDS = {
    "other_contrast": "The contrast looks like that of late enhancement or perfusion",
    "bright_wall": "The myocardium is unusually bright, as after a contrast agent",
}


@dataclass(frozen=True, eq=False)
class QualityModel:
    """The mean absolute error of each ventricle's EF, as a linear function of FEATURES."""

    weights: np.ndarray
    """(2, FEATURES), none negative: of the LV and of the RV."""
    limits: np.ndarray
    """(2,): the expected errors, in points, above which a result calls for review."""

    def __post_init__(self) -> None:
        if (self.weights.shape, self.limits.shape) != ((2, len(FEATURES)), (2,)):
            raise ValueError("the tables have the wrong shape")

    def expected_errors(self, features: np.ndarray) -> np.ndarray:
        """Return the (..., 2) expected EF errors in points, from (..., 2, FEATURES) features."""
        return (features * self.weights).sum(-1)


def _key_frames(study: Study) -> tuple[list[int], list[int]]:
    return [study.keys.ed, study.keys.es], [study.keys.rv_ed, study.keys.rv_es]


def _doubts(study: Study, kind: slice) -> np.ndarray:
    """Return the (slices, t, 2) millilitres of doubt in the images that the model alone has labelled."""
    assert study.evidence is not None
    return study.evidence[..., kind] * (study.record["labels"] != "user")[..., None]


def artefact_probabilities(study: Study) -> np.ndarray:
    """Return how likely each slice of the LV is to show each of ARTEFACTS, (slices, 6). Other slices have 0."""
    assert study.evidence is not None
    shown = (study.record.is_given & (study.areas[MYOCARDIUM] > 0))[..., None]
    return (study.evidence[..., Evidence.ARTEFACTS] * shown).sum(1) / shown.sum(1).clip(1)


def _overall(probabilities: np.ndarray) -> np.ndarray:
    """Return the (6,) probabilities for the whole heart: those that a third of its slices reach."""
    within = probabilities[probabilities.any(1)]
    return np.quantile(within, 2 / 3, axis=0) if len(within) else np.zeros(len(ARTEFACTS))


def contour_features(study: Study) -> np.ndarray:
    """Return the (2, FEATURES) evidence against the LV's and the RV's contours. Volumes are in points of EF."""
    voxel_ml = study.layout.grid.spacing.prod() * study.layout.gap_mm / 1000
    frames, artefact = _key_frames(study), _overall(artefact_probabilities(study)).max()
    volumes = np.array([study.sizes[label, keys] for label, keys in zip((LV, RV), frames, strict=True)]) * voxel_ml
    strokes, (at_ed, at_es) = volumes[:, 0] - volumes[:, 1], study.sizes[MYOCARDIUM, frames[0]]
    mass_change = 100 * abs(at_es - at_ed) / max(at_ed, 1)
    mismatch = abs(strokes[0] - strokes[1]) if volumes[1, 0] else 0
    rows = []
    for place, (edv, esv) in enumerate(volumes):
        # An error at ED moves the EF by ESV / EDV as much as one at ES does. One stack counts once.
        per_ml = 100 * np.array([min(esv / edv, 1) * (study.frame_count > 1), 1]) / edv if edv else np.zeros(2)
        doubts = [_doubts(study, kind)[:, frames[place], place].sum(0) for kind in _KINDS]
        rows.append([1, *(per_ml @ doubt for doubt in doubts), mass_change, per_ml[1] * mismatch, artefact])
    return np.array(rows)


def contour_quality(study: Study, model: QualityModel, shows_rv: bool) -> tuple[dict[str, float], list[Notice]]:
    """Return each ventricle's expected EF error in points, and calls for review that name where to look.

    A ventricle that the user has drawn throughout its key frames is not judged. One stack has no EF to be wrong.
    """
    errors, notices = dict[str, float](), list[Notice]()
    expected, is_judged = model.expected_errors(contour_features(study)), np.zeros(study.record.shape, bool)
    for place, (name, label) in enumerate(VENTRICLES.items()):
        is_judged[:] = False
        is_judged[:, _key_frames(study)[place]] = True
        is_judged &= study.record.has_image & ~study.record.is_edited
        if not (is_judged & (study.areas[label] > 0)).any() or (label == RV and not shows_rv):
            continue
        if study.frame_count > 1:
            errors[name] = round(float(expected[place]), 1)
        if expected[place] > model.limits[place]:
            doubt = sum(_doubts(study, kind)[..., place] for kind in _KINDS) * is_judged
            least = max(np.sort(doubt.max(1))[-_MOST_NAMED_SLICES:][0], doubt.max() / 2)
            slices, frames = study.record.located(is_judged & (doubt >= least))
            where = numbered("slice", slices) + f", {numbered('frame', frames)}" * (study.frame_count > 1)
            harm = f"EF may be {LARGE_EF_ERRORS[name]:.0f} points off" if name in errors else "volume may be wrong"
            sentence = f"The {name.upper()}'s contours are uncertain, and its {harm}; check them, above all in {where}."
            notices.append(Notice(f"{name}_contours_doubtful", sentence, slices, frames))
    return errors, notices


def artefact_notices(study: Study) -> list[Notice]:
    """Name the artefacts and the foreign contrasts that the segmenter recognised in the heart."""
    probabilities, notices = artefact_probabilities(study), []
    for name, by_slice, overall in zip(ARTEFACTS, probabilities.T, _overall(probabilities), strict=True):
        if overall > _PLAIN_ARTEFACT:
            slices = tuple(study.record["slice"][by_slice > _PLAIN_ARTEFACT, 0])
            if name in _CONTRAST_WORDS:
                sentence = f"{_CONTRAST_WORDS[name]}, so the contours may be unreliable; check that it is a bSSFP cine."
            else:
                where = numbered("slice", slices)
                sentence = (
                    f"An artefact seems to reach the heart in {where}: {_ARTEFACT_WORDS[name]}. Check the contours."
                )
            notices.append(Notice("not_cine_contrast" if name in _CONTRAST_WORDS else "artefact", sentence, slices))
    return notices
