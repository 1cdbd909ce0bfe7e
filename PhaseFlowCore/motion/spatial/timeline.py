"""The motion of a whole beat: tracked in the frames that were acquired, and predicted between them."""

from typing import NamedTuple

import numpy as np
import torch

from PhaseFlowCore.geometry.field import Field, joined
from PhaseFlowCore.geometry.masks import label_counts
from PhaseFlowCore.heart.layout import to_planes
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.heart.windowing import window_within
from PhaseFlowCore.model.rhythm import Rhythm
from PhaseFlowCore.motion.spatial.rig import Rig
from PhaseFlowCore.vocabulary import LV, RV, Progress

# A frame is tracked if its acquired slices held this much of the LV at ED.
_LEAST_KNOWN = 0.2
# Frames that reach less of the stroke than this say too little of how the heart will go on.
_LEAST_STROKE_SEEN = 0.4
_FRAMES_AT_ONCE = 32


class Timeline(NamedTuple):
    velocities: Field
    """For every frame, from ED."""
    emptied: np.ndarray
    """(t,): the share of the LV's ED volume that has left."""


def follow_beat(
    rig: Rig, study: Study, rhythm: Rhythm, heart_rate: float | None, efs: tuple[float, float], progress: Progress
) -> Timeline:
    """`rig` is of the study's ED frame. `efs`, the LV's and the RV's in percent, are what is expected of this heart."""
    at_ed, ratios = _ratios(study)
    known = at_ed >= _LEAST_KNOWN * np.count_nonzero(study.labels[:, study.ed] == LV)
    known[study.ed] = True
    frames, parts = np.flatnonzero(known), []
    for chunk in np.array_split(frames, -(-len(frames) // _FRAMES_AT_ONCE)):
        progress("Tracking the motion", 0.5 + 0.2 * chunk[0] / study.frame_count)
        parts.append(_track(rig, study, chunk, ratios, own_windows=study.frame_count == 2))
    tracked, seen = joined(parts), 1 - ratios[0, frames]
    tracked.vectors[np.flatnonzero(frames == study.ed)] = 0
    if known.all():
        return Timeline(tracked, seen)

    from scipy.interpolate import PchipInterpolator  # slow to import, and a plain synthesis needs none

    times = (study.times - study.times[study.ed]) % 1
    usual = rhythm.through(times[frames], seen, times, heart_rate, efs[0])
    around = np.concatenate([times[frames] + turn for turn in (-1, 0, 1)])
    order = around.argsort()
    emptied = usual + PchipInterpolator(around[order], np.tile(seen - usual[frames], 3)[order])(times)

    # Each frame is the heart's own way of emptying, as far as it has emptied, plus what its neighbours add to that.
    vectors = tracked.vectors.flatten(1)
    if seen.max() > _LEAST_STROKE_SEEN * emptied.max():
        way = vectors.new_tensor(seen / (seen @ seen)) @ vectors
    else:
        stroke = max(emptied.max(), 0.05)
        way = rig.likeliest(rig.expect(1 - stroke, 1 - efs[1] / 100)).vectors.flatten() / stroke
    between = np.array([np.interp(times, times[frames], unit, period=1) for unit in np.eye(len(frames))]).T
    vectors = vectors.new_tensor(between) @ vectors + vectors.new_tensor(emptied - between @ seen)[:, None] * way
    return Timeline(tracked.holding(vectors.unflatten(1, tracked.vectors.shape[1:])), emptied)


def track_pair(rig: Rig, pair: Study) -> Field:
    """The one velocity from ED to ES."""
    return _track(rig, pair, np.array([pair.es]), _ratios(pair)[1], own_windows=True)


def _ratios(study: Study) -> tuple[np.ndarray, np.ndarray]:
    """In each frame's acquired slices: the (t,) pixels of LV at ED, and each cavity's (2, t) size over that at ED."""
    areas = np.stack([label_counts(row)[[LV, RV]] for row in study.labels], 1)
    at_ed = (areas[..., [study.ed]] * study.acquired).sum(1)
    return at_ed[0], ((areas * study.acquired).sum(1) + 1) / (at_ed + 1)


def _track(rig: Rig, study: Study, frames: np.ndarray, ratios: np.ndarray, *, own_windows: bool) -> Field:
    """`own_windows` is for stacks that may have been scaled apart."""
    targets = []
    for frame in frames:
        planes = to_planes(study.images[:, frame])
        window = window_within(planes, study.layout.grid, rig.view.grid) if own_windows else rig.window
        targets.append(rig.seen(planes, study.labels[:, frame], window))
    return rig.track(torch.stack(targets), study.acquired[:, frames].T, ratios[:, frames].T)
