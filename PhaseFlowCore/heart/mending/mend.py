"""Run every check on a labelled cine, and put right what real images can."""

from dataclasses import replace

import numpy as np

from PhaseFlowCore.heart.mending import verdicts
from PhaseFlowCore.heart.mending.arrhythmia import mixed_slices, wrong_phases
from PhaseFlowCore.heart.mending.beats import Beat, fullest_frame, rolled
from PhaseFlowCore.heart.mending.ghosts import ghosted_slices
from PhaseFlowCore.heart.mending.rearranging import rearranged, without
from PhaseFlowCore.heart.mending.shifts import with_slices_moved_back
from PhaseFlowCore.heart.mending.stillness import still_slices
from PhaseFlowCore.heart.mending.strays import Strays
from PhaseFlowCore.heart.mending.verdicts import ARRHYTHMIA, GHOSTED, NO_BEAT, OUT_OF_STEP, SHIFTED, Mended
from PhaseFlowCore.heart.mending.views import Views
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.imaging.limits import heart_rate_of_cycle

# An image that lies at ED already is kept there if its LV has this share of the slice's largest.
_FULL_ENOUGH = 0.96
_MOST_LOST_SHARE = 1 / 3


def mend(study: Study, *, frame_interval_s: float | None) -> Mended:
    """Every cell of `study` must be labelled; those that are not acquired are ignored.

    A sound gated beat comes back as the very same Study. Otherwise the result's `ed` is the frame at which a slice
    that is bad throughout keeps its one image.
    """
    # Reasons and moves belong to the input's cells, wherever those end up.
    everything = Views.of(study)
    reasons, moves = _spoiled_images(study, everything)
    sound = everything.without((reasons != "") | moves.any(2))
    still = still_slices(sound)
    reasons[still] = NO_BEAT
    beat = Beat.of(sound.without(still[:, None]))
    slices = np.arange(len(reasons))[:, None]
    frames = beat.frames if beat.free_running else _judge_timing(beat, reasons)
    if not beat.free_running:
        moves = with_slices_moved_back(study.layout, sound, moves)
    reasons[moves.any(2) & (reasons == "")] = SHIFTED
    reasons[~study.acquired] = ""

    bad = ~np.isin(reasons, ["", SHIFTED, OUT_OF_STEP])
    lost, acquired = bad[slices, frames], study.acquired[slices, frames]
    found = np.take_along_axis(reasons, beat.frames, axis=1)
    counts = acquired.sum(0)
    ed = 0 if beat.free_running else fullest_frame(sound.without(bad).showing(frames), counts == counts.max())
    frames = frames.copy()
    for index in np.flatnonzero(lost.any(1) & (lost == acquired).all(1)).tolist():
        frames[index, ed] = _most_like_ed(sound if sound.usable[index].any() else everything, index, frames[index, ed])
        lost[index, ed] = False
        if frames[index, ed] == beat.frames[index, ed] and not moves[index, frames[index, ed]].any():
            found[index, ed] = ""

    moved = moves[slices, frames]
    mended = without(rearranged(study, frames, moved), lost)
    warnings = [
        notice
        for notice, holds in (
            (verdicts.FREE_RUNNING, beat.free_running),
            (verdicts.SEVERAL_BEATS, beat.length is not None and not beat.free_running),
            (verdicts.BEAT_NOT_WHOLE, not beat.is_whole),
            (verdicts.MUCH_DISCARDED, lost.sum() > _MOST_LOST_SHARE * acquired.sum()),
        )
        if holds
    ]
    return Mended(
        study=study if mended is study else replace(mended, ed=ed),
        source_frames=frames,
        altered=mended.acquired & ((frames != beat.frames) | moved.any(2)),
        discarded=verdicts.discards(found, beat.frames),
        heart_rate=heart_rate_of_cycle(beat.length * frame_interval_s) if beat.length and frame_interval_s else None,
        free_running=beat.free_running,
        warnings=warnings,
    )


def _spoiled_images(study: Study, views: Views) -> tuple[np.ndarray, np.ndarray]:
    """As `Strays.explained`, with the slices that are ghosted throughout."""
    strays = Strays.of(views)
    reasons, moves = strays.explained(study, views)
    ghosted = ghosted_slices(study, views.without(strays.groups > 0), strays.flicker)[:, None]
    # Where most of a slice is ghosted, it is the sound images that stray.
    few = ghosted & (reasons == GHOSTED)
    if few.any():
        few &= ~ghosted_slices(study, views.without(np.where(ghosted, ~few, strays.groups > 0)), strays.flicker)[
            :, None
        ]
    reasons[ghosted & study.acquired] = GHOSTED
    reasons[few] = ""
    return reasons, moves * ~ghosted[..., None]


def _judge_timing(beat: Beat, reasons: np.ndarray) -> np.ndarray:
    """Writes to `reasons`, and returns the beat's frames with the slices that were out of step rolled into step."""
    views, late = beat.views, beat.rhythm.out_of_step
    irregular = beat.rhythm.misfits | mixed_slices(views.without(beat.rhythm.misfits[:, None]))
    views = views.without(irregular[:, None])
    delays = beat.rhythm.delays * (late & ~irregular)
    if delays.any():
        views = views.showing(rolled(np.indices(beat.frames.shape)[1], delays))
    frames = rolled(beat.frames, delays)
    for index, wrong in enumerate(wrong_phases(views)):
        if irregular[index] or (wrong.any() and (wrong == views.usable[index]).all()):
            frames[index], reasons[index] = beat.frames[index], ARRHYTHMIA
            continue
        reasons[index, frames[index, wrong]] = ARRHYTHMIA
        if delays[index]:
            reasons[index, reasons[index] == ""] = OUT_OF_STEP
    return frames


def _most_like_ed(views: Views, index: int, at_ed: int) -> int:
    areas = np.where(views.usable[index], views.areas[index], -1)
    return at_ed if areas[at_ed] >= _FULL_ENOUGH * areas.max() else int(areas.argmax())
