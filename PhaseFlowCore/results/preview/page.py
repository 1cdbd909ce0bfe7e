"""Lay out one picture of the preview."""

from PIL import Image, ImageDraw

from PhaseFlowCore.figures.headlines import main_figures
from PhaseFlowCore.results.preview.chart import Chart
from PhaseFlowCore.results.preview.slices import SliceViews
from PhaseFlowCore.results.preview.style import BACKGROUND, FAINT, MARK_COLOUR, TEXT, Sheet, font
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.vocabulary import SYNTHETIC_MARK

_SIDE, _GAP, _HEADER, _CHART_SIZE = 264, 10, 42, (456, 178)
_CHART_TOP = _HEADER + _SIDE + _GAP
# Both are even, as H.264 needs.
PAGE_SIZE = (3 * _SIDE + 4 * _GAP, _CHART_TOP + _CHART_SIZE[1] + _GAP)


class Page:
    def __init__(self, result: Result) -> None:
        self._views, self._chart = SliceViews(result, _SIDE), Chart(result.curves, _CHART_SIZE)
        sheet = Sheet(PAGE_SIZE)
        sheet.text((_GAP, _HEADER / 2), SYNTHETIC_MARK, MARK_COLOUR, 19, "lm")
        subtitle = "PhaseFlow: motion predicted from one end-diastolic stack"
        sheet.text((PAGE_SIZE[0] - _GAP, _HEADER / 2), subtitle, FAINT, 13, "rm")
        left, figures = _CHART_SIZE[0] + 3 * _GAP, main_figures(result.summary)
        for row, figure in enumerate(figures):
            baseline = _CHART_TOP + 4 + (row + 0.6) * _CHART_SIZE[1] // len(figures)
            sheet.text((left, baseline), figure.name, FAINT, 12, "ls")
            sheet.text((left + 80, baseline), figure.value, TEXT, 16, "ls")
            sheet.text((left + 158, baseline), figure.note, FAINT, 11, "ls")
        self._still = sheet.picture()

    def picture(self, frame: int) -> Image.Image:
        page = self._still.copy()
        draw = ImageDraw.Draw(page)
        left = (PAGE_SIZE[0] + _GAP - len(self._views.slices) * (_SIDE + _GAP)) // 2
        for caption, slice_index in self._views.slices.items():
            page.paste(self._views.picture(slice_index, frame), (left, _HEADER))
            draw.text((left + 8, _HEADER + 6), caption, TEXT, font(14), stroke_width=2, stroke_fill=BACKGROUND)
            left += _SIDE + _GAP
        page.paste(self._chart.picture(frame), (_GAP, _CHART_TOP))
        return page
