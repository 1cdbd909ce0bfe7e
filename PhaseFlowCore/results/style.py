"""Colours, scales and number formats, which the preview, the report and the Slicer panel share."""

from typing import NamedTuple

import numpy as np

from PhaseFlowCore.study.record import Source

Colour = tuple[int, int, int]
Point = tuple[float, float]


class Inks(NamedTuple):
    """The colours of a drawing."""

    paper: Colour
    grid: Colour
    faint: Colour
    ink: Colour
    lv: Colour
    rv: Colour


LV_COLOUR, MYOCARDIUM_COLOUR, RV_COLOUR, MARK_COLOUR = (255, 99, 88), (96, 214, 140), (80, 168, 255), (255, 200, 64)
"""These are for dark backgrounds."""
PAPER, GRID, FAINT, INK = (255, 255, 255), (221, 226, 232), (88, 101, 116), (24, 34, 46)
MEASURED_INK, PREDICTED_INK = (16, 74, 122), (150, 78, 0)
DAY = Inks(PAPER, GRID, FAINT, INK, (176, 32, 40), (52, 132, 206))
NIGHT = Inks((16, 16, 16), (48, 48, 48), (160, 160, 160), (240, 240, 240), LV_COLOUR, RV_COLOUR)
GLYPHS = {"measured": "●", "partly predicted": "◐", "predicted": "○"}
"""By source, from the surest to the least sure."""

# Each runs from the lightest shade to the darkest. They are fixed, so that patients can be compared.
THICKNESS_SCALE_MM, THICKENING_SCALE, STRAIN_SCALE = (2, 18), (0, 120), (0, -35)
PEAK_SCALE_MS, PEAK_SCALE_OF_CYCLE = (150, 600), (20, 70)


def blend(under: Colour, over: Colour, fraction: float) -> Colour:
    """Return the colour that lies `fraction` of the way from `under` to `over`."""
    red, green, blue = (round(low + fraction * (high - low)) for low, high in zip(under, over, strict=True))
    return red, green, blue


def hexadecimal(colour: Colour) -> str:
    """Write a colour as CSS does, as in #ff6358."""
    return f"#{bytes(colour).hex()}"


def number(value: float, digits: int = 0) -> str:
    """Write a number with a true minus sign, and never as minus zero."""
    return f"{round(value, digits) + 0:.{digits}f}".replace("-", "\N{MINUS SIGN}")


class SegmentPlot(NamedTuple):
    """What one bull's-eye plot shows. Its methods number the segments from 1."""

    title: str
    unit: str
    values: np.ndarray
    """(16,), with NaN for a segment that the images do not show."""
    scale: tuple[float, float]
    source: Source
    digits: int = 0
    marked: np.ndarray | None = None
    """(16,) bool: the segments to outline."""

    def is_known(self, segment: int) -> bool:
        """Return whether the segment has a value."""
        return bool(np.isfinite(self.values[segment - 1]))

    def text(self, segment: int) -> str:
        """Return the segment's value as text, or a dash."""
        return number(self.values[segment - 1], self.digits) if self.is_known(segment) else "\N{EN DASH}"

    def fraction(self, segment: int) -> float:
        """Return the segment's place on the scale, from 0 to 1."""
        value, (lightest, darkest) = self.values[segment - 1], self.scale
        return float(np.clip((value - lightest) / (darkest - lightest), 0, 1)) if self.is_known(segment) else 0

    def shade(self, fraction: float) -> Colour:
        """Return the colour of a place on the scale. Its hue tells measured from predicted."""
        return blend(PAPER, MEASURED_INK if self.source == "measured" else PREDICTED_INK, 0.06 + 0.94 * fraction)

    def text_colour(self, segment: int) -> Colour:
        """Return a colour that is legible on the segment's shade."""
        return PAPER if self.fraction(segment) > 0.62 else INK
