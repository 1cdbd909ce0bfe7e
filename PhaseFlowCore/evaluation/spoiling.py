"""Spoil a real cine as scans go wrong, so that detection and repair can be scored against the truth.

Tables are (slices, t, rows, columns). A spoiler gets one slice's (t, rows, columns) frames, the (2,) millimetres
between its rows and between its columns, and a generator.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage

SHIFT_MM = 15.0
Spoiler = Callable[[np.ndarray, np.ndarray, Generator], np.ndarray]


@dataclass(frozen=True, eq=False)
class Spoiled:
    """A cine with simulated faults."""

    images: np.ndarray
    """A copy, of the input's type."""
    changed: np.ndarray
    """(slices, t): the cells that differ from the input's."""


def spoil(
    images: np.ndarray,
    kind: str,
    slices: Sequence[int],
    spacing_mm: Sequence[float],
    *,
    seed: int,
    fraction: float = 1.0,
) -> Spoiled:
    """Spoil each of `slices` by one of SPOILERS. A `fraction` below 1 spoils only a run of the frames."""
    spoiled, count = images.copy(), images.shape[1]
    length = max(1, round(fraction * count))
    for index in slices:
        random = np.random.default_rng([seed, index])
        run = random.integers(count - length + 1) + np.arange(length)
        frames = SPOILERS[kind](images[index].astype(np.float32), np.asarray(spacing_mm), random)[run]
        if images.dtype.kind in "iu":
            frames = np.rint(frames).clip(np.iinfo(images.dtype).min, np.iinfo(images.dtype).max)
        spoiled[index, run] = frames
    return Spoiled(spoiled, (spoiled != images).any((2, 3)))


def _ghosted(frames: np.ndarray, spacing_mm: np.ndarray, random: Generator) -> np.ndarray:
    """Motion that repeats every few lines of k-space lays copies of the image along the phase-encode axis."""
    axis, every = int(random.integers(1, 3)), random.integers(2, 5)
    gain = np.where(np.arange(frames.shape[axis]) % every == 1, random.uniform(-0.2, 0.2), 1)
    return np.abs(fft.ifft(fft.fft(frames, axis=axis) * np.expand_dims(gain, 2 - axis), axis=axis))


def _breathing(frames: np.ndarray, spacing_mm: np.ndarray, random: Generator) -> np.ndarray:
    """A breath that was not held: each line of k-space sees the body up to 8 mm away, anew in each frame."""
    axis = int(random.integers(1, 3))
    moved = random.uniform(-8, 8, (len(frames), frames.shape[axis])) / spacing_mm[axis - 1]
    turn = np.exp(2j * np.pi * moved * fft.fftfreq(frames.shape[axis]))
    return np.abs(fft.ifft(fft.fft(frames, axis=axis) * np.expand_dims(turn, 3 - axis), axis=axis))


def _blurred(frames: np.ndarray, spacing_mm: np.ndarray, random: Generator) -> np.ndarray:
    return ndimage.gaussian_filter(frames, (0, *random.uniform(3, 5) / spacing_mm))


def _striped(frames: np.ndarray, spacing_mm: np.ndarray, random: Generator) -> np.ndarray:
    """A spike in k-space, with stripes 5 to 20 mm apart."""
    wave = _direction(random) * spacing_mm * 2 * np.pi / random.uniform(5, 20)
    angles = np.tensordot(wave, np.indices(frames.shape[1:]), 1) + random.uniform(0, 2 * np.pi)
    return np.abs(frames + random.uniform(0.5, 1) * frames.std() * np.exp(1j * angles))


def _out_of_step(frames: np.ndarray, spacing_mm: np.ndarray, random: Generator) -> np.ndarray:
    return frames[_later(len(frames), random)]


def _frozen(frames: np.ndarray, spacing_mm: np.ndarray, random: Generator) -> np.ndarray:
    return frames[np.full(len(frames), random.integers(len(frames)))]


def _frozen_with_noise(frames: np.ndarray, spacing_mm: np.ndarray, random: Generator) -> np.ndarray:
    return np.abs(_frozen(frames, spacing_mm, random) + random.normal(0, 0.08 * frames.std(), frames.shape))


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
        lines[:, beat::8] = lines[_later(len(frames), random), beat::8]
    return np.abs(fft.ifft(np.moveaxis(lines, 1, axis), axis=axis))


def _blended(frames: np.ndarray, spacing_mm: np.ndarray, random: Generator) -> np.ndarray:
    """Two phases at once, with a ghost of their difference."""
    other, axis = frames[_later(len(frames), random)], int(random.integers(1, 3))
    return np.abs((frames + other) / 2 + 0.3 * np.roll(frames - other, frames.shape[axis] // 3, axis))


def _shifted(frames: np.ndarray, spacing_mm: np.ndarray, random: Generator) -> np.ndarray:
    """Another breath-hold: SHIFT_MM in any direction, to the nearest pixel."""
    pixels = np.rint(SHIFT_MM * _direction(random) / spacing_mm)
    return ndimage.shift(frames, (0, *pixels), order=0, mode="nearest")


def _later(count: int, random: Generator) -> np.ndarray:
    """Return the frames from a fifth to four fifths of the cycle on."""
    return (np.arange(count) + round(count * random.uniform(0.2, 0.8))) % count


def _direction(random: Generator) -> np.ndarray:
    angle = random.uniform(0, 2 * np.pi)
    return np.array([np.sin(angle), np.cos(angle)])


ARRHYTHMIAS: dict[str, Spoiler] = {
    "shuffled": _shuffled,
    "wrong_phases": _wrong_phases,
    "other_length": _other_length,
    "mixed_segments": _mixed_segments,
    "blended": _blended,
}
SPOILERS: dict[str, Spoiler] = ARRHYTHMIAS | {
    "ghosted": _ghosted,
    "breathing": _breathing,
    "blurred": _blurred,
    "striped": _striped,
    "out_of_step": _out_of_step,
    "frozen": _frozen,
    "frozen_with_noise": _frozen_with_noise,
    "shifted": _shifted,
}
