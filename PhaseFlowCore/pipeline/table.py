"""Lay the input's images out as a study, and record where each came from and which are left out."""

from collections.abc import Mapping

import numpy as np

from PhaseFlowCore.errors import InputError, NoHeartError
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.notices import counted
from PhaseFlowCore.options import selected_images
from PhaseFlowCore.pipeline.inputs import Image
from PhaseFlowCore.quality.images import blank_images
from PhaseFlowCore.study.layout import Layout
from PhaseFlowCore.study.record import Record
from PhaseFlowCore.study.study import Study


def read_study(images: Mapping[str, Image], discard: str | None = None) -> Study:
    """Return the study of one image, or of two stacks on one grid, which are named as in the record's field `input`.

    Images that are absent, blank or named by `discard` are missing. Nothing that follows depends on their voxels.
    """
    first, *others = images.values()
    voxels = np.stack([first.voxels, *(other.voxels for other in others)], 3) if others else first.voxels
    voxels, axis = voxels.reshape(*voxels.shape[:3], -1), first.slice_axis
    cells = np.concatenate([_record_of(name, image).cells for name, image in images.items()], 1)
    record = Record(cells, any(image.synthetic for image in images.values()))
    if discard:
        record = record.updated(named_cells(record, discard, record.shape) & record.has_image, **_excluded("named"))
    blank = blank_images(np.moveaxis(voxels, (axis, 3), (0, 1)), record.has_image)
    # Where all of a stack seems blank, as in heavy noise, the segmenter is the better judge.
    if isinstance(first, Cine) or (record.has_image & ~blank).any():
        record = record.updated(blank, **_excluded("blank"))
    if not record.has_image.any():
        raise NoHeartError("No image of the cine is left, as all are blank or discarded; give the short-axis cine.")
    frame = int(record.has_image.sum(0).argmax())
    is_shown = np.expand_dims(record.has_image[:, frame], tuple({0, 1, 2} - {axis}))
    layout = Layout.of(Stack(np.where(is_shown, voxels[..., frame], 0), first.affine, chosen_slice_axis=axis))
    count = voxels.shape[3]
    labels, record = layout.empty_table(count, np.uint8), record.selected(layout.numbers)
    return Study(layout, layout.to_table(voxels), labels, record, np.arange(count) / count)


def named_cells(record: Record, selection: str, shape: tuple[int, ...]) -> np.ndarray:
    """Return the (slices, t) cells that a user's selection names. `shape` is the input's slices and frames."""
    named = np.zeros(record.shape, bool)
    for slices, frames in selected_images(selection):
        if max(slices) >= shape[0] or max(frames or [0]) >= shape[1]:
            raise InputError(
                f"The input has {counted(shape[0], 'slice')} and {counted(shape[1], 'frame')}, counted from 0, and the "
                f"images {selection!r} lie beyond them; check the numbers."
            )
        named |= np.isin(record["slice"], slices) & np.isin(record.input_frames, frames or range(shape[1]))
    return named


def _excluded(reason: str) -> dict[str, str]:
    return {"origin": "missing", "excluded": reason}


def _record_of(name: str, image: Image) -> Record:
    slices, count = image.voxels.shape[image.slice_axis], image.frame_count if isinstance(image, Cine) else 1
    numbers = np.arange(slices)
    triggers = np.nan if image.triggers_ms is None else image.triggers_ms.reshape(slices, count)
    if image.triggers_ms is None and isinstance(image, Stack) and image.trigger_ms is not None:
        triggers = image.trigger_ms
    record = Record.empty(numbers, count).updated(
        origin="acquired", input=name, input_frame=np.arange(count), trigger_ms=triggers
    )
    record = record.updated(np.isin(numbers, image.resampled)[:, None], origin="resampled")
    if image.acquired is not None:
        record = record.updated(~image.acquired.reshape(slices, count), **_excluded("absent"))
    # A slice that was interpolated in a cine is filled far better along the tracked motion.
    is_interpolated = np.isin(numbers, image.interpolated)[:, None]
    return record.updated(
        is_interpolated, **_excluded("absent") if count > 1 else {"origin": "interpolated", "excluded": ""}
    )
