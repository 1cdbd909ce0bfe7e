"""What the buttons do, as tasks whose value is the status to show afterwards."""

from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path

from slicer.i18n import tr as _

from PhaseFlowCore.options import Job
from PhaseFlowSlicerLib import Application, Nodes
from PhaseFlowSlicerLib.Display import Views
from PhaseFlowSlicerLib.Failure import Failure
from PhaseFlowSlicerLib.Input import Catalog, Offers
from PhaseFlowSlicerLib.Logic import Logic
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Setup import Installer, Requirements
from PhaseFlowSlicerLib.Tasks import Progress, Task
from PhaseFlowSlicerLib.Worker.Protocol import Withdrawn


def run(logic: Logic, job: Job, isHeld: Callable[[], bool]) -> Task[str]:
    """Run a job, after installing what it needs. `isHeld` tells whether the user is holding a slider."""
    yield from _ensureInstalled(logic, Requirements.FOR_SYNTHESIS)
    return (yield from _catchUp(logic, (yield from logic.run(job)), isHeld))


def retune(logic: Logic, isHeld: Callable[[], bool]) -> Task[str]:
    """Make the shown result again with its edits and its live choices."""
    result = logic.result()
    yield from _ensureInstalled(logic, Requirements.FOR_SYNTHESIS)
    if result is None or result != logic.result():
        return ""
    return (yield from _catchUp(logic, result, isHeld))


def _catchUp(logic: Logic, result: Result, isHeld: Callable[[], bool]) -> Task[str]:
    """Run again for as long as anything has changed meanwhile, so that the last is shown.

    Generating takes seconds, so each change is first shown as a warp. The pictures are generated once all is at rest.
    """
    while result == logic.result() and (changes := logic.changes()):
        wouldGenerate = "appearance" in changes or result.outline.summary["appearance"] == "generated"
        if not wouldGenerate or logic.choices().appearance == "warp":
            yield from logic.retune(result)
        elif changes != {"appearance"}:
            yield from logic.retune(result, appearance="warp")
        elif isHeld():
            yield Progress(_("Showing the warp until you let go"), 1)
        else:
            with suppress(Withdrawn), closing(logic.retune(result)) as task:
                for progress in task:
                    if logic.changes() - {"appearance"}:
                        logic.withdraw()
                    yield progress
    if result != logic.result():
        return str(_("The earlier image's result is ready; it is in the list under Result."))
    return ""


def canListStacks() -> bool:
    """Unasked, so only once for a study, and only if nothing need be installed."""
    return not all(map(Catalog.wasAsked, Offers.unlistedFiles())) and not Requirements.planFor(Requirements.FOR_DICOM)


def listStacks(logic: Logic) -> Task[str]:
    """Find the stacks of the loaded DICOM studies, and show the one that is chosen."""
    yield from logic.listStacks()
    choices = logic.choices()
    if choices.input and choices.bestOfStudy and Offers.hasNoStack(choices.input):
        return str(_("No short-axis MRI stack was found in this study. If its headers are wrong, choose one above."))
    if choices.input and choices.bestOfStudy:  # the views show whichever series came last, perhaps edge on
        logic.settle()
        if logic.offer() and Nodes.volumeInRedView():
            Views.showVolume(Nodes.shownFor(logic.choices().input))
    return ""


def loadFile(logic: Logic, path: str, asEs: bool) -> Task[str]:
    """Load a file as the image or as its ES stack."""
    yield from _ensureInstalled(logic, Requirements.FOR_FILES)
    yield from (logic.loadEs if asEs else logic.loadFile)(path)
    return ""


def loadPhantom(logic: Logic, asCine: bool) -> Task[str]:
    """Load the sample stack or the sample cine."""
    yield Progress(_("Drawing the phantom"))
    logic.loadPhantom(asCine)
    return ""


def export(logic: Logic, result: Result, parent: Path, formats: list[str], label: str | None) -> Task[str]:
    """Write a result into a new folder inside `parent`."""
    extras = {each for name in formats for each in Requirements.FOR_EXPORT.get(name, ())}
    yield from _ensureInstalled(logic, (*Requirements.FOR_FILES, *sorted(extras)))
    folder = yield from logic.export(result, parent, formats, label)
    return str(_("Exported to {folder}").format(folder=folder))


def openReport(logic: Logic, result: Result, label: str | None) -> Task[str]:
    """Write a result's report, and open it in the web browser."""
    yield from _ensureInstalled(logic, Requirements.FOR_FILES)
    if not Application.openInBrowser((yield from logic.writeReport(result, label))):
        raise Failure(_("No web browser could be started; click Export, and open the folder's report.html."))
    return str(_("The report was sent to your web browser. Export keeps it."))


def _ensureInstalled(logic: Logic, requirements: Iterable[str]) -> Task[None]:
    if plan := Requirements.planFor(requirements):
        if not Application.confirm(Installer.question(plan)):
            raise Failure(_("Nothing was installed. PhaseFlow needs those packages, and will ask again next time."))
        yield from logic.install(plan)
