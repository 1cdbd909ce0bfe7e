"""One palette for all pictures, so that nothing flickers: greys, and each colour faded into dark and light."""

import numpy as np
from PIL import Image

from PhaseFlowCore.results.preview.style import BACKGROUND, COLOURS, FAINT, Colour, blend

GREY_STEP, OPACITIES, TRANSPARENT = 4, 8, 255
_GREYS = np.arange(0, 256, GREY_STEP)
_UNDER = (BACKGROUND, (88, 88, 88), FAINT, (232, 232, 232))
_ENTRIES = [
    *((level, level, level) for level in _GREYS.tolist()),
    *(blend(under, over, (step + 1) / OPACITIES) for over in COLOURS for under in _UNDER for step in range(OPACITIES)),
]
_PALETTE = bytes(channel for entry in _ENTRIES for channel in entry)


def picture_of(indices: np.ndarray) -> Image.Image:
    """From (rows, columns) uint8."""
    picture = Image.fromarray(indices)
    picture.putpalette(_PALETTE.ljust(3 * 256, b"\0"))
    return picture


def indices_of(picture: Image.Image) -> np.ndarray:
    model = Image.new("P", (1, 1))
    model.putpalette(_PALETTE)
    return np.asarray(picture.quantize(palette=model, dither=Image.Dither.NONE))


def overlays(colour: Colour) -> np.ndarray:
    """(256, OPACITIES): for each index, that of `colour` laid over it, from faint to opaque."""
    brightness = np.frombuffer(_PALETTE.ljust(3 * 256, b"\0"), np.uint8).reshape(-1, 3).mean(1)
    nearest = np.abs(brightness[:, None] - [under[0] for under in _UNDER]).argmin(1)
    first = len(_GREYS) + (COLOURS.index(colour) * len(_UNDER) + nearest) * OPACITIES
    return (first[:, None] + np.arange(OPACITIES)).astype(np.uint8)
