"""The chosen volume or cine as one Stack or Cine."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import ALREADY_SYNTHETIC
from PhaseFlowCore.imaging.limits import check_size
from PhaseFlowCore.imaging.marks import shows_mark
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowSlicerLib import Arrays, Nodes, Origin, SceneFormat
from PhaseFlowSlicerLib.Input import Exports, Frames, Offers, Studies, Timing
from PhaseFlowSlicerLib.Input.SliceSequences import stackSlices
from PhaseFlowSlicerLib.Output.Result import Result


@dataclass(frozen=True)
class Source:
    """A snapshot: the nodes may change or go while the engine runs."""

    node: Any
    name: str
    image: Stack | Cine
    instanceUIDs: tuple[str, ...]
    """The DICOM instances that a derived series may refer to; none once a transform has moved the image off them."""


def inOrderOf(image: Stack | Cine, affine: np.ndarray) -> Stack | Cine:
    """With its third axis directed as in `affine`. Saving a scene reverses a left-handed volume's, and its numbers."""
    if image.affine[:3, 2] @ affine[:3, 2] >= 0:
        return image
    corner = Arrays.shifted(image.affine, (0, 0, image.voxels.shape[2] - 1))
    image = replace(image, voxels=image.voxels[:, :, ::-1], affine=corner @ np.diag([1, 1, -1, 1]))
    if isinstance(image, Cine) and image.acquired is not None and image.slice_axis == 2:
        return replace(image, acquired=image.acquired[::-1])
    return image


def readSource(node: Any) -> Source:
    """From the voxels in the scene. The other slices of the node's stack are taken too."""
    holder, offer = Nodes.holderOf(node), Offers.byGeometry(node)
    name = offer.name if offer else holder.GetName()
    try:
        if Result.owning(node):
            raise InputError("it is part of a result; choose the image that the result was made from.")
        others = [Nodes.holderOf(other) for other in offer.nodes] if offer else []
        image, holders = _read([*(other for other in others if other is not holder), holder])
    except InputError as error:
        raise InputError(f"Cannot use “{name}”: {str(error)[0].lower()}{str(error)[1:]}") from error
    shown = Nodes.shownFor(node)
    moved = shown is not None and not Frames.isInPlace(shown)
    instanceUIDs = () if moved else tuple(uid for each in holders for uid in Studies.instancesOf(each))
    return Source(node, name, _withWhatIsStated(image, holder), instanceUIDs)


def _read(holders: list[Any]) -> tuple[Stack | Cine, list[Any]]:
    """The image, and the holders that went into it. The last holder is the chosen one."""
    *others, frames = map(Frames.framesOf, holders)
    first = frames[0]
    if len(frames) > 1 and first.isSlice:
        voxels, affine, warnings, frames = stackSlices([frame for each in (*others, frames) for frame in each], first)
    else:
        if not all(frame.sharesGridWith(first) for frame in frames):
            raise InputError("its frames do not share one position and size; load the short-axis series alone.")
        check_size((*first.voxels.shape, len(frames)))
        voxels, affine, warnings = np.stack([frame.voxels.T for frame in frames]).T, first.affine, []
    warnings += dict.fromkeys(frame.warning for frame in frames if frame.warning)
    used = list(dict.fromkeys(frame.owner for frame in frames))
    if voxels.shape[3] == 1:
        return Stack(voxels[..., 0], affine, None, tuple(warnings)), used
    times = [frame.timeS for frame in frames[: voxels.shape[3]]]
    rate, interval = Timing.heartRateOfFrames(times), Timing.intervalOfFrames(times)
    return Cine(voxels, affine, rate, tuple(warnings), frame_interval_s=interval), used


def _withWhatIsStated(image: Stack | Cine, holder: Any) -> Stack | Cine:
    """Adds what the file, or the DICOM header, said beside the voxels."""
    Exports.markIfExported(holder)
    synthetic = Origin.isSynthetic(holder) or shows_mark(image.voxels)
    stated = Nodes.stored(holder, SceneFormat.STATED_ATTRIBUTE)
    if stated is None:
        stated = {name: value for name, value in Studies.statedBy(holder).items() if value is not None}
    warnings = (*Nodes.stored(holder, SceneFormat.WARNINGS_ATTRIBUTE, ()), *image.warnings)
    stated |= {"synthetic": synthetic, "warnings": tuple(dict.fromkeys((*warnings, *[ALREADY_SYNTHETIC] * synthetic)))}
    image = replace(image, **{field.name: stated[field.name] for field in fields(image) if field.name in stated})
    if isinstance(image, Cine) and holder.IsA("vtkMRMLSequenceNode") and not synthetic:
        acquired = np.stack([Origin.acquiredSlices(item, image.slice_axis) for item in Nodes.itemsOf(holder)], axis=1)
        if not acquired.all() and acquired.shape == (image.voxels.shape[image.slice_axis], image.frame_count):
            return replace(image, acquired=acquired)
    return image
