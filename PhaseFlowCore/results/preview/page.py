"""Lay out the pictures of the preview."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from PhaseFlowCore.figures.headlines import Figure, main_figures, remarks
from PhaseFlowCore.results.origins import ACQUIRED, origin_of
from PhaseFlowCore.results.preview.chart import Chart, Inks
from PhaseFlowCore.results.preview.film import SIDE, Film
from PhaseFlowCore.results.preview.palette import GREY_STEP, indices_of
from PhaseFlowCore.results.preview.style import (
    BACKGROUND,
    FAINT,
    GRID,
    LV_COLOUR,
    MARK_COLOUR,
    RV_COLOUR,
    TEXT,
    Colour,
    Sheet,
    font,
)
from PhaseFlowCore.results.result import Result

_GAP, _HEADER, _CHART_SIZE, _FOOTER = 10, 42, (450, 178), 24
CHART_TOP = _HEADER + SIDE + _GAP
# Both are even, as H.264 needs.
PAGE_SIZE = (3 * SIDE + 4 * _GAP, CHART_TOP + _CHART_SIZE[1] + _FOOTER)
_INKS = Inks(BACKGROUND, GRID, FAINT, LV_COLOUR, RV_COLOUR)
_LABEL_HEIGHT, _INSET = 20, 6


def pages(film: Film) -> Iterator[np.ndarray]:
    """(rows, columns) indices into the palette, for each of the film's frames."""
    chart = Chart(film.result, _CHART_SIZE)
    still = np.full(PAGE_SIZE[::-1], BACKGROUND[0] // GREY_STEP, np.uint8)
    still[:_HEADER], still[CHART_TOP:] = _header(film.result), _lower_part(film.result, chart)
    for place, frame in enumerate(film.frames):
        page, left = still.copy(), (PAGE_SIZE[0] + _GAP - len(film.reels) * (SIDE + _GAP)) // 2
        for caption, pictures, tags in film.reels:
            tile = page[_HEADER : _HEADER + SIDE, left : left + SIDE]
            tile[:] = pictures[place]
            name = _label(caption, TEXT, BACKGROUND)
            tag = _label(tags[place], *((TEXT, BACKGROUND) if tags[place] == ACQUIRED else (BACKGROUND, MARK_COLOUR)))
            tile[_INSET : _INSET + _LABEL_HEIGHT, _INSET : _INSET + name.shape[1]] = name
            tile[-_INSET - _LABEL_HEIGHT : -_INSET, _INSET : _INSET + tag.shape[1]] = tag
            left += SIDE + _GAP
        (x, top), (_, bottom) = np.rint(chart.cursor(frame)).astype(int)
        page[CHART_TOP + top : CHART_TOP + bottom, x] = TEXT[0] // GREY_STEP
        yield page


def _header(result: Result) -> np.ndarray:
    sheet, origin = Sheet((PAGE_SIZE[0], _HEADER)), origin_of(result)
    sheet.text((_GAP, _HEADER / 2), origin.mark, MARK_COLOUR if origin.is_made else TEXT, 19, "lm")
    sheet.text((PAGE_SIZE[0] - _GAP, _HEADER / 2), f"PhaseFlow: {origin.basis}", FAINT, 13, "rm")
    return indices_of(sheet.picture())


def _lower_part(result: Result, chart: Chart) -> np.ndarray:
    sheet = Sheet((PAGE_SIZE[0], PAGE_SIZE[1] - CHART_TOP))
    chart.draw(sheet, _INKS)
    figures = main_figures(result.summary)
    for row, figure in enumerate(figures):
        _draw_figure(sheet, figure, 4 + (row + 0.6) * _CHART_SIZE[1] // len(figures))
    for remark in remarks(result.summary)[:1]:
        sheet.text((_GAP, _CHART_SIZE[1] + _FOOTER / 2), remark, FAINT, 11, "lm")
    return indices_of(sheet.picture())


def _draw_figure(sheet: Sheet, figure: Figure, baseline: float) -> None:
    left, is_made = _CHART_SIZE[0] + _GAP, figure.source not in ("measured", None)
    sheet.text((left, baseline), figure.name, FAINT, 12, "ls")
    sheet.text((left + 158, baseline), figure.value, MARK_COLOUR if is_made else TEXT, 16, "rs")
    sheet.text((left + 168, baseline), figure.note, FAINT, 11, "ls")


@cache
def _label(text: str, colour: Colour, ground: Colour) -> np.ndarray:
    sheet = Sheet((round(font(13).getlength(text)) + 12, _LABEL_HEIGHT), ground)
    sheet.text((6, _LABEL_HEIGHT / 2), text, colour, 13, "lm")
    return indices_of(sheet.picture())
