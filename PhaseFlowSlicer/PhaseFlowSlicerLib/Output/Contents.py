"""What goes into a result's sequences, frame by frame, each marked as acquired or made."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.results.synthesis import Synthesis
from PhaseFlowSlicerLib import Arrays, Origin, SceneFormat
from PhaseFlowSlicerLib.Input.SliceSequences import nearestFrames
from PhaseFlowSlicerLib.Input.Source import Source
from PhaseFlowSlicerLib.Output import Tables
from PhaseFlowSlicerLib.Output.Displacement import makeTransform
from PhaseFlowSlicerLib.Output.Recipe import Recipe
from PhaseFlowSlicerLib.Output.Segments import makeSegmentation
from PhaseFlowSlicerLib.Output.Surfaces import SURFACES, makeSurfaces
from PhaseFlowSlicerLib.Tasks import Progress, Task

_FRAMES_AT_A_TIME = 5


@dataclass(frozen=True)
class Contents:
    synthesis: Synthesis
    source: Source
    recipe: Recipe
    surfaces: list[dict[str, Any]]
    """For each frame, as `makeSurfaces` gives them."""

    @property
    def hasRealCine(self) -> bool:
        image = self.source.image
        return (
            isinstance(image, Cine) and not image.synthetic and image.voxels.shape[:3] == self.synthesis.cine.shape[:3]
        )

    def items(self, role: str) -> Iterator[Any]:
        """Nodes outside any scene."""
        acquired = self._acquiredOfInput() if role == "real" else self.synthesis.is_real
        for frame in range(acquired.shape[1]):
            item = self._item(role, frame)
            markOrigin(item, acquired[:, frame], self.synthesis.ed.slice_axis)
            yield item

    def _item(self, role: str, frame: int) -> Any:
        synthesis, affine = self.synthesis, self.synthesis.ed.affine
        if role in SURFACES:
            return self.surfaces[frame][role]
        if role == "cine":
            return Arrays.makeVolume(synthesis.cine[..., frame], affine)
        if role == "segmentation":
            return makeSegmentation(synthesis.labels[..., frame], affine)
        if role == "displacement":
            return makeTransform(synthesis.displacement.vectors[:, :, :, frame], synthesis.displacement.affine)
        if role == "marker":
            return Tables.makeMarkerTable(synthesis.curves, frame)
        return Arrays.makeVolume(self.source.image.voxels[..., self._inputFrames()[frame]], affine)

    def _inputFrames(self) -> np.ndarray:
        """(t,): the frame of a cine input that stands beside each of the result's."""
        count = self.source.image.voxels.shape[3]
        return (nearestFrames(count, self.synthesis.cine.shape[3]) + (self.synthesis.summary["ed_frame"] or 0)) % count

    def _acquiredOfInput(self) -> np.ndarray:
        """(slices, t) bool, by the result's frames."""
        acquired = getattr(self.source.image, "acquired", None)
        return np.ones_like(self.synthesis.is_real) if acquired is None else acquired[:, self._inputFrames()]


def gather(synthesis: Synthesis, source: Source, recipe: Recipe) -> Task[Contents]:
    """The slow part of showing a result, which leaves the scene alone."""
    surfaces, count = [], synthesis.labels.shape[3]
    for frame in range(count):
        if frame % _FRAMES_AT_A_TIME == 0:
            yield Progress("Drawing the surfaces", frame / count)
        labels = Stack(synthesis.labels[..., frame], synthesis.ed.affine, chosen_slice_axis=synthesis.ed.slice_axis)
        surfaces.append(makeSurfaces(labels))
    return Contents(synthesis, source, recipe, surfaces)


def markOrigin(item: Any, acquired: np.ndarray, axis: int) -> None:
    """`acquired` is (slices,) bool."""
    Origin.markMadeSlices(item, acquired, axis)
    item.SetAttribute(SceneFormat.COPY_ATTRIBUTE, "true" if acquired.any() else None)
