"""A study with its real images in other places. Nothing is blended."""

from dataclasses import replace
from typing import Literal

import numpy as np

from PhaseFlowCore.heart.study import Study


def rearranged(study: Study, frames: np.ndarray, moves: np.ndarray | None = None) -> Study:
    """Each cell shows frame `frames` (slices, t) of its slice, moved by `moves` (slices, t, 2) rows and columns.

    The edge that a move bares repeats the image's last pixels. `study` itself comes back if nothing changes.
    """
    count = frames.shape[1]
    moves = np.zeros((*frames.shape, 2), int) if moves is None else moves
    if count == study.frame_count and (frames == np.arange(count)).all() and not moves.any():
        return study
    cells = np.arange(len(frames))[:, None], frames
    return replace(
        study,
        images=_moved(study.images[cells], moves, "edge"),
        labels=_moved(study.labels[cells], moves, "constant"),
        recorded=None if study.recorded is None else _moved(study.recorded[cells], moves, "constant"),
        lv_areas=None if study.lv_areas is None else study.lv_areas[cells],
        acquired=study.acquired[cells],
        times=study.times if count == study.frame_count else np.arange(count) / count,
    )


def without(study: Study, cells: np.ndarray) -> Study:
    """The (slices, t) `cells` are no longer acquired. The images are shared."""
    if not cells.any():
        return study
    recorded = None if study.recorded is None else study.recorded & ~cells[..., None, None]
    return replace(study, acquired=study.acquired & ~cells, recorded=recorded)


def _moved(table: np.ndarray, moves: np.ndarray, fill: Literal["edge", "constant"]) -> np.ndarray:
    rows, columns = table.shape[2:]
    for index, frame in np.argwhere(moves.any(2)):
        reach = np.abs(moves[index, frame]).max()
        top, left = reach - moves[index, frame]
        table[index, frame] = np.pad(table[index, frame], reach, fill)[top : top + rows, left : left + columns]
    return table
