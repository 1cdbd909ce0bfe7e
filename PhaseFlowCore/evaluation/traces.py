"""The few small arrays of each patient that the report's figures are drawn from."""

import numpy as np
import torch
from scipy import ndimage

from PhaseFlowCore.evaluation.scoring import Scores
from PhaseFlowCore.evaluation.subjects import Prediction
from PhaseFlowCore.geometry.grids import Grid, resample
from PhaseFlowCore.geometry.spatial import determinant
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.heart.windowing import apply_window
from PhaseFlowCore.imaging.stack import DisplacementSequence
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.model.phase import TURN, linear_phase, resample_cycle
from PhaseFlowCore.model.templates import TEMPLATE_FRAMES
from PhaseFlowCore.motion.slicewise.conditions import motion_view, motion_windows
from PhaseFlowCore.training.cycles import slice_phases
from PhaseFlowCore.training.motion_samples import key_frames
from PhaseFlowCore.training.phase_stage import example_phases
from PhaseFlowCore.vocabulary import GROUPS

Trace = dict[str, np.ndarray]
JACOBIAN_EDGES = np.linspace(-0.5, 4, 91)
LATENT_EDGES = np.linspace(-2, 2, 161)
STRIP_ES = 3
"""A strip's frames are ED, two of systole, the real ES and two of diastole."""
_STRIP_PIXELS, _STRIP_MM = 96, 144
_STACK_PIXELS, _STACK_RADII, _MOST_SLICES = 112, 2.2, 16


def predicted_trace(cycle: Study, prediction: Prediction) -> tuple[Trace, Scores]:
    """`curve` as a share of the real ED size, `strip`, its `magnitude` in mm, `es_stack`, and counts of `jacobians`."""
    trace, scores = {}, {}
    if prediction.displacement is not None:
        values = determinants(prediction.displacement)
        trace["jacobians"] = _counts(values, JACOBIAN_EDGES)
        scores = {"jacobian_mean": values.mean(), "jacobian_sd": values.std(), "jacobian_least": values.min()}
        scores["folded_fraction"] = np.mean(values <= 0)
    if prediction.cine is not None and prediction.es is not None:
        trace["es_stack"] = _stack(cycle, prediction.cine[:, prediction.es])
    if cycle.areas[:, 0].any():
        if prediction.lv_pixels is not None:
            trace["curve"] = resample_cycle(prediction.lv_pixels / cycle.areas[:, 0].sum(), TEMPLATE_FRAMES)
        if prediction.cine is not None:
            trace["strip"] = _strip(cycle, prediction.cine)
        if prediction.displacement is not None:
            trace["magnitude"] = _magnitudes(cycle, prediction.displacement)
    return trace, {name: float(value) for name, value in scores.items()}


def real_trace(cycle: Study, group: str | None, model: Model) -> tuple[Trace, Scores]:
    """The real `ed_stack`, `es_stack`, `curve`, `phase` and `strip`; counts of the `latents` and their `changes`."""
    trace = {"ed_stack": _stack(cycle, cycle.images[:, 0]), "es_stack": _stack(cycle, cycle.images[:, cycle.es])}
    if not cycle.areas[:, 0].any():
        return trace, {}
    sizes = cycle.areas.sum(0)
    phase = example_phases(sizes, model.config.phase)
    guesses = {"linear": linear_phase(TEMPLATE_FRAMES)}
    if group:
        guesses["template"] = model.templates.phases[GROUPS.index(group)]
    scores = {
        f"{name}_phase_rmse": 100 * np.mean((phase - guess) ** 2) ** 0.5 / TURN for name, guess in guesses.items()
    }
    trace |= {"curve": resample_cycle(sizes / sizes[0], TEMPLATE_FRAMES), "phase": phase}
    trace["strip"] = _strip(cycle, np.where(cycle.observed, cycle.images, np.nan))
    for name, values in zip(("latents", "changes"), _latents(cycle, model), strict=True):
        if values.size:
            trace[name], scores[f"{name}_sd"] = _counts(values, LATENT_EDGES), float(values.std())
    return trace, scores


def determinants(displacement: DisplacementSequence) -> np.ndarray:
    """Of the saved field's Jacobian in three dimensions, in every frame after ED. On its still border they are 1."""
    to_voxels = torch.from_numpy(np.linalg.inv(displacement.affine[:3, :3]).T).float()
    frames = torch.from_numpy(displacement.vectors).permute(3, 2, 1, 0, 4)[1:]
    values = torch.cat([determinant((frame @ to_voxels).permute(0, 3, 1, 2)) for frame in frames])
    return torch.nn.functional.pad(values[:, 1:-1, 1:-1], (1, 1, 1, 1), value=1).numpy()


def _counts(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return torch.histc(torch.from_numpy(values).clamp(edges[0], edges[-1]), len(edges) - 1, edges[0], edges[-1]).numpy()


def _strip_place(cycle: Study) -> tuple[int, np.ndarray, Grid]:
    """The slice, the frames and the grid that are shown: the observed slice nearest to the middle of the LV."""
    anatomy, whole, count = cycle.anatomy, np.flatnonzero(cycle.whole), cycle.images.shape[1]
    index = whole[np.abs(anatomy.depth_mm[whole] / anatomy.length_mm - 0.4).argmin()]
    frames = np.rint([*np.linspace(0, cycle.es, STRIP_ES + 1), *np.linspace(cycle.es, count - 1, 4)[1:3]]).astype(int)
    return int(index), frames, anatomy.pose.view(_STRIP_MM / _STRIP_PIXELS, _STRIP_PIXELS)


def _strip(cycle: Study, cine: np.ndarray) -> np.ndarray:
    """(frames, rows, columns), with the real ED's window as [0, 1]."""
    index, frames, view = _strip_place(cycle)
    planes = np.concatenate([cycle.images[index, :1], cine[index, frames]], dtype=np.float32)
    ed, *shown = resample(torch.from_numpy(planes)[:, None], cycle.layout.grid, view)[:, 0].numpy()
    low, high = np.percentile(ed, (1, 99.5))
    return ((np.array(shown) - low) / max(high - low, 1e-9)).clip(0, 1).astype(np.float16)


def _stack(cycle: Study, images: np.ndarray) -> np.ndarray:
    """(slices, rows, columns) uint8, in the real ED's window: the slices that hold the heart, from base to apex."""
    anatomy = cycle.anatomy
    held = np.flatnonzero(anatomy.labels.any((1, 2)))
    slices = np.unique(np.linspace(held[0], held[-1], _MOST_SLICES).round().astype(int))[:: anatomy.apex_direction]
    planes = torch.from_numpy(np.stack([cycle.images[slices, 0], images[slices]], 1, dtype=np.float32))
    view = anatomy.pose.view(_STACK_RADII * anatomy.pose.radius_mm / _STACK_PIXELS, _STACK_PIXELS)
    ed, shown = resample(planes, cycle.layout.grid, view).numpy().swapaxes(0, 1)
    low, high = np.percentile(ed, (1, 99.5))
    return np.rint(255 * ((shown - low) / max(high - low, 1e-9)).clip(0, 1)).astype(np.uint8)


def _magnitudes(cycle: Study, displacement: DisplacementSequence) -> np.ndarray:
    index, frames, view = _strip_place(cycle)
    to_field = np.linalg.inv(displacement.affine) @ cycle.layout.affine_of(view)
    rows, columns = np.indices(view.shape)
    points = np.tensordot(to_field[:3], [columns, rows, np.full_like(rows, index), np.ones_like(rows)], 1)
    lengths = np.linalg.norm(displacement.vectors[:, :, round(points[2, 0, 0])][:, :, frames], axis=-1)
    return np.array([ndimage.map_coordinates(plane, points[:2], order=1) for plane in np.moveaxis(lengths, 2, 0)], "f2")


@torch.inference_mode()
def _latents(cycle: Study, model: Model) -> tuple[np.ndarray, np.ndarray]:
    """Of the strip's slice, where it was observed: the real key frames' latents, and those minus the still anchor."""
    if model.vae is None:
        return np.empty(0), np.empty(0)
    config, anatomy, (index, _, _) = model.config, cycle.anatomy, _strip_place(cycle)
    keys, _ = key_frames(slice_phases(cycle.areas, cycle.es, config.phase)[index], cycle.es, config.view)
    window = motion_windows(torch.from_numpy(cycle.images[:, :1]), anatomy, config.view)[index]
    images = apply_window(torch.from_numpy(cycle.images[index, keys.clip(0)]), window).numpy()
    observed = cycle.observed[index, keys.clip(0)] & (keys > 0)[:, None, None]
    planes = torch.from_numpy(np.stack([images, observed], 1)).float()
    planes = resample(planes, anatomy.grid, motion_view(anatomy, config.view)).to(model.device)
    latents, anchor = (
        model.vae.encode(planes[None, :, :1])[0],
        model.vae.encode_still(planes[None, :1, :1], len(keys))[0],
    )
    seen = (torch.nn.functional.avg_pool2d(planes[:, 1:], config.vae.stride) > 0.99).expand_as(latents)
    return latents[seen].cpu().numpy(), (latents - anchor)[seen].cpu().numpy()
