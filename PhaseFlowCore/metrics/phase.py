"""The cardiac phase: the fraction of the cycle's total change in LV size that has happened, in radians."""

from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

TURN = 2 * np.pi
Phases = TypeVar("Phases", np.ndarray, "Tensor")


def linear_phase(frames: int) -> np.ndarray:
    """Return (frames,) phases that are proportional to time."""
    return TURN * np.arange(frames) / frames


def open_phase(sizes: np.ndarray) -> np.ndarray:
    """Return the published phase of (t,) sizes from ED on: 2 pi sum_{k<=t} |a_k - a_{k-1}| / sum_k |a_k - a_{k-1}|."""
    travelled = np.abs(np.diff(sizes, prepend=sizes[0])).cumsum()
    return TURN * travelled / travelled[-1] if travelled[-1] > 0 else linear_phase(len(sizes))


def closed_phase(sizes: np.ndarray, es: int) -> np.ndarray:
    """Return the phase around the whole loop, with frame `es` at pi.

    Only shrinking counts before `es`, and after it only growth back to the ED size. A cine that overshoots its first
    frame would otherwise seem still to be filling when it is full.
    """
    systole = np.minimum.accumulate(sizes[: es + 1])
    diastole = np.maximum.accumulate(np.append(sizes[es:], sizes[0])).clip(max=sizes[0])
    return np.concatenate([open_phase(systole)[:-1], TURN + open_phase(diastole)[:-1]]) / 2


def smoothed(sizes: np.ndarray) -> np.ndarray:
    """Remove a segmentation's jitter from (..., t) sizes, since absolute differences would add it up."""
    result = sizes.astype(float)
    result[..., 1:-1] = (sizes[..., :-2] + 2 * sizes[..., 1:-1] + sizes[..., 2:]) / 4
    return result


def contraction(phase: Phases) -> Phases:
    """Return the degree of contraction that a phase stands for: 0 at ED and 1 at ES."""
    return 1 - abs(phase / np.pi - 1)


def resample_cycle(values: np.ndarray, frames: int, times: np.ndarray | None = None) -> np.ndarray:
    """Resample (t,) values of a closed cycle to `frames` even times. `times` are their own, as fractions of it."""
    return np.interp(
        linear_phase(frames), linear_phase(len(values)) if times is None else TURN * times, values, period=TURN
    )


def phase_at(phases: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Interpolate evenly timed (t,) `phases` at `times`, which are fractions of the cycle."""
    return np.interp(times, np.linspace(0, 1, len(phases) + 1), np.append(phases, TURN))
