"""The few small arrays of each patient that the report's pictures are drawn from."""

import numpy as np
import torch
from scipy import ndimage

from PhaseFlowCore.evaluation.scoring import Scores
from PhaseFlowCore.evaluation.subjects import Prediction
from PhaseFlowCore.geometry.fields import determinant
from PhaseFlowCore.geometry.grids import Grid, resample
from PhaseFlowCore.imaging.stack import DisplacementSequence
from PhaseFlowCore.methods.groups import TEMPLATE_FRAMES
from PhaseFlowCore.methods.model import Model
from PhaseFlowCore.metrics.phase import TURN, linear_phase, resample_cycle
from PhaseFlowCore.training.cycles import Cycle
from PhaseFlowCore.training.paper.samples import real_latents
from PhaseFlowCore.training.paper.templates import example_phases
from PhaseFlowCore.vocabulary import GROUPS

PlotData = dict[str, np.ndarray]
JACOBIAN_EDGES = np.linspace(-0.5, 4, 91)
LATENT_EDGES = np.linspace(-2, 2, 161)
STRIP_ES = 3
"""A strip's frames are ED, two of systole, the real ES and two of diastole."""
_STRIP_PIXELS, _STRIP_MM = 96, 144
_STACK_PIXELS, _STACK_RADII, _MOST_SLICES = 112, 2.2, 16


def predicted_plot_data(cycle: Cycle, prediction: Prediction) -> tuple[PlotData, Scores]:
    """Return a prediction's arrays, and the scores of its field.

    They are `curve`, as a fraction of the real ED size, `strip`, its `magnitude` in mm, `es_stack`, and a histogram of
    the `jacobians`.
    """
    arrays, scores = {}, {}
    if prediction.displacement is not None:
        values = determinants(prediction.displacement)
        arrays["jacobians"] = _counts(values, JACOBIAN_EDGES)
        scores = {"jacobian_mean": values.mean(), "jacobian_sd": values.std(), "jacobian_least": values.min()}
        scores["folded_fraction"] = np.mean(values <= 0)
    if prediction.cine is not None and prediction.es is not None:
        arrays["es_stack"] = _stack(cycle, prediction.cine[:, prediction.es])
    if cycle.areas[:, 0].any():
        if prediction.lv_pixels is not None:
            arrays["curve"] = resample_cycle(prediction.lv_pixels / cycle.areas[:, 0].sum(), TEMPLATE_FRAMES)
        if prediction.cine is not None:
            arrays["strip"] = _strip(cycle, prediction.cine)
        if prediction.displacement is not None:
            arrays["magnitude"] = _magnitudes(cycle, prediction.displacement)
    return arrays, {name: float(value) for name, value in scores.items()}


def real_plot_data(cycle: Cycle, group: str | None, model: Model) -> tuple[PlotData, Scores]:
    """Return a real cycle's arrays, and the scores that describe it.

    They are `ed_stack`, `es_stack`, `curve`, `phase`, `strip` and, for a model with a VAE, histograms of the `latents`
    and of their `changes`.
    """
    arrays = {"ed_stack": _stack(cycle, cycle.images[:, 0]), "es_stack": _stack(cycle, cycle.images[:, cycle.es])}
    if not cycle.areas[:, 0].any():
        return arrays, {}
    sizes, priors = cycle.areas.sum(0), model.method.priors
    phase = example_phases(sizes, priors.phase)
    guesses = {"linear": linear_phase(TEMPLATE_FRAMES)}
    if group:
        guesses["template"] = priors.templates.phases[GROUPS.index(group)]
    scores = {
        f"{name}_phase_rmse": 100 * np.mean((phase - guess) ** 2) ** 0.5 / TURN for name, guess in guesses.items()
    }
    arrays |= {"curve": resample_cycle(sizes / sizes[0], TEMPLATE_FRAMES), "phase": phase}
    arrays["strip"] = _strip(cycle, np.where(cycle.observed, cycle.images, np.nan))
    if (encoded := real_latents(model, cycle, _strip_place(cycle)[0])) and encoded[0].size:
        arrays["anchor_noise"] = np.array(encoded[2])
        for name, values in zip(("latents", "changes"), encoded[:2], strict=True):
            arrays[name], scores[f"{name}_sd"] = _counts(values, LATENT_EDGES), float(values.std())
    return arrays, scores


def determinants(displacement: DisplacementSequence) -> np.ndarray:
    """Return the saved field's 3D Jacobian determinants in every frame after ED. On its still border they are 1."""
    to_voxels = torch.from_numpy(np.linalg.inv(displacement.affine[:3, :3]).T).float()
    frames = torch.from_numpy(displacement.vectors).permute(3, 2, 1, 0, 4)[1:]
    values = torch.cat([determinant((frame @ to_voxels).permute(0, 3, 1, 2)) for frame in frames])
    return torch.nn.functional.pad(values[:, 1:-1, 1:-1], (1, 1, 1, 1), value=1).numpy()


def _counts(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return torch.histc(torch.from_numpy(values).clamp(edges[0], edges[-1]), len(edges) - 1, edges[0], edges[-1]).numpy()


def _strip_place(cycle: Cycle) -> tuple[int, np.ndarray, Grid]:
    """Return the observed slice nearest to the middle of the LV, and the frames and the grid that are shown of it."""
    anatomy, whole, count = cycle.anatomy, np.flatnonzero(cycle.whole), cycle.images.shape[1]
    index = whole[np.abs(anatomy.depth_mm[whole] / anatomy.length_mm - 0.4).argmin()]
    frames = np.rint([*np.linspace(0, cycle.es, STRIP_ES + 1), *np.linspace(cycle.es, count - 1, 4)[1:3]]).astype(int)
    return int(index), frames, anatomy.pose.view(_STRIP_MM / _STRIP_PIXELS, _STRIP_PIXELS)


def _shown(cycle: Cycle, slices: int | np.ndarray, images: np.ndarray, view: Grid) -> np.ndarray:
    """Return (n, rows, columns) images on a view, with the window of the real ED's `slices` there as [0, 1]."""
    ed, shown = (
        resample(torch.from_numpy(planes.astype(np.float32))[:, None], cycle.layout.grid, view)[:, 0].numpy()
        for planes in (cycle.images[np.atleast_1d(slices), 0], images)
    )
    low, high = np.percentile(ed, (1, 99.5))
    return ((shown - low) / max(high - low, 1e-9)).clip(0, 1).astype(np.float16)


def _strip(cycle: Cycle, cine: np.ndarray) -> np.ndarray:
    index, frames, view = _strip_place(cycle)
    return _shown(cycle, index, cine[index, frames], view)


def _stack(cycle: Cycle, images: np.ndarray) -> np.ndarray:
    """Return the slices that hold the heart, from base to apex."""
    anatomy = cycle.anatomy
    held = np.flatnonzero(anatomy.labels.any((1, 2)))
    slices = np.unique(np.linspace(held[0], held[-1], _MOST_SLICES).round().astype(int))[:: anatomy.apex_direction]
    view = anatomy.pose.view(_STACK_RADII * anatomy.pose.radius_mm / _STACK_PIXELS, _STACK_PIXELS)
    return _shown(cycle, slices, images[slices], view)


def _magnitudes(cycle: Cycle, displacement: DisplacementSequence) -> np.ndarray:
    index, frames, view = _strip_place(cycle)
    to_field = np.linalg.inv(displacement.affine) @ cycle.layout.affine_of(view)
    rows, columns = np.indices(view.shape)
    points = np.tensordot(to_field[:3], [columns, rows, np.full_like(rows, index), np.ones_like(rows)], 1)
    lengths = np.linalg.norm(displacement.vectors[:, :, round(points[2, 0, 0])][:, :, frames], axis=-1)
    return np.array([ndimage.map_coordinates(plane, points[:2], order=1) for plane in np.moveaxis(lengths, 2, 0)], "f2")
