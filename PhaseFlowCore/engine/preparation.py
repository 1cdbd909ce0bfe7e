"""Everything about an input that no option of the motion changes: its checks, its labels, its real beat."""

from dataclasses import dataclass

import numpy as np

from PhaseFlowCore.engine.pair import es_beside, paired, two_frame_warnings
from PhaseFlowCore.engine.real_beat import RealBeat, real_beat
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.heart.anchor import Anchor
from PhaseFlowCore.heart.checks.anchoring import checked_anchor
from PhaseFlowCore.heart.checks.presence import with_slice_axis
from PhaseFlowCore.heart.drawn import Drawn
from PhaseFlowCore.heart.orientation import Orientation, orient
from PhaseFlowCore.heart.segmenting import HeartSegmenter
from PhaseFlowCore.imaging.axes.checking import checked_axes
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.inputs import Inputs
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.motion.method import Animator, Method
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.options import Options
from PhaseFlowCore.vocabulary import Progress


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
    segmenter = HeartSegmenter.of(model)
    image = with_slice_axis(checked_axes(inputs.image), segmenter)
    first = image.frame(0) if isinstance(image, Cine) else image
    drawn = Drawn.of(inputs.mask, first) if inputs.mask else None
    warnings, real, acquired = [*image.warnings, *(drawn.warnings if drawn else ())], None, None
    if isinstance(image, Cine):
        real = real_beat(model, image, options, progress, drawn)
        # What the images show of the beat says more than the headers did.
        found = codes_of(real.warnings)
        warnings = [one for one in warnings if codes_of([one])[0] not in found] + real.warnings
        stack, masks, acquired = _ed_of(image, real, options)
    elif options.ed_frame:
        raise InputError(f"There is no frame {options.ed_frame} in an input of 1; frames count from 0.")
    else:
        stack, masks = image, drawn.fullest_first if drawn else []

    progress("Segmenting the heart", 0.45)
    anchor, noticed = checked_anchor(stack, segmenter, masks, acquired)
    pair = es = None
    if inputs.es:
        es_mask = drawn.fullest_first[-1] if drawn and len(drawn.masks) > 1 else None
        pair = paired(anchor, es := es_beside(stack, inputs.es), segmenter, es_mask)
        if pair.study.ed and (drawn or real):
            raise InputError("The LV is larger in the ES stack than at ED; give the ED stack first, and its own mask.")
        if pair.study.ed:
            warnings.append(
                Notice("stacks_swapped", "The LV is larger in the ES stack, so the two were taken the other way round.")
            )
            (anchor, noticed), es = checked_anchor(es, segmenter), stack
            pair = paired(anchor, es, segmenter)
        warnings += [*inputs.es.warnings, *pair.warnings]
    elif isinstance(image, Cine) and real and image.frame_count == 2 and real.study.acquired.all():
        warnings += two_frame_warnings(anchor, image, real)
    # What the reader has said of the spacing, say, is not said again in other words.
    said = codes_of(warnings)
    warnings += [notice for notice in noticed if notice.code not in said]

    progress("Encoding the image", 0.6)
    shows_rv, warnings = not drawn or drawn.shows_rv, list(dict.fromkeys(warnings))
    return Prepared(image, anchor, method(model, anchor), orient(anchor), shows_rv, real, pair, es, warnings)


def _ed_of(cine: Cine, real: RealBeat, options: Options) -> tuple[Stack, list[np.ndarray], np.ndarray | None]:
    """The input's own frame, wherever that is a whole stack of one phase, with its mask and its acquired slices."""
    study, ed = real.study, real.study.ed
    is_named = real.is_resorted and options.ed_frame is not None
    is_lost = any(one["reason"] in ("blank", "named") and ed in one["frames"] for one in real.discarded)
    if is_named or not (real.is_resorted or is_lost):
        frame = ed if options.ed_frame is None else options.ed_frame
        stack, labels = cine.frame(frame), real.carried
        acquired = None if cine.acquired is None else cine.acquired[:, frame]
    else:
        frame, stack, labels = ed, real.stack(ed, cine.frame(ed)), None if real.carried is None else study.labels
        acquired = study.layout.in_file_order(study.acquired[:, ed])
    return stack, [] if labels is None else [study.layout.to_voxels(labels)[..., frame]], acquired
