"""Check that a labelled stack shows a short-axis heart, at a possible size and in the phase that it is taken for."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import ndimage
from torch import Tensor

from PhaseFlowCore.anatomy.anatomy import Anatomy, LabelledStack
from PhaseFlowCore.anatomy.segmentation import NO_HEART, HeartSegmenter
from PhaseFlowCore.errors import InputError, NoHeartError
from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.imaging.similarity import is_striped
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.study.labels import dilated
from PhaseFlowCore.study.layout import Layout
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

_RADII_ACROSS = 3.2
_MOST_PIXELS = 170

# Small and malformed hearts have a confidence from 0.86, and a stomach in its wall may have 0.87.
_LEAST_CONFIDENCE, _SURE_CONFIDENCE, _LEAST_WITHOUT_RV = 0.65, 0.845, 0.875
_LEAST_CAVITY_MM2, _LEAST_FAINT_CAVITY_MM2 = 100, 250
_LEAST_RV_FRACTION, _LEAST_RV_CONTRAST = 0.2, 0.15
# A field of fewer LV widths than this may have lost the RV.
_TIGHT_CROP = 2.5
_LEAST_ENCLOSURE = 0.8
_MOST_ELONGATION, _MOST_FAINT_ELONGATION = 1.9, 1.7
_PROBED_GAP_MM = 12

# Clean adult LVs are up to 125 mm long and 112 mm wide with their wall, and 0.75 to 1.75 times as long as wide.
_MOST_LENGTH_MM, _REFUSED_LENGTH_MM = 140, 220
_WIDTHS_MM = (22, 118)
_MOST_CAVITY_ML = 600
_SLENDERNESS = (0.65, 1.9)
# The epicardium's width along one image axis over that along the other.
_MOST_STRETCH = 1.28
# An RV this many times as large as the LV flattens the septum, which makes the LV oval too.
_OVERLOADED_RV, _MOST_FLATTENED = 1.4, 1.5
# Linear resizing leaves a `ripple` of about 0.3, and the training cohorts have 0.06 at most.
_MOST_RIPPLE, _FEWEST_RIPPLE_PIXELS = 0.15, 48
# An image that was resampled to 1 mm has as many pixels as a chest has millimetres; a scanner's has fewer, or 512.
_CHEST_MM = (321, 420)
_THINNEST_SLICES_MM = 20

# The log odds of systole from `phase_features`, with a bias. Testing/benchmarks/checks.py fits it.
_SYSTOLE_WEIGHTS = np.array([7.59, 4.7, -3.9, -19.77, -5.2, 48.53])
_MOST_AT_ED, _LEAST_AT_ES = 1.7, -2.5
_LATERAL_RAYS = slice(8, 17)
# An adult's LV narrows in systole, but one that is narrower still is a child's: it counts as of the usual width.
_CHILD_WIDTHS_MM = ((44, 54, 90), (70, 54, 90))


@dataclass(frozen=True, eq=False)
class HeartCrop:
    """The slices that hold LV cavity, from base to apex, in a box around the heart. The checks measure on it."""

    anatomy: Anatomy
    image: np.ndarray
    labels: np.ndarray
    whole: np.ndarray
    """The uncropped stack, with all its pixels."""

    @classmethod
    def of(cls, stack: LabelledStack) -> "HeartCrop":
        """Crop a labelled stack."""
        anatomy, image, pose = stack.anatomy, stack.planes[:, 0].numpy(), stack.anatomy.pose
        box = anatomy.grid.covering(Grid.square(pose.centre, _RADII_ACROSS * pose.radius_mm / 64, 64))
        step = 1 + max(side.stop - side.start for side in box) // _MOST_PIXELS
        rows, columns = (slice(side.start, side.stop, step) for side in box)
        crop = anatomy.lv_slices, rows, columns
        return cls(anatomy, image[crop], anatomy.labels[crop], image)

    @cached_property
    def areas(self) -> np.ndarray:
        """Return the (4, slices) square millimetres of each label."""
        return self.anatomy.areas[:, self.anatomy.lv_slices]

    @cached_property
    def outer_areas(self) -> np.ndarray:
        """Return the (slices,) areas of the LV with its wall."""
        return self.areas[LV] + self.areas[MYOCARDIUM]

    @property
    def width_mm(self) -> float:
        """Return the width of the LV with its wall, where it is widest."""
        return float(2 * np.sqrt(self.outer_areas.max() / np.pi))

    @property
    def length_mm(self) -> float:
        """Return the length of the LV's cavity."""
        return len(self.labels) * self.anatomy.gap_mm

    @property
    def middle(self) -> slice:
        """Return the mid-ventricular slices."""
        return slice(len(self.labels) // 5, len(self.labels) * 2 // 3 + 1)

    @property
    def stretch(self) -> float:
        """Return how much wider the mid-LV's outline is along one image axis than along the other."""
        spreads = [np.argwhere(labels >= MYOCARDIUM).std(0) + 0.3 for labels in self.labels[self.middle]]
        rows, columns = np.median(spreads, 0) * self.anatomy.grid.spacing[::-1]
        return float(max(rows / columns, columns / rows))

    @property
    def ripple(self) -> float:
        """Return the amplitude of a periodic change in log sharpness that one image axis has and the other lacks.

        Interpolation blurs most where a new pixel falls between old ones, so its period tells the factor of a resizing.
        """
        slices = self.anatomy.lv_slices[self.middle]
        image, spectra = self.whole[slices[:: 1 + len(slices) // 4]], []
        if min(image.shape[1:]) < _FEWEST_RIPPLE_PIXELS or not (spread := image.std()):
            return 0.0
        for axis in (1, 2):
            sharpness = np.log(np.abs(np.diff(image, 2, axis)).mean((0, 3 - axis)) + 1e-3 * spread)
            changes = (sharpness - ndimage.median_filter(sharpness, 15)).clip(-0.5, 0.5)
            spectra.append(2 * np.abs(np.fft.rfft(changes, 512))[30:] / len(changes))
        return float((spectra - 2 * ndimage.maximum_filter1d(spectra[::-1], 15)).max())

    @cached_property
    def ring(self) -> tuple[float, float]:
        """Return the median `cavity_shape` of the larger slices."""
        larger = np.flatnonzero(self.areas[LV] > self.areas[LV].max() / 2)
        chosen = larger[:: 1 + len(larger) // 12]
        shapes = [cavity_shape(self.labels[index], self.anatomy.grid.spacing) for index in chosen]
        enclosure, elongation = np.median(shapes, axis=0)
        return float(enclosure), float(elongation)


def cavity_shape(labels: np.ndarray, spacing: np.ndarray) -> tuple[float, float]:
    """Return the fraction of one slice's cavity rim that is myocardium, and its long diameter over its short one."""
    cavity = labels == LV
    if not cavity.any():
        return 0.0, 1.0
    rim = labels[dilated(cavity) & ~cavity]
    points = np.array(np.divmod(np.flatnonzero(cavity), cavity.shape[1])) * spacing[::-1, None]
    narrow, wide = np.linalg.eigvalsh(np.cov(points, bias=True) + np.eye(2))
    return float(np.mean(rim == MYOCARDIUM)) if rim.size else 0.0, float(np.sqrt(wide / narrow))


def core_of(image: np.ndarray, region: np.ndarray) -> np.ndarray:
    """Return the values away from the edge of `region`, or all of a thin one's."""
    core = ~dilated(~region)
    return image[core if np.count_nonzero(core) > np.count_nonzero(region) / 5 else region]


def require_heart(stack: LabelledStack, confidence: float) -> None:
    """Raise NoHeartError unless the LV is, in most of its larger slices, a round cavity in a ring of muscle.

    A stomach or a bladder has such a ring too, but no second pool of blood beside it. The less `confidence` the
    segmenter has, the more the rest must look like a heart. A heart that is merely doubtful passes.
    """
    heart = HeartCrop.of(stack)
    is_faint, largest = confidence < _SURE_CONFIDENCE, heart.areas[LV].max()
    has_room = (heart.anatomy.grid.extent * heart.anatomy.grid.spacing).max() > _TIGHT_CROP * heart.width_mm
    lacks_rv = has_room and heart.areas[RV].sum() < _LEAST_RV_FRACTION * heart.areas[LV].sum()
    is_speck = largest < _LEAST_CAVITY_MM2 or (is_faint and largest < _LEAST_FAINT_CAVITY_MM2)
    if confidence < (_LEAST_WITHOUT_RV if lacks_rv else _LEAST_CONFIDENCE) or is_speck or _rv_is_dark(heart):
        raise NoHeartError(NO_HEART)
    enclosure, elongation = heart.ring
    is_plain = heart.anatomy.is_covered and not is_faint  # a long-axis view has no slices that taper to an apex
    if enclosure < _LEAST_ENCLOSURE or elongation > (_MOST_ELONGATION if is_plain else _MOST_FAINT_ELONGATION):
        raise NoHeartError(
            "No short-axis heart was found: the left ventricle is not a ring here, as in a long-axis view or "
            "another part of the body; give the short-axis stack, or your own labels with --mask."
        )


def doubt_notices(confidence: float) -> list[Notice]:
    """Call for review of a heart that passed `require_heart`, but that the segmenter hardly recognised."""
    sentence = (
        "The model is unsure that this is a heart, as with a malformed one or a poor image; check every contour, or "
        "give your own with --mask."
    )
    return [Notice("heart_doubtful", sentence)] if confidence < _SURE_CONFIDENCE else []


def _rv_is_dark(heart: HeartCrop) -> bool:
    """Return whether even the bright parts of a sizeable RV are as dark as muscle. One in a coil's shade is not."""
    rv, muscle, lv = (heart.image[heart.labels == label] for label in (RV, MYOCARDIUM, LV))
    if rv.size < lv.size / 2 or not muscle.size:
        return False
    wall, blood, pool = np.array([np.median(muscle), np.median(lv), np.percentile(rv, 75)]) - heart.image.min()
    # Where the wall is nearly as bright as blood, the greys tell nothing.
    return bool(wall < 0.6 * blood and pool - wall < _LEAST_RV_CONTRAST * (blood - wall))


def is_tagged(planes: Tensor, layout: Layout) -> bool:
    """Return whether the middle slice shows the stripes of tagging."""
    return is_striped(planes[len(planes) // 2, 0].numpy(), layout.grid.spacing[::-1])


def contrast_notices(stack: LabelledStack, heart: HeartCrop) -> list[Notice]:
    """Warn of tag lines and of dark blood. `artefact_notices` warns of late enhancement and perfusion."""
    image, labels = heart.image[heart.middle], heart.labels[heart.middle]
    muscle, blood = core_of(image, labels == MYOCARDIUM), image[labels == LV]
    if is_tagged(stack.planes[stack.anatomy.lv_slices.tolist()], stack.layout):
        cause = "It has stripes, as in tagging"
    elif muscle.size and blood.size and np.median(blood) <= np.median(muscle):
        cause = "Its blood is no brighter than the wall, as in a black-blood or inverted image"
    else:
        return []
    return [Notice("not_cine_contrast", f"{cause}, so the measurements are unreliable; give the bSSFP cine.")]


def with_slice_axis(image: Stack | Cine, segmenter: HeartSegmenter) -> Stack | Cine:
    """Return the image with its slice axis found from the voxels, where the spacing does not tell it."""
    if len(image.candidate_slice_axes) == 1 or image.acquired is not None:
        return image
    axis = _short_axis_of(image.frame(0) if isinstance(image, Cine) else image, segmenter)
    if axis == image.slice_axis:
        return image
    sentence = f"The voxels are as thick as wide; the heart's short-axis slices were found along {'xyz'[axis]}."
    return image.with_slice_axis(axis).with_notices(Notice("slice_axis_found", sentence))


def _short_axis_of(stack: Stack, segmenter: HeartSegmenter) -> int:
    """Of the axes that could step from slice to slice, the one across which most of an LV shows as rings."""
    axes, rings = stack.candidate_slice_axes, {}
    for axis in axes:
        step = max(1, min(round(_PROBED_GAP_MM / stack.spacing[axis]), stack.voxels.shape[axis] // 6))
        affine = stack.affine * np.where(np.arange(4) == axis, step, 1)
        voxels = stack.voxels.take(range(step // 2, stack.voxels.shape[axis], step), axis)
        with suppress(InputError):
            layout = Layout.of(replace(stack, voxels=voxels, affine=affine, chosen_slice_axis=axis))
            pose, confidence = segmenter.locate(planes := layout.planes(voxels), layout)
            anatomy = Anatomy(segmenter.label_stack(planes, layout, pose), layout.grid, layout.gap_mm)
            if not anatomy.areas[LV].any():
                continue
            require_heart(labelled := LabelledStack(layout, planes, anatomy), confidence)
            heart = HeartCrop.of(labelled)
            rings[axis] = heart.areas[LV].sum() * layout.gap_mm * heart.ring[0] / heart.ring[1] ** 2
    return max(rings, key=rings.__getitem__, default=axes[0])


def scale_notices(heart: HeartCrop, *, has_ends: bool) -> list[Notice]:
    """Warn of a spacing that gives the LV an unlikely size or shape.

    `has_ends` says that the stack reaches past both ends.
    """
    gap = heart.anatomy.gap_mm
    length, width, is_slice = heart.length_mm, heart.width_mm, len(heart.anatomy.labels) == 1
    size = f"{width:.0f} mm wide" if is_slice else f"{length:.0f} mm long and {width:.0f} mm wide"
    advice = "check the voxel spacing, and that each slice is there once"
    if length > _REFUSED_LENGTH_MM and not is_slice:
        raise InputError(f"The LV would be {size}, as when slices and phases share an axis; {advice}.")
    if lost := _placeholder(heart):
        sentence = (
            f"The {lost}, so it was probably lost on saving and the measurements are wrong; give the true spacing."
        )
        return [Notice("spacing_lost", sentence)]
    is_long = not is_slice and (length > _MOST_LENGTH_MM or heart.areas[LV].sum() * gap / 1000 > _MOST_CAVITY_ML)
    if is_long or width > _WIDTHS_MM[1]:
        return [Notice("heart_too_large", f"The LV is {size}, so its volumes are probably too large; {advice}.")]
    if np.ptp(np.log(heart.anatomy.grid.spacing)) < 0.02 and heart.ripple > _MOST_RIPPLE:
        sentence = (
            "The image shows signs of resizing by two different factors, yet its pixels are square, so the "
            "measurements may be wrong; check the voxel spacing."
        )
        return [Notice("scale_doubtful", sentence)]
    is_flat = has_ends and length < _SLENDERNESS[0] * width
    is_slender = not is_slice and length > _SLENDERNESS[1] * width
    is_overloaded = heart.areas[RV].sum() > _OVERLOADED_RV * heart.areas[LV].sum()
    is_stretched = heart.stretch > (_MOST_FLATTENED if is_overloaded else _MOST_STRETCH)
    if is_flat or is_slender or is_stretched or width < _WIDTHS_MM[0]:
        shape = "oval along an image axis, as after resizing" if is_stretched else f"{size}, as hardly any is"
        return [Notice("scale_doubtful", f"The LV is {shape}, so the measurements may be wrong; {advice}.")]
    return []


def _placeholder(heart: HeartCrop) -> str | None:
    """Programs that do not know a spacing write 1."""
    anatomy = heart.anatomy
    is_chest = _CHEST_MM[0] <= anatomy.grid.extent.max() <= _CHEST_MM[1]
    is_unit_gap, is_long = np.isclose(anatomy.gap_mm, 1), heart.length_mm > max(_THINNEST_SLICES_MM, heart.width_mm / 2)
    if np.allclose(anatomy.grid.spacing, 1) and not (is_chest or (is_unit_gap and is_long)):
        return "pixel size is exactly 1 x 1 mm"
    if is_unit_gap and len(anatomy.labels) > 1 and heart.length_mm <= _THINNEST_SLICES_MM:
        return "slice spacing is exactly 1 mm"
    return None


def ed_notices(heart: HeartCrop, *, takes_phase: bool) -> list[Notice]:
    """Warn of a stack that is taken for ED and looks systolic. `takes_phase` says that --phase could be given."""
    advice = "give its --phase, such as --phase es" if takes_phase else "give the ED stack"
    sentence = f"The image is probably far from end-diastole (a thick wall for its cavity); {advice}."
    return [Notice("not_end_diastole", sentence)] if phase_features(heart) @ _SYSTOLE_WEIGHTS > _MOST_AT_ED else []


def es_notices(heart: HeartCrop) -> list[Notice]:
    """Warn of a stack that is taken for ES and looks diastolic."""
    sentence = (
        "The image looks like end-diastole (a thin wall for its cavity), which would make the predicted ED far too "
        "large; unless this heart is very weak, leave out --phase."
    )
    return [Notice("not_end_systole", sentence)] if phase_features(heart) @ _SYSTOLE_WEIGHTS < _LEAST_AT_ES else []


def phase_features(heart: HeartCrop) -> np.ndarray:
    """Describe the wall. In systole it is round and evenly thick, while hypertrophy is uneven and leaves it large."""
    anatomy, middle = heart.anatomy, heart.middle
    width = 2 * np.sqrt(heart.outer_areas[middle].mean() / np.pi)
    walls = np.maximum(anatomy.walls[middle], 1) / width
    thin, usual, thick = np.percentile(walls, (10, 50, 95))
    outlines = (np.where(labels >= MYOCARDIUM, LV, 0) for labels in heart.labels[middle])
    elongation = np.mean([cavity_shape(outline, anatomy.grid.spacing)[1] for outline in outlines])
    ratios = walls[:, _LATERAL_RAYS].mean(), usual, thick / thin, elongation
    return np.array([*np.log([*ratios, np.interp(width, *_CHILD_WIDTHS_MM)]), 1])
