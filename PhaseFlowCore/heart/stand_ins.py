"""What takes the place of a missing image until one is made, and the sizes that a study with gaps implies."""

from dataclasses import replace

import numpy as np

from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.vocabulary import LABEL_COUNT


def with_stand_ins(study: Study) -> Study:
    """Each missing cell holds its slice's nearest acquired image and labels; a lost slice holds the nearest slice's."""
    if study.acquired.all():
        return study
    frames, present = np.arange(study.frame_count), np.flatnonzero(study.acquired.any(1))
    slices = present[np.abs(np.arange(len(study.acquired))[:, None] - present).argmin(1)]
    apart = np.abs(frames[:, None] - frames)
    apart = np.minimum(apart, study.frame_count - apart)
    nearest = slices[:, None], np.where(study.acquired[slices, None], apart, np.inf).argmin(2)
    labels = study.labels[nearest]
    labels[: present[0]] = labels[present[-1] + 1 :] = 0
    return replace(study, images=study.images[nearest], labels=labels)


def sizes_of(study: Study) -> np.ndarray:
    """(4, t) voxels of each label; the background's row is not filled. A missing image empties as the others do."""
    sizes = np.zeros((LABEL_COUNT, study.frame_count))
    known = study.acquired | ~study.acquired.any(1, keepdims=True)
    frames = np.flatnonzero(study.acquired.any(0))
    for label in range(1, LABEL_COUNT):
        areas = np.array([[np.count_nonzero(image == label) for image in row] for row in study.labels], float)
        course = np.ones(study.frame_count)
        for _ in range(0 if known.all() else 10):
            level = (areas * known).sum(1) / ((course * known).sum(1) + 1e-9)
            seen = ((areas * study.acquired).sum(0) + 1) / (level @ study.acquired + 1)
            course = np.interp(np.arange(len(course)), frames, seen[frames], period=len(course))
            areas = np.where(known, areas, level[:, None] * course)
        sizes[label] = areas.sum(0)
    return sizes
