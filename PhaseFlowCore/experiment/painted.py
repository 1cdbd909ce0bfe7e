"""Score a method that paints its key frames, and has no field to warp a mask with."""

import numpy as np
import torch

from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.evaluation.protocols import Protocol
from PhaseFlowCore.evaluation.scoring import score_curve, score_frames
from PhaseFlowCore.evaluation.subjects import Prediction, Subject
from PhaseFlowCore.geometry.grids import resample
from PhaseFlowCore.heart.anchor import Anchor
from PhaseFlowCore.heart.segmenting import HeartSegmenter
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.motion.beat import choose_beat
from PhaseFlowCore.motion.slicewise.conditions import motion_view, motion_windows
from PhaseFlowCore.motion.slicewise.key_fields import KeyFrames, frame_places
from PhaseFlowCore.options import DEFAULT_FRAMES
from PhaseFlowCore.vocabulary import LV


@torch.inference_mode()
def predict_painted(model: Model, protocol: Protocol, subject: Subject) -> Prediction | None:
    """The key frames are segmented. Images and LV sizes between them are interpolated, as the product's fields are."""
    if (options := protocol.options(subject)) is None:
        return None
    analysis = Engine(model).prepare(subject.image, options, mask=protocol.mask(subject)).anchor
    beat = choose_beat(model, analysis.measures, options)
    keys, labels = _key_frames(model, analysis, KeyFrames(model, analysis).run(model.motion, beat))
    sizes = np.count_nonzero(labels == LV, axis=(2, 3))
    es_key = 1 + int(sizes.sum(0)[1:].argmin())
    _, places = frame_places(beat.template, options.frames or DEFAULT_FRAMES, es_key, model.config.view)
    count, cycle = keys.shape[1], subject.cycle
    before = places.astype(int).clip(max=count - 1)
    frames = [keys[:, key].lerp(keys[:, (key + 1) % count], at - key) for key, at in zip(before, places, strict=True)]
    cine = torch.stack(frames, 1).cpu().numpy()
    lv_pixels = np.interp(places, np.arange(count), sizes[cycle.whole].sum(0), period=count)
    scores = score_frames(cycle, cine, labels[:, before]) | (score_curve(cycle, lv_pixels) if cycle.whole.any() else {})
    return Prediction(scores, cine, lv_pixels)


def _key_frames(model: Model, analysis: Anchor, changes: torch.Tensor) -> tuple[torch.Tensor, np.ndarray]:
    """Images and labels, (slices, keys, rows, columns) on the input's grid, ED first.

    The changes are added to the original voxels, so that a method loses no sharpness to the view's coarser pixels.
    """
    ed, anatomy, grid = analysis.planes, analysis.anatomy, analysis.layout.grid
    spans = ed.new_tensor(np.diff(motion_windows(ed, anatomy, model.config.view)))[..., None, None]
    keys = torch.cat([ed, ed + spans * resample(changes[:, :, 0], motion_view(anatomy, model.config.view), grid)], 1)
    window = HeartSegmenter.of(model).window(ed, grid, anatomy.pose)
    labels = [
        HeartSegmenter.of(model).label(key, grid, anatomy.pose, window, mirror=False)[0] for key in keys.split(1, 1)
    ]
    return keys, np.stack(labels, 1)
