"""What one click does to the image in the red view, and the lines that say what the user has changed."""

from collections.abc import Callable
from functools import partial
from html import escape
from statistics import mode
from typing import Any

import numpy as np
from slicer.i18n import tr as _

from PhaseFlowCore.notices import counted, numbered
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV
from PhaseFlowSlicerLib import Edits
from PhaseFlowSlicerLib.Choices import Choices
from PhaseFlowSlicerLib.Display import Views
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel.ImageMap import Cell
from PhaseFlowSlicerLib.Panel.Widgets import Links
from PhaseFlowSlicerLib.Selection import Selection


def cellInRedView(result: Result) -> Cell | None:
    """Return the result's image that the red view shows, while the beat stands still."""
    number = None if result.browser.GetPlaybackActive() or not result.isWhole() else Views.sliceInRedView(result)
    return None if number is None else Cell(number, result.browser.GetSelectedItemNumber())


class ImageActions:
    """The row that includes or excludes an image or a ventricle, and makes a frame ED or ES."""

    def __init__(self, ui: Any, onVentricle: Callable[[Cell, int, bool], None], onChosen: Callable[..., None]) -> None:
        """`onVentricle` gets an image, LV or RV, and whether that is to be included."""
        self._ui, self._onChosen, self._links = ui, onChosen, Links(ui.editsLabel)
        self._changes: dict[str, dict[str, Any]] = {}
        """By the name of a widget: the choice that a click on it makes."""
        self.cell: Cell | None = None
        """The image that the row acts on."""
        ui.lvCheckBox.connect("clicked(bool)", lambda included: self.cell and onVentricle(self.cell, LV, included))
        ui.rvCheckBox.connect("clicked(bool)", lambda included: self.cell and onVentricle(self.cell, RV, included))
        for name in ("imageCheckBox", "makeEdButton", "makeEsButton"):
            getattr(ui, name).connect("clicked()", partial(self._choose, name))

    def showImage(self, result: Result, choices: Choices, canRetune: bool) -> None:
        """Redraw the row for the image that the red view shows."""
        ui, isCine = self._ui, "discard" in result.liveChoices
        self.cell, self._changes = cellInRedView(result), {}
        ui.imageCheckBox.visible = ui.makeEdButton.visible = ui.makeEsButton.visible = isCine
        ui.imageControls.visible, ui.imageControls.enabled = self.cell is not None, canRetune
        if self.cell is None or self.cell.frame is None:
            ui.imageLabel.text = _("Stop the beat to include or exclude the red view's slice.")
            return
        number, frame = self.cell.slice, self.cell.frame
        ui.imageLabel.text = _("Slice {slice}, frame {frame}:").format(slice=number, frame=frame)
        labels, record = Edits.labelsNow(result, frame)[number], result.outline.record
        ui.lvCheckBox.checked, ui.rvCheckBox.checked = bool((labels >= MYOCARDIUM).any()), bool((labels == RV).any())
        if not isCine:
            return
        excluded = Selection(choices.discard, record)
        isNamed, hasImage = bool(excluded.table()[number, frame]), bool(record.has_image[number, frame])
        ui.imageCheckBox.checked, ui.imageCheckBox.enabled = hasImage and not isNamed, hasImage or isNamed
        # A sorted cine's key frames count as in the result. A slice that was rolled has other frames than the rest.
        given = frame if (record["origin"] == "resorted").any() else mode(record.input_frames[:, frame].tolist())
        ui.makeEdButton.enabled = ui.makeEsButton.enabled = given >= 0 and frame not in (
            result.edFrame,
            result.outline.summary["es_frame"],
        )
        self._changes = {
            "imageCheckBox": {"discard": excluded.toggled(number, frame)},
            "makeEdButton": {"edFrame": given},
            "makeEsButton": {"esFrame": given},
        }

    def showChanges(self, result: Result, choices: Choices, onUpdate: Callable[[], None] | None, busy: bool) -> None:
        """Say what the user has edited or set. `onUpdate` is given if the result has yet to follow."""
        record, lines = result.outline.record, []
        self._links.clear()
        if edits := Edits.wantedIn(result):
            images = {(edit["slice"], edit["input"], edit["frame"]) for edit in edits}
            text = _("You edited the contours of {images}, in {slices}.").format(
                images=counted(len(images), "image"), slices=numbered("slice", {image[0] for image in images})
            )
            if not result.recipe.masked and (count := np.count_nonzero(record["labels"] == "propagated")):
                text += " " + _("Nearby frames that follow them: {count}.").format(count=count)
            lines.append(f"<b>{escape(text)}</b>")
        if any(
            edit["beat"] and edit["beat"][0] == result.job and edit not in edits
            for step in Edits.historyOf(result)
            for edit in step
        ):
            lines.append(
                escape(_("Your edits of synthetic images belong to a beat with other settings, and are not used."))
            )
        for name, phase in (("edFrame", _("ED")), ("esFrame", _("ES"))):
            if name in result.liveChoices and (frame := getattr(choices, name)) is not None:
                undo = self._links.to(name, _("Automatic"), partial(self._onChosen, **{name: None}))
                lines.append(
                    f"{escape(_('You set {phase} to frame {frame}.').format(phase=phase, frame=frame))} {undo}"
                )
        if onUpdate and not busy:
            update = self._links.to("update", _("Update"), onUpdate)
            lines.append(f"⚠ {escape(_('This result has not followed your latest changes.'))} {update}")
        self._links.show(lines)

    def _choose(self, name: str) -> None:
        self._onChosen(**self._changes.get(name, {}))
