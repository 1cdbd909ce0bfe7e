"""One slice's key frames with everything that the VAE and the motion networks learn from."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from PhaseFlowCore.cohorts.cache import CachedArrays
from PhaseFlowCore.geometry.grids import Grid, resample
from PhaseFlowCore.geometry.masks import to_masks
from PhaseFlowCore.model.config import ModelConfig, ViewConfig
from PhaseFlowCore.model.phase import TURN, linear_phase
from PhaseFlowCore.motion.slicewise.conditions import motion_view, neighbours, scenes, slice_conditions
from PhaseFlowCore.motion.slicewise.regions import edge_fade, moving_region
from PhaseFlowCore.training.augmentation import jittered, recontrasted
from PhaseFlowCore.training.cycles import slice_phases
from PhaseFlowCore.training.observations import cached_anatomy
from PhaseFlowCore.training.settings import Recipe
from PhaseFlowCore.vocabulary import LV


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
    def of(cls, case: CachedArrays, config: ModelConfig) -> "_Heart":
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
    """For each key frame: the real frame that stands for it, or -1 where none is near, and its phase."""
    wanted = linear_phase(config.frames)
    places = phases if config.frame_spacing == "phase" else linear_phase(len(phases))
    distances = np.abs(wanted[:, None] - places)
    frames = np.where(distances.min(1) <= TURN / 2 / min(config.frames, max(len(phases), 12)), distances.argmin(1), -1)
    frames[1 + distances[1:, es].argmin()] = es
    return frames, np.where(frames < 0, wanted, phases[frames])


class MotionSamples:
    def __init__(self, cases: list[CachedArrays], recipe: Recipe, *, augment: bool) -> None:
        config, self._training = recipe.model, recipe.training
        hearts = (_Heart.of(case, config) for case in cases)
        self._slices = [(heart, index) for heart in hearts for index in range(len(heart.phases))]
        self._config, self._augment = config, augment
        self._edge = edge_fade(config.view, config.view.size // config.field_stride)

    def __len__(self) -> int:
        return len(self._slices)

    def draw(self, random: Generator) -> dict[str, Tensor]:
        """For t key frames, ED first, on the view:

        `images` (t, 1, s, s), where they were `observed` (t, 1, s, s), their `masks` (t, 3, s, s), how surely
        each is `labelled` (t,), `phases` (t,); and of the slice: `scene`, `conditions`, `fade`, and `lv_pixels`, the
        area of this heart's average LV slice.
        """
        heart, index = self._slices[random.integers(len(self))]
        case, view, conditions = heart.arrays, heart.view, heart.conditions[index]
        if self._augment:
            view = jittered(view, random, turn=0.35, zoom=0.12, shift_mm=6)
            # Exact whole-heart figures would identify the patient, and invite learning by heart.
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
            "scene": scenes(images[ed], masks[ed], np.where(around < 0, -1, range(3))[None])[0],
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
