"""Each segment's strain against the range of a normal beat."""

import numpy as np

from PhaseFlowCore.figures.headlines import RESEARCH_AID, spans
from PhaseFlowCore.figures.segments import Segments
from PhaseFlowCore.results.preview.style import blend
from PhaseFlowCore.results.report.markup import FAINT, GRID, INK, PAPER, Drawing, Markup, number, section, tag

_SIZE, _LEFT, _TOP, _BOTTOM = (440, 150), 38, 8, 32
_LEVELS = {"basal": (0, 6), "mid": (6, 12), "apical": (12, 16)}
_TICK_PERCENT = 10


def ranges_section(segments: Segments, is_measured: bool) -> Markup | None:
    strain, low, high = (
        segments.circumferential_strain_percent,
        segments.expected_low_percent,
        segments.expected_high_percent,
    )
    if low is None or high is None or (outside := segments.outside_expected) is None:
        return None
    drawing, step, floor = Drawing(_SIZE), (_SIZE[0] - _LEFT) / len(strain), _SIZE[1] - _BOTTOM
    values = np.nan_to_num([strain, low, high]) / _TICK_PERCENT
    ticks = _TICK_PERCENT * np.arange(min(np.floor(values.min()), -3), max(np.ceil(values.max()), 0) + 1)

    def height(value: float) -> float:
        return float(np.interp(value, ticks[[0, -1]], [floor, _TOP]))

    for tick in ticks:
        drawing.line([(_LEFT, height(tick)), (_SIZE[0], height(tick))], GRID, 1)
        drawing.text((_LEFT - 5, height(tick)), f"{number(tick)}%", FAINT, 10, "rm")
    for index, is_outside in enumerate(outside):
        x, label = _LEFT + (index + 0.5) * step, f"{index + 1}{'*' * int(is_outside)}"
        drawing.text((x, floor + 13), label, INK if is_outside else FAINT, 10, "ms", ".marked" * int(is_outside))
        if np.isfinite([strain[index], low[index], high[index]]).all():
            drawing.line([(x, height(low[index])), (x, height(high[index]))], blend(PAPER, FAINT, 0.28), 13)
            drawing.dot((x, height(strain[index])), 3, INK, INK if is_measured else PAPER)
            if is_outside:
                drawing.parts.append(tag("circle.mark", cx=x, cy=height(strain[index]), r=6.5))
    for level, (first, last) in _LEVELS.items():
        left, right = _LEFT + first * step + 4, _LEFT + last * step - 4
        drawing.line([(left, floor + 18), (right, floor + 18)], GRID, 1)
        drawing.text(((left + right) / 2, floor + 29), level, FAINT, 10, "ms")
    note = tag(
        "p.note",
        "Bars: the circumferential strain of a normal beat of this heart's shape. Points: this heart's. ",
        f"* Outside the range: {spans((np.flatnonzero(outside) + 1).tolist()) or 'no segment'}. ",
        tag("b", RESEARCH_AID),
    )
    return section("ranges", "Against the expected beat", drawing.markup("Strain and its expected range"), note)
