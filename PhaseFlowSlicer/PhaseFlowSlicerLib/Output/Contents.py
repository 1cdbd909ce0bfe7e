"""What goes into a result's sequences, frame by frame, each marked as acquired or made."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from PhaseFlowCore.figures.segments import Segments
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowSlicerLib import Arrays, Origin, SceneFormat
from PhaseFlowSlicerLib.Encoding import Beat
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
    beat: Beat
    segments: Segments | None
    source: Source
    es: Any
    """The node of the ES stack, if one was given."""
    recipe: Recipe
    surfaces: list[dict[str, Any]] = field(default_factory=list)
    """For each frame, as `makeSurfaces` gives them."""

    @property
    def hasRealCine(self) -> bool:
        """To play beside it. A measurement is that cine, and one whose frames were sorted anew has none in step."""
        image, beat = self.source.image, self.beat
        if beat.job == "measure" or (beat.job == "complete" and set(beat.source_frames or ()) <= {None}):
            return False
        return isinstance(image, Cine) and not image.synthetic and image.voxels.shape[:3] == beat.cine.shape[:3]

    def items(self, role: str) -> Iterator[Any]:
        """Nodes outside any scene."""
        acquired = self._acquiredOfInput() if role == "real" else self.beat.is_real
        areStandIns = role == "real" or (self.beat.job == "measure" and not self.beat.summary["input_synthetic"])
        for frame in range(acquired.shape[1]):
            item = self._item(role, frame)
            markOrigin(item, acquired[:, frame], self.beat.ed.slice_axis, areStandIns)
            yield item

    def _item(self, role: str, frame: int) -> Any:
        beat, affine = self.beat, self.beat.ed.affine
        if role in SURFACES:
            return self.surfaces[frame][role]
        if role == "cine":
            return Arrays.makeVolume(beat.cine[..., frame], affine)
        if role == "segmentation":
            return makeSegmentation(beat.labels[..., frame], affine)
        if role == "displacement":
            return makeTransform(beat.displacement.vectors[:, :, :, frame], beat.displacement.affine)
        if role == "marker":
            return Tables.makeMarkerTable(beat.curves, frame)
        return Arrays.makeVolume(self.source.image.voxels[..., self._inputFrames()[frame]], affine)

    def _inputFrames(self) -> np.ndarray:
        """(t,): the frame of a cine input that stands beside each of the result's."""
        beat, count = self.beat, self.source.image.voxels.shape[3]
        if beat.job == "complete":  # beside a frame that was added, the last one stays
            return np.maximum.accumulate([frame or 0 for frame in beat.source_frames or [0] * beat.cine.shape[3]])
        return (nearestFrames(count, beat.cine.shape[3]) + (beat.summary["ed_frame"] or 0)) % count

    def _acquiredOfInput(self) -> np.ndarray:
        """(slices, t) bool, by the result's frames."""
        stated = getattr(self.source.image, "acquired", None)
        acquired = np.ones_like(self.beat.is_real) if stated is None else stated[:, self._inputFrames()]
        if self.beat.job == "complete":
            return acquired & [frame is not None for frame in self.beat.source_frames or ()]
        return acquired


def gather(contents: Contents) -> Task[Contents]:
    """Adds the surfaces: the slow part of showing a result, which leaves the scene alone."""
    beat, surfaces = contents.beat, []
    for frame in range(count := beat.labels.shape[3]):
        if frame % _FRAMES_AT_A_TIME == 0:
            yield Progress("Drawing the surfaces", frame / count)
        labels = Stack(beat.labels[..., frame], beat.ed.affine, chosen_slice_axis=beat.ed.slice_axis)
        surfaces.append(makeSurfaces(labels))
    return replace(contents, surfaces=surfaces)


def markOrigin(item: Any, acquired: np.ndarray, axis: int, areStandIns: bool = False) -> None:
    """`acquired` is (slices,) bool."""
    Origin.markMadeSlices(item, acquired, axis, areStandIns)
    item.SetAttribute(SceneFormat.COPY_ATTRIBUTE, "true" if acquired.any() else None)
