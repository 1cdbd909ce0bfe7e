"""What the module does, with no widgets. The slow parts are tasks: step them from a timer, or call Tasks.wait."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.options import Job
from PhaseFlowSlicerLib import Application, Correction, Nodes
from PhaseFlowSlicerLib.Display import Overlays, Pointer, Views
from PhaseFlowSlicerLib.Engine import Engine, requireSameImage
from PhaseFlowSlicerLib.Failure import Failure
from PhaseFlowSlicerLib.Input import Samples
from PhaseFlowSlicerLib.Input.Loading import addImage
from PhaseFlowSlicerLib.Input.Mask import readMask
from PhaseFlowSlicerLib.Output.Building import addResult, fillResult
from PhaseFlowSlicerLib.Output.ReadingBack import beatOf
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Subject import Subject, resultsOf
from PhaseFlowSlicerLib.Tasks import Task

_FOLDERS = {"synthesize": "synthetic-heartbeat", "complete": "completed-cine", "measure": "measured-heart"}
_WHICH_IMAGES = ("input", "instance", "es", "esInstance")


class Logic(Subject, Engine):
    """Every action of the module."""

    def synthesize(self) -> Task[Result]:
        """Run the job "synthesize"."""
        return self.run("synthesize")

    def run(self, job: Job) -> Task[Result]:
        """It replaces only this job's result of the same image. The scene is not touched until it has succeeded."""
        if self.choices().input:
            yield from self.listStacks(self.choices().input)
        self.settle()
        self.choose(bestOfStudy=False)
        choices, shown = self.choices(), self.result()
        own = [each for each in (*resultsOf(choices.input, choices.instance), shown) if each and each.job == job]
        source = yield from self.read(choices, like=shown)
        mask = readMask(choices.mask, source.image) if choices.mask else None
        contents = yield from self.make(job, source, mask, choices)

        if shown and Nodes.isInScene(shown.browser):
            Correction.end(shown, keepDraft=True)
        isReplaced = own and Nodes.isInScene(own[-1].browser) and not choices.keepEarlier
        result = addResult(contents, replacing=own[-1] if isReplaced else None)
        result.setNode("mask", choices.mask if Nodes.isInScene(choices.mask) else None)
        now = self.choices()
        # The user may have loaded the next patient meanwhile.
        if (now.input, now.instance) == (choices.input if Nodes.isInScene(choices.input) else None, choices.instance):
            self.show(result)
            self.choose(**{name: value for name, value in vars(now).items() if name not in _WHICH_IMAGES})
        return result

    def canRetune(self) -> bool:
        """Return whether the shown result and its input are still whole, so that it can be made again."""
        result = self.result()
        return result is not None and result.node("input") is not None and result.isWhole()

    def isBehind(self) -> bool:
        """Return whether a choice that changes the shown result as it plays has been changed since it was made."""
        result, choices = self.result(), self.choices()
        if result is None or not self.canRetune():
            return False
        return any(getattr(choices, name) != result.recipe.choices[name] for name in result.liveChoices)

    def revert(self) -> None:
        """Take back the live choices that the shown result has not followed, as after Cancel or an error."""
        if (result := self.result()) and self.isBehind():
            self.choose(**{name: result.recipe.choices[name] for name in result.liveChoices})

    def retune(self, result: Result) -> Task[Result]:
        """Make it again as it plays, just as it was made but for its live choices, and for a mask under correction."""
        result.requireWhole()
        now, recipe, draft = self.choices(), result.recipe, result.node("draft")
        if recipe.paired and result.node("es") is None:
            raise Failure("This result's ES stack has been deleted from the scene; load it, and make the result again.")
        changes = recipe.choices | {name: getattr(now, name) for name in result.liveChoices}
        choices = replace(now, input=result.node("input"), es=result.node("es"), **changes)
        source = yield from self.read(choices, like=result)
        mask = readMask(draft, source.image) if draft else result.labels(result.givenFrame) if recipe.masked else None
        if draft:
            choices = replace(choices, edFrame=result.summary["ed_frame"])
        contents = yield from self.make(result.job, source, mask, choices)

        result.requireWhole()
        requireSameImage(result, contents.beat)
        fillResult(result, contents)
        if Correction.isOpen(result):
            Correction.end(result, keepDraft=True)
            result.setNode("mask", draft if Nodes.isInScene(draft) else result.node("mask"))
            if result == self.result():
                self.show(result)
        return result

    def goTo(self, result: Result, frame: int | None, sliceNumber: int | None = None) -> None:
        """Stop at a frame, or, for None, play. The red view goes to a slice, if one is given."""
        self._bringToView(result)
        result.browser.SetPlaybackActive(frame is None)
        if frame is not None:
            result.browser.SetSelectedItemNumber(frame)
        if sliceNumber is not None:
            Views.jump(result, result.sliceGrid().pointIn(sliceNumber))

    def goToSegments(self, result: Result, segments: Sequence[int]) -> None:
        """Outline these AHA segments, or none, and bring each level of them into a view."""
        self._bringToView(result)
        for level, point in Pointer.aim(result, segments).items():
            Views.jump(result, point, level)

    def remove(self, result: Result) -> None:
        """The views go back to the image that it was made from, or to another result of that."""
        Overlays.putAside(result)
        self.choose(**{name: None for name in result.liveChoices if name != "ef"})  # nothing would show them
        result.remove()
        if offer := self.offer():
            self.pick(offer)

    def loadFile(self, path: str) -> Task[Any]:
        """Read by the same code as on the command line, which corrects headers that Slicer takes at their word."""
        image = yield from self.ask("read", path=path)
        return self._useAsInput(addImage(image, _nameOf(path)))

    def loadEs(self, path: str) -> Task[Any]:
        """As the chosen image's ES stack."""
        chosen, image = self.choices().input, (yield from self.ask("read", path=path))
        if not isinstance(image, Stack):
            raise Failure("That file holds a whole cine; choose the ES stack alone, or load the cine as the image.")
        volume = addImage(image, _nameOf(path))
        if self.choices().input is chosen:
            self.choose(es=volume, esInstance="")
        return volume

    def loadPhantom(self, asCine: bool = False) -> Any:
        """Add the phantom to the scene, choose it, and return its volume node."""
        image, name = (Samples.cine(), "Phantom cine") if asCine else (Samples.stack(), "Phantom")
        return self._useAsInput(addImage(image, name))

    def export(self, result: Result, parent: Path, formats: list[str]) -> Task[Path]:
        """Writes a new folder inside `parent`. `formats` are named as for `--export`."""
        names = (_FOLDERS[result.job] + (f"-{number}" if number > 1 else "") for number in count(1))
        folder = next(parent / name for name in names if not (parent / name).exists())
        dicomFiles = {name: Application.dicomFiles(uids) for name, uids in result.sourceInstanceUIDs.items()}
        yield from self.ask("export", beat=beatOf(result), folder=str(folder), formats=formats, dicomFiles=dicomFiles)
        return folder

    def writeReport(self, result: Result) -> Task[Path]:
        """The very page of an export, in a folder that lasts as long as the worker."""
        return (yield from self.export(result, self.scratchFolder(), [])) / "report.html"

    def correctMask(self, result: Result) -> Any:
        """Open a still copy of the result's ED contours in Segment Editor. The next run uses it as its mask."""
        self.select(result)
        draft = Correction.begin(result)
        self.choose(mask=draft, edFrame=result.summary["ed_frame"])
        return draft

    def discardCorrection(self, result: Result) -> None:
        """Delete the draft of corrected contours, and show the result as it was."""
        Correction.end(result, keepDraft=False)
        self.choose(mask=result.node("mask"), edFrame=result.recipe.choices["edFrame"])
        self.show(result)

    def _bringToView(self, result: Result) -> None:
        if Nodes.volumeInRedView() not in filter(None, (result.proxy("cine"), result.proxy("real"))):
            self.show(result)

    def _useAsInput(self, volume: Any) -> Any:
        self.choose(input=volume)
        Views.showVolume(volume)
        return volume


def _nameOf(path: str) -> str:
    return Path(path).name.removesuffix(".gz").rpartition(".")[0].removesuffix(".seq")
