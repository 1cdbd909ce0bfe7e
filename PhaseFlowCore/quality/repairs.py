"""Inspect a segmented cine for suspect images, and apply those of the suggested repairs that the user accepts."""

from dataclasses import dataclass, replace

import numpy as np

from PhaseFlowCore.anatomy.anatomy import Anatomy
from PhaseFlowCore.notices import Notice, counted, numbered
from PhaseFlowCore.quality.beats import SortedBeat, rolled
from PhaseFlowCore.quality.images import degraded_images, with_slices_moved_back
from PhaseFlowCore.quality.timing import mixed_slices, still_slices, wrong_phases
from PhaseFlowCore.quality.views import Views
from PhaseFlowCore.study.record import Record
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import LV

_MOST_DOUBTED = 1 / 3
_FAULTS = {
    "blank": "are blank, or hold nothing but noise",
    "ghosted": "seem degraded by ghosts, stripes or blur",
    "misplaced": "seem to belong to another slice",
    "shifted": "lie off to one side, as after a deeper or shallower breath",
    "out_of_step": "beat out of step with the other slices",
    "no_beat": "stand still while their neighbours beat",
    "arrhythmia": "do not follow the other slices' beat, as after an irregular beat or a missed trigger",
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

    @classmethod
    def of_nothing(cls, study: Study) -> "Inspection":
        """Return the inspection of a study that has too few frames to judge."""
        return cls(study, np.zeros((*study.record.shape, 2), int), np.zeros(len(study.images), int))


def inspect_cine(study: Study, *, is_gated: bool) -> Inspection:
    """Run every check on the images of a segmented cine. `is_gated` says that the file has trigger times."""
    if study.frame_count <= 2:
        return Inspection.of_nothing(study)
    everything = Views.of(study)
    reasons, shifts = degraded_images(study, everything)
    sound = everything.without((reasons != "") | shifts.any(2))
    still = still_slices(sound)
    beat = SortedBeat.of(sound.without(still[:, None]), is_gated)
    if not beat.free_running:
        shifts = with_slices_moved_back(study.layout, sound, shifts)
    cells = np.arange(len(reasons))[:, None], beat.frames
    reasons, shifts, delays = reasons[cells], shifts[cells], np.zeros(len(reasons), int)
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
    notices = [_FREE_RUNNING if beat.free_running else _SEVERAL_BEATS] * is_resorted + [_NOT_WHOLE] * (
        not beat.is_whole
    )
    return Inspection(replace(study, record=record), shifts, delays, beat.length, tuple(notices))


def _timing_faults(beat: SortedBeat) -> tuple[np.ndarray, np.ndarray]:
    """Return (slices, t) reasons to doubt an image's timing, and the (slices,) delays of those out of step."""
    views, synchrony = beat.views, beat.synchrony
    irregular = synchrony.misfits | mixed_slices(views.without(synchrony.misfits[:, None]))
    delays = synchrony.delays * (synchrony.out_of_step & ~irregular)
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
    return anatomy.depth_mm > max(last_sound, 0.4 * anatomy.length_mm)


def repaired(study: Study, inspection: Inspection, accepted: np.ndarray) -> Study:
    """Apply the suggested repairs to those of the suspect images that are `accepted`, (slices, t).

    A shifted image is moved back, a slice that is out of step is rolled, and any other image is excluded.
    """
    record = study.record
    reasons = np.where(accepted, record["suspect"], "")
    delays = inspection.delays * (reasons == "out_of_step").any(1)
    shifts = inspection.shifts * np.isin(reasons, ("shifted", "out_of_step"))[..., None]
    is_moved = record.is_given & (shifts.any(2) | (delays > 0)[:, None])
    is_dropped = (reasons != "") & ~np.isin(reasons, ("shifted", "out_of_step"))
    # An irregular beat spares the image nearest the trigger, so a slice that is sharp keeps its anatomy at ED.
    whole = (is_dropped == record.is_given).all(1) & np.isin(reasons, ("no_beat", "arrhythmia", "")).all(1)
    is_dropped[whole, study.sizes[LV].argmax()] = False
    shift_mm = shifts[..., ::-1] @ study.layout.affine[:3, :2].T
    record = record.updated(is_moved, origin="repaired", excluded=record["suspect"], suspect="", shift_mm=shift_mm)
    record = record.updated(is_dropped, origin="missing", excluded=reasons, labels="").updated(
        reasons != "", suspect=""
    )
    frames = rolled(np.indices(record.shape)[1], delays)
    return replace(study, record=record).rearranged(frames, np.take_along_axis(shifts, frames[..., None], 1))


def image_notices(record: Record) -> list[Notice]:
    """Return a warning for each kind of blank, suspect or repaired image in a cine."""
    notices = []
    for reason, fault in _FAULTS.items():
        for cells, outcome in (
            (record["suspect"] == reason, "They were kept as acquired; check them, and see --repair and --discard."),
            (record["excluded"] == reason, "They were not used." if reason == "blank" else "They were repaired."),
        ):
            if cells.any():
                slices, frames = record.located(cells)
                where = f"{counted(int(cells.sum()), 'image')} of {numbered('slice', slices)}"
                notices.append(Notice(f"images_{reason}", f"Images {fault}: {where}. {outcome}", slices, frames))
    doubted = (record["suspect"] != "") | np.isin(record["excluded"], list(_FAULTS))
    if doubted.mean() > _MOST_DOUBTED:
        sentence = "Over a third of the images are blank or suspect, so the rest may be too; look through the cine."
        notices.append(Notice("much_discarded", sentence))
    return notices
