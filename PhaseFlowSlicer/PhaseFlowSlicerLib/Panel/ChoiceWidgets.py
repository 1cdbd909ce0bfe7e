"""The widgets that show and change Choices."""

from collections.abc import Callable
from typing import Any

from slicer.i18n import tr as _

from PhaseFlowCore.options import DEVICES
from PhaseFlowSlicerLib import Application, Nodes
from PhaseFlowSlicerLib.Choices import Choices, declarationOf
from PhaseFlowSlicerLib.Input.Mask import movesWithABeat
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel.Widgets import Selector

_OPTIONAL_NUMBERS = ("rvEf", "frames", "heartRate", "edFrame", "esFrame", "covers", "height", "weight")
_WORDS = ("pathology", "papillary")
_RESTING_EF = 55
"""Where the slider starts if there is no prediction yet."""


class ChoiceWidgets:
    """The EF slider, the phase, and everything under Advanced."""

    def __init__(self, ui: Any, onChosen: Callable[..., None]) -> None:
        """`onChosen` is called with the changed field as a keyword."""
        self._ui = ui
        ui.maskSelector.setMRMLScene(Application.scene())
        self._words: dict[str, tuple[Any, ...]] = {
            name: tuple(dict.fromkeys(declarationOf(name).words.values())) for name in _WORDS
        }
        self._words |= {"device": DEVICES, "appearance": (None, "warp")}
        for name, words in self._words.items():
            getattr(ui, f"{name}ComboBox").addItems([_nameOf(word or "generated") for word in words])
        ui.efSlider.minimum, ui.efSlider.maximum = _rangeOf("ef")
        self._phases = Selector(ui.phaseSelector, "", lambda phase: onChosen(phase=None if phase == "auto" else phase))
        self._optionalNumbers = {name: getattr(ui, f"{name}SpinBox") for name in _OPTIONAL_NUMBERS}
        for name, box in self._optionalNumbers.items():
            low, high = _rangeOf(name)
            box.setRange(low - 1, high)  # one below its range, a spin box reads "Automatic"

        def bind(widget: Any, signal: str, name: str, convert: Callable[[Any], Any] = lambda value: value) -> None:
            widget.connect(signal, lambda value: onChosen(**{name: convert(value)}))

        def bindOptional(name: str, box: Any) -> None:
            bind(box, "valueChanged(int)", name, lambda value: None if value == box.minimum else _choice(name, value))

        # Not currentNodeChanged: a selector also emits that when its node goes, and after any scene has been loaded.
        bind(ui.maskSelector, "nodeActivated(vtkMRMLNode*)", "mask")
        bind(ui.efSlider, "valueChanged(double)", "ef", round)
        bind(ui.predictEfCheckBox, "toggled(bool)", "ef", lambda predict: None if predict else round(ui.efSlider.value))
        for name, words in self._words.items():
            bind(getattr(ui, f"{name}ComboBox"), "currentIndexChanged(int)", name, words.__getitem__)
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
        ef = None if isinstance(choices.ef, str) else choices.ef
        ui.efSlider.value = round(ef or (result and result.summary["ef_percent"]) or _RESTING_EF)
        phases = [(_("Automatic"), "auto"), (_("ED"), 0), (_("ES"), "es")]
        fractions: set[Any] = {step / 20 for step in range(1, 20)} | ({choices.phase} - {None, 0, "es"})
        self._phases.show([*phases, *((f"{part:.0%}", part) for part in sorted(fractions))], _phaseOf(choices))
        for name, words in self._words.items():
            word = getattr(choices, name)
            getattr(ui, f"{name}ComboBox").currentIndex = words.index(word) if word in words else 0
        ui.edFrameSpinBox.maximum = ui.esFrameSpinBox.maximum = frames - 1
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
        # Beside a cine or a measured EF, the slider would be taken for that heart's own.
        ui.efLabel.visible = ui.efRow.visible = not isPair and (result.job == "synthesize" if result else frames == 1)
        ui.efSlider.visible = result is not None or choices.ef is not None  # else it would pass for a prediction
        ui.edFrameSpinBox.enabled = ui.esFrameSpinBox.enabled = ui.coversSpinBox.enabled = frames > 1
        ui.seedSpinBox.enabled = choices.sample


def _nameOf(word: str) -> str:
    names = {
        "auto": _("Automatic"),
        "cpu": _("CPU"),
        "cuda": _("CUDA GPU"),
        "generated": _("Generated"),
        "warp": _("Pure warp"),
        "cavity": _("Count as cavity"),
        "wall": _("Count as wall"),
        "NOR": _("Normal"),
        "DCM": _("Dilated cardiomyopathy"),
        "HCM": _("Hypertrophic cardiomyopathy"),
        "MINF": _("Previous infarction"),
        "ARV": _("Abnormal right ventricle"),
    }
    return str(names.get(word, word))


def _rangeOf(name: str) -> tuple[int, int]:
    """Return an option's limits in its widget's unit."""
    low, high = (round(limit * (100 if name == "covers" else 1)) for limit in declarationOf(name).limits or ())
    return low, high


def _choice(name: str, value: int) -> float:
    return value / 100 if name == "covers" else value


def _phaseOf(choices: Choices) -> float | str:
    return "auto" if choices.phase is None else choices.phase
