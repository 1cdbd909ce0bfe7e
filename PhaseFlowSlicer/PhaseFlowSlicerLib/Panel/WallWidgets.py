"""The LV's wall: the bull's-eye, what it says of the segments that are picked, and the slider that weakens them."""

from collections.abc import Callable, Sequence
from html import escape
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from PhaseFlowCore.metrics.segments import Segments
from PhaseFlowCore.notices import spans
from PhaseFlowCore.options import weakened
from PhaseFlowCore.results.headlines import RESEARCH_AID
from PhaseFlowCore.results.style import SegmentPlot, number
from PhaseFlowCore.vocabulary import SEGMENT_NAMES, TERRITORIES
from PhaseFlowSlicerLib.Display import Pointer
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel import Bullseye, Report
from PhaseFlowSlicerLib.Panel.Canvas import Canvas
from PhaseFlowSlicerLib.Panel.Widgets import Selector

_OUTSIDE, _WEAKENED = "*", "\N{DOWNWARDS ARROW}"


class WallWidgets:
    """The bull's-eye and its controls."""

    def __init__(self, ui: Any, onPicked: Callable[[Sequence[int]], None], onChosen: Callable[..., None]) -> None:
        """`onPicked` gets AHA segments. `onChosen` gets a changed field of Choices, or nothing, and redraws."""
        self._ui = ui
        self._picked: tuple[int, ...] = ()
        self._lost: dict[int, float] = {}
        """The fraction of each weakened segment's motion."""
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
        """Redraw them. `weaken` is the choice of now, which the result may not have caught up with."""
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

        beat, plot, picked = result.outline, plots[index], self._picked
        weak = _lostOf(beat.summary["options"].get("weaken"))
        signs = dict.fromkeys(weak, _WEAKENED)
        lines = [_("{sign} Weakened: {segments}.").format(sign=_WEAKENED, segments=spans(weak))] * bool(weak)
        if index < 2 and (outside := beat.summary.get("marked_segments")) is not None:  # by strain and thickening
            signs = dict.fromkeys(outside, _OUTSIDE)
            marks = _("{sign} Contracts less than in normal hearts: {segments}.")
            lines = [f"{marks.format(sign=_OUTSIDE, segments=spans(signs) or _('none'))} {RESEARCH_AID}"]
        if len(picked) == 1:
            lines.insert(0, _valueSentence(plot, picked[0], beat.segments if index == 0 else None))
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


def _valueSentence(plot: SegmentPlot, segment: int, ofStrain: Segments | None) -> str:
    if not plot.is_known(segment):
        return str(_("This stack does not show it."))
    value = f"{plot.text(segment)} {plot.unit}"
    names = ("es_circumferential_strain_percent", "expected_low_percent", "expected_high_percent")
    numbers = [np.nan if (column := getattr(ofStrain, name, None)) is None else column[segment - 1] for name in names]
    if not np.isfinite(numbers).all():
        return f"{value}."
    atEs, low, high = map(number, numbers)
    return str(_("{value}; at ES {es}, normally {low} to {high}.").format(value=value, es=atEs, low=low, high=high))


def _lostOf(weaken: str | None) -> dict[int, float]:
    regions = sorted(weakened(weaken) if weaken else (), key=lambda region: region.amount)
    return {segment: region.amount for region in regions for segment in region.segments if region.amount}


def _text(lost: dict[int, float]) -> str | None:
    """As --weaken takes it."""
    fractions = sorted(set(lost.values()) - {0})
    return (
        "; ".join(f"{spans(one for one in lost if lost[one] == lostPart)}:{lostPart:g}" for lostPart in fractions)
        or None
    )
