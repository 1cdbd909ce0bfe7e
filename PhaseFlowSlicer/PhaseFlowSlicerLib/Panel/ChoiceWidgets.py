"""The widgets that show and change Choices."""

from collections.abc import Callable
from typing import Any

from slicer.i18n import tr as _

from PhaseFlowCore.options import DEVICES, EF_RANGE, FRAME_RANGE, HEART_RATE_RANGE, HEIGHT_RANGE_CM, WEIGHT_RANGE_KG
from PhaseFlowCore.vocabulary import GROUPS
from PhaseFlowSlicerLib import Application, Nodes
from PhaseFlowSlicerLib.Choices import Choices
from PhaseFlowSlicerLib.Input.Mask import movesWithABeat
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel.Report import groupName
from PhaseFlowSlicerLib.Panel.Widgets import Selector

_PATHOLOGIES = ("auto", *GROUPS)
_OPTIONAL_NUMBERS = {
    "rvEf": EF_RANGE,
    "frames": FRAME_RANGE,
    "heartRate": HEART_RATE_RANGE,
    "edFrame": (0, 0),
    "covers": (30, 100),
    "height": HEIGHT_RANGE_CM,
    "weight": WEIGHT_RANGE_KG,
}
_RESTING_EF = 55
"""Where the slider waits until there is a prediction."""


class ChoiceWidgets:
    def __init__(self, ui: Any, onChosen: Callable[..., None]) -> None:
        """`onChosen` is called with the changed field as a keyword."""
        self._ui = ui
        ui.maskSelector.setMRMLScene(Application.scene())
        ui.pathologyComboBox.addItems([_("Automatic"), *map(groupName, GROUPS)])
        deviceNames = {"auto": _("Automatic"), "cpu": _("CPU"), "cuda": _("CUDA GPU")}
        ui.deviceComboBox.addItems([deviceNames[device] for device in DEVICES])
        ui.efSlider.minimum, ui.efSlider.maximum = EF_RANGE
        self._phases = Selector(ui.phaseSelector, "", lambda phase: onChosen(phase=None if phase == "auto" else phase))
        # One below its range, a spin box reads "Automatic".
        self._optionalNumbers = {}
        for name, (low, high) in _OPTIONAL_NUMBERS.items():
            self._optionalNumbers[name] = getattr(ui, f"{name}SpinBox")
            self._optionalNumbers[name].setRange(low - 1, high)

        def bind(widget: Any, signal: str, name: str, convert: Callable[[Any], Any] = lambda value: value) -> None:
            widget.connect(signal, lambda value: onChosen(**{name: convert(value)}))

        def bindOptional(name: str, box: Any) -> None:
            bind(box, "valueChanged(int)", name, lambda value: None if value == box.minimum else _choice(name, value))

        # Not currentNodeChanged: a selector also emits that when its node goes, and after any scene has been loaded.
        bind(ui.maskSelector, "nodeActivated(vtkMRMLNode*)", "mask")
        bind(ui.efSlider, "valueChanged(double)", "ef", round)
        bind(ui.predictEfCheckBox, "toggled(bool)", "ef", lambda predict: None if predict else round(ui.efSlider.value))
        bind(ui.pathologyComboBox, "currentIndexChanged(int)", "pathology", _PATHOLOGIES.__getitem__)
        bind(ui.deviceComboBox, "currentIndexChanged(int)", "device", DEVICES.__getitem__)
        bind(ui.sampleCheckBox, "toggled(bool)", "sample")
        bind(ui.seedSpinBox, "valueChanged(int)", "seed")
        bind(ui.modelPathLineEdit, "currentPathChanged(QString)", "model")
        bind(ui.keepEarlierCheckBox, "toggled(bool)", "keepEarlier")
        for name, box in self._optionalNumbers.items():
            bindOptional(name, box)

    def show(self, choices: Choices, frames: int, result: Result | None) -> None:
        """`frames` is the input's number of phases."""
        ui, segmentations = self._ui, Nodes.nodesOfClass("vtkMRMLSegmentationNode")
        ui.maskSelector.sortFilterProxyModel().hiddenNodeIDs = [
            node.GetID() for node in segmentations if node is not choices.mask and movesWithABeat(node)
        ]
        ui.maskSelector.setCurrentNode(choices.mask)
        ui.predictEfCheckBox.checked = choices.ef is None
        ui.efSlider.value = round(choices.ef or (result and result.summary["ef_percent"]) or _RESTING_EF)
        phases = [(_("Automatic"), "auto"), (_("ED"), 0), (_("ES"), "es")]
        shares: set[Any] = {step / 20 for step in range(1, 20)} | ({choices.phase} - {None, 0, "es"})
        self._phases.show([*phases, *((f"{share:.0%}", share) for share in sorted(shares))], _phaseOf(choices))
        ui.pathologyComboBox.currentIndex = _PATHOLOGIES.index(choices.pathology)
        ui.deviceComboBox.currentIndex = DEVICES.index(choices.device)
        ui.edFrameSpinBox.maximum = frames - 1
        for name, box in self._optionalNumbers.items():
            value = getattr(choices, name)
            box.value = box.minimum if value is None else round(value * (100 if name == "covers" else 1))
        ui.sampleCheckBox.checked = choices.sample
        ui.seedSpinBox.value = choices.seed
        if ui.modelPathLineEdit.currentPath != choices.model:  # setting it moves the cursor of someone typing
            ui.modelPathLineEdit.currentPath = choices.model
        ui.keepEarlierCheckBox.checked = choices.keepEarlier

        for aboutThisHeart in (
            ui.efSlider,
            ui.predictEfCheckBox,
            ui.pathologyComboBox,
            ui.heartRateSpinBox,
            ui.heightSpinBox,
            ui.weightSpinBox,
            ui.maskSelector,
        ):
            aboutThisHeart.enabled = choices.input is not None
        isPair = frames == 1 and choices.es is not None
        ui.phaseSelector.enabled = ui.rvEfSpinBox.enabled = not isPair
        # Beside a measured EF, the slider would be taken for it.
        ui.efLabel.visible = ui.efRow.visible = not isPair and (result is None or result.job == "synthesize")
        ui.edFrameSpinBox.enabled = ui.coversSpinBox.enabled = frames > 1
        ui.seedSpinBox.enabled = choices.sample


def _choice(name: str, value: int) -> float:
    return value / 100 if name == "covers" else value


def _phaseOf(choices: Choices) -> float | str:
    return "auto" if choices.phase is None else choices.phase
