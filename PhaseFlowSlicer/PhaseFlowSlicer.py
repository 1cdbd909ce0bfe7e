"""The classes that Slicer looks for. Their work is done in PhaseFlowSlicerLib."""

from typing import Any

import qt
from PhaseFlowSlicerLib import Application, Locations
from PhaseFlowSlicerLib.Logic import Logic
from PhaseFlowSlicerLib.Output.Segments import loadTerminology
from PhaseFlowSlicerLib.Panel.Panel import Panel
from PhaseFlowSlicerLib.SelfTest import playScenario
from PhaseFlowSlicerLib.Watching.Watcher import Watcher
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
    ScriptedLoadableModuleWidget,
)


class PhaseFlowSlicer(ScriptedLoadableModule):
    """The module's entry in Slicer's list."""

    def __init__(self, parent: Any) -> None:
        super().__init__(parent)
        parent.title = _("PhaseFlow")
        parent.categories = [translate("qSlicerAbstractCoreModule", "Cardiac")]
        parent.dependencies = ["Sequences", "Segmentations", "Transforms", "Plots", "Tables", "Terminologies"]
        parent.contributors = ["The PhaseFlow contributors"]
        parent.icon = qt.QIcon(str(Locations.RESOURCES / "Icons" / "PhaseFlowSlicer.png"))
        parent.helpText = _(
            "Makes a full heartbeat from whatever short-axis cardiac MRI you have: synthesizes it from one or two "
            "stacks, completes a damaged cine, or measures a whole one. Every image and value says whether it was "
            "acquired or predicted. For research only."
        )
        parent.acknowledgementText = _(
            "The model was trained on ACDC (Bernard et al., IEEE TMI 2018), M&amp;Ms (Campello et al., IEEE TMI 2021) "
            "and curves of the 2015 Data Science Bowl. Its weights are CC BY-NC-SA 4.0, for non-commercial use."
        )
        self.watcher: Watcher | None = None
        Application.onStartupCompleted(self._onStartupCompleted)

    def _onStartupCompleted(self) -> None:
        # Not left to the panel: a reopened scene needs both, even if nobody opens the module.
        loadTerminology()
        self.watcher = self.watcher or Watcher(PhaseFlowSlicerLogic())


class PhaseFlowSlicerLogic(ScriptedLoadableModuleLogic, Logic):
    """Everything that the panel does, for scripts."""


class PhaseFlowSlicerWidget(ScriptedLoadableModuleWidget):
    """The module's panel."""

    def setup(self) -> None:
        """Build the panel."""
        super().setup()
        self.logic = PhaseFlowSlicerLogic()
        self.panel = Panel(self.logic)
        self.layout.addWidget(self.panel.widget)

    def enter(self) -> None:
        """Redraw the panel as the user opens it."""
        self.panel.enter()

    def cleanup(self) -> None:
        """Stop the panel and its worker."""
        self.panel.cleanup()


class PhaseFlowSlicerTest(ScriptedLoadableModuleTest):
    """The self-test."""

    def setUp(self) -> None:
        """Close the scene."""
        Application.scene().Clear()

    def runTest(self) -> None:
        """Run every test."""
        self.setUp()
        self.test_phantomBeats()

    def test_phantomBeats(self) -> None:
        """Work the panel's buttons on the phantom."""
        playScenario(self, Application.openModule("PhaseFlowSlicer").panel)
        self.delayDisplay("PhaseFlow's self-test passed")
