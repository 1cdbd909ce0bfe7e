"""Slicer's requests to the engine, which runs in a worker that is started when it is needed."""

from typing import Any

import numpy as np

from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.results.synthesis import Synthesis
from PhaseFlowSlicerLib import Application, Arrays
from PhaseFlowSlicerLib.Choices import Choices
from PhaseFlowSlicerLib.Failure import Failure
from PhaseFlowSlicerLib.Input import Catalog, Offers
from PhaseFlowSlicerLib.Input.Source import Source, readSource
from PhaseFlowSlicerLib.Output.Contents import Contents, gather
from PhaseFlowSlicerLib.Output.ReadingBack import edOf
from PhaseFlowSlicerLib.Output.Recipe import recipeOf
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Setup import Installer
from PhaseFlowSlicerLib.Setup.Requirements import Plan
from PhaseFlowSlicerLib.Tasks import Task
from PhaseFlowSlicerLib.Worker.Client import Worker


class Engine:
    _worker: Worker | None = None
    _lastRead: tuple[list[str], Stack | Cine] | None = None
    """So that the slider does not read a study's files again."""

    def ask(self, action: str, **arguments: Any) -> Task[Any]:
        if self._worker is None or not self._worker.renewLease():
            self.stopWorker()
            self._worker = _startWorker()
        return self._worker.ask(action, **arguments)

    def stopWorker(self) -> None:
        self._lastRead = None
        if self._worker:
            self._worker.stop()
            self._worker = None

    def install(self, plan: Plan) -> Task[None]:
        self.stopWorker()
        return Installer.install(plan, _startWorker)

    def listStacks(self, node: Any = None) -> Task[None]:
        """Have the loaded DICOM studies looked through, or only the node's."""
        for files in Offers.unlistedFiles(node):
            Catalog.remember(files, None)
            stacks = yield from self.ask("listStacks", files=sorted(files))
            Catalog.remember(files, [Catalog.Listed(**stack) for stack in stacks])

    def read(self, choices: Choices) -> Task[Source]:
        """From its DICOM files where those are known, and else from the scene."""
        if choices.input is None:
            raise Failure("No image is chosen; load a short-axis stack or cine, and choose it under Image.")
        yield from self.listStacks(choices.input)
        offer = Offers.holding(choices.input, choices.instance)
        if offer is None or not offer.files:
            return readSource(choices.input)
        files = sorted(offer.files)
        if self._lastRead is None or self._lastRead[0] != files:
            self._lastRead = files, (yield from self.ask("read", path=files))
        return Source(choices.input, offer.name, self._lastRead[1], tuple(offer.files.values()))

    def make(self, source: Source, mask: Stack | None, choices: Choices) -> Task[Contents]:
        synthesis = yield from self.ask(
            "synthesize",
            image=source.image,
            mask=mask,
            options=choices.options(isinstance(source.image, Cine)),
            model=choices.model or None,
            device=choices.device,
        )
        return (yield from gather(synthesis, source, recipeOf(choices, mask is not None)))


def requireSameEd(result: Result, synthesis: Synthesis) -> None:
    """Both must start from one image. Saving may have reversed the input's slices."""
    old, new = edOf(result), synthesis.ed
    if old.affine[:3, 2] @ new.affine[:3, 2] < 0:
        corner = Arrays.shifted(old.affine, (0, 0, old.voxels.shape[2] - 1))
        old = Stack(old.voxels[:, :, ::-1], corner @ np.diag([1, 1, -1, 1]))
    isOtherFrame = synthesis.summary["ed_frame"] != result.summary["ed_frame"]  # as a newer model may find
    isSame = old.voxels.shape == new.voxels.shape and (isOtherFrame or np.array_equal(old.voxels, new.voxels, True))
    if not (isSame and np.allclose(old.affine, new.affine, atol=0.01)):
        raise Failure("The image has been changed or moved since this result was made; click Synthesize.")


def _startWorker() -> Worker:
    return Worker(Application.python(), Application.temporaryFolder())
