"""What the module does, with no widgets. The slow parts are tasks: step them from a timer, or call Tasks.wait."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any

from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.options import Job, Options
from PhaseFlowCore.study.edits import with_ventricle, without_ventricle
from PhaseFlowSlicerLib import Application, Edits, Nodes, SceneFormat
from PhaseFlowSlicerLib.Display import Overlays, Pointer, Views
from PhaseFlowSlicerLib.Engine import Engine, requireSameImage
from PhaseFlowSlicerLib.Failure import Failure
from PhaseFlowSlicerLib.Input import LongAxes, Offers, Samples
from PhaseFlowSlicerLib.Input.Loading import addImage
from PhaseFlowSlicerLib.Input.Mask import readMask
from PhaseFlowSlicerLib.Output.Building import addLongAxis, addResult, fillResult, plot, removeSequence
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
        contents = yield from self.make(job, source, mask, choices, Edits.inherited(shown, choices.es))

        history = Edits.inherited(shown, choices.es)  # with any step that was made meanwhile
        isReplaced = own and Nodes.isInScene(own[-1].browser) and not choices.keepEarlier
        result = addResult(contents, replacing=own[-1] if isReplaced else None)
        result.setNode("mask", choices.mask if Nodes.isInScene(choices.mask) else None)
        Edits.setHistory(result, history)
        if cine := next((cine for cine in LongAxes.beside(result) if cine.isCertain), None):
            addLongAxis(result, cine, _firstPhase(result))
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
        """Return whether the shown result has yet to follow an edit, or a choice that changes it as it plays."""
        return bool(self.changes())

    def changes(self) -> set[str]:
        """Return the live choices that the shown result has yet to follow, with "edits" if there are new ones."""
        result, choices = self.result(), self.choices()
        if result is None or not self.canRetune():
            return set()
        made = result.recipe.choices
        names = {name for name in result.liveChoices if getattr(choices, name) != made[name]}
        return names | {"edits"} if Edits.areDue(result) else names

    def revert(self) -> None:
        """Take back the live choices that the shown result has not followed, as after Cancel or an error.

        Edits are the user's work, and a warp that was shown meanwhile is not their choice, so both stay due.
        """
        if (result := self.result()) and (names := self.changes() - {"edits", "appearance"}):
            self.choose(**{name: result.recipe.choices[name] for name in names})

    def retune(self, result: Result, **overrides: Any) -> Task[Result]:
        """Make it again as it plays, just as it was made but for its edits, its live choices and any `overrides`."""
        result.requireWhole()
        now, recipe = self.choices(), result.recipe
        if recipe.paired and result.node("es") is None:
            raise Failure("This result's ES stack has been deleted from the scene; load it, and make the result again.")
        changes = recipe.choices | {name: getattr(now, name) for name in result.liveChoices} | overrides
        choices = replace(now, input=result.node("input"), es=result.node("es"), **changes)
        mask, history = result.mask, Edits.historyOf(result)
        source = yield from self.read(choices, like=result)
        contents = yield from self.make(result.job, source, mask, choices, history)

        result.requireWhole()
        requireSameImage(result, contents.beat)
        fillResult(result, contents)
        return result

    def goTo(self, result: Result, frame: int | None, sliceNumber: int | None = None) -> None:
        """Stop at a frame, or, for None, play. The red view goes to a slice, if one is given."""
        self._bringToView(result)
        Application.showPlayBar(result.browser)  # any sequence that was loaded since has taken it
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
        if result.isWhole():
            plot(result)

    def showChart(self, result: Result, name: str) -> None:
        """Let the result's chart show "volumes" or "strain"."""
        result.requireWhole()
        result.browser.SetAttribute(SceneFormat.CHART_ATTRIBUTE, name)
        plot(result)

    def showLongAxis(self, result: Result, name: str) -> None:
        """Play one of `LongAxes.beside` in step with the result or, for any other name, none."""
        result.requireWhole()
        removeSequence(result, "longAxis")
        if cine := next((cine for cine in LongAxes.beside(result) if cine.name == name), None):
            addLongAxis(result, cine, _firstPhase(result))
        self.show(result)

    def setVentricle(self, result: Result, sliceNumber: int, frame: int, ventricle: int, included: bool) -> None:
        """Include or exclude the LV or the RV in one image, as a step of the result's edits."""
        result.requireWhole()
        labelsIn = cache(partial(Edits.labelsNow, result))
        labels, shape = labelsIn(frame).copy(), result.outline.record.shape
        if included:
            own = with_ventricle(lambda number, other: labelsIn(other)[number], shape, (sliceNumber, frame), ventricle)
        else:
            own = without_ventricle(labels[sliceNumber], ventricle)
        labels[sliceNumber] = own
        Edits.add(result, frame, labelsIn(frame), labels)

    def remove(self, result: Result) -> None:
        """The views go back to the image that it was made from, or to another result of that."""
        Overlays.putAside(result)
        shownByIt = set(result.liveChoices) - {"ef", "appearance"}
        self.choose(**dict.fromkeys(shownByIt))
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

    def export(self, result: Result, parent: Path, formats: list[str], label: str | None = None) -> Task[Path]:
        """Writes a new folder inside `parent`. `formats` are named as for `--export`, and `label` is for the report."""
        names = (_FOLDERS[result.job] + (f"-{number}" if number > 1 else "") for number in count(1))
        folder = next(parent / name for name in names if not (parent / name).exists())
        dicomFiles = {name: Application.dicomFiles(uids) for name, uids in result.sourceInstanceUIDs.items()}
        beat = replace(beatOf(result), label=Options(label=label).label)
        yield from self.ask("export", beat=beat, folder=str(folder), formats=formats, dicomFiles=dicomFiles)
        return folder

    def writeReport(self, result: Result, label: str | None = None) -> Task[Path]:
        """The very page of an export, in a folder that lasts as long as the worker."""
        return (yield from self.export(result, self.scratchFolder(), [], label)) / "report.html"

    def _bringToView(self, result: Result) -> None:
        if Nodes.volumeInRedView() not in filter(None, (result.proxy("cine"), result.proxy("real"))):
            self.show(result)

    def _useAsInput(self, volume: Any) -> Any:
        self.choose(input=volume)
        Views.showVolume(volume)
        return volume


def _firstPhase(result: Result) -> float:
    """Return the fraction of the cycle at a result's frame 0. A synthesis from a cine starts at that cine's ED."""
    offer = Offers.holding(result.node("input"), result.recipe.choices["instance"])
    return (result.summary["ed_frame"] or 0) / offer.phases if offer and result.job == "synthesize" else 0.0


def _nameOf(path: str) -> str:
    return Path(path).name.removesuffix(".gz").rpartition(".")[0].removesuffix(".seq")
