"""The LV's wall: the bull's-eye, what it says of the segments that are picked, and the slider that weakens them."""

from collections.abc import Callable, Sequence
from html import escape
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from PhaseFlowCore import selections
from PhaseFlowCore.aha import SEGMENT_NAMES, TERRITORIES
from PhaseFlowCore.figures.headlines import RESEARCH_AID, spans
from PhaseFlowCore.results.report.markup import number
from PhaseFlowCore.results.report.segment_plot import SegmentPlot
from PhaseFlowSlicerLib.Display import Pointer
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel import Bullseye, Report
from PhaseFlowSlicerLib.Panel.Canvas import Canvas
from PhaseFlowSlicerLib.Panel.Widgets import Selector

_OUTSIDE, _WEAKENED = "*", "\N{DOWNWARDS ARROW}"


class WallWidgets:
    def __init__(self, ui: Any, onPicked: Callable[[Sequence[int]], None], onChosen: Callable[..., None]) -> None:
        """`onPicked` gets AHA segments. `onChosen` gets a changed field of Choices, or nothing, and redraws."""
        self._ui = ui
        self._picked: tuple[int, ...] = ()
        self._lost: dict[int, float] = {}
        """The share of each weakened segment's motion."""
        self._plotIndex = 0
        self.canvas = Canvas(ui.bullseyeHolder, lambda one, _isLeft: onPicked(() if (one,) == self._picked else (one,)))
        self._segments = Selector(ui.segmentSelector, "", onPicked)

        def onPlot(index: int) -> None:
            self._plotIndex = index
            onChosen()

        def onWeakened(percent: float) -> None:
            onChosen(weaken=_text(self._lost | dict.fromkeys(self._picked, round(percent) / 100)))

        self._plots = Selector(ui.plotSelector, "", onPlot)
        ui.weakenSlider.connect("valueChanged(double)", onWeakened)
        ui.restoreButton.connect("clicked()", lambda: onChosen(weaken=None))

    def show(self, result: Result, weaken: str | None, canRetune: bool, isUpdating: bool) -> None:
        ui, plots = self._ui, Bullseye.plotsOf(result)
        ui.wallBox.visible = bool(plots)
        if not plots:
            return
        canWeaken, index = "weaken" in result.liveChoices, min(self._plotIndex, len(plots) - 1)
        self._picked, self._lost = tuple(Pointer.segmentsOf(result)), _lostOf(weaken if canWeaken else None)
        self._plots.show([(f"{plot.title}, {plot.unit}", at) for at, plot in enumerate(plots)], index)
        entries = [(_("No segment"), ()), *((Bullseye.nameOf(at + 1), (at + 1,)) for at in range(len(SEGMENT_NAMES)))]
        territories = [(_("{artery} territory").format(artery=name), own) for name, own in TERRITORIES.items()]
        self._segments.show([*entries, *territories], self._picked)

        segments, plot, picked = result.segments[0], plots[index], self._picked
        outside = segments.outside_expected if segments and index == 0 else None  # the range is one of strain
        weakened = _lostOf(result.summary["options"].get("weaken"))
        signs = dict.fromkeys(weakened, _WEAKENED)
        lines = [_("{sign} Weakened: {segments}.").format(sign=_WEAKENED, segments=spans(weakened))] * bool(weakened)
        if outside is not None:
            signs = dict.fromkeys((np.flatnonzero(outside) + 1).tolist(), _OUTSIDE)
            marks = _("{sign} Outside the range of a normal beat of this heart's shape: {segments}.")
            lines = [f"{marks.format(sign=_OUTSIDE, segments=spans(signs) or _('none'))} {RESEARCH_AID}"]
        if len(picked) == 1:
            lines.insert(0, _valueSentence(plot, picked[0], None if outside is None else segments))
        elif not picked:
            lines.insert(
                0, _("Click a segment to see it and weaken it.") if canWeaken else _("Click a segment to see it.")
            )
        lines += [_("Updating…")] * isUpdating
        self.canvas.draw(lambda _width: Bullseye.draw(plot, signs, picked), Bullseye.SIZE)
        ui.segmentLabel.text = "<br>".join((Report.sourceHtml(plot.source), *map(escape, lines)))

        ui.weakenRow.visible = canWeaken
        ui.weakenSlider.value = round(100 * min((self._lost.get(segment, 0) for segment in picked), default=0))
        ui.weakenSlider.enabled, ui.restoreButton.enabled = canRetune and bool(picked), canRetune and bool(self._lost)


def _valueSentence(plot: SegmentPlot, segment: int, expected: Any) -> str:
    if not plot.is_known(segment):
        return str(_("This stack does not show it."))
    value = f"{plot.text(segment)} {plot.unit}"
    if expected is None or not np.isfinite(low := expected.expected_low_percent[segment - 1]):
        return f"{value}."
    high = number(expected.expected_high_percent[segment - 1])
    return str(_("{value}; expected {low} to {high}.").format(value=value, low=number(low), high=high))


def _lostOf(weaken: str | None) -> dict[int, float]:
    regions = sorted(selections.weakened(weaken) if weaken else (), key=lambda region: region.amount)
    return {segment: region.amount for region in regions for segment in region.segments if region.amount}


def _text(lost: dict[int, float]) -> str | None:
    """As --weaken takes it."""
    shares = sorted(set(lost.values()) - {0})
    return "; ".join(f"{spans(one for one in lost if lost[one] == share)}:{share:g}" for share in shares) or None
