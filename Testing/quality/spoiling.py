"""Spoil a (slices, t, rows, columns) cine with the evaluation's faults, and with more that the checks should find."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import fft, ndimage

from PhaseFlowCore.evaluation.spoiling import ARRHYTHMIAS, Spoiler, later_frames, random_direction, shifted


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
    wave = random_direction(random) * spacing_mm * 2 * np.pi / random.uniform(5, 20)
    angles = np.tensordot(wave, np.indices(frames.shape[1:]), 1) + random.uniform(0, 2 * np.pi)
    return np.abs(frames + random.uniform(0.5, 1) * frames.std() * np.exp(1j * angles))


def _out_of_step(frames: np.ndarray, spacing_mm: np.ndarray, random: Generator) -> np.ndarray:
    return frames[later_frames(len(frames), random)]


def _frozen(frames: np.ndarray, spacing_mm: np.ndarray, random: Generator) -> np.ndarray:
    return frames[np.full(len(frames), random.integers(len(frames)))]


def _frozen_with_noise(frames: np.ndarray, spacing_mm: np.ndarray, random: Generator) -> np.ndarray:
    return np.abs(_frozen(frames, spacing_mm, random) + random.normal(0, 0.08 * frames.std(), frames.shape))


SPOILERS: dict[str, Spoiler] = ARRHYTHMIAS | {
    "ghosted": _ghosted,
    "breathing": _breathing,
    "blurred": _blurred,
    "striped": _striped,
    "out_of_step": _out_of_step,
    "frozen": _frozen,
    "frozen_with_noise": _frozen_with_noise,
    "shifted": shifted,
}
