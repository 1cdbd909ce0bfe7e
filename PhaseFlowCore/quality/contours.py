"""One calibrated estimate of how wrong each ventricle's contours may be, and the artefacts in the images."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from PhaseFlowCore.anatomy.anatomy import LabelledStack
from PhaseFlowCore.anatomy.segmentation import Evidence
from PhaseFlowCore.geometry.grids import Grid, blurred, resample
from PhaseFlowCore.notices import Notice, numbered
from PhaseFlowCore.quality.heart import HeartCrop, core_of
from PhaseFlowCore.study.layout import look, window_within
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import ARTEFACTS, LV, MYOCARDIUM, RV

VENTRICLES = {"lv": LV, "rv": RV}
LARGE_EF_ERRORS = {"lv": 10.0, "rv": 15.0}
"""The errors in EF, in points, that a call for review is meant to catch."""
FEATURES = ("uncertain_volume", "disagreement", "ejection_fraction", "emptied_slices", "stroke_mismatch", "artefact")

_KINDS = Evidence.UNCERTAIN, Evidence.DISAGREEMENT
_USUAL_MISMATCH, _EMPTIED_FRACTION = 0.25, 0.7
_MOST_NAMED_SLICES = 3
_PLAIN_ARTEFACT = 0.5
# Each limit lies beyond nearly all plain cines of the training cohorts. Greys are fractions of the LV's blood.
_MOST_BAND, _MOST_NOISE = 0.2, 0.15
_DARKEST_WALL, _BRIGHTEST_WALL, _BRIGHTEST_RV = 0.06, 0.97, 2.0
_ARTEFACT_WORDS = {
    # A device's outer rings are such bands, and the two are not told apart reliably.
    **dict.fromkeys(("signal_void", "dark_band"), "a dark band or a signal void (from off-resonance or a device)"),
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
    strokes = volumes[:, 0] - volumes[:, 1]
    mismatch = max(np.ptp(strokes) - _USUAL_MISMATCH * strokes.max(), 0) if volumes[1, 0] else 0
    rows = []
    for place, (name, (edv, esv)) in enumerate(zip(VENTRICLES, volumes, strict=True)):
        # An error at ED moves the EF by ESV / EDV as much as one at ES does. One stack counts once.
        per_ml = 100 * np.array([min(esv / edv, 1) * (study.frame_count > 1), 1]) / edv if edv else np.zeros(2)
        doubts = [_doubts(study, kind)[:, frames[place], place].sum(0) for kind in _KINDS]
        # Readers differ most on the slices that empty far more than the rest, and on a cavity that nearly closes.
        areas = study.areas[VENTRICLES[name]][:, frames[place]]
        areas, remaining = areas[study.record.has_image[:, frames[place]].all(1)], min(esv / edv, 1) if edv else 1
        emptied = voxel_ml * (_EMPTIED_FRACTION * remaining * areas[:, 0] - areas[:, 1]).clip(0).sum()
        others = 100 * (1 - remaining), per_ml[1] * emptied, per_ml[1] * mismatch, artefact
        rows.append([*(per_ml @ doubt for doubt in doubts), *others])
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


def artefact_notices(study: Study, stack: LabelledStack) -> list[Notice]:
    """Name the artefacts and the foreign contrasts that the segmenter recognised, or that the ED `stack` shows."""
    probabilities = artefact_probabilities(study)
    heart, numbers = HeartCrop.of(stack), study.record["slice"][:, 0]
    overall = dict(zip(ARTEFACTS, _overall(probabilities), strict=True))
    is_shown = {
        name: by_slice > _PLAIN_ARTEFACT
        for name, by_slice in zip(ARTEFACTS, probabilities.T, strict=True)
        if overall[name] > _PLAIN_ARTEFACT
    }
    for name in _measured_artefacts(stack, heart, overall["bright_wall"]):
        is_shown.setdefault(name, stack.anatomy.areas[LV] > 0)
    notices = []
    if causes := [words for name, words in _CONTRAST_WORDS.items() if name in is_shown]:
        sentence = f"{causes[0]}, so the contours may be unreliable; check that it is a plain bSSFP cine."
        notices.append(Notice("not_cine_contrast", sentence))
    if names := [name for name in _ARTEFACT_WORDS if name in is_shown]:
        slices = tuple(numbers[np.any([is_shown[name] for name in names], 0)])
        causes = list(dict.fromkeys(_ARTEFACT_WORDS[name] for name in names))
        sentence = f"The heart seems to show {' and '.join(causes)} in {numbered('slice', slices)}; check the contours."
        notices.append(Notice("artefact", sentence, slices))
    return notices


def _measured_artefacts(stack: LabelledStack, heart: HeartCrop, enhancement: float) -> list[str]:
    """Return those of ARTEFACTS that lie beyond what plain cines' greys show.

    Some plain cines have a bright wall, so that also needs `enhancement`, the segmenter's probability of it.
    """
    image, labels = heart.image[heart.middle], heart.labels[heart.middle]
    muscle, blood, rv = core_of(image, labels == MYOCARDIUM), image[labels == LV], image[labels == RV]
    black = np.percentile(image, 1)
    if not muscle.size or not (labels == 0).any() or np.median(blood) <= np.median(muscle):
        return []
    bright = np.median(blood) - black
    wall, around = ((np.median(values) - black) / bright for values in (muscle, image[labels == 0]))
    # The finest diagonal detail of the blood is nearly all noise.
    detail = np.abs(np.diff(np.diff(image, axis=1), axis=2))[labels[:, 1:, 1:] == LV]
    rv_level = (np.percentile(rv, 90) - black) / (np.percentile(blood, 90) - black) if rv.size > blood.size / 4 else 1
    found = {
        "dark_band": band_darkness(stack, stack.anatomy.lv_slices[heart.middle]) > _MOST_BAND,
        "noise": detail.size and np.median(detail) / 1.35 > _MOST_NOISE * bright,
        "bright_wall": wall + enhancement > _BRIGHTEST_WALL,
        "other_contrast": wall < max(_DARKEST_WALL, min(around / 2, 0.2)) or rv_level > _BRIGHTEST_RV,
    }
    return [name for name, is_found in found.items() if is_found]


def band_darkness(stack: LabelledStack, slices: np.ndarray) -> float:
    """Return how much darker than both its sides the darkest smooth curve through the heart is, as a mean log ratio.

    Off-resonance takes the same fraction of the signal from every tissue along a curve that runs on through the
    `slices`, as no anatomy does. The LV's wall is left out, since it is such a curve over a shorter way.
    """
    anatomy, chosen = stack.anatomy, slices[:: 1 + len(slices) // 6].tolist()
    view, planes = Grid.square(anatomy.pose.centre, 2.5, 80), stack.planes[chosen]
    images = blurred(look(planes, anatomy.grid, view, window_within(planes, anatomy.grid, view)), 0.5)
    walls = resample(torch.from_numpy(anatomy.labels[chosen, None] == MYOCARDIUM).float(), anatomy.grid, view)
    # Parabolas in millimetres: (angles, curvatures, offsets, points along each).
    along, angles = torch.linspace(-65, 65, 27), torch.arange(30).view(-1, 1, 1, 1) * np.pi / 30
    across = torch.arange(-55, 56, 2.5)[:, None] + torch.linspace(-1, 1, 5).view(-1, 1, 1) / 70 * along**2 / 2
    points = torch.stack(
        [across * angles.cos() - along * angles.sin(), across * angles.sin() + along * angles.cos()], -1
    )
    sampled = functional.grid_sample(
        torch.cat([(images + 0.03).log(), walls]).transpose(0, 1), points.view(1, -1, 27, 2) / 100, align_corners=False
    )
    greys, in_wall = sampled.view(2, len(chosen), *points.shape[:-1])
    ridges = (torch.minimum(greys[..., 8:, :], greys[..., :-8, :]) - greys[..., 4:-4, :]).clamp(-0.3, 0.5)
    return float((ridges * (1 - in_wall[..., 4:-4, :])).mean((0, -1)).max())
