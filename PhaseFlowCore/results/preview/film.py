"""The beating slices of a result, drawn once for the GIF, the MP4 and the report."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from PhaseFlowCore.results.origins import ABSENT, image_tags, key_frames
from PhaseFlowCore.results.preview.slices import SliceViews
from PhaseFlowCore.results.result import Result

SIDE = 264
# Browsers slow a GIF down to 10 pictures a second if it asks for more than 50.
_MOST_PICTURES_A_SECOND = 50
_MOST_PICTURES = 60


class Reel(NamedTuple):
    """One slice, with a picture and a tag for each of the film's frames."""

    caption: str
    pictures: np.ndarray
    """(n, SIDE, SIDE) indices into the palette."""
    tags: list[str]


class Film:
    def __init__(self, result: Result) -> None:
        self.result = result
        self.cycle_s = 60 / result.summary["heart_rate_bpm"]
        total = result.cine.shape[3]
        shown = min(total, int(self.cycle_s * _MOST_PICTURES_A_SECOND), _MOST_PICTURES)
        self.frames = [index * total // shown for index in range(shown)]
        """Those that are shown: evenly spread, but always with ED, ES and the stack that was given."""
        wanted = {*key_frames(result).values(), result.summary.get("input_frame") or 0}
        for frame in wanted - set(self.frames):
            spare = min(set(self.frames) - wanted, key=lambda other: abs(other - frame))
            self.frames = sorted({*self.frames, frame} - {spare})

    @cached_property
    def reels(self) -> list[Reel]:
        views, reels = SliceViews(self.result, SIDE), []
        for caption, index in views.slices.items():
            pictures, all_tags = views.pictures(index, self.frames), image_tags(self.result, index)
            tags = [all_tags[frame] for frame in self.frames]
            pictures[np.array(tags) == ABSENT] = 0  # what stands in there is not this slice at this time
            reels.append(Reel(caption, pictures, tags))
        return reels
