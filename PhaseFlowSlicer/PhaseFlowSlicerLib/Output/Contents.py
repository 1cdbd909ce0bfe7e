"""What goes into a result's sequences, frame by frame, each marked from the record."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from statistics import mode
from typing import Any

import numpy as np

from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.storage.files import fingerprint_of
from PhaseFlowSlicerLib import Arrays, Origin, SceneFormat
from PhaseFlowSlicerLib.Choices import Recipe
from PhaseFlowSlicerLib.Input.SliceSequences import nearestFrames
from PhaseFlowSlicerLib.Input.Source import Source
from PhaseFlowSlicerLib.Output import Tables
from PhaseFlowSlicerLib.Output.Details import EngineResult
from PhaseFlowSlicerLib.Output.Displacement import makeTransform
from PhaseFlowSlicerLib.Output.Segments import makeSegmentation
from PhaseFlowSlicerLib.Output.Surfaces import SURFACES, makeSurfaces
from PhaseFlowSlicerLib.Tasks import Progress, Task

_FRAMES_AT_A_TIME = 5


@dataclass(frozen=True)
class Contents:
    """All that a result's nodes are filled from."""

    beat: EngineResult
    source: Source
    es: Any
    """The node of the ES stack, if one was given."""
    recipe: Recipe
    instanceUIDs: dict[str, tuple[str, ...]]
    """By the names in the record's field `input`."""
    mask: Stack | None
    edits: list[dict[str, Any]]
    """Those that it was made with, as Edits stores them."""
    surfaces: list[dict[str, Any]] = field(default_factory=list)
    """For each frame, as `makeSurfaces` gives them."""

    @property
    def hasRealCine(self) -> bool:
        """Whether the input plays beside it. A measurement is that cine, and one that was sorted has none in step."""
        image, beat = self.source.image, self.beat
        if beat.job == "measure" or (beat.record["origin"] == "resorted").any():
            return False
        return isinstance(image, Cine) and not image.synthetic and image.voxels.shape[:3] == beat.cine.shape[:3]

    def items(self, role: str) -> Iterator[Any]:
        """Return the frames of one sequence, as nodes outside any scene."""
        beat, frames = self.beat, range(self.beat.cine.shape[3])
        if role != "real":
            return marked((self._item(role, frame) for frame in frames), beat.record.tags, beat.ed.slice_axis)
        image, (beside, isHeld) = self.source.image, self._inputFrames()
        volumes = (Arrays.makeVolume(image.voxels[..., frame], beat.ed.affine) for frame in beside)
        return marked(volumes, np.where(isHeld, Origin.MISSING, Origin.tagsOfInput(image)[:, beside]), image.slice_axis)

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
        return Tables.makeMarkerTable(beat, frame)

    def _inputFrames(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (t,) frames of the input beside the result's, and which of the result's were added."""
        beat, count = self.beat, self.source.image.voxels.shape[3]
        if beat.job == "synthesize":
            frames = (nearestFrames(count, beat.cine.shape[3]) + (beat.summary["ed_frame"] or 0)) % count
            return frames, np.zeros(len(frames), bool)
        # A slice that was rolled into step has other frames than the rest.
        frames = np.array([mode(column) for column in beat.record["input_frame"].T.tolist()])
        return np.maximum.accumulate(frames.clip(0)), frames < 0


def gather(contents: Contents, known: dict[str, Any]) -> Task[Contents]:
    """Adds the surfaces: the slow part of showing a result, which leaves the scene alone.

    `known` holds the last result's by their labels, and is left with this one's. An edit changes only a few frames.
    """
    beat, surfaces, keys = contents.beat, {}, []
    for frame in range(count := beat.labels.shape[3]):
        labels = Stack(beat.labels[..., frame], beat.ed.affine, chosen_slice_axis=beat.ed.slice_axis)
        keys.append(key := fingerprint_of(labels.voxels, labels.affine, labels.slice_axis))
        if key not in known and frame % _FRAMES_AT_A_TIME == 0:
            yield Progress("Drawing the surfaces", frame / count)
        surfaces[key] = known.get(key) or makeSurfaces(labels)
    known.clear()
    known.update(surfaces)
    return replace(contents, surfaces=[surfaces[key] for key in keys])


def marked(items: Iterable[Any], tags: np.ndarray, axis: int) -> Iterator[Any]:
    """Yield the frames of a sequence, each with its column of the (slices, t) `tags`."""
    for item, own in zip(items, tags.T, strict=True):
        Origin.markSlices(item, own, axis)
        item.SetAttribute(SceneFormat.COPY_ATTRIBUTE, "true" if Origin.ACQUIRED in own else None)
        yield item
