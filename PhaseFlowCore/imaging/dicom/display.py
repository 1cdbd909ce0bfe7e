"""Pixels for a DICOM viewer: 16 bits, a window, and the synthetic mark in a corner."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from PhaseFlowCore.vocabulary import SYNTHETIC_MARK

_BRIGHTEST_PERCENTILE = 99.5
_SMALLEST_LEGIBLE_FONT = 9


@dataclass(frozen=True)
class MarkedPixels:
    values: np.ndarray
    """(t, slice, row, column) int16 or uint16."""
    rescale: tuple[float, float]
    """The slope and intercept from `values` to the input's units."""
    window: tuple[float, float]
    """Centre and width, in the input's units."""


def marked_pixels(cine: np.ndarray) -> MarkedPixels:
    """`cine` is (t, slice, row, column). Whole numbers that fit 16 bits are kept; NaNs become the lowest value."""
    finite = cine[np.isfinite(cine)]
    low, high = float(finite.min()), float(finite.max())
    dtype = np.iinfo(np.uint16 if low >= 0 else np.int16)
    slope, intercept = 1.0, 0.0
    if low < dtype.min or high > dtype.max or (finite != np.rint(finite)).any():
        dtype = np.iinfo(np.uint16)
        slope, intercept = (high - low) / dtype.max or 1.0, low
    white = float(np.percentile(cine[0][np.isfinite(cine[0])], _BRIGHTEST_PERCENTILE))
    white = white if white > low else high

    ink = _mark(*cine.shape[2:])
    values = np.empty(cine.shape, dtype.dtype)
    for index, frame in enumerate(cine):
        frame = np.nan_to_num(frame.astype(float), nan=low, posinf=high, neginf=low)
        frame[:, : ink.shape[0], : ink.shape[1]] = low + (white - low) * ink
        values[index] = np.rint((frame - intercept) / slope)
    return MarkedPixels(values, (slope, intercept), ((low + white) / 2, max(white - low, 1)))


def _mark(rows: int, columns: int) -> np.ndarray:
    """The mark as white on black, from 0 to 1: on two lines where one is too wide, and shrunk where two are."""
    font = ImageFont.load_default(max(_SMALLEST_LEGIBLE_FONT, columns // 24))
    text = SYNTHETIC_MARK if font.getlength(SYNTHETIC_MARK) + 2 <= columns else SYNTHETIC_MARK.replace(" - ", "\n")
    picture = Image.new("L", (max(columns, 256), 256))
    ImageDraw.Draw(picture).multiline_text((1, 0), text, fill=255, font=font, spacing=1)
    _, _, right, bottom = picture.getbbox() or (0, 0, 0, 0)
    picture = picture.crop((0, 0, right + 1, bottom + 1))
    picture.thumbnail((columns, rows))
    return np.asarray(picture) / 255
