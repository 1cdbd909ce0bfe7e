"""Frames that are no phases of a beat: labels, or echoes."""

import numpy as np

from PhaseFlowCore.imaging.likeness import Thumbnails

_MOST_LABELS = 8
_FEWEST_PIXELS = 400
_MOST_ECHOES = 32
_SAME_PLACE = 0.5
_FADE_IN_ALL, _FADE_A_STEP, _OTHER_BRIGHTNESS = 0.85, 0.99, 0.08


def shows_labels(thumbnails: Thumbnails) -> tuple[np.ndarray, np.ndarray]:
    """(n,) each: which images are label maps, and which are grey images. A blank one is neither."""
    pixels = thumbnails.images.reshape(len(thumbnails), -1)
    values = np.full(len(pixels), pixels.shape[1])
    mostly_empty = (pixels == pixels.min(axis=1, keepdims=True)).mean(axis=1) > 0.25
    values[mostly_empty] = np.count_nonzero(np.diff(np.sort(pixels[mostly_empty])), axis=1) + 1
    return (values > 1) & (values <= _MOST_LABELS) & (pixels.shape[1] >= _FEWEST_PIXELS), values > _MOST_LABELS


def are_echoes(thumbnails: Thumbnails, table: np.ndarray) -> bool:
    """Whether in most slices the whole chest fades from frame to frame, or changes its brightness and nothing moves."""
    if table.shape[1] > _MOST_ECHOES:
        return False
    rows = table[:: max(1, len(table) // 5)]
    return 2 * sum(_fades(thumbnails, row) for row in rows) > len(rows)


def _fades(thumbnails: Thumbnails, row: np.ndarray) -> bool:
    row = row[np.ptp(thumbnails.images[row], axis=(1, 2)) > 0]
    if len(row) < 2 or not thumbnails.likeness(row[:-1], row[1:]) > _SAME_PLACE:
        return False
    images = thumbnails.images[row]
    tissue = images[0] > max(images[0].mean(), 0)
    if not tissue.any():
        return False
    # The median is the still chest's: the heart's own brightness does change with the beat.
    gains = np.median(images[:, tissue] / images[0][tissue], axis=1)
    if len(row) > 2 and gains[-1] < _FADE_IN_ALL and (gains[1:] < _FADE_A_STEP * gains[:-1]).all():
        return True
    is_other = np.abs(gains - 1) > _OTHER_BRIGHTNESS
    return is_other.mean() >= 0.5 and not any(thumbnails.moves(row[0], other) for other in row[1:])
