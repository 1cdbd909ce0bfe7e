"""Pairs of whole stacks from one real beat, as the spatial network learns from them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from PhaseFlowCore.cohorts.cache import CachedArrays
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.geometry.grids import resample
from PhaseFlowCore.geometry.masks import signed_distances, to_labels, to_masks
from PhaseFlowCore.methods.spatial.network import CONDITIONS, HeartView
from PhaseFlowCore.study.layout import window_within
from PhaseFlowCore.training.augmentation import jittered, recontrasted
from PhaseFlowCore.training.cycles import cached_anatomy, cycle_arrays, observe_cycle
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.vocabulary import LV, RV

# How often a sample opens the heart from ES, ends between ED and ES, is a single slice, or shows a part of its target.
_OPENING, _BETWEEN, _SINGLE, _PARTLY_KNOWN = 0.18, 0.4, 0.05, 0.22


def spatial_samples(run: Run, size: int) -> "SpatialSamples":
    """Return the samples of a run's patients, on views of `size` pixels across."""

    def prepare(patient: Patient) -> dict[str, np.ndarray]:
        cycle = observe_cycle(patient, run.segmenter)
        view = HeartView.of(cycle.anatomy, size).grid
        return cycle_arrays(cycle, view, window_within(torch.from_numpy(cycle.images[:, :1]), cycle.layout.grid, view))

    cases = run.cached(run.segmented_kind("stacks", size), run.network_patients, prepare)
    return SpatialSamples(cases, size, augment=run.recipe.training.motion.augment)


class SpatialSamples:
    """Each sample is a source stack at ED or ES, and another frame of the same beat as its target."""

    def __init__(self, cases: Sequence[CachedArrays], size: int, *, augment: bool) -> None:
        self._cases, self._size, self._augment = cases, size, augment
        self._views = [
            [HeartView.of(cached_anatomy(case, frame), size) for frame in _ed_and_es(case)] for case in cases
        ]

    def __len__(self) -> int:
        return len(self._cases)

    def draw(self, random: Generator) -> dict[str, Tensor]:
        """Return a sample of n slices from base to apex.

        It holds `source` and `target` (n, 4, s, s), each an image and its masks; the source's `outlines` (n, 6, s, s),
        which are its `signed_distances` and whether the slice has each; where the target was `observed`
        (n, 1, s, s); whether it is `labelled`, and `shown` to the prediction (n,); the `conditions`; and `gap` (n,),
        the distance between slices in pixels of the view.
        """
        index = int(random.integers(len(self._cases)))
        case, (ed, es) = self._cases[index], _ed_and_es(self._cases[index])
        opening = random.random() < _OPENING
        view, frames = self._views[index][opening], [es, ed] if opening else [ed, es]
        labelled = np.ones(len(case["whole"]), bool)
        if not opening and case["whole"].sum() > 2 and random.random() < _BETWEEN:
            frames[1] = int(random.integers(1, case["images"].shape[1]))
            labelled = labelled if frames[1] == es else np.array(case["whole"])
        if self._augment:
            view = _varied(view, labelled, random)
        slices, labelled = view.slices, labelled[view.slices]

        pair, seen, labels = (case[name][slices[:, None], frames] for name in ("images", "observed", "labels"))
        planes = torch.cat([torch.from_numpy(pair).float(), to_masks(labels[:, 0]), to_masks(labels[:, 1])], 1)
        planes = torch.cat([planes, torch.from_numpy(seen[:, 1:] & labelled[:, None, None, None])], 1)
        images, source_masks, target_masks, observed = resample(planes, view.anatomy.grid, view.grid).split(
            [2, 3, 3, 1], 1
        )
        conditions = view.conditions(*_ratios(labels[labelled]))
        if self._augment:
            images = recontrasted(images, random, 0.5)
            # Exact whole-heart measurements would identify the patient, and invite memorisation.
            conditions[:, :CONDITIONS] += 0.06 * random.standard_normal(CONDITIONS, np.float32)
        shown = random.random(len(slices)) < (random.uniform(0.3, 0.95) if random.random() < _PARTLY_KNOWN else 0)
        distances, has_shape = signed_distances(to_labels(source_masks).numpy())
        return {
            "outlines": torch.cat([distances, torch.from_numpy(has_shape)[..., None, None].expand_as(distances)], 1),
            "source": torch.cat([images[:, :1], source_masks], 1),
            "target": torch.cat([images[:, 1:], target_masks], 1),
            "observed": (observed > 0.99).float(),
            "labelled": torch.from_numpy(labelled).float(),
            "shown": torch.from_numpy(shown).float(),
            "conditions": torch.from_numpy(conditions),
            "gap": torch.full((len(slices),), view.gap_mm / view.grid.spacing.mean(), dtype=torch.float32),
        }


def collate_stacks(samples: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    """Join the stacks end to end, and add the index of the `stack` that each slice is of."""
    stack = torch.cat([torch.full((len(sample["gap"]),), index) for index, sample in enumerate(samples)])
    return {name: torch.cat([sample[name] for sample in samples]) for name in samples[0]} | {"stack": stack}


def _ed_and_es(case: CachedArrays) -> tuple[int, int]:
    return 0, int(case["es"][0])


def _varied(view: HeartView, labelled: np.ndarray, random: Generator) -> HeartView:
    slices, with_lv = view.slices, np.intersect1d(view.anatomy.lv_slices[1:-1], np.flatnonzero(labelled))
    if len(with_lv) and random.random() < _SINGLE:
        slices = random.choice(with_lv, 1)
    elif random.random() < 0.25:  # many stacks begin right at the base
        slices = slices[view.anatomy.depth_mm[slices] >= 0]
    return replace(view, slices=slices, grid=jittered(view.grid, random, turn=0.4, zoom=0.1, shift_mm=4))


def _ratios(labels: np.ndarray) -> list[float]:
    """Return each cavity's size in the second frame of (n, 2, rows, columns) labels over that in the first."""
    sizes = [np.count_nonzero(labels == label, axis=(0, 2, 3)) + 1 for label in (LV, RV)]
    return [after / before for before, after in sizes]
