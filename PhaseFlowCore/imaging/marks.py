"""The marks by which our own output is known again, whatever converter it has passed through."""

import re

import numpy as np

from PhaseFlowCore.vocabulary import SYNTHETIC_MARK

# Converters put underscores for spaces, and cut the notice to the 23 characters of NIfTI's aux_file.
_TEXT = re.compile(r"SYNTHETIC[ _]-[ _]research[ _]only|Synthetic motion, not a")
_SMALLEST_LEGIBLE_FONT = 9
_SAME_LETTERS = 0.9
_FEWEST_PIXELS = 32


def has_mark(text: str) -> bool:
    return bool(_TEXT.search(text))


def shows_mark(voxels: np.ndarray) -> bool:
    """Whether any slice of (x, y, z[, t]) `voxels`, however mirrored or turned, has the mark burnt into a corner."""
    slices = np.moveaxis(voxels, int(np.argmin(voxels.shape[:3])) if min(voxels.shape[:2]) < _FEWEST_PIXELS else 2, 2)
    if min(slices.shape[:2]) < _FEWEST_PIXELS:
        return False
    for turned in (slices, slices.swapaxes(0, 1)):
        for view in (turned, turned[::-1], turned[:, ::-1], turned[::-1, ::-1]):
            # The mark's box is blank along its left edge, with letters beside it.
            corner = view[:8, :8].reshape(8, 8, -1)
            with np.errstate(invalid="ignore"):
                likely = np.flatnonzero(
                    (corner[:, 0] == corner[0, 0]).all(axis=0) & (corner > corner[0, 0]).any((0, 1))
                )
            if likely.size and _has_letters(view, likely):
                return True
    return False


def _has_letters(view: np.ndarray, images: np.ndarray) -> bool:
    ink = burnt_in_mark(*view.shape[:2])
    boxes = view[: ink.shape[0], : ink.shape[1]].reshape(ink.size, -1)[:, images].astype(float)
    boxes, ink = np.nan_to_num(boxes, posinf=0, neginf=0), (ink - ink.mean()).ravel()
    boxes -= boxes.mean(axis=0)
    return bool((ink @ boxes > _SAME_LETTERS * np.linalg.norm(ink) * np.linalg.norm(boxes, axis=0)).any())


def burnt_in_mark(rows: int, columns: int) -> np.ndarray:
    """The mark as white on black, from 0 to 1: on two lines where one is too wide, and shrunk where two are."""
    from PIL import Image, ImageDraw, ImageFont  # Most files never need it.

    font = ImageFont.load_default(max(_SMALLEST_LEGIBLE_FONT, columns // 24))
    text = SYNTHETIC_MARK if font.getlength(SYNTHETIC_MARK) + 2 <= columns else SYNTHETIC_MARK.replace(" - ", "\n")
    picture = Image.new("L", (max(columns, 256), 256))
    ImageDraw.Draw(picture).multiline_text((1, 0), text, fill=255, font=font, spacing=1)
    _, _, right, bottom = picture.getbbox() or (0, 0, 0, 0)
    picture = picture.crop((0, 0, right + 1, bottom + 1))
    picture.thumbnail((columns, rows))
    return np.asarray(picture) / 255
