"""Everything that the stages after the segmenter need of one patient, prepared once and cached."""

import hashlib
from functools import partial

import numpy as np
import torch

from PhaseFlowCore.cohorts.cache import CachedArrays
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.errors import NoHeartError
from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.heart.anatomy import Anatomy
from PhaseFlowCore.heart.measures import measure
from PhaseFlowCore.heart.segmenting import HeartSegmenter
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.heart.windowing import apply_window, window_within
from PhaseFlowCore.model.config import ModelConfig
from PhaseFlowCore.model.folder import STAGE_FILES
from PhaseFlowCore.motion.slicewise.conditions import motion_view, motion_windows
from PhaseFlowCore.motion.spatial.scene import HeartView
from PhaseFlowCore.training.cycles import observe_cycle
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.vocabulary import LV, RV

# Room around the view for augmentation to turn, zoom and shift it.
_MARGIN = 1.15


def observations(run: Run, patients: list[Patient]) -> list[CachedArrays]:
    config = run.recipe.model
    view = "spatial" if config.spatial else (config.view.crop_spacing_mm, config.view.size)
    key = hashlib.sha256(repr((view, config.locator, config.segmenter)).encode())
    for stage in ("locator", "segmenter"):
        key.update((run.folder / STAGE_FILES[stage]).read_bytes())

    prepare = partial(_observe, segmenter=HeartSegmenter.load(run.folder, config, run.fabric.device), config=config)
    return run.cached(f"cycles-{key.hexdigest()[:12]}", patients, prepare)


def _observe(patient: Patient, segmenter: HeartSegmenter, config: ModelConfig) -> dict[str, np.ndarray]:
    cycle = observe_cycle(patient, segmenter)
    anatomy = cycle.anatomy
    view = HeartView.of(anatomy, config.spatial.size).grid if config.spatial else motion_view(anatomy, config.view)
    rows, columns = anatomy.grid.covering(Grid(view.centre, view.axes * _MARGIN, view.shape))
    kept = anatomy.grid.window(rows, columns)
    images = torch.from_numpy(cycle.images)
    ed = images[:, :1]
    windows = window_within(ed, anatomy.grid, view) if config.spatial else motion_windows(ed, anatomy, config.view)
    own_labels = np.stack([_own_labels(cycle, segmenter, frame) for frame in (0, cycle.es)])
    return {
        "images": apply_window(images[..., rows, columns], windows).half().numpy(),
        "labels": cycle.labels[..., rows, columns],
        "own_labels": own_labels[..., rows, columns],
        "observed": cycle.observed[..., rows, columns],
        "geometry": np.array([*kept.centre, *kept.spacing, anatomy.gap_mm]),
        "es": np.array([cycle.es]),
        "whole": cycle.whole,
        "areas": cycle.areas,
        "efs": np.array([cycle.ejection_fraction(label) for label in (LV, RV)]),
        "measures": np.array([measure(Anatomy(labels, anatomy.grid, anatomy.gap_mm)) for labels in own_labels]),
    }


def _own_labels(cycle: Study, segmenter: HeartSegmenter, frame: int) -> np.ndarray:
    """Our own segmentation, as at inference; the experts' only where ours finds nothing."""
    try:
        return segmenter.find(torch.from_numpy(cycle.images[:, frame, None]), cycle.layout.grid)[0]
    except NoHeartError:
        return cycle.labels[:, frame if (cycle.labels[:, frame] == LV).any() else 0]


def cached_anatomy(case: CachedArrays, frame: int = 0) -> Anatomy:
    geometry, labels = np.array(case["geometry"]), np.array(case["labels"][:, frame])
    return Anatomy(labels, Grid(geometry[:2], np.diag(geometry[2:4]), labels.shape[1:]), float(geometry[4]))
