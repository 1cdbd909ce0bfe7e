"""Is there a short-axis heart, and along which axis do its slices run?"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from torch import Tensor

from PhaseFlowCore.errors import InputError, NoHeartError
from PhaseFlowCore.heart.anatomy import Anatomy
from PhaseFlowCore.heart.checks.closeup import Closeup
from PhaseFlowCore.heart.checks.contrast import is_tagged
from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.heart.segmenting import NO_HEART, HeartSegmenter
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

_LEAST_CONFIDENCE, _LEAST_WITHOUT_RV = 0.84, 0.9
_LEAST_CAVITY_MM2 = 150
# Of the LV's contrast to its wall, in the RV's upper quartile: trabeculae and a coil's shading darken the rest.
_LEAST_RV_CONTRAST = 0.15
_LEAST_ENCLOSURE = 0.85
_MOST_ELONGATION = 1.7
_PROBED_GAP_MM = 12


def find_heart(segmenter: HeartSegmenter, planes: Tensor, layout: Layout) -> Closeup:
    """Raises NoHeartError, with the cause where the image shows one."""
    image = planes[:, 0].numpy()
    try:
        labels, confidence = segmenter.find(planes, layout.grid)
        require_short_axis(heart := Closeup.of(Anatomy(labels, layout.grid, layout.gap_mm), image), confidence)
    except NoHeartError as error:
        if is_tagged(image[len(image) // 2], layout.grid):
            raise NoHeartError(
                "No heart was found under the image's stripes, which look like tagging; give the plain short-axis cine."
            ) from error
        raise
    return heart


def require_short_axis(heart: Closeup, confidence: float) -> None:
    """A short-axis LV is, in most of its larger slices, a round cavity in a closed ring of muscle.

    A bladder has such a ring too, but no second pool of blood beside it.
    """
    lacks_rv = heart.anatomy.is_covered and not heart.areas[RV].any()
    if confidence < (_LEAST_WITHOUT_RV if lacks_rv else _LEAST_CONFIDENCE) or heart.areas[LV].max() < _LEAST_CAVITY_MM2:
        raise NoHeartError(NO_HEART)
    if (heart.anatomy.is_covered or len(heart.anatomy.labels) == 1) and _rv_is_dark(heart):
        raise NoHeartError(NO_HEART)
    enclosure, elongation = heart.ring
    if enclosure < _LEAST_ENCLOSURE or elongation > _MOST_ELONGATION:
        raise NoHeartError(
            "No short-axis heart was found: the left ventricle is not a ring here, as in a long-axis view or "
            "another part of the body; give the short-axis stack."
        )


def _rv_is_dark(heart: Closeup) -> bool:
    rv, muscle, lv = (heart.image[heart.labels == label] for label in (RV, MYOCARDIUM, LV))
    if rv.size < lv.size / 2 or not muscle.size:  # a field cropped to the LV shows too little of it to judge
        return False
    wall = np.median(muscle)
    return bool(np.percentile(rv, 75) - wall < _LEAST_RV_CONTRAST * (np.median(lv) - wall))


def with_slice_axis(image: Stack | Cine, segmenter: HeartSegmenter) -> Stack | Cine:
    """Where the spacing does not tell the slice axis, the voxels do."""
    if len(image.candidate_slice_axes) == 1 or (isinstance(image, Cine) and image.acquired is not None):
        return image
    axis = _short_axis_of(image.frame(0) if isinstance(image, Cine) else image, segmenter)
    if axis == image.slice_axis:
        return image
    sentence = f"The voxels are as thick as wide; the heart's short-axis slices were found along {'xyz'[axis]}."
    return replace(image, chosen_slice_axis=axis, warnings=(*image.warnings, Notice("slice_axis_found", sentence)))


def _short_axis_of(stack: Stack, segmenter: HeartSegmenter) -> int:
    """Of the axes that could step from slice to slice, the one across which most of an LV shows as rings."""
    axes, rings = stack.candidate_slice_axes, {}
    for axis in axes:
        step = max(1, min(round(_PROBED_GAP_MM / stack.spacing[axis]), stack.voxels.shape[axis] // 6))
        affine = stack.affine * np.where(np.arange(4) == axis, step, 1)
        voxels = stack.voxels.take(range(step // 2, stack.voxels.shape[axis], step), axis)
        with suppress(InputError):
            layout = Layout.of(replace(stack, voxels=voxels, affine=affine, chosen_slice_axis=axis))
            heart = find_heart(segmenter, layout.planes(voxels), layout)
            rings[axis] = heart.areas[LV].sum() * layout.gap_mm * heart.ring[0] / heart.ring[1] ** 2
    return max(rings, key=rings.__getitem__, default=axes[0])
