"""The chosen volume or cine as one Stack or Cine."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import ALREADY_SYNTHETIC, shows_mark
from PhaseFlowCore.imaging.limits import check_size
from PhaseFlowCore.imaging.similarity import loops_smoothly
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.notices import Notice
from PhaseFlowSlicerLib import Arrays, Nodes, Origin, SceneFormat
from PhaseFlowSlicerLib.Input import Exports, Frames, Offers, Studies, Timing
from PhaseFlowSlicerLib.Input.SliceSequences import stackSlices
from PhaseFlowSlicerLib.Output.Result import Result

_WARPED = "The input lies under a warping transform, so it was resampled, which blurs it between slices."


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
    return image if image.affine[:3, 2] @ affine[:3, 2] >= 0 else _reversed(image)


def _reversed(image: Stack | Cine) -> Stack | Cine:
    """Return the same image with its third axis reversed, and with all that counts slices renumbered."""
    last = image.voxels.shape[2] - 1
    affine = Arrays.shifted(image.affine, (0, 0, last)) @ np.diag([1, 1, -1, 1])
    image = replace(image, voxels=image.voxels[:, :, ::-1], affine=affine)
    if image.slice_axis != 2:
        return image

    def renumbered(slices: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted(last - number for number in slices))

    return replace(
        image,
        acquired=None if image.acquired is None else image.acquired[::-1],
        triggers_ms=None if image.triggers_ms is None else image.triggers_ms[::-1],
        interpolated=renumbered(image.interpolated),
        resampled=renumbered(image.resampled),
    )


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
        cine, frames = stackSlices([frame for each in (*others, frames) for frame in each], first)
    else:
        if not all(frame.sharesGridWith(first) for frame in frames):
            raise InputError("its frames do not share one position and size; load the short-axis series alone.")
        check_size((*first.voxels.shape, len(frames)))
        cine = Cine(np.stack([frame.voxels.T for frame in frames]).T, first.affine)
        if np.isfinite(triggers := [frame.triggerMs for frame in frames]).any():
            cine = replace(cine, triggers_ms=np.tile(triggers, (cine.voxels.shape[cine.slice_axis], 1)))
    if any(frame.isResampled for frame in frames):
        cine = replace(cine, resampled=tuple(range(cine.voxels.shape[cine.slice_axis])))
        cine = cine.with_notices(Notice("input_resampled", _WARPED))
    used = list(dict.fromkeys(frame.owner for frame in frames))
    if cine.frame_count == 1:
        return cine.frame(0), used
    times = [frame.timeS for frame in frames[: cine.frame_count]]
    rate, interval = Timing.heartRateOfFrames(times), Timing.intervalOfFrames(times)
    return replace(cine, heart_rate=rate, frame_interval_s=interval), used


def _withWhatIsStated(image: Stack | Cine, holder: Any) -> Stack | Cine:
    """Add what the file or the DICOM header said beside the voxels, and number the slices as the file did."""
    Exports.markIfExported(holder)
    volumes = Nodes.itemsOf(holder) if holder.IsA("vtkMRMLSequenceNode") else [holder]
    synthetic = any(map(Origin.isOurOutput, (holder, *volumes))) or shows_mark(image.voxels)
    stated = Nodes.stored(holder, SceneFormat.STATED_ATTRIBUTE)
    if stated is None:
        stated = Studies.statedBy(holder)
        # A header's rate may have been entered before the scan, so it counts only for frames that stop short of a beat.
        if image.heart_rate and ((stated["heart_rate"] or 0) > image.heart_rate or loops_smoothly(image.voxels)):
            stated["heart_rate"] = None
    if (axis := stated.pop("chosen_slice_axis", None)) is not None:
        image = image.with_slice_axis(axis)
    image = _withGaps(image, volumes)
    if "axes" in stated and Arrays.wasReversed(volumes[0], stated["axes"]):
        image = _reversed(image)

    notices = (*(Notice(**notice) for notice in stated.get("notices", ())), *image.notices)
    stated |= {"synthetic": synthetic, "notices": tuple(dict.fromkeys((*notices, *[ALREADY_SYNTHETIC] * synthetic)))}
    stated["resampled"] = image.resampled or tuple(stated.get("resampled", ()))
    # The user may have cropped it or deleted frames since.
    if np.shape(stated.get("triggers_ms")) != _tableShape(image):
        stated.pop("triggers_ms", None)
    known = {field.name: stated[field.name] for field in fields(image) if stated.get(field.name) is not None}
    return replace(image, **known)


def _withGaps(image: Stack | Cine, volumes: list[Any]) -> Stack | Cine:
    """Mark the images that the tags of `volumes`, its frames, say are missing or interpolated."""
    shape, own = _tableShape(image), [Origin.sliceTags(volume) for volume in volumes]
    axes = {axis for axis, tags in own if tags is not None}
    if len(axes) != 1 or len(volumes) != (*shape, 1)[1]:
        return image
    if (axis := axes.pop()) != image.slice_axis:
        shape = _tableShape(image := image.with_slice_axis(axis))
    table = np.column_stack([np.full(shape[0], Origin.ACQUIRED) if tags is None else tags for _axis, tags in own])
    interpolated = tuple(np.flatnonzero((table == Origin.INTERPOLATED).all(axis=1)).tolist())
    acquired = ~np.isin(table, (Origin.MISSING, Origin.INTERPOLATED))
    return replace(image, acquired=acquired.reshape(shape), interpolated=interpolated)


def _tableShape(image: Stack | Cine) -> tuple[int, ...]:
    """Return (slices,) or (slices, t)."""
    return image.voxels.shape[image.slice_axis], *image.voxels.shape[3:]
