"""Everything about an input that no option changes."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from PhaseFlowCore.errors import InputError, NoHeartError
from PhaseFlowCore.heart.anatomy import Anatomy
from PhaseFlowCore.heart.anchor import Anchor
from PhaseFlowCore.heart.labelling import label_frames
from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.heart.plausibility import anatomy_warnings, mask_warnings, require_short_axis
from PhaseFlowCore.heart.segmenting import HeartSegmenter
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.imaging.masks import fit_mask
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.motion.method import Animator, Method
from PhaseFlowCore.vocabulary import LV, Progress

_LEAST_ED_SHARE = 0.85


@dataclass(frozen=True, eq=False)
class Prepared:
    anchor: Anchor
    animator: Animator
    ed_frame: int | None
    measured_lv: np.ndarray | None
    """A cine input's LV voxel counts, from ED on. They are reported, and never reach the model."""
    warnings: list[str]


def prepare(
    model: Model,
    method: Method,
    image: Stack | Cine,
    mask: Stack | Cine | None,
    ed_frame: int | None,
    progress: Progress,
) -> Prepared:
    warnings, segmenter = list(image.warnings), HeartSegmenter.of(model)
    if ed_frame is not None and ed_frame >= (count := image.frame_count if isinstance(image, Cine) else 1):
        raise InputError(f"There is no frame {ed_frame} in an input of {count}; frames count from 0.")
    if isinstance(image, Cine):
        sizes = np.count_nonzero(label_frames(Study.of(image), segmenter, progress=progress) == LV, axis=(0, 2, 3))
        ed_frame = int(sizes.argmax()) if ed_frame is None else ed_frame
        if sizes[ed_frame] < _LEAST_ED_SHARE * sizes.max():
            warnings.append(f"Frame {ed_frame} is far from end-diastole: the LV is largest in frame {sizes.argmax()}.")
        ed, measured_lv = image.frame(ed_frame), np.roll(sizes, -ed_frame)
    else:
        ed, ed_frame, measured_lv = image, None, None

    progress("Segmenting the heart", 0.45)
    layout = Layout.of(ed)
    planes = layout.planes(ed.voxels).to(model.device)
    if mask is None:
        anatomy = _segmented(segmenter, planes, layout)
    else:
        anatomy = Anatomy(layout.to_slices(_ed_mask(mask, ed, ed_frame)).copy(), layout.grid, layout.gap_mm)
        warnings += mask.warnings
        with suppress(NoHeartError):  # a mask is also the way past a heart that our segmenter misses
            warnings += mask_warnings(anatomy, _segmented(segmenter, planes, layout))
    if missing := int((~np.isfinite(ed.voxels)).sum()):
        warnings.append(f"{missing} voxels are NaN or infinite; where they move, their neighbours' values stand in.")

    progress("Encoding the image", 0.6)
    anchor = Anchor(ed, layout, planes, anatomy)
    warnings += anatomy_warnings(anatomy, anchor.measures, model.prior)
    return Prepared(anchor, method(model, anchor), ed_frame, measured_lv, warnings)


def _segmented(segmenter: HeartSegmenter, planes: Tensor, layout: Layout) -> Anatomy:
    labels, confidence = segmenter.find(planes, layout.grid)
    require_short_axis(anatomy := Anatomy(labels, layout.grid, layout.gap_mm), confidence, planes[:, 0].cpu().numpy())
    return anatomy


def _ed_mask(mask: Stack | Cine, ed: Stack, ed_frame: int | None) -> np.ndarray:
    if isinstance(mask, Cine):
        if ed_frame is None or ed_frame >= mask.frame_count:
            raise InputError("The mask has frames that do not match the image's; give the mask of the ED frame alone.")
        mask = mask.frame(ed_frame)
    labels = fit_mask(mask, ed)
    if not (labels == LV).any():
        raise InputError("The mask holds no LV cavity at ED; label it, or leave the mask out.")
    return labels
