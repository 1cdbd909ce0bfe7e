"""Choose the slices to show, turn them the usual way and draw their contours."""

import numpy as np
from PIL import Image, ImageFilter

from PhaseFlowCore.results.preview.style import LV_COLOUR, MYOCARDIUM_COLOUR, RV_COLOUR
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

_LEVELS = {"Base": 0.19, "Middle": 0.5, "Apex": 0.75}
_CONTOURS = (((RV,), RV_COLOUR), ((MYOCARDIUM, LV), MYOCARDIUM_COLOUR), ((LV,), LV_COLOUR))
_FIELD_PER_HEART = 1.4
# A blurred mask crosses half its height on the contour.
_LINE_OPACITY = [round(255 * min(1, max(0, 1.35 - abs(level - 127.5) / 21))) for level in range(256)]


class SliceViews:
    """Square pictures around the heart, `side` pixels wide, with the same millimetres a pixel in both directions."""

    def __init__(self, result: Result, side: int) -> None:
        self._side = side
        self._cine, self._labels, spacing = _upright(result)
        heart = self._labels[..., 0] > 0
        self.slices = _choose_slices(self._labels[..., 0])

        rows, columns = np.nonzero(heart.any(axis=2))
        first, last = np.array([[rows.min(), columns.min()], [rows.max() + 1, columns.max() + 1]])
        half = _FIELD_PER_HEART * ((last - first) * spacing).max() / 2 / spacing
        top, left = np.floor((first + last) / 2 - half).astype(int).tolist()
        height, width = np.round(2 * half).astype(int).tolist()
        self._box = (left, top, left + width, top + height)
        self._window = (slice(max(top, 0), top + height), slice(max(left, 0), left + width))

        shown = self._cine[(*self._window, slice(None), 0)].astype(np.float32)
        self._black, white = np.percentile(shown[np.isfinite(shown)], [0.5, 99.7])
        self._gain = 255 / (white - self._black) if white > self._black else 0.0

    def picture(self, slice_index: int, frame: int) -> Image.Image:
        grey = (self._cine[:, :, slice_index, frame].astype(np.float32) - self._black) * self._gain
        picture = self._enlarged(np.nan_to_num(grey).clip(0, 255), Image.Resampling.BICUBIC).convert("RGB")
        labels = self._labels[:, :, slice_index, frame]
        for members, colour in _CONTOURS:
            mask = self._enlarged(255 * np.isin(labels, members), Image.Resampling.BILINEAR)
            picture.paste(colour, mask=mask.filter(ImageFilter.GaussianBlur(3.2)).point(_LINE_OPACITY))
        return picture

    def _enlarged(self, plane: np.ndarray, resampling: Image.Resampling) -> Image.Image:
        return Image.fromarray(plane.astype(np.uint8)).crop(self._box).resize((self._side, self._side), resampling)


def _upright(result: Result) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cine and labels as (row, column, slice, t) views with the RV on the left, and the row and column spacing."""
    slice_axis = result.ed.slice_axis
    across, down = (axis for axis in range(3) if axis != slice_axis)
    across_step = down_step = 1
    ed_labels = result.labels[..., 0]
    rv, lv = np.argwhere(ed_labels == RV), np.argwhere(ed_labels == LV)
    if len(rv) and len(lv):
        rv_to_lv = (lv.mean(axis=0) - rv.mean(axis=0)) * result.ed.spacing
        turned = abs(rv_to_lv[down]) > abs(rv_to_lv[across])
        if turned:
            across, down = down, across
        across_step = 1 if rv_to_lv[across] > 0 else -1
        down_step = -across_step if turned else across_step  # A rotation, never a mirror image.
    # Where the header knows which way the head is, that is up.
    headward = result.ed.affine[2, down] / result.ed.spacing[down]
    if abs(headward) > 0.3:
        down_step = -1 if headward > 0 else 1
    cine, labels = (
        array.transpose(down, across, slice_axis, 3)[::down_step, ::across_step]
        for array in (result.cine, result.labels)
    )
    return cine, labels, result.ed.spacing[[down, across]]


def _choose_slices(labels: np.ndarray) -> dict[str, int]:
    """Slice indices by caption. The base is the end where the heart is wider."""
    slices = np.flatnonzero((labels == LV).any(axis=(0, 1)))
    if len(slices) < len(_LEVELS):
        return {f"Slice {index}": int(index) for index in slices}
    areas, half = (labels[:, :, slices] > 0).sum(axis=(0, 1)), len(slices) // 2
    if areas[:half].sum() < areas[-half:].sum():
        slices = slices[::-1]
    return {name: int(slices[int(level * len(slices))]) for name, level in _LEVELS.items()}
