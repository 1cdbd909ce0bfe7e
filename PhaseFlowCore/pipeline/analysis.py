"""The steps before any motion: segment a study, apply the user's masks and decisions, check it, and find ED and ES."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from PhaseFlowCore.anatomy.anatomy import Anatomy, LabelledStack, Pose
from PhaseFlowCore.anatomy.masks import edited_cells, placed_masks, with_corrections, with_masks, with_user_edits
from PhaseFlowCore.anatomy.orientation import Orientation, orient
from PhaseFlowCore.anatomy.segmentation import NO_HEART
from PhaseFlowCore.errors import InputError, NoHeartError
from PhaseFlowCore.imaging.limits import heart_rate_of_cycle
from PhaseFlowCore.imaging.masks import FittedMasks
from PhaseFlowCore.imaging.stack import Cine
from PhaseFlowCore.methods.interface import BeatPlan
from PhaseFlowCore.methods.model import Model
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.inputs import Image
from PhaseFlowCore.pipeline.key_frames import (
    Emptying,
    Pins,
    drawn_pins,
    extreme_frames,
    is_cut_short,
    key_frame_notices,
    overruled,
    pinned,
    with_key_frames,
)
from PhaseFlowCore.pipeline.table import named_cells
from PhaseFlowCore.quality.agreement import beat_notices, chest_notices, mask_notices, mass_notices, other_mask_notices
from PhaseFlowCore.quality.contours import artefact_notices, contour_quality
from PhaseFlowCore.quality.heart import (
    HeartCrop,
    contrast_notices,
    doubt_notices,
    ed_notices,
    is_tagged,
    require_heart,
    scale_notices,
)
from PhaseFlowCore.quality.repairs import Inspection, image_notices, inspect_cine, repaired
from PhaseFlowCore.quality.slices import coverage_notices, gap_notices, open_ends, sequence_notices, with_gaps_bridged
from PhaseFlowCore.study.edits import Edit
from PhaseFlowCore.study.labels import between
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV, Progress

_LEAST_PAIR_CHANGE = 0.03
_SINGLE_SLICE = Notice(
    "single_slice", "A single slice has no volumes: sizes are areas, and the EF is this slice's change of area."
)


class Segmented(NamedTuple):
    """A study with the model's labels."""

    study: Study
    sees_heart: bool
    """It is false if only the user's mask told where the heart is."""
    confidence: float = 0.0
    """The segmenter's mean probability for the LV and its wall."""


class Decided(NamedTuple):
    """A study with the user's masks and decisions, whose images have been inspected."""

    study: Study
    pins: Pins
    inspection: Inspection
    masks: FittedMasks | None
    notices: list[Notice]


@dataclass(frozen=True, eq=False)
class Analysis:
    """Everything about an input that no option of the motion changes."""

    model: Model
    image: Image
    """The input, with its axes put right."""
    study: Study
    stack: LabelledStack
    """The ED frame or, for one stack, that stack."""
    heart: HeartCrop
    orientation: Orientation
    stated_rate: float | None
    """The input's own heart rate, where it states one that the images do not contradict."""
    heart_rate: float | None
    """The user's, or else the stated one."""
    notices: tuple[Notice, ...]
    expected_ef_errors: Mapping[str, float]
    has_mask: bool
    shows_rv: bool
    """It is false for a mask without an RV.

    The study keeps the model's, which the motion needs, and results show none.
    """
    cine: "Analysis | None" = None
    """The cine from which `synthesize` took this ED frame. Its values are reported, and never reach the model."""

    @property
    def whole(self) -> "Analysis":
        """Return the analysis of all the images that were given: the cine's, if this is only its ED frame."""
        return self.cine or self


def expected_plan(model: Model, stack: LabelledStack) -> BeatPlan:
    """Return the beat that the priors expect of this heart."""
    return model.method.priors.plan(stack.measures, Options())


def emptying_of(model: Model, stack: LabelledStack, heart_rate: float | None) -> Emptying:
    """Return how the priors expect this heart to empty."""

    def emptying(seen_at: np.ndarray, emptied: np.ndarray, times: np.ndarray) -> np.ndarray:
        return model.method.priors.emptying(seen_at, emptied, times, heart_rate, expected_plan(model, stack).lv_ef)

    return emptying


def segment(study: Study, model: Model, masks: FittedMasks | None, progress: Progress) -> Segmented:
    """Label every image. Raises NoHeartError if no heart is found, unless there are masks to say where it is."""
    layout, segmenter, counts = study.layout, model.segmenter, study.record.has_image.sum(0)
    reference = int(counts.argmax())
    try:
        pose, confidence = segmenter.locate(study.planes(reference), layout)
        if study.frame_count > 2 and (fullest := _brightest_frame(study, pose)) != reference:
            reference, (pose, confidence) = fullest, segmenter.locate(study.planes(fullest), layout)
        labelled = segmenter.label(study, pose, reference, progress)
        if not labelled.areas[LV, :, reference].any():
            raise NoHeartError(NO_HEART)
        require_heart(LabelledStack.of(labelled, reference), confidence)
    except NoHeartError as error:
        if masks:
            pose = Pose.of(layout.to_slices(max(masks.labels.values(), key=np.count_nonzero)), layout.grid)
            return Segmented(segmenter.label(study, pose, reference, progress), sees_heart=False)
        if is_tagged(study.planes(reference), layout):
            raise NoHeartError(
                "No heart was found under the image's stripes, which look like tagging; give the plain short-axis cine."
            ) from error
        raise
    return Segmented(labelled, sees_heart=True, confidence=confidence)


def _brightest_frame(study: Study, pose: Pose) -> int:
    """Return the frame with the most blood, among those with the most images, wherever in the beat the cine starts."""
    box = study.layout.grid.covering(pose.view(1.4 * pose.radius_mm / 32, 32))
    counts = study.record.has_image.sum(0)
    frames = np.flatnonzero(counts == counts.max())
    slices = study.record.has_image[:, frames].all(1)
    return int(frames[np.argmax([np.nansum(study.images[:, frame, *box][slices], dtype=float) for frame in frames])])


def decide(image: Image, segmented: Segmented, masks: FittedMasks | None, options: Options) -> Decided:
    """Apply the user's masks to a segmented study, inspect its images, and apply the user's decisions about those."""
    study, shape = segmented.study, segmented.study.record.shape
    notices = [*image.notices, *([] if masks else doubt_notices(segmented.confidence))]
    pins: Pins = {}
    if masks:
        study, pins, found = _with_user_masks(segmented, masks, options)
        notices += [*masks.notices, *found]
    inspection = inspect_cine(study, is_gated=image.triggers_ms is not None)
    study = _with_decisions(inspection, options, shape)
    is_resorted = bool((inspection.study.record["origin"] == "resorted").any())
    pins = overruled({} if is_resorted else pins, _asked_pins(options, shape[1], inspection))
    if isinstance(image, Cine) and not is_resorted:
        study = replace(study, times=study.times * (options.covers or image.covers or 1))
    return Decided(study, pins, inspection, masks, notices)


def analyse(model: Model, image: Image, decided: Decided, edits: Sequence[Edit], options: Options) -> Analysis:
    """Apply the user's edits of the given images, choose the key frames, and check the heart and its contours."""
    study, pins, inspection, masks, notices = decided
    edits = [edit for edit in edits if edit.input and edit.cells(study.record).any()]
    study = with_corrections(study, edits, ~study.record.has_image)
    if (decided.study.areas[LV].any(0) & ~study.areas[LV].any(0) & study.record.is_edited.any(0)).any():
        raise InputError("The corrected contours leave a frame without any LV cavity; undo the last correction.")
    if study.frame_count > 2:
        pins = overruled(*(edit.pins(study.record) for edit in edits), pins)

    stack = LabelledStack.of(study, ed := pins.get("ed", extreme_frames(study)[0]))
    order_notices = sequence_notices(stack.planes, stack.anatomy, study.layout, study.record.has_slice)
    # Among slices that are out of order, one with little LV is no gap.
    if not order_notices and (bridged := with_gaps_bridged(study)) is not study:
        study, stack = bridged, LabelledStack.of(bridged, ed)
    near_heart = ndimage.binary_dilation(between(study.areas.sum((0, 2)) > 0))
    study = replace(study, record=study.record.updated(near_heart=near_heart[:, None]))
    stated_rate = _heart_rate(image, study, inspection, options)
    rate = options.heart_rate or stated_rate
    study = with_key_frames(study, pins, emptying_of(model, stack, rate))
    if study.keys.ed != ed:
        stack = LabelledStack.of(study, study.keys.ed)

    drawn = [*(masks.labels.values() if masks else ()), *(edit.labels for edit in edits)]
    shows_rv = not masks or any((labels == RV).any() for labels in drawn)
    heart, orientation = HeartCrop.of(stack), orient(stack)
    errors, doubts = contour_quality(study, model.calibration.quality, shows_rv)
    # What the images show of the beat says more than the headers did.
    notices = without_codes_of(notices, inspection.notices) + list(inspection.notices)
    for further in (
        _stack_notices(study, stack, heart, order_notices),
        _beat_notices(study, stack, heart, options),
        [*artefact_notices(study, stack), *doubts, *orientation.notices],
    ):
        notices += without_codes_of(further, notices)
    return Analysis(
        model, image, study, stack, heart, orientation, stated_rate, rate, tuple(notices), errors, bool(masks), shows_rv
    )


def without_codes_of(notices: Iterable[Notice], others: Iterable[Notice]) -> list[Notice]:
    """Return the notices that do not repeat one of `others` in other words."""
    codes = {other.code for other in others}
    return [notice for notice in notices if notice.code not in codes]


def _with_user_masks(segmented: Segmented, fitted: FittedMasks, options: Options) -> tuple[Study, Pins, list[Notice]]:
    study, layout, has_image = segmented.study, segmented.study.layout, segmented.study.record.has_image
    ed, es = extreme_frames(study)
    ed = min(ed if options.ed_frame is None else options.ed_frame, study.frame_count - 1)
    masks = {frame: layout.to_slices(mask) for frame, mask in fitted.labels.items()}
    masks = placed_masks(masks, fitted.frame_count, study, ed)
    if (edited := edited_cells(masks, study)) is not None:
        edits = {(index, frame): masks[frame][index] for index, frame in np.argwhere(edited).tolist()}
        pins = pinned(ed if edited[:, ed].any() else None, es if edited[:, es].any() else None)
        return with_user_edits(study, edits, ~has_image), pins, []
    notices: list[Notice] = []
    for frame in sorted(masks, key=lambda frame: frame != ed) if segmented.sees_heart else ():
        mask, labels = (stack * has_image[:, frame, None, None] for stack in (masks[frame], study.labels[:, frame]))
        if notices or not ((mask == LV).any() and (labels == LV).any()):
            continue
        if frame == ed or len(masks) == 1:
            given, found = (Anatomy(stack, layout.grid, layout.gap_mm) for stack in (mask, labels))
            notices = mask_notices(given, found, layout)
        else:
            notices = other_mask_notices(mask, labels, study.labels[:, ed], frame)
    study = with_masks(study, masks)
    pins, misplaced = drawn_pins(study, list(masks))
    return study, pins, notices + misplaced * (options.ed_frame is None)


def _with_decisions(inspection: Inspection, options: Options, shape: tuple[int, ...]) -> Study:
    """Clear the suspect images that the user keeps, and repair those whose repair the user accepts."""
    study = inspection.study
    if options.keep:
        study = replace(study, record=study.record.updated(named_cells(study.record, options.keep, shape), suspect=""))
    accepted = study.record["suspect"] != ""
    accepted &= (
        named_cells(study.record, options.repair, shape) if isinstance(options.repair, str) else bool(options.repair)
    )
    return repaired(study, inspection, accepted) if accepted.any() else study


def _asked_pins(options: Options, count: int, inspection: Inspection) -> Pins:
    """Return the key frames that the options settle. `count` is the input's number of frames."""
    own, length = inspection.study.frame_count, inspection.beat_length or count

    def in_study(frame: int | None) -> int | None:
        if frame is not None and frame >= count:
            raise InputError(f"There is no frame {frame} in an input of {count}; frames count from 0.")
        # Of several beats one is kept, and a frame of another stands for the same phase.
        return None if frame is None else round(frame % length * own / length) % own

    if count == 1 and options.es_frame is not None:
        raise InputError("One stack has no ES frame to choose; if it is the ES stack, give --phase es.")
    return pinned(in_study(options.ed_frame), in_study(options.es_frame))


def _heart_rate(image: Image, study: Study, inspection: Inspection, options: Options) -> float | None:
    """Return the input's heart rate. One that was worked out from the frames' span holds only if they span a beat."""
    if not isinstance(image, Cine) or not image.frame_interval_s:
        return image.heart_rate
    if inspection.beat_length:
        return heart_rate_of_cycle(inspection.beat_length * image.frame_interval_s)
    if not image.heart_rate or abs(image.frame_interval_s * image.frame_count * image.heart_rate / 60 - 1) > 0.02:
        return image.heart_rate
    if options.covers:
        return round(image.heart_rate * options.covers, 2)
    return None if is_cut_short(study) else image.heart_rate


def _stack_notices(study: Study, stack: LabelledStack, heart: HeartCrop, order_notices: list[Notice]) -> list[Notice]:
    has_image, ends = study.record.has_image, open_ends(heart, study.record.has_slice)
    notices = [*scale_notices(heart, has_ends=not any(ends)), *order_notices]
    if len(has_image) == 1:
        notices.append(_SINGLE_SLICE)
    elif not notices:  # any of those explains a strange shape better
        notices += coverage_notices(heart, ends)
    notices += [*gap_notices(study), *contrast_notices(stack, heart)]
    if count := np.count_nonzero(~np.isfinite(study.images[has_image[:, study.keys.ed], study.keys.ed])):
        sentence = f"{count} voxels are NaN or infinite; where they move, they take their neighbours' values."
        notices.append(Notice("voxels_not_finite", sentence))
    return notices


def _beat_notices(study: Study, stack: LabelledStack, heart: HeartCrop, options: Options) -> list[Notice]:
    """Warn of faults that show only between frames.

    Raises InputError for two stacks that are not ED and ES of one heart.
    """
    if study.frame_count == 1:
        return []
    notices = [*image_notices(study.record), *key_frame_notices(study, options), *beat_notices(study)]
    if study.frame_count == 2:  # they were put together by hand, and no third frame shows a stray one
        (ed, es), shows_both = study.keys[:2], study.record.has_image.any(0).all()
        is_given_as_pair = (study.record["input"] == "es").any()
        if is_given_as_pair and not shows_both:
            raise InputError("The ED or the ES stack is blank; give both.")
        other = study.planes(es)[:, 0].numpy()
        notices += chest_notices(stack, other) if shows_both else []
        if is_given_as_pair and abs(study.ejection_fraction(LV)) < 100 * _LEAST_PAIR_CHANGE:
            raise InputError(
                "The LV is as large in the ES stack as in the ED stack, as if one phase were given twice; check both."
            )
        notices += mass_notices(*study.sizes[MYOCARDIUM, [ed, es]])
        notices += ed_notices(heart, takes_phase=False) if is_given_as_pair else []
    return notices
