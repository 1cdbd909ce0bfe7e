"""Label the frames of a real cine."""

import numpy as np

from PhaseFlowCore.heart.layout import to_planes
from PhaseFlowCore.heart.pose import Pose
from PhaseFlowCore.heart.segmenting import HeartSegmenter
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.vocabulary import Progress, quietly

# With fewer frames than this, the heart itself changes too much from one to the next.
_FEWEST_STEADIED = 16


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


def steadied(study: Study) -> np.ndarray:
    """The labels without their flicker: a pixel on which the frames before and after agree takes their label."""
    labels = study.labels.copy(order="K")
    if study.frame_count < _FEWEST_STEADIED:
        return labels
    # The ends of a cine that stops short of the cycle are no neighbours.
    for frame in range(1, study.frame_count - 1):
        before, after = study.labels[:, frame - 1], study.labels[:, frame + 1]
        real = np.reshape(study.acquired[:, frame - 1 : frame + 2].all(1), (-1, 1, 1))
        np.copyto(labels[:, frame], before, where=(before == after) & real)
    return labels
