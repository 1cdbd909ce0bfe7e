"""What the buttons do, as tasks whose value is the status to show afterwards."""

from collections.abc import Iterable
from pathlib import Path

from slicer.i18n import tr as _

from PhaseFlowSlicerLib import Application
from PhaseFlowSlicerLib.Failure import Failure
from PhaseFlowSlicerLib.Logic import Logic
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel.Report import deviceSentence
from PhaseFlowSlicerLib.Setup import Installer, Requirements
from PhaseFlowSlicerLib.Tasks import Progress, Task


def synthesize(logic: Logic, retune: bool = False) -> Task[str]:
    """Runs again for as long as the EF slider moves meanwhile, so that its last position is the one shown."""
    yield from _ensureInstalled(logic, Requirements.FOR_SYNTHESIS)
    while True:
        ef = logic.choices().ef
        result = yield from logic.synthesize(retune=retune)
        if logic.choices().ef == ef or not logic.canRetune():
            return deviceSentence(result.summary)
        retune = True


def loadFile(logic: Logic, path: str) -> Task[str]:
    yield from _ensureInstalled(logic, Requirements.FOR_FILES)
    yield from logic.loadFile(path)
    return ""


def loadPhantom(logic: Logic) -> Task[str]:
    yield Progress(_("Drawing the phantom"))
    logic.loadPhantom()
    return ""


def export(logic: Logic, result: Result, parent: Path, formats: list[str]) -> Task[str]:
    yield from _ensureInstalled(logic, Requirements.FOR_FILES + (Requirements.FOR_MP4 if "mp4" in formats else ()))
    folder = yield from logic.export(result, parent, formats)
    return str(_("Exported to {folder}").format(folder=folder))


def _ensureInstalled(logic: Logic, requirements: Iterable[str]) -> Task[None]:
    if plan := Requirements.planFor(requirements):
        if not Application.confirm(Installer.question(plan)):
            raise Failure(_("Nothing was installed. PhaseFlow needs those packages, and will ask again next time."))
        yield from logic.install(plan)
