"""Inspect a segmented cine for suspect images, and apply those of the suggested repairs that the user accepts."""

from dataclasses import dataclass, replace

import numpy as np

from PhaseFlowCore.anatomy.anatomy import Anatomy
from PhaseFlowCore.notices import Notice, counted, numbered
from PhaseFlowCore.quality.beats import SortedBeat, rolled
from PhaseFlowCore.quality.images import degraded_images, with_slices_moved_back
from PhaseFlowCore.quality.timing import mixed_slices, rv_keeps_time, still_slices, wrong_phases
from PhaseFlowCore.quality.views import Views
from PhaseFlowCore.study.record import Record
from PhaseFlowCore.study.study import Study, likeliest_ed
from PhaseFlowCore.vocabulary import LV

_MOST_DOUBTED = 1 / 3
# The apical part of the LV begins this fraction of its length from the base.
_APICAL_DEPTH = 0.4
# The fraction of the largest LV at which one slice's own image counts as ED's.
_FULL_ENOUGH = 0.96
# An image cannot stand for ED if it has lost this fraction of the area that the slices around it lose in a beat.
_MOST_EMPTIED = 0.35
_FAULTS = {
    "blank": "are blank, or hold nothing but noise",
    "ghosted": "seem degraded by ghosts, stripes or blur",
    "misplaced": "seem to belong to another slice",
    "shifted": "lie off to one side, as after a deeper or shallower breath",
    "out_of_step": "beat out of step with the other slices",
    "no_beat": "stand still while their neighbours beat",
    "arrhythmia": "do not follow the other slices' beat, as after an irregular beat or a missed trigger",
}
_KEPT = "They were kept as acquired; check them, and see complete's --repair, --keep and --discard."
_REPAIRS = {
    "shifted": "They were moved back.",
    "out_of_step": "They were rolled into step.",
    **dict.fromkeys(("no_beat", "arrhythmia"), "They were replaced."),
}
_FREE_RUNNING = Notice(
    "free_running",
    "The slices were not in step, as in a scan without ECG gating, so one beat of each was sorted into step, ED first; "
    "the result's frames are not the input's.",
)
_SEVERAL_BEATS = Notice("several_beats", "The cine holds more than one beat, and only one is used.")
_NOT_WHOLE = Notice(
    "beat_not_whole",
    "The slices do not seem to hold a whole beat each, so ED or ES may be missing and the EF is unreliable.",
)


@dataclass(frozen=True, eq=False)
class Inspection:
    """What the checks found in a cine. No image has been changed, though a cine of several beats is sorted into one."""

    study: Study
    """Its record gives the reason for each suspect image."""
    shifts: np.ndarray
    """The (slices, t, 2) rows and columns that would move shifted images back."""
    delays: np.ndarray
    """The (slices,) frames by which each slice that is out of step would be rolled."""
    beat_length: float | None = None
    """The input's frames in one beat, if it repeats itself."""
    notices: tuple[Notice, ...] = ()


def inspect_cine(study: Study, *, is_gated: bool) -> Inspection:
    """Run every check on the images of a segmented cine. `is_gated` says that the file has trigger times."""
    delays = np.zeros(len(study.images), int)
    if study.frame_count <= 2:  # These are too few to judge.
        return Inspection(study, np.zeros((*study.record.shape, 2), int), delays)
    everything = Views.of(study)
    reasons, shifts = degraded_images(study, everything)
    sound = everything.without((reasons != "") | shifts.any(2))
    still = still_slices(sound)
    beat = SortedBeat.of(sound.without(still[:, None]), is_gated)
    if not beat.free_running:
        shifts = with_slices_moved_back(study.layout, sound, shifts)
    cells = np.arange(len(reasons))[:, None], beat.frames
    reasons, shifts = reasons[cells], shifts[cells]
    if is_resorted := beat.free_running or beat.length is not None:
        study = study.rearranged(beat.frames)
        study = replace(study, record=study.record.updated(study.record.is_given, origin="resorted"))
    timing = np.full(reasons.shape, "", object)
    if not beat.free_running:
        timing, delays = _timing_faults(beat)
    timing[still] = "no_beat"
    # An infarcted apex may stand still, lag or swell, and no slice beyond it can tell that from a fault.
    is_apical = _apical_run(study, (timing != "").sum(1) > beat.views.usable.sum(1) / 2, beat.views.timed)
    timing[is_apical], delays[is_apical] = "", 0
    reasons = np.select([reasons != "", timing != "", shifts.any(2)], [reasons, timing, "shifted"], "")
    record = study.record.updated(study.record.is_given, suspect=reasons.astype(str))
    notices = [_FREE_RUNNING if beat.free_running else _SEVERAL_BEATS] if is_resorted else []
    if not beat.is_whole:
        notices.append(_NOT_WHOLE)
    return Inspection(replace(study, record=record), shifts, delays, beat.length, tuple(notices))


def _timing_faults(beat: SortedBeat) -> tuple[np.ndarray, np.ndarray]:
    """Return (slices, t) reasons to doubt an image's timing, and the (slices,) delays of those out of step."""
    views, synchrony = beat.views, beat.synchrony
    irregular = synchrony.misfits | mixed_slices(views.without(synchrony.misfits[:, None]))
    delays = synchrony.delays * (synchrony.out_of_step & ~irregular & ~rv_keeps_time(views, synchrony.out_of_step))
    frames = rolled(np.indices(beat.frames.shape)[1], delays)
    views, reasons = views.without(irregular[:, None]).showing(frames), np.full(frames.shape, "", object)
    reasons[delays > 0] = "out_of_step"
    for index, wrong in enumerate(wrong_phases(views)):
        if irregular[index] or (wrong.any() and (wrong == views.usable[index]).all()):
            reasons[index], delays[index] = "arrhythmia", 0
        else:
            reasons[index, frames[index, wrong]] = "arrhythmia"
    return reasons, delays


def _apical_run(study: Study, is_doubted: np.ndarray, is_timed: np.ndarray) -> np.ndarray:
    """Return the (slices,) of the LV's apical half beyond which no slice beats in step."""
    anatomy = Anatomy(study.frame_labels(study.sizes[LV].argmax()), study.layout.grid, study.layout.gap_mm)
    if not anatomy.areas[LV].any():
        return np.zeros_like(is_doubted)
    last_sound = anatomy.depth_mm[is_timed & ~is_doubted].max(initial=0)
    return anatomy.depth_mm > max(last_sound, _APICAL_DEPTH * anatomy.length_mm)


def repaired(study: Study, inspection: Inspection, accepted: np.ndarray) -> Study:
    """Apply the suggested repairs to those of the suspect images that are `accepted`, (slices, t).

    A shifted image is moved back, and any other is excluded. A slice that is out of step is rolled instead, but only
    if that is accepted for all its images, since it changes the time of each.
    """
    record, suspect = study.record, study.record["suspect"]
    is_rolled = (inspection.delays > 0) & (accepted | ~record.is_given).all(1)
    reasons = np.where(accepted & ((suspect != "out_of_step") | is_rolled[:, None]), suspect, "")
    is_moved = np.isin(reasons, ("shifted", "out_of_step"))
    is_dropped = (reasons != "") & ~is_moved
    frames = rolled(np.indices(record.shape)[1], inspection.delays * is_rolled)
    # A slice whose timing alone is at fault still shows its anatomy, so one image stays for the rest to be filled from.
    is_lost = (is_dropped == record.is_given).all(1)
    for index in np.flatnonzero(is_lost & np.isin(reasons, ("no_beat", "arrhythmia")).any(1)).tolist():
        ed, is_sharp = _fullest_frame(study, ~is_lost), np.isin(reasons[index], ("no_beat", "arrhythmia"))
        if (kept := _image_like_ed(study, index, ed, is_sharp, ~is_lost)) is not None:
            is_moved[index, kept], is_dropped[index, kept] = True, False
            frames[index, [ed, kept]] = frames[index, [kept, ed]]
    shifts = inspection.shifts * is_moved[..., None]
    record = (
        record.updated(reasons != "", excluded=reasons, suspect="")
        .updated(is_moved, origin="repaired", shift_mm=shifts[..., ::-1] @ study.layout.affine[:3, :2].T)
        .updated(is_dropped, origin="missing", labels="")
    )
    return replace(study, record=record).rearranged(frames, np.take_along_axis(shifts, frames[..., None], 1))


def _fullest_frame(study: Study, is_sound: np.ndarray) -> int:
    """Return the ED frame of the (slices,) that are sound. Frame 0 is preferred, since it follows the R wave."""
    known = study.record.updated(~is_sound[:, None] & is_sound.any(), labels="")
    return likeliest_ed(replace(study, record=known).sizes[LV])


def _image_like_ed(study: Study, index: int, ed: int, among: np.ndarray, is_sound: np.ndarray) -> int | None:
    """Return which of a slice's (t,) frames `among` can stand for ED, or None if the slices around it show none can."""
    areas = np.where(among, study.areas[LV, index], -1)
    frame = ed if areas[ed] >= _FULL_ENOUGH * areas.max() else int(areas.argmax())
    sides = np.flatnonzero(is_sound & study.record.has_image[:, ed] & (study.areas[LV, :, ed] > 0))
    if not sides.size or not sides[0] < index < sides[-1]:
        return frame
    least = np.where(study.record.has_image, study.areas[LV], np.inf).min(1)
    at_ed, at_es = (np.interp(index, sides, values[sides]) for values in (study.areas[LV, :, ed], least))
    return frame if areas[frame] >= at_ed - _MOST_EMPTIED * (at_ed - at_es) else None


def image_notices(record: Record) -> list[Notice]:
    """Return a warning for each kind of blank, suspect or repaired image in a cine."""
    notices = []
    for reason, fault in _FAULTS.items():
        outcome = _REPAIRS.get(reason, "They were not used.")
        for cells, sentence in ((record["suspect"] == reason, _KEPT), (record["excluded"] == reason, outcome)):
            if cells.any():
                slices, frames = record.located(cells)
                where = f"{counted(int(cells.sum()), 'image')} of {numbered('slice', slices)}"
                notices.append(Notice(f"images_{reason}", f"Images {fault}: {where}. {sentence}", slices, frames))
    doubted = (record["suspect"] != "") | np.isin(record["excluded"], list(_FAULTS))
    if doubted.mean() > _MOST_DOUBTED:
        sentence = "Over a third of the images are blank or suspect, so the rest may be too; look through the cine."
        notices.append(Notice("much_discarded", sentence))
    return notices
