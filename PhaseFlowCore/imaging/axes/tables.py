"""Find the table, slices by frames, that a heap of 2D images really forms. A table holds the images' numbers."""

from collections.abc import Iterable, Iterator

import numpy as np

from PhaseFlowCore.imaging.likeness import Thumbnails

# Likenesses: see `likeness.py` for the usual values.
_NEXT_FRAME, _FAR_FRAME, _SOUND_CINE, _FAR_SLICE = 0.5, 0.12, 0.45, 0.1
_ONE_BREATH_HOLD = 0.55
"""Two or three slices acquired together may be nearly this alike, and unlike the rest."""
_ONE_PLACE = {8: 0.65, 20: 0.35, 40: 0.25}
"""Slices so many millimetres apart are never this alike."""
_IDENTICAL = 0.99999
_MOST_COMPARED = 256


def pourings(numbers: np.ndarray, shapes: Iterable[tuple[int, int]]) -> Iterator[np.ndarray]:
    """Each table of these shapes that `numbers` fill, slice by slice or frame by frame."""
    for shape in shapes:
        yield numbers.reshape(shape, order="C")
        yield numbers.reshape(shape, order="F")


def factorings(count: int) -> list[tuple[int, int]]:
    return [(slices, count // slices) for slices in range(2, count // 2 + 1) if count % slices == 0]


def best_table(thumbnails: Thumbnails, tables: Iterable[np.ndarray]) -> np.ndarray | None:
    """The one, if any, in which each row plainly shows one beating slice and the next row another."""
    best, best_margin = None, 0.05
    for table in tables:
        near = _along_rows(thumbnails, table, 1, quantile=0.1)
        if not near > (_SOUND_CINE if table.shape[1] > 3 else _ONE_BREATH_HOLD):
            continue
        # A row that ends in the middle of a slice's frames is like the start of the next.
        ends = thumbnails.likeness(table[:-1, -1], table[1:, 0], quantile=0.8)
        across = _along_rows(thumbnails, table.T, 1)
        far = _along_rows(thumbnails, table, table.shape[1] // 2, quantile=0.25)
        twin = thumbnails.likeness(np.full(len(table) - 1, table[0, 0]), table[1:, 0], quantile=1, most=len(table))
        is_plain = near > max(across, ends) + 0.1 and far > _FAR_FRAME and twin < near
        if is_plain and far - across > best_margin and _beats(thumbnails, table):
            best, best_margin = table, far - across
    return best


def is_sound_cine(thumbnails: Thumbnails, table: np.ndarray) -> bool:
    return not any(_along_rows(thumbnails, table, lag) < _SOUND_CINE for lag in (1, table.shape[1] // 2))


def has_time_across_rows(thumbnails: Thumbnails, table: np.ndarray) -> bool:
    across = _along_rows(thumbnails, table.T, 1)
    return across > max(_NEXT_FRAME, _along_rows(thumbnails, table, 1) + 0.25)


def is_one_beating_slice(thumbnails: Thumbnails, gap_mm: float) -> bool:
    """Whether images that claim to be `gap_mm` apart show one place. Thin slices are alike too, but never return."""
    row, half = np.arange(len(thumbnails))[None], len(thumbnails) // 2
    near, far, ends = (_along_rows(thumbnails, row, lag, quantile=0.25) for lag in (1, half, len(thumbnails) - 1))
    distances, limits = zip(*_ONE_PLACE.items(), strict=True)
    stays = far > np.interp(half * gap_mm, distances, limits, left=1)
    returns = half > 1 and far > _FAR_FRAME and ends > _along_rows(thumbnails, row, half, quantile=0.75)
    return near > _NEXT_FRAME and bool(stays or returns) and _beats(thumbnails, row)


def is_row_of_slices(thumbnails: Thumbnails) -> bool:
    """Whether each image is a little like the next and nothing like those far away."""
    row = np.arange(len(thumbnails))[None]
    near, far, ends = (_along_rows(thumbnails, row, lag) for lag in (1, len(thumbnails) // 2, len(thumbnails) - 1))
    if not (len(thumbnails) > 3 and near < _NEXT_FRAME and far < _FAR_SLICE and ends < _FAR_SLICE):
        return False
    # Noise hides the edges of a cine's frames, but not that its last is as like its first as its second is.
    pixels = thumbnails.images.reshape(len(thumbnails), -1)
    changes = np.abs(np.diff(pixels, axis=0, append=pixels[:1])).mean(axis=1)
    return bool(changes[-1] > 1.25 * np.median(changes) and near > 2 * max(far, ends))


def revisits_places(thumbnails: Thumbnails) -> bool:
    """Whether a stack holds each place several times, though in no regular order."""
    edges = np.nan_to_num(thumbnails.edges[:_MOST_COMPARED])
    likeness = edges @ edges.T
    adjacent = likeness.diagonal(1)
    usual = np.median(adjacent)
    elsewhere = np.triu(likeness, 3) + np.tril(likeness, -3)
    if np.median(elsewhere.max(axis=1)) > max(_NEXT_FRAME, usual + 0.25):
        return True
    runs = np.split(np.arange(len(edges)), np.flatnonzero(adjacent < 0.55 * usual) + 1)
    beats = [
        len(run) >= 4 and likeness[run[0], run[-1]] > _NEXT_FRAME and _beats(thumbnails, run[None]) for run in runs
    ]
    return sum(beats) >= max(2, len(runs) / 2)


def _along_rows(thumbnails: Thumbnails, table: np.ndarray, lag: int, quantile: float = 0.5) -> float:
    return thumbnails.likeness(table[:, :-lag], table[:, lag:], quantile)


def _beats(thumbnails: Thumbnails, table: np.ndarray) -> bool:
    """A slice that was merely repeated, as by resampling, does not."""
    if not any(_along_rows(thumbnails, row[None], 1, quantile=0) > _SOUND_CINE for row in table):
        return False  # Every row jumps somewhere.
    if (near := _along_rows(thumbnails, table, 1)) > _IDENTICAL:
        return False
    changes_slowly = near > _along_rows(thumbnails, table, table.shape[1] // 2) + 0.1
    return changes_slowly or 3 * sum(thumbnails.moves(row[0], row[len(row) // 2]) for row in table) >= len(table)
