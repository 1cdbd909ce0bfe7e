"""What the module does, with no widgets. The slow parts are tasks: step them from a timer, or call Tasks.wait."""

from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from PhaseFlowSlicerLib import Application, Correction, Nodes
from PhaseFlowSlicerLib.Display import Overlays, Views
from PhaseFlowSlicerLib.Engine import Engine, requireSameEd
from PhaseFlowSlicerLib.Input.Loading import addImage
from PhaseFlowSlicerLib.Input.Mask import readMask
from PhaseFlowSlicerLib.Output.Building import addResult, fillResult
from PhaseFlowSlicerLib.Output.ReadingBack import synthesisOf
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Subject import Subject
from PhaseFlowSlicerLib.Tasks import Task


class Logic(Subject, Engine):
    def synthesize(self) -> Task[Result]:
        """It replaces only a result of the same image. The scene is not touched until the engine has succeeded."""
        if self.choices().input:
            yield from self.listStacks(self.choices().input)
        self.settle()
        self.choose(bestOfStudy=False)
        choices, earlier = self.choices(), self.result()
        source = yield from self.read(choices)
        contents = yield from self.make(source, readMask(choices.mask, source.image) if choices.mask else None, choices)

        if earlier and not Nodes.isInScene(earlier.browser):
            earlier = None
        if earlier:
            Correction.end(earlier, keepDraft=True)
        result = addResult(contents, replacing=None if choices.keepEarlier else earlier)
        result.setNode("mask", choices.mask if Nodes.isInScene(choices.mask) else None)
        now = self.choices()
        # The user may have loaded the next patient meanwhile.
        if (now.input, now.instance) == (result.node("input"), choices.instance):
            self.show(result)
            self.choose(**vars(now))
        return result

    def canRetune(self) -> bool:
        result = self.result()
        return result is not None and result.node("input") is not None and result.isWhole()

    def retune(self, result: Result) -> Task[Result]:
        """Make it again as it plays, just as it was made but for the chosen EF, and for a mask under correction."""
        result.requireWhole()
        now, recipe, draft = self.choices(), result.recipe, result.node("draft")
        choices = replace(replace(now, **recipe.choices), input=result.node("input"), ef=now.ef)
        source = yield from self.read(choices)
        mask = readMask(draft, source.image) if draft else result.edLabels() if recipe.masked else None
        if draft:
            choices = replace(choices, edFrame=result.summary["ed_frame"])
        contents = yield from self.make(source, mask, choices)

        result.requireWhole()
        requireSameEd(result, contents.synthesis)
        fillResult(result, contents)
        if Correction.isOpen(result):
            Correction.end(result, keepDraft=True)
            result.setNode("mask", draft if Nodes.isInScene(draft) else result.node("mask"))
            if result == self.result():
                self.show(result)
        return result

    def goTo(self, result: Result, frame: int | None) -> None:
        """Stop at a frame, or, for None, play."""
        if Nodes.volumeInRedView() not in filter(None, (result.proxy("cine"), result.proxy("real"))):
            self.show(result)
        result.browser.SetPlaybackActive(frame is None)
        if frame is not None:
            result.browser.SetSelectedItemNumber(frame)

    def remove(self, result: Result) -> None:
        """The views go back to the image that it was made from, or to another result of that."""
        Overlays.putAside(result)
        result.remove()
        if offer := self.offer():
            self.pick(offer)

    def loadFile(self, path: str) -> Task[Any]:
        """Read by the same code as on the command line, which mends headers that Slicer takes at their word."""
        image = yield from self.ask("read", path=path)
        name = Path(path).name.removesuffix(".gz").rpartition(".")[0].removesuffix(".seq")
        return self._useAsInput(addImage(image, name))

    def loadPhantom(self) -> Any:
        from PhaseFlowCore.imaging.phantom import make_phantom  # scipy is slow to import, and Slicer's start waits

        return self._useAsInput(addImage(make_phantom().stack, "Phantom"))

    def export(self, result: Result, parent: Path, formats: list[str]) -> Task[Path]:
        """Writes a new folder inside `parent`. `formats` are from "seq.nrrd", "mp4" and "dicom"."""
        names = ("synthetic-heartbeat" + (f"-{number}" if number > 1 else "") for number in count(1))
        folder = next(parent / name for name in names if not (parent / name).exists())
        yield from self.ask(
            "export",
            synthesis=synthesisOf(result),
            folder=str(folder),
            formats=formats,
            dicomFiles=Application.dicomFiles(result.sourceInstanceUIDs),
        )
        return folder

    def correctMask(self, result: Result) -> Any:
        """Open a still copy of the result's ED contours in Segment Editor. The next run uses it as its mask."""
        self.select(result)
        draft = Correction.begin(result)
        self.choose(mask=draft, edFrame=result.summary["ed_frame"])
        return draft

    def discardCorrection(self, result: Result) -> None:
        Correction.end(result, keepDraft=False)
        self.choose(mask=result.node("mask"), edFrame=result.recipe.choices["edFrame"])
        self.show(result)

    def _useAsInput(self, volume: Any) -> Any:
        self.choose(input=volume)
        Views.showVolume(volume)
        return volume
