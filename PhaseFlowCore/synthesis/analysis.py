"""Everything about an input that no option changes: its ED frame, anatomy and encoding."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from PhaseFlowCore.errors import InputError, NoHeartError
from PhaseFlowCore.imaging.masks import fit_mask
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.motion.grids import Grid, resample
from PhaseFlowCore.motion.labels import to_masks
from PhaseFlowCore.synthesis.anatomy import Anatomy
from PhaseFlowCore.synthesis.conditions import motion_view, motion_windows, neighbours, scenes
from PhaseFlowCore.synthesis.device import in_batches
from PhaseFlowCore.synthesis.measures import trusted_measures
from PhaseFlowCore.synthesis.model import Model
from PhaseFlowCore.synthesis.plausibility import anatomy_warnings, mask_warnings, require_short_axis
from PhaseFlowCore.synthesis.segmentation import HeartSegmenter
from PhaseFlowCore.synthesis.slices import BRIGHTEST, Layout
from PhaseFlowCore.vocabulary import LV

Progress = Callable[[str, float], None]
_LEAST_ED_SHARE = 0.85


@dataclass(frozen=True, eq=False)
class Analysis:
    ed: Stack
    ed_frame: int | None
    measured_lv: np.ndarray | None
    """A cine input's LV voxel counts, from ED on. They are reported, and never reach the model."""
    layout: Layout
    planes: Tensor
    """(slices, 1, rows, columns): the ED image."""
    anatomy: Anatomy
    measures: np.ndarray
    view: Grid
    scene: Tensor
    anchor: Tensor
    """(slices, 1, channels, rows, columns): the latent of the ED image, the same in every frame."""
    warnings: list[str]


def analyse(
    model: Model, image: Stack | Cine, mask: Stack | Cine | None, ed_frame: int | None, progress: Progress
) -> Analysis:
    warnings = list(image.warnings)
    if ed_frame is not None and ed_frame >= (count := image.frame_count if isinstance(image, Cine) else 1):
        raise InputError(f"There is no frame {ed_frame} in an input of {count}; frames count from 0.")
    if isinstance(image, Cine):
        sizes = count_lv(model.segmenter, image, progress)
        ed_frame = int(sizes.argmax()) if ed_frame is None else ed_frame
        if sizes[ed_frame] < _LEAST_ED_SHARE * sizes.max():
            warnings.append(f"Frame {ed_frame} is far from end-diastole: the LV is largest in frame {sizes.argmax()}.")
        ed, measured_lv = image.frame(ed_frame), np.roll(sizes, -ed_frame)
    else:
        ed, ed_frame, measured_lv = image, None, None

    progress("Segmenting the heart", 0.45)
    layout = Layout.of(ed)
    planes = layout.planes(ed.voxels).to(model.device)
    if mask is None:
        anatomy = _segmented(model.segmenter, planes, layout)
    else:
        anatomy = Anatomy(layout.to_slices(_ed_mask(mask, ed, ed_frame)).copy(), layout.grid, layout.gap_mm)
        warnings += mask.warnings
        with suppress(NoHeartError):  # a mask is also the way past a heart that our segmenter misses
            warnings += mask_warnings(anatomy, _segmented(model.segmenter, planes, layout))
    if missing := int((~np.isfinite(ed.voxels)).sum()):
        warnings.append(f"{missing} voxels are NaN or infinite; where they move, their neighbours' values stand in.")

    progress("Encoding the image", 0.6)
    view, measures = motion_view(anatomy, model.config.view), trusted_measures(anatomy)
    low, high = planes.new_tensor(motion_windows(planes, anatomy, model.config.view)).T[..., None, None, None]
    images = resample(((planes - low) / (high - low)).clamp(0, BRIGHTEST), layout.grid, view)
    masks = resample(to_masks(anatomy.labels).to(model.device), layout.grid, view)
    return Analysis(
        ed=ed,
        ed_frame=ed_frame,
        measured_lv=measured_lv,
        layout=layout,
        planes=planes,
        anatomy=anatomy,
        measures=measures,
        view=view,
        scene=scenes(images, masks, neighbours(anatomy)),
        anchor=in_batches(model.vae.encode, 16, images[:, None]),
        warnings=warnings + anatomy_warnings(anatomy, measures, model.prior),
    )


def count_lv(segmenter: HeartSegmenter, cine: Cine, progress: Progress) -> np.ndarray:
    """(t,) voxels of LV cavity in each frame of a real cine."""
    layout = Layout.of(cine.frame(0))
    first = layout.planes(cine.voxels[..., 0])
    pose = segmenter.locate(first, layout.grid)
    window = segmenter.window(first, layout.grid, pose)
    counts = []
    for frame in range(cine.frame_count):
        progress("Measuring the real cine", 0.45 * frame / cine.frame_count)
        labels, _ = segmenter.label(layout.planes(cine.voxels[..., frame]), layout.grid, pose, window, mirror=False)
        counts.append(np.count_nonzero(labels == LV))
    return np.array(counts)


def _segmented(segmenter: HeartSegmenter, planes: Tensor, layout: Layout) -> Anatomy:
    labels, confidence = segmenter.find(planes, layout.grid)
    require_short_axis(anatomy := Anatomy(labels, layout.grid, layout.gap_mm), confidence, planes[:, 0].cpu().numpy())
    return anatomy


def _ed_mask(mask: Stack | Cine, ed: Stack, ed_frame: int | None) -> np.ndarray:
    if isinstance(mask, Cine):
        if ed_frame is None or ed_frame >= mask.frame_count:
            raise InputError("The mask has frames that do not match the image's; give the mask of the ED frame alone.")
        mask = mask.frame(ed_frame)
    labels = fit_mask(mask, ed)
    if not (labels == LV).any():
        raise InputError("The mask holds no LV cavity at ED; label it, or leave the mask out.")
    return labels
