"""The top of the panel: whose image it is, and which."""

from collections.abc import Callable
from typing import Any

from slicer.i18n import tr as _

from PhaseFlowSlicerLib.Input import Offers, Studies
from PhaseFlowSlicerLib.Input.Offers import Offer
from PhaseFlowSlicerLib.Panel.Widgets import Selector


class InputWidgets:
    def __init__(self, ui: Any, onPicked: Callable[[Offer], None]) -> None:
        self._ui, self._selector = ui, Selector(ui.inputSelector, _("Choose a stack or a cine"), onPicked)

    def show(self, chosen: Offer | None, patient: str, busy: bool) -> None:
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
        ui.patientLabel.visible = ui.patientTitle.visible = bool(patient)
        for widget in (ui.inputSelector, ui.loadFileButton, ui.loadPhantomButton):
            widget.enabled = not busy
        ui.synthesizeButton.enabled = not busy and chosen is not None


def withPatient(name: str, patient: str) -> str:
    return f"{name} - {patient}" if patient else name
