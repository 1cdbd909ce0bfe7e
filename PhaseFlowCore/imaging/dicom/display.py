"""Pixels for a DICOM viewer: 16 bits, a window, and the synthetic mark in a corner."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from PhaseFlowCore.imaging.marks import burnt_in_mark

Rescale = tuple[float, float]
"""The slope and intercept from stored values to the input's units."""

_BRIGHTEST_PERCENTILE = 99.5


@dataclass(frozen=True)
class Display:
    """A cine's range of values, in the input's units."""

    low: float
    white: float
    high: float

    @classmethod
    def of(cls, cine: np.ndarray) -> "Display":
        """`cine` is (t, slice, row, column)."""
        finite, first = cine[np.isfinite(cine)], cine[0][np.isfinite(cine[0])]
        low, high = float(finite.min()), float(finite.max())
        white = float(np.percentile(first, _BRIGHTEST_PERCENTILE)) if first.size else high
        return cls(low, white if white > low else high, high)

    @property
    def window(self) -> tuple[float, float]:
        """Centre and width. DICOM's ramp runs from centre - width / 2 to 1 below centre + width / 2, in any units."""
        return (self.low + self.white + 1) / 2, self.white - self.low + 1

    def stored(self, images: np.ndarray, made: np.ndarray, rescales: Iterable[Rescale]) -> tuple[np.ndarray, Rescale]:
        """One slice's (t, row, column) `images` as int16 or uint16, with the mark in those that were `made`.

        The first of `rescales` that holds the acquired images exactly is used (or all images, where none was
        acquired); failing that, the cine's range is spread over 16 bits. NaNs become the lowest value.
        """
        images = np.nan_to_num(images.astype(float), nan=self.low, posinf=self.high, neginf=self.low)
        exact = images if made.all() else images[~made]
        spread = (self.high - self.low) / np.iinfo(np.uint16).max or 1.0, self.low
        rescale = next((rescale for rescale in rescales if self._holds(exact, rescale)), spread)
        ink = burnt_in_mark(*images.shape[1:])
        images[made, : ink.shape[0], : ink.shape[1]] = self.low + (self.white - self.low) * ink
        limits = self._limits(rescale)
        return np.rint((images - rescale[1]) / rescale[0]).clip(limits.min, limits.max).astype(limits.dtype), rescale

    def _limits(self, rescale: Rescale) -> np.iinfo:
        return np.iinfo(np.uint16 if round((self.low - rescale[1]) / rescale[0]) >= 0 else np.int16)

    def _holds(self, images: np.ndarray, rescale: Rescale) -> bool:
        (slope, intercept), limits = rescale, self._limits(rescale)
        fits = (
            slope > 0
            and limits.min <= (self.low - intercept) / slope + 0.5
            and (self.high - intercept) / slope <= limits.max
        )
        # A blank slice of an image scaled from 0 to 1 is whole numbers too.
        return (
            fits
            and (self.high - self.low) / slope > 2
            and np.array_equal(np.rint((images - intercept) / slope) * slope + intercept, images)
        )
