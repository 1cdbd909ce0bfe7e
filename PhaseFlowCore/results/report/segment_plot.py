"""What a bull's-eye shows of each AHA segment. The report and the Slicer panel draw it alike."""

from typing import NamedTuple

import numpy as np

from PhaseFlowCore.figures.summary import Source
from PhaseFlowCore.results.preview.style import Colour, blend
from PhaseFlowCore.results.report.markup import INK, MEASURED_INK, PAPER, PREDICTED_INK, number

# From the lightest to the darkest. They are fixed, so that patients can be compared.
THICKNESS_SCALE_MM, THICKENING_SCALE, STRAIN_SCALE = (2, 18), (0, 120), (0, -35)
PEAK_SCALE_MS, PEAK_SCALE_OF_CYCLE = (150, 600), (20, 70)


class SegmentPlot(NamedTuple):
    """Segments are numbered from 1."""

    title: str
    unit: str
    values: np.ndarray
    scale: tuple[float, float]
    source: Source
    digits: int = 0
    marked: np.ndarray | None = None

    def is_known(self, segment: int) -> bool:
        return bool(np.isfinite(self.values[segment - 1]))

    def text(self, segment: int) -> str:
        return number(self.values[segment - 1], self.digits) if self.is_known(segment) else "\N{EN DASH}"

    def share(self, segment: int) -> float:
        """Of the scale, from 0 to 1."""
        value, (lightest, darkest) = self.values[segment - 1], self.scale
        return float(np.clip((value - lightest) / (darkest - lightest), 0, 1)) if self.is_known(segment) else 0

    def shade(self, share: float) -> Colour:
        return blend(PAPER, MEASURED_INK if self.source == "measured" else PREDICTED_INK, 0.06 + 0.94 * share)

    def text_colour(self, segment: int) -> Colour:
        return PAPER if self.share(segment) > 0.62 else INK
