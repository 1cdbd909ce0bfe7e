"""What one run gives. No torch."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.figures.curves import Curves
from PhaseFlowCore.figures.segments import Segments, measure_segments
from PhaseFlowCore.figures.summary import Source, Summary, ed_index
from PhaseFlowCore.geometry.tracks import resampled_fields
from PhaseFlowCore.heart.wall import Wall
from PhaseFlowCore.imaging.stack import DisplacementSequence, Stack


@dataclass(frozen=True, eq=False)
class Result:
    cine: np.ndarray
    """(x, y, z, t) in the input's grid, axis order, type and units."""
    labels: np.ndarray
    """(x, y, z, t) uint8: 1 RV cavity, 2 LV myocardium, 3 LV cavity."""
    displacement: DisplacementSequence
    curves: Curves
    summary: Summary
    """The content of summary.json."""
    ed: Stack
    """The ED stack, with the geometry of `cine` and `labels`."""
    wall: Wall | None = None
    """The frame of the AHA segments. A result that 0.1 left in a Slicer scene has none."""
    acquired: np.ndarray | None = None
    """(slices, t) bool, slices along the input's slice axis: the images that are real. None: frame 0 alone."""
    expected: np.ndarray | None = None
    """(2, 16): the range of each segment's circumferential strain in a normal beat of this heart."""
    source_frames: tuple[int | None, ...] | None = None
    """For each frame, the frame of `ed`'s DICOM source that it is, if any."""

    @property
    def job(self) -> str:
        return self.summary.get("job", "synthesize")

    @property
    def is_real(self) -> np.ndarray:
        """(slices, t) bool: the images that show a patient as acquired. A synthetic input has none."""
        acquired = self.acquired
        if acquired is None:
            acquired = np.tile(np.arange(self.cine.shape[3]) == 0, (self.cine.shape[self.ed.slice_axis], 1))
        return acquired & (not self.summary.get("input_synthetic"))

    @property
    def frame_sources(self) -> list[Source]:
        """What each frame's sizes rest on."""
        return [
            "measured" if real.all() else "partly predicted" if real.any() else "predicted" for real in self.is_real.T
        ]

    @property
    def motion_source(self) -> Source:
        """What the segments' thickening and strain rest on."""
        is_asked = self.job == "synthesize" and self.is_real.all(0).sum() < 2
        return "predicted" if is_asked else self.summary["sources"]["ef_percent"]

    @property
    def thickness_source(self) -> Source:
        return self.frame_sources[ed_index(self.summary)]

    @property
    def timing_source(self) -> Source:
        """What the segments' times to peak rest on: every frame."""
        if self.job == "synthesize" or not self.is_real.any():
            return "predicted"
        return "measured" if self.is_real.all() else "partly predicted"

    @cached_property
    def segments(self) -> Segments | None:
        """The content of segments.csv. It is worked out on first use."""
        if self.wall is None:
            return None
        ed, es, times = ed_index(self.summary), self.summary["es_frame"], self.curves.time_s
        after_ed = (
            (times - times[ed]) % (60 / self.summary["heart_rate_bpm"]) if self.curves.is_timed else np.nan * times
        )
        labels = self.labels[..., ed], self.labels[..., es]
        return measure_segments(labels, self.ed.affine, self.wall, self.displacement, after_ed, self.expected)

    def fields(self, direction: Literal["forward", "backward"] = "forward") -> np.ndarray:
        """(x, y, z, t, 3) float32 RAS millimetres on the image's own grid.

        Forward: the tissue at x in ED lies at x + u in frame t. Backward, as saved: frame_t(x) = ED(x + u).
        """
        if direction not in ("forward", "backward"):
            raise InputError(f"The direction must be forward or backward, not {direction!r}.")
        return resampled_fields(self.displacement, self.cine.shape[:3], self.ed.affine, forward=direction == "forward")
