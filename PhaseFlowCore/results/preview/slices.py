"""Draw a slice's frames around the heart, with smooth contours."""

from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from PhaseFlowCore.figures.summary import ed_index
from PhaseFlowCore.results.preview.palette import GREY_STEP, OPACITIES, overlays
from PhaseFlowCore.results.preview.style import LV_COLOUR, MYOCARDIUM_COLOUR, RV_COLOUR
from PhaseFlowCore.results.preview.views import choose_slices, upright
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

_CONTOURS = (((RV,), RV_COLOUR), ((MYOCARDIUM, LV), MYOCARDIUM_COLOUR), ((LV,), LV_COLOUR))
_FIELD_PER_HEART, _WHITE_PER_BLOOD = 1.4, 1.2
# In the picture's pixels. A blurred mask crosses half its height on the contour.
_BLUR, _HALF_WIDTH, _LEAST_BLUR_VOXELS = 3.2, 0.85, 1.0


class SliceViews:
    """Square pictures around the heart, `side` pixels wide, with the same millimetres a pixel in both directions."""

    def __init__(self, result: Result, side: int) -> None:
        self._side = side
        self._cine, self._labels, spacing = upright(result)
        at_ed, filled = self._labels[..., ed_index(result.summary)], (~result.is_real).sum(1)
        self.slices = choose_slices(at_ed, filled * {"complete": 1, "measure": -1}.get(result.job, 0))

        rows, columns = np.nonzero(at_ed.any(axis=2))
        first, last = np.array([[rows.min(), columns.min()], [rows.max() + 1, columns.max() + 1]])
        half = _FIELD_PER_HEART * ((last - first) * spacing).max() / 2 / spacing
        self._corner = np.floor((first + last) / 2 - half).astype(int)
        self._size = np.round(2 * half).astype(int)
        self._rows, self._columns = map(slice, np.maximum(self._corner, 0), self._corner + self._size)

        shown = self._cine[self._rows, self._columns, :, ed_index(result.summary)].astype(np.float32)
        known, heart = np.isfinite(shown), at_ed[self._rows, self._columns] > 0
        self._black, white = np.percentile(shown[known], [0.5, 99.7])
        if (known & heart).any():  # fat near a coil may be far brighter than blood
            white = min(white, self._black + _WHITE_PER_BLOOD * (np.percentile(shown[known & heart], 99) - self._black))
        self._gain = 255 / (white - self._black) if white > self._black else 0.0

    def pictures(self, slice_index: int, frames: list[int]) -> np.ndarray:
        """(frames, side, side) indices into the palette."""
        greys = (self._within(self._cine, slice_index, frames).astype(np.float32) - self._black) * self._gain
        greys = self._padded(np.nan_to_num(greys).clip(0, 255).astype(np.uint8))
        pictures = _resized(greys, (self._side, self._side), Image.Resampling.BICUBIC)
        pictures //= GREY_STEP
        labels = self._padded(self._within(self._labels, slice_index, frames))
        for members, colour in _CONTOURS:
            self._outline(pictures, np.isin(np.arange(256), members)[labels], overlays(colour))
        return pictures

    def _within(self, array: np.ndarray, slice_index: int, frames: list[int]) -> np.ndarray:
        return np.moveaxis(array[self._rows, self._columns, slice_index], 2, 0)[frames]

    def _padded(self, planes: np.ndarray) -> np.ndarray:
        before = np.maximum(-self._corner, 0)
        return np.pad(planes, [(0, 0), *zip(before, self._size - before - planes.shape[1:], strict=True)])

    def _outline(self, pictures: np.ndarray, masks: np.ndarray, colours: np.ndarray) -> None:
        """Blur (t, rows, columns) `masks` while they are small, and enlarge only the box that holds them."""
        if not (held := np.argwhere(masks.any(0))).size:
            return
        zoom = self._side / self._size
        blur = np.maximum(_BLUR / zoom, _LEAST_BLUR_VOXELS)
        margin = np.ceil(blur).astype(int) + 2
        start, stop = np.maximum(held.min(0) - margin, 0), np.minimum(held.max(0) + 1 + margin, self._size)
        small = masks[:, start[0] : stop[0], start[1] : stop[1]] * np.float32(255)
        small = np.rint(ndimage.gaussian_filter(small, (0, *blur), mode="nearest", truncate=2.5)).astype(np.uint8)

        low, high = np.ceil(start * zoom).astype(int), np.floor(stop * zoom).astype(int)
        box = np.clip(np.array([low, high]) / zoom - start, 0, stop - start)[:, ::-1].ravel().tolist()
        size = (high - low)[::-1].tolist()
        levels = _resized(small, size, Image.Resampling.BILINEAR, box)

        slope = 255 / np.sqrt(2 * np.pi) / (blur * zoom).mean()
        opacity = np.rint(OPACITIES * (_HALF_WIDTH + 0.4 - np.abs(np.arange(256) - 127.5) / slope).clip(0, 1))
        faintest = np.uint8(np.flatnonzero(opacity)[0])
        on_line = np.flatnonzero(levels - faintest < np.uint8(np.count_nonzero(opacity)))  # lower ones wrap round
        frame, row, column = np.unravel_index(on_line, levels.shape)
        at = (frame * self._side + row + low[0]) * self._side + column + low[1]
        flat = pictures.reshape(-1)
        flat[at] = colours[flat[at], opacity.astype(int)[levels.reshape(-1)[on_line]] - 1]


def _resized(planes: np.ndarray, *how: Any) -> np.ndarray:
    return np.stack([np.asarray(Image.fromarray(plane).resize(*how)) for plane in planes])
