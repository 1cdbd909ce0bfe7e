"""A result's images with their contours, as the preview, the thumbnail, the report and Slicer's mosaic show them.

Pictures are indices into one palette, so that nothing flickers in a GIF.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from PhaseFlowCore.results.drawing import Drawing, font
from PhaseFlowCore.results.origins import ABSENT, ACQUIRED, key_frames
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.results.style import LV_COLOUR, MARK_COLOUR, MYOCARDIUM_COLOUR, NIGHT, RV_COLOUR, Colour, blend
from PhaseFlowCore.results.summary import ed_index
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

SIDE = 264
"""The width and height of a slice's picture, in pixels."""

# The palette holds greys, and then each colour faded into four backgrounds.
GREY_STEP, TRANSPARENT, _OPACITIES = 4, 255, 8
_GREYS = range(0, 256, GREY_STEP)
_COLOURS = (LV_COLOUR, MYOCARDIUM_COLOUR, RV_COLOUR, MARK_COLOUR)
_UNDER = (NIGHT.paper, (88, 88, 88), NIGHT.faint, (232, 232, 232))
_FADES = [
    (under, over, step / _OPACITIES) for over in _COLOURS for under in _UNDER for step in range(1, _OPACITIES + 1)
]
_PALETTE = np.array([*((level,) * 3 for level in _GREYS), *(blend(*fade) for fade in _FADES)], np.uint8)

_LEVELS = {"Base": 0.19, "Middle": 0.5, "Apex": 0.75}
CONTOURS = (
    ("RV cavity", (RV,), RV_COLOUR),
    ("Epicardium", (MYOCARDIUM, LV), MYOCARDIUM_COLOUR),
    ("LV cavity", (LV,), LV_COLOUR),
)
"""Each contour's name, the labels that it encloses and its colour, in the order of drawing."""
_WALLS_RADIUS, _LABEL_HEIGHT = 0.44, 20
_FIELD_PER_HEART, _WHITE_PER_BLOOD = 1.4, 1.2
# The first two are in the picture's pixels. A blurred mask crosses half its height on the contour.
_BLUR, _HALF_WIDTH, _LEAST_BLUR_VOXELS = 3.2, 0.85, 1.0


class Film:
    """Square pictures around the heart, SIDE pixels wide, with the same millimetres a pixel in both directions."""

    def __init__(self, result: Result) -> None:
        self.result, self._tags = result, result.record.tags
        self._cine, self._labels, spacing, directions = _upright(result)
        record, ed = result.record, ed_index(result.summary)
        at_ed, is_missing = self._labels[..., ed], record["origin"] == "missing"
        # The slices to look at are those with doubtful or filled images, and not those with nothing to show.
        is_filled = record.is_synthetic & (result.job == "complete")
        self.slices = _chosen_slices(at_ed, ((record["suspect"] != "") | is_filled).sum(1) - is_missing.sum(1))
        """The index of each slice to show, by its caption."""
        self.middle = [*self.slices.values(), 0][len(self.slices) // 2]

        rows, columns = np.nonzero(at_ed.any(axis=2))
        first, last = np.array([[rows.min(), columns.min()], [rows.max() + 1, columns.max() + 1]])
        half = _FIELD_PER_HEART * ((last - first) * spacing).max() / 2 / spacing
        self._corner = np.floor((first + last) / 2 - half).astype(int)
        self._size = np.round(2 * half).astype(int)
        self._rows, self._columns = map(slice, np.maximum(self._corner, 0), self._corner + self._size)
        self.shape: list[int] = self._size.tolist()
        """The rows and columns of voxels that a picture shows."""
        lv = np.argwhere(at_ed == LV)[:, :2]
        centre = (lv.mean(0) + 0.5 - self._corner) / self._size if len(lv) else np.full(2, 0.5)
        self.walls = {} if result.wall is None else _wall_places(centre, *directions)
        """Where to name each of the LV's walls, as fractions of a picture's width and height."""

        frame = min(range(record.shape[1]), key=lambda frame: (is_missing[:, frame].sum(), frame != ed))
        shown = self._cine[self._rows, self._columns, :, frame].astype(np.float32)
        known, heart = np.isfinite(shown) & ~is_missing[:, frame], at_ed[self._rows, self._columns] > 0
        self._black, white = np.percentile(shown[known], [0.5, 99.7])
        if (known & heart).any():  # fat near a coil may be far brighter than blood
            white = min(white, self._black + _WHITE_PER_BLOOD * (np.percentile(shown[known & heart], 99) - self._black))
        self._gain = 255 / (white - self._black) if white > self._black else 0.0

    def pictures(self, slice_index: int, frames: list[int], caption: str = "", inset: int = 0) -> np.ndarray:
        """Return one slice as (frames, SIDE, SIDE) indices into the palette.

        Each has its contours, its tag and any `caption`. The last two lie `inset` pixels from the left corners.
        """
        pictures = self.greys(slice_index, frames, (SIDE, SIDE)) // GREY_STEP
        labels = self.labels(slice_index, frames, self.shape)
        for _, members, colour in CONTOURS:
            self._outline(pictures, np.isin(np.arange(256), members)[labels], _overlays(colour))
        for picture, tag in zip(pictures, self._tags[slice_index, frames], strict=True):
            if tag == ABSENT:
                picture[:] = 0  # a placeholder is not this slice at this time
            write_label(picture[SIDE - inset - _LABEL_HEIGHT :, inset:], tag, is_marked=tag != ACQUIRED)
            if caption:
                write_label(picture[inset:, inset:], caption)
        return pictures

    def stills(self, slice_index: int) -> list[Image.Image]:
        """Return a slice at ED and at ES in RGB."""
        pictures = self.pictures(slice_index, list(key_frames(self.result).values()))
        return [picture_of(picture).convert("RGB") for picture in pictures]

    def greys(self, slice_index: int, frames: list[int], shape: Sequence[int]) -> np.ndarray:
        """Return one slice without contours, as (frames, *shape) uint8."""
        greys = (self._within(self._cine, slice_index, frames).astype(np.float32) - self._black) * self._gain
        return self._fitted(np.fmin(np.fmax(greys, 0), 255).astype(np.uint8), shape, Image.Resampling.BICUBIC)

    def labels(self, slice_index: int, frames: list[int], shape: Sequence[int]) -> np.ndarray:
        """Return the labels of the same field, as (frames, *shape) uint8."""
        return self._fitted(self._within(self._labels, slice_index, frames), shape, Image.Resampling.NEAREST)

    def _within(self, array: np.ndarray, slice_index: int, frames: list[int]) -> np.ndarray:
        return np.moveaxis(array[self._rows, self._columns, slice_index], 2, 0)[frames]

    def _fitted(self, planes: np.ndarray, shape: Sequence[int], resampling: Image.Resampling) -> np.ndarray:
        """Pad what the image holds of the field, and resize it."""
        before = np.maximum(-self._corner, 0)
        planes = np.pad(planes, [(0, 0), *zip(before, self._size - before - planes.shape[1:], strict=True)])
        return planes if list(shape) == self.shape else _resized(planes, tuple(shape[::-1]), resampling)

    def _outline(self, pictures: np.ndarray, masks: np.ndarray, colours: np.ndarray) -> None:
        """Blur (t, rows, columns) `masks` while they are small, and enlarge only the box that holds them."""
        if not (held := np.argwhere(masks.any(0))).size:
            return
        zoom = SIDE / self._size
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
        opacity = np.rint(_OPACITIES * (_HALF_WIDTH + 0.4 - np.abs(np.arange(256) - 127.5) / slope).clip(0, 1))
        faintest = np.uint8(np.flatnonzero(opacity)[0])
        on_line = np.flatnonzero(levels - faintest < np.uint8(np.count_nonzero(opacity)))  # lower ones wrap round
        frame, row, column = np.unravel_index(on_line, levels.shape)
        at = (frame * SIDE + row + low[0]) * SIDE + column + low[1]
        flat = pictures.reshape(-1)
        flat[at] = colours[flat[at], opacity.astype(int)[levels.reshape(-1)[on_line]] - 1]


def _resized(planes: np.ndarray, *how: Any) -> np.ndarray:
    return np.stack([np.asarray(Image.fromarray(plane).resize(*how)) for plane in planes])


def _upright(result: Result) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the cine, the labels and their spacing, as (row, column, slice, t) with the RV left and inferior down.

    Last come the lateral and the inferior direction, each as (row, column).
    """
    slice_axis, spacing = result.ed.slice_axis, result.ed.spacing
    across, down = (axis for axis in range(3) if axis != slice_axis)
    lateral, inferior = _directions(result)
    if turned := abs(lateral[down]) > abs(lateral[across]):
        across, down = down, across
    across_step = -1 if lateral[across] < 0 else 1
    down_step = -across_step if turned else across_step  # by default a rotation, never a mirror image
    if abs(inferior[down]) > 0.3:
        down_step = 1 if inferior[down] > 0 else -1
    cine, labels = (
        array.transpose(down, across, slice_axis, 3)[::down_step, ::across_step]
        for array in (result.cine, result.labels)
    )
    directions = np.array([lateral, inferior])[:, [down, across]] * [down_step, across_step]
    return cine, labels, spacing[[down, across]], directions


def _wall_places(centre: np.ndarray, lateral: np.ndarray, inferior: np.ndarray) -> dict[str, list[float]]:
    """Return the (x, y) at which each wall's direction from the LV's `centre` meets a circle within the picture."""
    places, offset = {}, centre - 0.5
    for name, direction in {"Ant": -inferior, "Sep": -lateral, "Inf": inferior, "Lat": lateral}.items():
        along = offset @ direction
        reach = np.sqrt(max(along**2 + _WALLS_RADIUS**2 - offset @ offset, 0)) - along
        places[name] = (centre + reach * direction)[::-1].round(3).tolist()
    return places


def _directions(result: Result) -> tuple[np.ndarray, np.ndarray]:
    """Return the directions from the RV to the LV and to the inferior wall, each (3,) along the array's axes."""
    axes = result.ed.affine[:3, :3] / result.ed.spacing
    if result.wall is not None:
        return -result.wall.septum @ axes, result.wall.inferior @ axes
    rv, lv = (np.argwhere(result.labels[..., ed_index(result.summary)] == label) for label in (RV, LV))
    return (lv.mean(0) - rv.mean(0)) * result.ed.spacing if len(rv) and len(lv) else np.zeros(3), -axes[2]


def _chosen_slices(labels: np.ndarray, interest: np.ndarray) -> dict[str, int]:
    """Return slice indices by caption, from (row, column, slice) labels. The base is the wider end.

    In each third, the slice of greatest `interest`, (slices,), is preferred to the usual one.
    """
    slices = np.flatnonzero((labels == LV).any(axis=(0, 1)))
    if len(slices) < len(_LEVELS):
        return {f"Slice {index}": int(index) for index in slices}
    areas, half = (labels[:, :, slices] > 0).sum(axis=(0, 1)), len(slices) // 2
    if areas[:half].sum() < areas[-half:].sum():
        slices = slices[::-1]
    chosen = {}
    for (name, level), third in zip(_LEVELS.items(), np.array_split(np.arange(len(slices)), 3), strict=True):
        usual = int(level * len(slices))
        index = int(slices[max((interest[slices[place]], -abs(place - usual), place) for place in third)[2]])
        chosen[f"{name}, slice {index}"] = index
    return chosen


def picture_of(indices: np.ndarray) -> Image.Image:
    """Return (rows, columns) uint8 indices into the palette as a picture."""
    picture = Image.fromarray(indices)
    picture.putpalette(_PALETTE.tobytes().ljust(3 * 256, b"\0"))
    return picture


def indices_of(drawing: Drawing) -> np.ndarray:
    """Return a drawing as the nearest (rows, columns) indices into the palette."""
    model = Image.new("P", (1, 1))
    model.putpalette(_PALETTE.tobytes())
    return np.asarray(drawing.picture().quantize(palette=model, dither=Image.Dither.NONE))


def write_label(picture: np.ndarray, text: str, is_marked: bool = False) -> None:
    """Write a text on its own ground into the top left corner of (rows, columns) indices into the palette."""
    label = _label(text, is_marked)
    picture[: label.shape[0], : label.shape[1]] = label


@cache
def _label(text: str, is_marked: bool) -> np.ndarray:
    inks = NIGHT._replace(paper=MARK_COLOUR, ink=NIGHT.paper) if is_marked else NIGHT
    drawing = Drawing((round(font(13).getlength(text)) + 12, _LABEL_HEIGHT), inks=inks)
    drawing.text((6, _LABEL_HEIGHT / 2), text, 13, "lm", inks.ink)
    return indices_of(drawing)


@cache
def _overlays(colour: Colour) -> np.ndarray:
    """Return for each index those of `colour` laid over it, from faint to opaque: (indices, opacities)."""
    nearest = np.abs(_PALETTE.mean(1)[:, None] - [under[0] for under in _UNDER]).argmin(1)
    first = len(_GREYS) + (_COLOURS.index(colour) * len(_UNDER) + nearest) * _OPACITIES
    return (first[:, None] + np.arange(_OPACITIES)).astype(np.uint8)
