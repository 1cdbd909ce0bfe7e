"""The preview as a GIF and as an MP4: three slices above the volume curves, played at the heart's own rate."""

import io
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cache
from itertools import pairwise
from math import ceil
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from PhaseFlowCore.results.chart import Chart, Inks
from PhaseFlowCore.results.film import GREY_STEP, SIDE, TRANSPARENT, Film, indices_of, picture_of
from PhaseFlowCore.results.headlines import Headline, headlines, remarks
from PhaseFlowCore.results.origins import ACQUIRED, key_frames, origin_of
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.results.style import (
    DASH,
    LV_COLOUR,
    MARK_COLOUR,
    NIGHT,
    NIGHT_FAINT,
    NIGHT_GRID,
    NIGHT_INK,
    RV_COLOUR,
    Colour,
    Point,
)

_GAP, _HEADER, _CHART_SIZE, _FOOTER = 10, 42, (450, 178), 24
_CHART_TOP = _HEADER + SIDE + _GAP
# Both are even, as H.264 needs.
_PAGE_SIZE = (3 * SIDE + 4 * _GAP, _CHART_TOP + _CHART_SIZE[1] + _FOOTER)
_INKS = Inks(NIGHT, NIGHT_GRID, NIGHT_FAINT, LV_COLOUR, RV_COLOUR)
_LABEL_HEIGHT, _INSET = 20, 6
# Few players loop by themselves.
_MP4_SECONDS = 4
_LEAVE_IN_PLACE = 1


def write_gif(path: Path, film: Film) -> None:
    """Write one cycle that loops."""
    pictures = _gif_pictures(film)
    # A GIF counts in hundredths of a second; rounding the starts keeps the length of the cycle.
    durations_ms = 10 * np.diff(np.floor(np.linspace(0, 100 * film.cycle_s, len(film.frames) + 1) + 0.501)).astype(int)
    next(pictures).save(
        path,
        save_all=True,
        append_images=pictures,
        duration=durations_ms.tolist(),
        loop=0,
        optimize=False,
        disposal=_LEAVE_IN_PLACE,
        transparency=TRANSPARENT,
        comment=origin_of(film.result.job, film.result.record).mark,
    )


def _gif_pictures(film: Film) -> Iterator[Image.Image]:
    """Yield the pages. Below the slices, each holds only what has changed since the last."""
    before = None
    for page in pages(film):
        lower = page[_CHART_TOP:].copy()
        if before is not None:
            np.putmask(page[_CHART_TOP:], lower == before, TRANSPARENT)
        before = lower
        yield picture_of(page)


def write_mp4(path: Path, film: Film) -> None:
    """Write the cycle in H.264, repeated for a few seconds."""
    import av

    pictures = [picture_of(page).convert("RGB") for page in pages(film)]
    # In memory, since PyAV prints a traceback for a failed write, and raises an error that hides its cause.
    with av.open(content := io.BytesIO(), "w", format="mp4") as movie:
        movie.metadata["title"] = origin_of(film.result.job, film.result.record).mark
        rate = Fraction(len(pictures) / film.cycle_s).limit_denominator(1000)
        stream = movie.add_stream("libx264", rate=rate, options={"crf": "17", "preset": "veryfast"})
        stream.width, stream.height = _PAGE_SIZE
        stream.pix_fmt = "yuv420p"
        for picture in pictures * ceil(_MP4_SECONDS / film.cycle_s):
            movie.mux(stream.encode(av.VideoFrame.from_image(picture)))
        movie.mux(stream.encode())
    path.write_bytes(content.getvalue())


def write_thumbnail(path: Path, film: Film) -> None:
    """Write a middle slice at ED and at ES, side by side, as a JPEG."""
    pair = Image.new("RGB", (2 * SIDE, SIDE))
    for place, (name, picture) in enumerate(
        zip(key_frames(film.result), still_pictures(film, film.views.middle), strict=True)
    ):
        picture.paste(picture_of(_label(f"{name}, slice {film.views.middle}", NIGHT_INK, NIGHT)))
        pair.paste(picture, (place * SIDE, 0))
    pair.save(path, "JPEG", quality=75, subsampling=0)


def still_pictures(film: Film, slice_index: int) -> list[Image.Image]:
    """Return a slice at ED and at ES in RGB, each with its tag in its lower left corner."""
    _, pictures, tags = film.reel("", slice_index, list(key_frames(film.result).values()))
    for picture, tag in zip(pictures, map(_tag, tags), strict=True):
        picture[-_LABEL_HEIGHT:, : tag.shape[1]] = tag
    return [picture_of(picture).convert("RGB") for picture in pictures]


class _Sheet:
    """A chart's Canvas. It draws larger and then reduces, since Pillow's lines are jagged and its small type uneven."""

    _SCALE = 3

    def __init__(self, size: tuple[int, int], colour: Colour = NIGHT) -> None:
        self._large = Image.new("RGB", (size[0] * self._SCALE, size[1] * self._SCALE), colour)
        self._draw = ImageDraw.Draw(self._large)

    def line(self, points: Iterable[Point], colour: Colour, width: float, dashed: bool = False) -> None:
        for piece in _dashes(list(points)) if dashed else [points]:
            self._draw.line(self._scaled(piece), colour, round(width * self._SCALE))

    def polygon(self, points: Iterable[Point], colour: Colour) -> None:
        self._draw.polygon(self._scaled(points), colour)

    def dot(self, point: Point, radius: float, colour: Colour, inside: Colour) -> None:
        corners = [(point[0] + step, point[1] + step) for step in (-radius, radius)]
        self._draw.ellipse(self._scaled(corners), inside, colour, self._SCALE)

    def text(self, point: Point, text: str, colour: Colour, size: int, anchor: str) -> None:
        self._draw.text(self._scaled([point])[0], text, colour, _font(size * self._SCALE), anchor=anchor)

    def picture(self) -> Image.Image:
        return self._large.reduce(self._SCALE)

    def _scaled(self, points: Iterable[Point]) -> list[Point]:
        return [(x * self._SCALE, y * self._SCALE) for x, y in points]


def _dashes(points: list[Point]) -> list[list[Point]]:
    along = np.cumsum([0, *(np.hypot(x1 - x0, y1 - y0) for (x0, y0), (x1, y1) in pairwise(points))])
    ends = np.arange(0, along[-1], sum(DASH))[:, None] + [0, DASH[0]]
    return np.stack([np.interp(ends, along, values) for values in zip(*points, strict=True)], -1).tolist()


def pages(film: Film) -> Iterator[np.ndarray]:
    """Yield (rows, columns) indices into the palette for each of the film's frames."""
    chart = Chart(film.result, _CHART_SIZE)
    still = np.full(_PAGE_SIZE[::-1], NIGHT[0] // GREY_STEP, np.uint8)
    still[:_HEADER], still[_CHART_TOP:] = _header(film.result), _lower_part(film.result, chart)
    for place, frame in enumerate(film.frames):
        page, left = still.copy(), (_PAGE_SIZE[0] + _GAP - len(film.reels) * (SIDE + _GAP)) // 2
        for caption, pictures, tags in film.reels:
            tile = page[_HEADER : _HEADER + SIDE, left : left + SIDE]
            tile[:] = pictures[place]
            name = _label(caption, NIGHT_INK, NIGHT)
            tag = _tag(tags[place])
            tile[_INSET : _INSET + _LABEL_HEIGHT, _INSET : _INSET + name.shape[1]] = name
            tile[-_INSET - _LABEL_HEIGHT : -_INSET, _INSET : _INSET + tag.shape[1]] = tag
            left += SIDE + _GAP
        (x, top), (_, bottom) = np.rint(chart.cursor(frame)).astype(int)
        page[_CHART_TOP + top : _CHART_TOP + bottom, x] = NIGHT_INK[0] // GREY_STEP
        yield page


def _header(result: Result) -> np.ndarray:
    sheet, origin = _Sheet((_PAGE_SIZE[0], _HEADER)), origin_of(result.job, result.record)
    sheet.text((_GAP, _HEADER / 2), origin.mark, NIGHT_INK if origin.is_measured else MARK_COLOUR, 19, "lm")
    sheet.text(
        (_PAGE_SIZE[0] - _GAP, _HEADER / 2),
        f"PhaseFlow: {origin.basis}",
        NIGHT_FAINT,
        13 if len(origin.basis) < 60 else 11,
        "rm",
    )
    return indices_of(sheet.picture())


def _lower_part(result: Result, chart: Chart) -> np.ndarray:
    sheet = _Sheet((_PAGE_SIZE[0], _PAGE_SIZE[1] - _CHART_TOP))
    chart.draw(sheet, _INKS)
    lines, middle = headlines(result.summary), _CHART_SIZE[1] + _FOOTER / 2
    for row, headline in enumerate(lines):
        _draw_headline(sheet, headline, 4 + (row + 0.6) * _CHART_SIZE[1] // len(lines))
    for remark in remarks(result.summary)[:1]:
        sheet.text((_GAP, middle), remark, NIGHT_FAINT, 11, "lm")
    if result.summary["needs_review"]:
        sheet.text((_PAGE_SIZE[0] - _GAP, middle), "NEEDS REVIEW: see the report", MARK_COLOUR, 12, "rm")
    return indices_of(sheet.picture())


def _draw_headline(sheet: _Sheet, headline: Headline, baseline: float) -> None:
    left, is_predicted = _CHART_SIZE[0] + _GAP, headline.source not in ("measured", None)
    sheet.text((left, baseline), headline.name, NIGHT_FAINT, 12, "ls")
    sheet.text((left + 158, baseline), headline.value, MARK_COLOUR if is_predicted else NIGHT_INK, 16, "rs")
    sheet.text((left + 168, baseline), headline.note, NIGHT_FAINT, 11, "ls")


def _tag(text: str) -> np.ndarray:
    return _label(text, *((NIGHT_INK, NIGHT) if text == ACQUIRED else (NIGHT, MARK_COLOUR)))


@cache
def _label(text: str, colour: Colour, ground: Colour) -> np.ndarray:
    sheet = _Sheet((round(_font(13).getlength(text)) + 12, _LABEL_HEIGHT), ground)
    sheet.text((6, _LABEL_HEIGHT / 2), text, colour, 13, "lm")
    return indices_of(sheet.picture())


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
