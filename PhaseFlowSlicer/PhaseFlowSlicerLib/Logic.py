"""What the module does, with no widgets. The slow parts are tasks: step them from a timer, or call Tasks.wait."""

from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from PhaseFlowCore.imaging.stack import Cine
from PhaseFlowSlicerLib import Application, Nodes, SceneFormat
from PhaseFlowSlicerLib.Choices import Choices, loadChoices, saveChoices
from PhaseFlowSlicerLib.Input.Loading import addImage
from PhaseFlowSlicerLib.Input.Mask import readMask
from PhaseFlowSlicerLib.Input.Source import readSource
from PhaseFlowSlicerLib.Output import Views
from PhaseFlowSlicerLib.Output.Building import addResult, fillResult
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Output.Segments import makeSegmentation
from PhaseFlowSlicerLib.Setup import Installer
from PhaseFlowSlicerLib.Setup.Requirements import Plan
from PhaseFlowSlicerLib.Tasks import Task
from PhaseFlowSlicerLib.Worker.Client import Worker


class Logic:
    """Mixed into a ScriptedLoadableModuleLogic."""

    getParameterNode: Any
    _worker: Worker | None = None

    def choices(self) -> Choices:
        return loadChoices(self.getParameterNode())

    def choose(self, **changes: Any) -> None:
        """Change fields of Choices. Another input clears what described the last one's heart."""
        choices = self.choices()
        if changes.get("input", choices.input) is not choices.input:
            choices = replace(choices, mask=None, edFrame=None, ef=None, pathology="auto", heartRate=None)
        saveChoices(self.getParameterNode(), replace(choices, **changes))

    def result(self) -> Result | None:
        """The one that the panel shows."""
        results = [result for result in Result.all() if not SceneFormat.isNewer(result.browser)]
        shown = self.getParameterNode().GetNodeReference("result")
        return next((result for result in results if result.browser is shown), results[-1] if results else None)

    def show(self, result: Result) -> None:
        self.getParameterNode().SetNodeReferenceID("result", result.browser.GetID())
        result.requireWhole()
        Views.showResult(result)

    def canRetune(self) -> bool:
        result, node = self.result(), self.choices().input
        return result is not None and node is not None and result.node("input") is node and result.isWhole()

    def synthesize(self, *, retune: bool = False) -> Task[Result]:
        """`retune` changes the shown result as it plays. The scene is not touched until the engine has succeeded."""
        choices, earlier = self.choices(), self.result()
        source = readSource(choices.input)
        isCine = isinstance(source.image, Cine)
        synthesis = yield from self._liveWorker().ask(
            "synthesize",
            image=source.image,
            mask=readMask(choices.mask, source.image) if choices.mask else None,
            options=choices.options(isCine),
            model=choices.model or None,
            device=choices.device,
        )
        if earlier and not Nodes.isInScene(earlier.browser):
            earlier = None
        if retune and earlier and earlier.isWhole() and isCine == (earlier.node("real") is not None):
            fillResult(earlier, synthesis, source)
            return earlier
        result = addResult(synthesis, source, replacing=None if choices.keepEarlier else earlier)
        self.show(result)
        if Nodes.isInScene(choices.mask):  # it would stand still over the beating heart
            choices.mask.SetDisplayVisibility(False)
        return result

    def loadFile(self, path: str) -> Task[Any]:
        """Read by the same code as on the command line, which mends headers that Slicer takes at their word."""
        image = yield from self._liveWorker().ask("read", path=path)
        name = Path(path).name.removesuffix(".gz").rpartition(".")[0].removesuffix(".seq")
        return self._useAsInput(addImage(image, name))

    def loadPhantom(self) -> Any:
        from PhaseFlowCore.imaging.phantom import make_phantom  # scipy is slow to import, and Slicer's start waits

        return self._useAsInput(addImage(make_phantom().stack, "Phantom"))

    def export(self, result: Result, parent: Path, formats: list[str]) -> Task[Path]:
        """Writes a new folder inside `parent`. `formats` are from "seq.nrrd", "mp4" and "dicom"."""
        names = ("synthetic-heartbeat" + (f"-{number}" if number > 1 else "") for number in count(1))
        folder = next(parent / name for name in names if not (parent / name).exists())
        yield from self._liveWorker().ask(
            "export",
            synthesis=result.synthesis(),
            folder=str(folder),
            formats=formats,
            dicomFiles=Application.dicomFiles(result.sourceInstanceUIDs),
        )
        return folder

    def correctMask(self, result: Result) -> Any:
        """Open the result's ED segmentation in Segment Editor, as a still copy that the next run uses as its mask."""
        result.requireWhole()
        labels, node = result.edLabels(), result.node("input") or self.choices().input
        mask = self.choices().mask if node is self.choices().input else None
        if mask is None:
            mask = Application.scene().AddNode(makeSegmentation(labels.voxels, labels.affine))
            mask.SetName(Application.scene().GenerateUniqueName("ED mask"))
        mask.CreateDefaultDisplayNodes()
        mask.GetDisplayNode().SetVisibility(True)
        self.choose(input=node, mask=mask, edFrame=result.summary["ed_frame"])
        Views.putAside(result)
        result.browser.SetSelectedItemNumber(0)
        Application.editSegmentation(mask, result.proxy("cine"))
        return mask

    def install(self, plan: Plan) -> Task[None]:
        self.stopWorker()
        return Installer.install(plan, _startWorker)

    def stopWorker(self) -> None:
        if self._worker:
            self._worker.stop()
            self._worker = None

    def _liveWorker(self) -> Worker:
        if self._worker is None or not self._worker.renewLease():
            self.stopWorker()
            self._worker = _startWorker()
        return self._worker

    def _useAsInput(self, volume: Any) -> Any:
        self.choose(input=volume)
        Views.showVolume(volume)
        return volume


def _startWorker() -> Worker:
    return Worker(Application.python(), Application.temporaryFolder())
