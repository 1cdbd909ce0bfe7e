"""Pairs of a draft and the real image that it stands for, from which the appearance network learns.

Each draft is first aligned to its real image. Otherwise the network learns to distrust it, and dissolves what is sharp.
Labels are the segmenter's, so that a repainted image is measured as its labels say, and any cohort can teach it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.anatomy.anatomy import LabelledStack
from PhaseFlowCore.anatomy.orientation import orient
from PhaseFlowCore.cohorts.cache import CachedArrays
from PhaseFlowCore.geometry.fields import warp
from PhaseFlowCore.geometry.grids import blurred, ramp, resample_vectors
from PhaseFlowCore.geometry.morphing import mismatch, morph
from PhaseFlowCore.methods.spatial.method import SpatialPredictor
from PhaseFlowCore.methods.spatial.network import SpatialFlow
from PhaseFlowCore.networks.appearance import SCENE_CHANNELS
from PhaseFlowCore.rendering.drafts import (
    GRAIN,
    IMAGES,
    MASKS,
    SOURCE_LV,
    THROUGH,
    DraftView,
    Scenes,
    as_greys,
    as_seen,
    damaged,
)
from PhaseFlowCore.study.record import Record
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.training.cycles import Cycle
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, quietly

REAL, WEIGHTS = SCENE_CHANNELS, SCENE_CHANNELS + 1
"""The channels of a pair that follow its scene: the real image, and the weight of each pixel in the loss."""

_PATCH = 64
_FRAMES_BETWEEN = 6
_ALIGNMENTS, _STIFFNESS_PIXELS = 2, 1.6
# How often a pair of each kind is drawn, beside one of another kind. The base changes most, and in few slices.
_AT_ES, _BETWEEN, _OPENING, _LOST_SLICE, _LEFT_BY_THE_LV = 6, 2, 2, 1, 2
_WITH_LESION = 0.15
_PICTURES = [*range(IMAGES.stop), REAL]


class AppearanceSamples:
    """Patches around the heart."""

    def __init__(self, cases: Sequence[CachedArrays], *, augment: bool) -> None:
        self._augment = augment
        self._pairs = [
            (case, index) for case in cases for index, count in enumerate(case["counts"]) for _ in range(count)
        ]

    def __len__(self) -> int:
        return len(self._pairs)

    def draw(self, random: Generator) -> dict[str, Tensor]:
        """Return a float16 patch of a `pair`, its `conditions`, and a place `tau` on the flow's path."""
        case, index = self._pairs[random.integers(len(self))]
        pair, conditions = case["pairs"][index], torch.tensor(case["conditions"][index])
        weights = np.array(pair[WEIGHTS, ::4, ::4], np.float32)
        places = np.argwhere(weights >= weights.max() / 2) * 4
        corner = places[random.integers(len(places))] - _PATCH // 2
        top, left = corner.clip(0, (np.array(pair.shape[1:]) - _PATCH).clip(0))
        patch = torch.tensor(pair[:, top : top + _PATCH, left : left + _PATCH]).float()
        patch = functional.pad(patch, (0, _PATCH - patch.shape[2], 0, _PATCH - patch.shape[1]))
        if self._augment:
            patch = torch.rot90(patch.flip(2) if random.random() < 0.5 else patch, int(random.integers(4)), (1, 2))
            greys, gain = as_greys(patch[_PICTURES]), random.uniform(-0.25, 0.25)
            patch[_PICTURES] = as_seen(np.exp(gain) * greys.sign() * greys.abs() ** np.exp(random.uniform(-0.2, 0.2)))
            conditions[GRAIN] += 2 * gain
            conditions += 0.1 * torch.from_numpy(random.standard_normal(len(conditions), np.float32))
            if random.random() < _WITH_LESION:
                _plant_lesion(patch, random)
        tau = 0.0 if random.random() < 0.1 else min(0.95, 1 / (1 + np.exp(-random.normal(-0.3, 1.2))))
        return {"pair": patch.half(), "conditions": conditions, "tau": torch.tensor(tau, dtype=torch.float32)}


def _plant_lesion(patch: Tensor, random: Generator) -> None:
    """Put a bright patch in the wall or a dark mass in a cavity, in place, so that the network learns to keep them."""
    structure = random.choice(3, p=(0.1, 0.6, 0.3))
    mask = patch[MASKS][structure] / 2
    if not len(places := (mask > 0.8).nonzero()):
        return
    centre, angle = places[random.integers(len(places))], random.uniform(0, np.pi)
    down, across = torch.arange(_PATCH)[:, None] - centre[0], torch.arange(_PATCH) - centre[1]
    radii = random.uniform(1.5, 7 if structure == 1 else 4.5) * np.exp(random.uniform(-0.4, 0.4, 2))
    along, aside = down * np.cos(angle) + across * np.sin(angle), down * np.sin(angle) - across * np.cos(angle)
    lesion = ramp(torch.hypot(along / radii[0], aside / radii[1]), 1 + (edge := random.uniform(0.15, 0.6)), 1 - edge)
    lesion = lesion * random.uniform(0.6, 1) * (mask if random.random() < 0.6 else 1)
    grey = as_seen(torch.tensor(random.uniform(0.45, 1.1) if structure == 1 else random.uniform(0.05, 0.35)))
    # A lesion in one slice alone is faint in a draft that blends two, and must not fade for that.
    through = min(float(patch[THROUGH][0, *centre]) / 2, 1)
    in_own, in_next = [(1, 1), (1, 0), (0, 1)][random.choice(3, p=(0.5, 0.25, 0.25))]
    in_draft = in_own * (1 - through) + in_next * through
    for channel, amount in zip(_PICTURES, (in_draft, in_own, in_next, min(1, 2.2 * in_draft)), strict=True):
        patch[channel].lerp_(grey, lesion * amount)


@torch.inference_mode()
def prepare_pairs(cycle: Cycle, motion: SpatialFlow) -> dict[str, np.ndarray]:
    """Return a cycle's `pairs`, each a scene with the real image and its weights, their `conditions` and `counts`."""
    # Where the segmenter finds no heart the experts' labels serve, unless they lack the wall that is to be painted.
    if not all((cycle.labels[:, frame] == label).any() for frame in (0, cycle.es) for label in (MYOCARDIUM, LV)):
        return {"counts": np.zeros(0, int)}
    real = _as_study(cycle)
    view, pairs, conditions, counts = DraftView(LabelledStack.of(real, 0), torch.device("cpu")), [], [], []
    for scenes, slices, frame, count in (*_warps(cycle, real, view, motion), *_lost_slices(real, cycle.es, view)):
        has_rv, has_wall, _, had_lv = scenes.planes[:, MASKS.start : SOURCE_LV.stop].amax((2, 3)).bool().T.numpy()
        weights = 0.2 + 0.8 * damaged(scenes.planes)
        observed = view.resized(torch.from_numpy(cycle.observed[slices, frame, *view.box]).float()[:, None])
        image = as_seen(view.resized(view.greys(real.images[slices, frame, None, *view.box])))
        pairs.append(torch.cat([scenes.planes, image, weights * (blurred(observed, 1.5) > 0.98)], 1).half())
        conditions.append(scenes.conditions)
        counts += np.select([had_lv & ~has_wall, has_wall | has_rv], [count * _LEFT_BY_THE_LV, count], 1).tolist()
    return {"pairs": torch.cat(pairs).numpy(), "conditions": torch.cat(conditions).numpy(), "counts": np.array(counts)}


def _as_study(cycle: Cycle) -> Study:
    """Return the cycle with images where it has labels. Two stacks may have been scaled apart, which is undone."""
    has_image = cycle.whole[:, None] & cycle.observed.any((2, 3))
    has_image[:, [0, cycle.es]] = True
    images, chest = cycle.images.copy(), ~cycle.labels[:, 0].any(0)
    if cycle.frame_count == 2:
        images[:, 1] *= np.divide(*np.abs(images[..., chest]).mean((0, 2)).clip(1e-30))
    record = Record.empty(cycle.layout.numbers, cycle.frame_count).updated(has_image, origin="acquired", labels="model")
    return Study(cycle.layout, images, cycle.labels, record, np.arange(cycle.frame_count) / cycle.frame_count)


Drafted = tuple[Scenes, np.ndarray, int, int]
"""Scenes, the slices and the frame that they stand for, and how often each is drawn."""


def _warps(cycle: Cycle, real: Study, view: DraftView, motion: SpatialFlow) -> Iterator[Drafted]:
    """Warp ED to ES and to frames between, and ES to ED."""
    sizes = real.sizes[LV]
    emptied = 1 - sizes / sizes[0]
    between = np.linspace(0, cycle.frame_count, _FRAMES_BETWEEN + 2)[1:-1].round().astype(int)
    others = dict.fromkeys(between.clip(1, cycle.frame_count - 1).tolist() if cycle.whole.sum() > 2 else [], _BETWEEN)
    is_near = np.convolve(real.labels[:, 0].any((1, 2)), np.ones(3))[1:-1] > 0
    for source, counts in ((0, others | {cycle.es: _AT_ES}), (cycle.es, {0: _OPENING})):
        stack, frames = LabelledStack.of(real, source), [source, *counts]
        predictor = SpatialPredictor(motion, stack, orient(stack).wall)
        part = replace(
            real.rearranged(np.tile(frames, (len(real.images), 1))), times=np.arange(len(frames)) / len(frames)
        )
        pulls, box = predictor.track(part, emptied[frames], quietly).from_ed, predictor.warper.box
        grid, beat = cycle.layout.grid.window(*box), replace(real, images=real.images.copy())
        for place, (frame, count) in enumerate(counts.items(), 1):
            pull, target = pulls[[place]], real.planes(frame, box).to(predictor.device)
            is_seen = target.new_tensor(cycle.observed[:, frame, *box] & real.record.has_image[:, frame, None, None])
            if not (slices := np.flatnonzero(real.record.has_image[:, frame] & is_near)).size:
                continue
            for _ in range(_ALIGNMENTS):
                draft = predictor.warper.warp(pull)[0][0][:, None]
                seen = torch.lerp(draft, target, is_seen[:, None])
                apart = mismatch(draft / view.span, seen / view.span, 1.0, _STIFFNESS_PIXELS)
                step = functional.pad(resample_vectors(-apart, grid, pull.grid.plane), (0, 0, 0, 0, 0, 1))
                pull = pull.holding(step[None]).then(pull).unfolded()
            beat.images[:, frame, *box] = predictor.warper.warp(pull)[0][0].cpu().numpy()
            keys, on_host = np.array([[frame, source]]), pull.holding(pull.vectors.cpu())
            yield view.warped(beat, slices, keys, on_host, emptied), slices, frame, count


def _lost_slices(real: Study, es: int, view: DraftView) -> Iterator[Drafted]:
    """Interpolate slices of ED and of ES, in turn, between their neighbours."""
    beat = replace(real, images=real.images.copy())
    for index in (np.flatnonzero(real.labels[1:-1, 0].any((1, 2))) + 1).tolist():
        frame, sides = es * (index % 2), index + np.array([-1, 1])
        before, own, after = real.planes(frame, view.box)[index - 1 : index + 2] / view.span
        draft = morph(before, after, torch.tensor(0.5), np.s_[:, :])[None]
        draft = warp(draft, -mismatch(draft, own[None], 1.0, _STIFFNESS_PIXELS), mode="bicubic")
        beat.images[index, frame, *view.box] = view.span * draft[0, 0].numpy()
        yield view.between_slices(beat, index, np.array([frame]), sides), np.array([index]), frame, _LOST_SLICE
