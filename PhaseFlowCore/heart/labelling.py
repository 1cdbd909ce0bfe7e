"""Label the frames of a real cine."""

import numpy as np

from PhaseFlowCore.heart.layout import to_planes
from PhaseFlowCore.heart.pose import Pose
from PhaseFlowCore.heart.segmenting import HeartSegmenter
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.vocabulary import Progress, quietly


def label_frames(
    study: Study,
    segmenter: HeartSegmenter,
    pose: Pose | None = None,
    slices: np.ndarray | None = None,
    progress: Progress = quietly,
) -> np.ndarray:
    """Labels shaped like the images, of the `slices` (a mask; all by default). One pose and window serve all frames."""
    grid, first = study.layout.grid, to_planes(study.images[:, study.ed])
    pose = pose or segmenter.locate(first, grid)
    window = segmenter.window(first, grid, pose)
    chosen = slice(None) if slices is None else slices
    labels = np.zeros(study.images.shape, np.uint8)
    for frame in range(study.frame_count):
        progress("Measuring the real cine", 0.45 * frame / study.frame_count)
        planes = to_planes(study.images[chosen, frame])
        labels[chosen, frame], _ = segmenter.label(planes, grid, pose, window, mirror=False)
    return labels
