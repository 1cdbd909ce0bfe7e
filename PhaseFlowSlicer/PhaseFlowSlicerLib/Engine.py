"""Slicer's requests to the engine, which runs in a worker that is started when it is needed."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.options import Job
from PhaseFlowSlicerLib import Application, Edits
from PhaseFlowSlicerLib.Choices import Choices, Recipe
from PhaseFlowSlicerLib.Failure import Failure
from PhaseFlowSlicerLib.Input import Catalog, Offers
from PhaseFlowSlicerLib.Input.Source import Source, inOrderOf, readSource
from PhaseFlowSlicerLib.Output.Contents import Contents, gather
from PhaseFlowSlicerLib.Output.Details import EngineResult
from PhaseFlowSlicerLib.Output.ReadingBack import voxelsAt
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Setup import Installer
from PhaseFlowSlicerLib.Setup.Requirements import Plan
from PhaseFlowSlicerLib.Tasks import Task
from PhaseFlowSlicerLib.Worker.Client import Worker


class Engine:
    """The part of the logic that asks the worker."""

    _worker: Worker | None = None
    _lastRead: tuple[list[str], Stack | Cine] | None = None
    """So that the slider does not read a study's files again."""
    _surfaces: dict[str, Any] | None = None
    """The last result's, as `gather` keeps them."""

    def ask(self, action: str, **arguments: Any) -> Task[Any]:
        """Call a method of the worker's Actions."""
        return self._liveWorker().ask(action, **arguments)

    def scratchFolder(self) -> Path:
        """It goes with the worker, so no patient's image outlives that."""
        return self._liveWorker().folder

    def stopWorker(self) -> None:
        """End the worker, if there is one, and delete its folder."""
        self._lastRead = self._surfaces = None
        if self._worker:
            self._worker.stop()
            self._worker = None

    def withdraw(self) -> None:
        """Give up the request that is under way, and keep the worker."""
        if self._worker:
            self._worker.withdraw()

    def install(self, plan: Plan) -> Task[None]:
        """Install the packages of a plan."""
        self.stopWorker()
        return Installer.install(plan, _startWorker)

    def listStacks(self, node: Any = None) -> Task[None]:
        """Have the loaded DICOM studies looked through, or only the node's."""
        for files in Offers.unlistedFiles(node):
            Catalog.remember(files, None)
            stacks = yield from self.ask("listStacks", files=sorted(files))
            Catalog.remember(files, [Catalog.Listed(**stack) for stack in stacks])

    def read(self, choices: Choices, like: Result | None = None) -> Task[Source]:
        """From its DICOM files where those are known, and else from the scene, with its slices numbered as `like`'s."""
        if choices.input is None:
            raise Failure("No image is chosen; load a short-axis stack or cine, and choose it under Image.")
        yield from self.listStacks(choices.input)
        offer = Offers.holding(choices.input, choices.instance)
        if offer is None or not offer.files:
            source = readSource(choices.input)
            return replace(source, image=inOrderOf(source.image, like.outline.ed.affine)) if like else source
        files = sorted(offer.files)
        if self._lastRead is None or self._lastRead[0] != files:
            self._lastRead = files, (yield from self.ask("read", path=files))
        return Source(choices.input, offer.name, self._lastRead[1], tuple(offer.files.values()))

    def make(
        self, job: Job, source: Source, mask: Stack | None, choices: Choices, history: list[Edits.Step]
    ) -> Task[Contents]:
        """Run a job, and return what its nodes are filled from. The scene is not changed."""
        isCine, es = isinstance(source.image, Cine), None
        options, edits = choices.options(job, isCine), Edits.applying(history, job, vars(choices))
        if choices.es is not None and not isCine:
            es = yield from self.read(replace(choices, input=choices.es, instance=choices.esInstance))
        beat = yield from self.ask(
            "run",
            job=job,
            inputs=[source.image, mask, es and es.image],
            edits=list(map(Edits.forEngine, edits)),
            options=options,
            model=choices.model or None,
            device=choices.device,
        )
        instanceUIDs = {"input": source.instanceUIDs, "es": es.instanceUIDs if es else ()}
        if es and "stacks_swapped" in beat.summary["warning_codes"]:  # the result belongs to the true ED
            source, es = es, source
            choices = replace(choices, instance=choices.esInstance, esInstance=choices.instance)
        recipe = Recipe.of(choices, masked=mask is not None, paired=es is not None)
        self._surfaces = self._surfaces or {}
        contents = Contents(beat, source, es and es.node, recipe, instanceUIDs, mask, edits)
        return (yield from gather(contents, self._surfaces))

    def _liveWorker(self) -> Worker:
        if self._worker is None or not self._worker.renewLease():
            self.stopWorker()
            self._worker = _startWorker()
        return self._worker


def requireSameImage(result: Result, beat: EngineResult) -> None:
    """Both must lie on one grid, and two syntheses must start from one stack."""
    old = voxelsAt(result, result.givenFrame)
    isSame = old.shape == beat.cine.shape[:3] and np.allclose(result.outline.ed.affine, beat.ed.affine, atol=0.01)
    # A newer model may find ED in another frame, or judge its images otherwise.
    if isSame and beat.job == "synthesize" and beat.summary["ed_frame"] == result.summary["ed_frame"]:
        frame = beat.summary["input_frame"]
        given = result.outline.record.is_given[:, result.givenFrame] & beat.record.is_given[:, frame]
        before, now = (voxels.compress(given, beat.ed.slice_axis) for voxels in (old, beat.cine[..., frame]))
        isSame = np.array_equal(before, now, equal_nan=True)
    if not isSame:
        raise Failure("The image has been changed or moved since this result was made; make it again.")


def _startWorker() -> Worker:
    return Worker(Application.python(), Application.temporaryFolder())
