"""The top of the panel: whose image it is, which, and the jobs that fit it."""

from collections.abc import Callable
from typing import Any

from slicer.i18n import tr as _

from PhaseFlowSlicerLib.Choices import Choices
from PhaseFlowSlicerLib.Input import Offers, Studies
from PhaseFlowSlicerLib.Input.Offers import Offer
from PhaseFlowSlicerLib.Panel.Widgets import Selector

_NONE, _FILE = "none", "file"


class InputWidgets:
    """The selectors of the image and the ES stack, and the jobs' buttons."""

    def __init__(
        self, ui: Any, onPicked: Callable[[Offer], None], onChosen: Callable[..., None], onLoadEs: Callable[[], None]
    ) -> None:
        def onEs(offer: Any) -> None:
            if offer is _FILE:
                onLoadEs()
            elif offer is _NONE:
                onChosen(es=None, esInstance="")
            else:
                onChosen(es=offer.nodes[0], esInstance=offer.instance)

        self._ui, self._selector = ui, Selector(ui.inputSelector, _("Choose a stack or a cine"), onPicked)
        self._esSelector = Selector(ui.esSelector, "", onEs)

    def show(self, chosen: Offer | None, choices: Choices, patient: str, busy: bool) -> None:
        """Redraw them for the chosen stack."""
        ui, offers = self._ui, Offers.inScene()
        if chosen and chosen not in offers:  # one that the engine would not have chosen
            offers.append(chosen)
        patients = [Studies.patientOf(offer.nodes[0]) for offer in offers]
        names = [
            withPatient(offer.name, whose) if len(set(patients)) > 1 else offer.name
            for offer, whose in zip(offers, patients, strict=True)
        ]
        self._selector.show(list(zip(names, offers, strict=True)), chosen)
        ui.patientLabel.text = patient
        ui.patientLabel.visible = bool(patient)

        isCine, isStack = bool(chosen and chosen.phases > 1), bool(chosen and chosen.phases == 1)
        es = Offers.holding(choices.es, choices.esInstance) if isStack and choices.es else None
        others = Offers.besides(chosen) if chosen and isStack else []
        others += [es] if es and es not in others else []
        entries = [(_("None"), _NONE), *((offer.name, offer) for offer in others), (_("Load a file…"), _FILE)]
        self._esSelector.show(entries, es or _NONE)
        ui.esTitle.visible = ui.esRow.visible = isStack
        ui.measureButton.visible, ui.completeButton.visible = isCine or es is not None, isCine
        for widget in (
            ui.inputSelector,
            ui.esSelector,
            ui.loadFileButton,
            ui.loadDicomButton,
            ui.loadPhantomButton,
            ui.loadCineButton,
        ):
            widget.enabled = not busy
        for button in (ui.synthesizeButton, ui.measureButton, ui.completeButton):
            button.enabled = not busy and chosen is not None


def withPatient(name: str, patient: str) -> str:
    """Return a name with its patient's after it, if that is known."""
    return f"{name} - {patient}" if patient else name
