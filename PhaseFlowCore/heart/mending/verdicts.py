"""What was found wrong with a cine, in codes and in words."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.notices import Notice

# Released: never rename one.
BLANK, GHOSTED, MISPLACED, SHIFTED = "blank", "ghosted", "misplaced", "shifted"
OUT_OF_STEP, NO_BEAT, ARRHYTHMIA = "out_of_step", "no_beat", "arrhythmia"

SENTENCES = {
    BLANK: "The image is blank, or holds nothing but noise.",
    GHOSTED: "The image is spoiled by ghosts, stripes or blur.",
    MISPLACED: "The image belongs to another slice.",
    SHIFTED: "The heart lies off to one side, as after a deeper or shallower breath.",
    OUT_OF_STEP: "The slice beats out of step with the others.",
    NO_BEAT: "The slice stands still while its neighbours beat.",
    ARRHYTHMIA: "The image does not follow the other slices' beat, as after an irregular beat or a missed trigger.",
}

FREE_RUNNING = Notice(
    "free_running",
    "The slices were not in step, as in a scan without an ECG; one beat of each was brought into step, ED first.",
)
SEVERAL_BEATS = Notice("several_beats", "The cine holds more than one beat; only one is used.")
BEAT_NOT_WHOLE = Notice(
    "beat_not_whole",
    "The slices do not seem to hold a whole beat each, so ED or ES may be missing and the EF is unreliable.",
)
MUCH_DISCARDED = Notice(
    "much_discarded", "Over a third of the images were bad, so the rest may be too; look through the cine."
)


class Discard(NamedTuple):
    slice: int
    """In the study's order."""
    frames: tuple[int, ...]
    """The input's, rising."""
    reason: str


@dataclass(frozen=True, eq=False)
class Mended:
    study: Study
    """One beat. Cells that were discarded and not put right are no longer acquired, and keep their bad content."""
    source_frames: np.ndarray
    """(slices, t): the input's frame that each cell shows."""
    altered: np.ndarray
    """(slices, t): cells put right with a real image, from another frame or moved by whole pixels; still acquired."""
    discarded: list[Discard]
    """Every image that was found bad, put right or not."""
    heart_rate: float | None
    """Beats a minute, where the cine repeats itself and the time between its frames is known."""
    free_running: bool
    warnings: list[Notice]
    """They name no slice."""


def discards(reasons: np.ndarray, frames: np.ndarray) -> list[Discard]:
    """From (slices, t) codes, empty for a sound image, and the input's frame of each cell."""
    return [
        Discard(index, tuple(np.unique(frames[index, row == reason]).tolist()), reason)
        for index, row in enumerate(reasons)
        for reason in SENTENCES
        if (row == reason).any()
    ]
