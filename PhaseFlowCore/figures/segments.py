"""The table of segments.csv."""

from dataclasses import dataclass

import numpy as np

from PhaseFlowCore.figures.strain import segment_strains
from PhaseFlowCore.figures.thickness import by_segment, cast_rays, thickening_percent
from PhaseFlowCore.heart.wall import Wall
from PhaseFlowCore.imaging.stack import DisplacementSequence

# A segment that shortens by less than this has no peak to time.
_LEAST_PEAK_PERCENT = 1.0


@dataclass(frozen=True, eq=False)
class Segments:
    """Each (16,), for AHA segments 1 to 16. NaN where the stack does not show the segment, or the figure is unknown."""

    ed_thickness_mm: np.ndarray
    thickening_percent: np.ndarray
    circumferential_strain_percent: np.ndarray
    """At its peak of shortening, as the radial strain is at its peak of thickening."""
    radial_strain_percent: np.ndarray
    time_to_peak_ms: np.ndarray
    """From ED to the peak of circumferential strain."""
    expected_low_percent: np.ndarray | None = None
    """The circumferential strain of a normally contracting heart of this shape lies from here to the high end."""
    expected_high_percent: np.ndarray | None = None

    @property
    def outside_expected(self) -> np.ndarray | None:
        if self.expected_low_percent is None or self.expected_high_percent is None:
            return None
        strain = self.circumferential_strain_percent
        return (strain < self.expected_low_percent) | (strain > self.expected_high_percent)


def measure_segments(
    labels: tuple[np.ndarray, np.ndarray],
    affine: np.ndarray,
    wall: Wall,
    displacement: DisplacementSequence,
    times_s: np.ndarray,
    expected: np.ndarray | None = None,
) -> Segments:
    """`labels` are (x, y, z) at ED and at ES; `times_s` (t,) count from ED, NaN if unknown; `expected` is (2, 16)."""
    at_ed, at_es = (cast_rays(frame, affine, wall) for frame in labels)
    circumferential, radial = segment_strains(displacement, at_ed, wall)
    peaks = circumferential.min(0)
    times_ms = np.where(peaks < -_LEAST_PEAK_PERCENT, 1000 * times_s[np.nan_to_num(circumferential).argmin(0)], np.nan)
    figures = by_segment(at_ed.thickness, wall), thickening_percent(at_ed, at_es, wall), peaks, radial.max(0), times_ms
    return Segments(*figures, *(() if expected is None else expected))
