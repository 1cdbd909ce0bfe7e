"""The phases and key frames of a real cycle, and the slices that the VAE and the motion networks learn from."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.cohorts.cache import CachedArrays
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.geometry.grids import Grid, resample
from PhaseFlowCore.geometry.masks import to_masks
from PhaseFlowCore.methods.config import PhaseConfig
from PhaseFlowCore.methods.model import Model
from PhaseFlowCore.methods.paper.conditions import (
    edge_fade,
    motion_view,
    motion_windows,
    moving_region,
    neighbours,
    slice_conditions,
    slice_scenes,
)
from PhaseFlowCore.methods.paper.config import PaperConfig, ViewConfig
from PhaseFlowCore.methods.paper.method import PaperMethod
from PhaseFlowCore.metrics.phase import TURN, closed_phase, linear_phase, open_phase, smoothed
from PhaseFlowCore.study.layout import apply_window
from PhaseFlowCore.training.augmentation import jittered, recontrasted
from PhaseFlowCore.training.cycles import Cycle, cached_anatomy, cycle_arrays, model_labels, observe_cycle
from PhaseFlowCore.training.paper.settings import PaperRecipe
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.vocabulary import LV

# A slice whose LV changes by less than this fraction of the largest slice's change has no phase of its own.
_OWN_PHASE_FRACTION = 0.4


def cached_cycles(run: Run, patients: list[Patient]) -> list[CachedArrays]:
    """Return the patients' `cycle_arrays` on the run's view. Without expert masks they hold `own_labels` too."""
    recipe = run.recipe_as(PaperRecipe)
    view, expert_masks = recipe.model.view, recipe.training.expert_masks

    def prepare(patient: Patient) -> dict[str, np.ndarray]:
        cycle = observe_cycle(patient, run.segmenter)
        windows = motion_windows(torch.from_numpy(cycle.images[:, :1]), cycle.anatomy, view)
        own = {} if expert_masks else {"own_labels": model_labels(patient, cycle.layout, run.segmenter)}
        return cycle_arrays(cycle, motion_view(cycle.anatomy, view), windows, **own)

    return run.cached(run.segmented_kind("cycles", view.crop_spacing_mm, view.size, expert_masks), patients, prepare)


def motion_samples(run: Run, *, augment: bool) -> "MotionSamples":
    """Return the samples of a run's patients."""
    return MotionSamples(cached_cycles(run, run.network_patients), run.recipe_as(PaperRecipe), augment=augment)


def heart_phase(areas: np.ndarray, es: int, config: PhaseConfig) -> np.ndarray:
    """Return the phases of (t,) LV `areas`. If nothing was observed, they rise evenly to ES and on from there."""
    if config.kind == "linear":
        return linear_phase(len(areas))
    if config.kind == "open" and areas.any():
        return open_phase(areas)
    return closed_phase(smoothed(areas), es)


def slice_phases(areas: np.ndarray, es: int, config: PhaseConfig) -> np.ndarray:
    """Return the (slices, t) phases of each slice, or the whole heart's for one whose LV changes too little."""
    change = np.ptp(areas, axis=1)
    own = change > (_OWN_PHASE_FRACTION * change.max() if config.kind == "closed" else 0)
    return np.array(
        [heart_phase(curve if has_own else areas.sum(0), es, config) for curve, has_own in zip(areas, own, strict=True)]
    )


@dataclass(frozen=True, eq=False)
class _Heart:
    """What is small enough to keep in memory of one patient."""

    arrays: CachedArrays
    es: int
    grid: Grid
    view: Grid
    phases: np.ndarray
    conditions: np.ndarray
    neighbours: np.ndarray
    region: Tensor
    region_grid: Grid
    mean_lv_area_mm2: float

    @classmethod
    def of(cls, case: CachedArrays, config: PaperConfig) -> "_Heart":
        anatomy, es = cached_anatomy(case), int(case["es"][0])
        region_grid = anatomy.grid.resized((64, 64))
        return cls(
            arrays=case,
            es=es,
            grid=anatomy.grid,
            view=motion_view(anatomy, config.view),
            phases=slice_phases(np.array(case["areas"]), es, config.phase),
            conditions=slice_conditions(anatomy, config, *case["efs"]),
            neighbours=neighbours(anatomy),
            region=moving_region(anatomy, config.view, region_grid).half(),
            region_grid=region_grid,
            mean_lv_area_mm2=anatomy.areas[LV, anatomy.lv_slices].mean(),
        )


def key_frames(phases: np.ndarray, es: int, config: ViewConfig) -> tuple[np.ndarray, np.ndarray]:
    """Return each key frame's real frame, or -1 where none is near, and its phase, given all frames' (t,) `phases`."""
    wanted = linear_phase(config.frames)
    places = phases if config.frame_spacing == "phase" else linear_phase(len(phases))
    distances = np.abs(wanted[:, None] - places)
    frames = np.where(distances.min(1) <= TURN / 2 / min(config.frames, max(len(phases), 12)), distances.argmin(1), -1)
    frames[1 + distances[1:, es].argmin()] = es
    return frames, np.where(frames < 0, wanted, phases[frames])


class MotionSamples:
    """Each sample is one slice's key frames, with all that the networks are told of the slice."""

    def __init__(self, cases: list[CachedArrays], recipe: PaperRecipe, *, augment: bool) -> None:
        config, self._training = recipe.model, recipe.training
        hearts = (_Heart.of(case, config) for case in cases)
        self._slices = [(heart, index) for heart in hearts for index in range(len(heart.phases))]
        self._config, self._augment = config, augment
        self._edge = edge_fade(config.view, config.view.size // config.field_stride)

    def __len__(self) -> int:
        return len(self._slices)

    def draw(self, random: Generator) -> dict[str, Tensor]:
        """Return a sample of t key frames on the view, with ED first.

        It holds `images` (t, 1, s, s), where they were `observed` (t, 1, s, s), their `masks` (t, 3, s, s), how surely
        each is `labelled` (t,), and their `phases` (t,). Of the slice it holds `scene`, `conditions`, `fade`, and
        `lv_pixels`, the area of this heart's average LV slice.
        """
        heart, index = self._slices[random.integers(len(self))]
        case, view, conditions = heart.arrays, heart.view, heart.conditions[index]
        if self._augment:
            view = jittered(view, random, turn=0.35, zoom=0.12, shift_mm=6)
            # Exact whole-heart measurements would identify the patient, and invite memorisation.
            conditions = conditions + random.normal(0, 0.08, conditions.shape).astype(np.float32)
        keys, phases = key_frames(heart.phases[index], heart.es, self._config.view)
        frames, around = keys.clip(0), heart.neighbours[index]
        # The key frames of this slice, then the ED frames of its two neighbours.
        picked = np.append(np.full(len(keys), index), around[1:]), np.append(frames, [0, 0])
        images, observed = (torch.from_numpy(case[name][picked]).float()[:, None] for name in ("images", "observed"))
        planes = resample(torch.cat([images, observed, to_masks(self._labels(heart, *picked))], 1), heart.grid, view)
        images, observed, masks = planes.split([1, 1, 3], 1)
        if self._augment:
            images = recontrasted(images, random, 0.5)
        ed = [0, -2, -1]
        at_ed_or_es = (keys == 0) | (keys == heart.es)
        labelled = np.where(at_ed_or_es, 1, self._training.model_label_weight * ((keys > 0) & case["whole"][index]))
        field = view.resized((len(self._edge), len(self._edge)))
        return {
            "images": images[:-2],
            "observed": ((observed[:-2] > 0.99) & torch.from_numpy(keys >= 0).view(-1, 1, 1, 1)).float(),
            "masks": masks[:-2],
            "labelled": torch.from_numpy(labelled).float(),
            "phases": torch.from_numpy(phases).float(),
            "scene": slice_scenes(images[ed], masks[ed], np.where(around < 0, -1, range(3))[None])[0],
            "conditions": torch.from_numpy(conditions),
            "fade": resample(heart.region[index, None].float(), heart.region_grid, field)[0] * self._edge,
            "lv_pixels": torch.tensor(heart.mean_lv_area_mm2 / view.spacing.prod(), dtype=torch.float32),
        }

    def _labels(self, heart: _Heart, slices: np.ndarray, frames: np.ndarray) -> np.ndarray:
        labels = heart.arrays["labels"][slices, frames]
        if not self._training.expert_masks:
            for own, frame in zip(heart.arrays["own_labels"], (0, heart.es), strict=True):
                labels[frames == frame] = own[slices[frames == frame]]
        return labels


@torch.inference_mode()
def real_latents(model: Model, cycle: Cycle, index: int) -> tuple[np.ndarray, np.ndarray, float] | None:
    """Encode the key frames of one real slice, or return None for a model with no VAE.

    It returns the flat latents of what was observed, their differences from the still anchor, and the anchor's noise.
    """
    if not isinstance(model.method, PaperMethod):
        return None
    config, vae, anatomy = model.method.config, model.method.vae, cycle.anatomy
    keys, _ = key_frames(slice_phases(cycle.areas, cycle.es, config.phase)[index], cycle.es, config.view)
    window = motion_windows(torch.from_numpy(cycle.images[:, :1]), anatomy, config.view)[index]
    images = apply_window(torch.from_numpy(cycle.images[index, keys.clip(0)]), window).numpy()
    observed = cycle.observed[index, keys.clip(0)] & (keys > 0)[:, None, None]
    planes = torch.from_numpy(np.stack([images, observed], 1)).float()
    planes = resample(planes, anatomy.grid, motion_view(anatomy, config.view)).to(model.device)
    latents, anchor = vae.encode(planes[None, :, :1])[0], vae.encode_still(planes[None, :1, :1], len(keys))[0]
    seen = (functional.avg_pool2d(planes[:, 1:], config.vae.stride) > 0.99).expand_as(latents)
    return latents[seen].cpu().numpy(), (latents - anchor)[seen].cpu().numpy(), config.flow.anchor_noise
