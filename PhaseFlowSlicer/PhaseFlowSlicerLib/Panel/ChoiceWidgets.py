"""The widgets that show and change Choices."""

from collections.abc import Callable
from typing import Any

from slicer.i18n import tr as _

from PhaseFlowCore.options import DEVICES, EF_RANGE, FRAME_RANGE, HEART_RATE_RANGE
from PhaseFlowCore.vocabulary import GROUPS
from PhaseFlowSlicerLib import Application, Nodes, Origin
from PhaseFlowSlicerLib.Choices import Choices
from PhaseFlowSlicerLib.Panel.Report import groupName

_PATHOLOGIES = ("auto", *GROUPS)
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
        # One below its range, a spin box reads "Automatic".
        self._optionalNumbers = {
            "frames": ui.framesSpinBox,
            "heartRate": ui.heartRateSpinBox,
            "edFrame": ui.edFrameSpinBox,
        }
        for box, (low, high) in zip(
            self._optionalNumbers.values(), (FRAME_RANGE, HEART_RATE_RANGE, (0, 0)), strict=True
        ):
            box.setRange(low - 1, high)

        def bind(widget: Any, signal: str, name: str, convert: Callable[[Any], Any] = lambda value: value) -> None:
            widget.connect(signal, lambda value: onChosen(**{name: convert(value)}))

        def bindOptional(name: str, box: Any) -> None:
            bind(box, "valueChanged(int)", name, lambda value: None if value == box.minimum else value)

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

    def show(self, choices: Choices, frames: int, predictedEf: float | None) -> None:
        """`frames` is the input's number of phases."""
        ui, segmentations = self._ui, Nodes.nodesOfClass("vtkMRMLSegmentationNode")
        ui.maskSelector.sortFilterProxyModel().hiddenNodeIDs = [
            node.GetID()
            for node in segmentations
            if node is not choices.mask and Origin.isSynthetic(Nodes.holderOf(node))
        ]
        ui.maskSelector.setCurrentNode(choices.mask)
        ui.predictEfCheckBox.checked = choices.ef is None
        ui.efSlider.value = round(choices.ef or predictedEf or _RESTING_EF)
        ui.pathologyComboBox.currentIndex = _PATHOLOGIES.index(choices.pathology)
        ui.deviceComboBox.currentIndex = DEVICES.index(choices.device)
        ui.edFrameSpinBox.maximum = frames - 1
        for name, box in self._optionalNumbers.items():
            value = getattr(choices, name)
            box.value = box.minimum if value is None else round(value)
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
            ui.maskSelector,
        ):
            aboutThisHeart.enabled = choices.input is not None
        ui.edFrameSpinBox.enabled = frames > 1
        ui.seedSpinBox.enabled = choices.sample
