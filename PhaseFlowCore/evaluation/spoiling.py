"""Spoil a real cine as scans go wrong, so that detection and repair can be scored against the truth.

A spoiler gets one slice's (t, rows, columns) frames, the (2,) millimetres between its rows and between its columns,
and a generator.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage

SHIFT_MM = 15.0
Spoiler = Callable[[np.ndarray, np.ndarray, Generator], np.ndarray]


def _shuffled(frames: np.ndarray, spacing_mm: np.ndarray, random: Generator) -> np.ndarray:
    return random.permutation(frames)


def _wrong_phases(frames: np.ndarray, spacing_mm: np.ndarray, random: Generator) -> np.ndarray:
    """A third of the frames show another phase."""
    count = len(frames)
    others = random.integers(count, size=count)
    return frames[np.where(random.permutation(count) < count / 3, others, np.arange(count))]


def _other_length(frames: np.ndarray, spacing_mm: np.ndarray, random: Generator) -> np.ndarray:
    """A beat that ends early and starts again, or a missed trigger: 1.35 to 2 beats, or 0.5 to 0.65 of one."""
    beats = random.uniform(1.35, 2) if random.random() < 0.7 else random.uniform(0.5, 0.65)
    return frames[np.rint(beats * np.arange(len(frames))).astype(int) % len(frames)]


def _mixed_segments(frames: np.ndarray, spacing_mm: np.ndarray, random: Generator) -> np.ndarray:
    """K-space is filled over 8 beats, in interleaved lines, and 3 of the beats were triggered at the wrong time."""
    axis = int(random.integers(1, 3))
    lines = np.moveaxis(fft.fft(frames, axis=axis), axis, 1)
    for beat in random.choice(8, 3, replace=False):
        lines[:, beat::8] = lines[later_frames(len(frames), random), beat::8]
    return np.abs(fft.ifft(np.moveaxis(lines, 1, axis), axis=axis))


def _blended(frames: np.ndarray, spacing_mm: np.ndarray, random: Generator) -> np.ndarray:
    """Two phases at once, with a ghost of their difference."""
    other, axis = frames[later_frames(len(frames), random)], int(random.integers(1, 3))
    return np.abs((frames + other) / 2 + 0.3 * np.roll(frames - other, frames.shape[axis] // 3, axis))


def shifted(frames: np.ndarray, spacing_mm: np.ndarray, random: Generator) -> np.ndarray:
    """Another breath-hold: SHIFT_MM in any direction, to the nearest pixel."""
    pixels = np.rint(SHIFT_MM * random_direction(random) / spacing_mm)
    return ndimage.shift(frames, (0, *pixels), order=0, mode="nearest")


def later_frames(count: int, random: Generator) -> np.ndarray:
    """Return the frames from a fifth to four fifths of the cycle on."""
    return (np.arange(count) + round(count * random.uniform(0.2, 0.8))) % count


def random_direction(random: Generator) -> np.ndarray:
    """Return a (2,) unit vector."""
    angle = random.uniform(0, 2 * np.pi)
    return np.array([np.sin(angle), np.cos(angle)])


ARRHYTHMIAS: dict[str, Spoiler] = {
    "shuffled": _shuffled,
    "wrong_phases": _wrong_phases,
    "other_length": _other_length,
    "mixed_segments": _mixed_segments,
    "blended": _blended,
}
