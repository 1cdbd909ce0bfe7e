"""Everything about an input that no option of the motion changes: its checks, its labels, its real beat."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from PhaseFlowCore.engine.pair import es_beside, paired
from PhaseFlowCore.engine.real_beat import RealBeat, real_beat
from PhaseFlowCore.errors import InputError, NoHeartError
from PhaseFlowCore.heart.anatomy import Anatomy
from PhaseFlowCore.heart.anchor import Anchor
from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.heart.orientation import Orientation, orient
from PhaseFlowCore.heart.plausibility import mask_warnings, require_short_axis
from PhaseFlowCore.heart.segmenting import HeartSegmenter
from PhaseFlowCore.imaging.axes.checking import checked_axes
from PhaseFlowCore.imaging.masks import fitted_mask
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.inputs import Inputs
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.motion.method import Animator, Method
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.options import Options
from PhaseFlowCore.vocabulary import LV, RV, Progress


@dataclass(frozen=True, eq=False)
class Prepared:
    image: Stack | Cine
    """With its axes put right."""
    anchor: Anchor
    """The stack, or a cine's ED frame."""
    animator: Animator
    orientation: Orientation
    shows_rv: bool
    """False for a mask without one. The anchor then has the segmenter's, which the motion needs, and results none."""
    real: RealBeat | None
    """Of a cine. `synthesize` reports it, and never lets it reach the model."""
    pair: RealBeat | None
    """The anchor and the ES stack, where one was given."""
    es: Stack | None
    warnings: list[str]

    @property
    def is_synthetic(self) -> bool:
        return self.image.synthetic or bool(self.es and self.es.synthetic)


def preparation_key(options: Options) -> tuple[object, ...]:
    """The options that `prepare` reads."""
    return options.ed_frame, options.discard, options.covers


def prepare(model: Model, method: Method, inputs: Inputs, options: Options, progress: Progress) -> Prepared:
    image, segmenter = checked_axes(inputs.image), HeartSegmenter.of(model)
    warnings, real = list(image.warnings), None
    if isinstance(image, Cine):
        real = real_beat(model, image, options, progress)
        warnings += real.warnings
        stack = _ed_of(image, real, options)
    elif options.ed_frame:
        raise InputError(f"There is no frame {options.ed_frame} in an input of 1; frames count from 0.")
    else:
        stack = image

    progress("Segmenting the heart", 0.45)
    mask = _ed_mask(inputs.mask, stack, real.study.ed if real else None) if inputs.mask else None
    anchor, noticed = _anchor(model, segmenter, stack, mask.voxels if mask else None)
    warnings += [*(mask.warnings if mask else ()), *noticed]
    pair = es = None
    if inputs.es:
        pair = paired(anchor, es := es_beside(stack, inputs.es), segmenter)
        if pair.study.ed and (mask is not None or real):
            raise InputError("The LV is larger in the ES stack than at ED; give the ED stack first, and its own mask.")
        if pair.study.ed:
            warnings.append(
                Notice("stacks_swapped", "The LV is larger in the ES stack, so the two were taken the other way round.")
            )
            (anchor, _), es = _anchor(model, segmenter, es, None), stack
            pair = paired(anchor, es, segmenter)
        warnings += [*(warning for warning in inputs.es.warnings if warning not in warnings), *pair.warnings]

    progress("Encoding the image", 0.6)
    shows_rv = mask is None or bool((mask.voxels == RV).any())
    return Prepared(image, anchor, method(model, anchor), orient(anchor), shows_rv, real, pair, es, warnings)


def _ed_of(cine: Cine, real: RealBeat, options: Options) -> Stack:
    """The input's own frame, wherever that is a whole stack of one phase."""
    ed = real.study.ed
    if real.is_resorted and options.ed_frame is not None:
        return cine.frame(options.ed_frame)
    is_lost = any(one["reason"] in ("blank", "named") and ed in one["frames"] for one in real.discarded)
    return real.stack(ed, cine.frame(ed)) if real.is_resorted or is_lost else cine.frame(ed)


def _anchor(model: Model, segmenter: HeartSegmenter, stack: Stack, mask: np.ndarray | None) -> tuple[Anchor, list[str]]:
    layout, warnings = Layout.of(stack), list[str]()
    planes = layout.planes(stack.voxels)
    if mask is None:
        anatomy = _segmented(segmenter, planes, layout)
    else:
        anatomy = Anatomy(layout.to_slices(mask).copy(), layout.grid, layout.gap_mm)
        with suppress(NoHeartError):  # a mask is also the way past a heart that our segmenter misses
            warnings += mask_warnings(anatomy, found := _segmented(segmenter, planes, layout))
            if not anatomy.areas[RV].any():
                is_rv = (anatomy.labels == 0) & (found.labels == RV)
                anatomy = replace(anatomy, labels=np.where(is_rv, found.labels, anatomy.labels))
    if missing := int((~np.isfinite(stack.voxels)).sum()):
        sentence = f"{missing} voxels are NaN or infinite; where they move, their neighbours' values stand in."
        warnings.append(Notice("voxels_not_finite", sentence))
    return Anchor(stack, layout, planes, anatomy), warnings


def _segmented(segmenter: HeartSegmenter, planes: Tensor, layout: Layout) -> Anatomy:
    labels, confidence = segmenter.find(planes, layout.grid)
    require_short_axis(anatomy := Anatomy(labels, layout.grid, layout.gap_mm), confidence, planes[:, 0].numpy())
    return anatomy


def _ed_mask(mask: Stack | Cine, ed: Stack, ed_frame: int | None) -> Stack:
    if isinstance(mask, Cine):
        if ed_frame is None or ed_frame >= mask.frame_count:
            raise InputError("The mask has frames that do not match the image's; give the mask of the ED frame alone.")
        mask = mask.frame(ed_frame)
    labels = fitted_mask(mask, ed)
    if not (labels.voxels == LV).any():
        raise InputError("The mask holds no LV cavity at ED; label it, or leave the mask out.")
    return labels
