"""How real a set of pictures looks: streaks in the wall, LPIPS, FID, KID and a linear probe."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from PhaseFlowCore.evaluation.backbones import Backbones
from PhaseFlowCore.evaluation.scoring import Scores, SequencePair, resized
from PhaseFlowCore.training.cycles import Cycle
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM

CROP_MM, FOLDS = 90, 5
# The paper's size for whole frames, and the least that the backbones take.
_FRAME_PIXELS, _LEAST_PIXELS = 128, 32
_WINDOW_PERCENTILES = (0.5, 99.5)


class Crops(NamedTuple):
    """One patient's synthesized and real ES around the LV. Each is (slices, rows, columns)."""

    made: np.ndarray
    """Both images are in [0, 1]."""
    real: np.ndarray
    labels: np.ndarray
    """Of the real image."""
    made_labels: np.ndarray | None = None
    """Without them, the synthesized wall is taken to lie where the real one does."""


def es_crops(cycle: Cycle, image: np.ndarray, labels: np.ndarray) -> Crops:
    """Crop a synthesized (slices, rows, columns) ES and its labels beside the real one, at the images' own resolution.

    The real ES alone sets the slices, which are those with LV cavity, the square and the window of grey values.
    """
    truth = cycle.labels[:, cycle.es]
    slices = np.flatnonzero((truth == LV).any((1, 2)))
    sides = np.rint(CROP_MM / cycle.layout.grid.spacing[::-1]).clip(_LEAST_PIXELS).astype(int)
    corner = np.rint(np.argwhere(truth >= MYOCARDIUM).mean(0)[1:] - sides / 2).astype(int)
    spans = zip(corner, sides, truth.shape[1:], strict=True)
    box = np.ix_(slices, *((start + np.arange(side)).clip(0, length - 1) for start, side, length in spans))
    low, high = np.percentile(real := cycle.images[:, cycle.es][box], _WINDOW_PERCENTILES)
    made, real = (((one - low) / max(high - low, 1e-9)).clip(0, 1) for one in (image[box], real))
    return Crops(made, real, truth[box], labels[box])


def streaks(crops: Crops) -> float:
    """Return the wall's fine detail around the ring over that across it, relative to the real image's.

    Spokes give more than 1. It is NaN where either image has no wall.
    """

    def around_over_across(images: np.ndarray, labels: np.ndarray) -> float:
        sums = np.zeros(2)
        for image, plane in zip(images.astype(float), labels, strict=True):
            if (wall := plane == MYOCARDIUM).any():
                y, x = (np.argwhere(wall) - np.argwhere(plane >= MYOCARDIUM).mean(0)).T
                down, right = (slope[wall] for slope in np.gradient(image - ndimage.gaussian_filter(image, 1)))
                sums += np.abs([down * x - right * y, down * y + right * x]) @ (1 / np.hypot(x, y).clip(1))
        return sums[0] / sums[1] if sums.all() else np.nan

    made_labels = crops.labels if crops.made_labels is None else crops.made_labels
    return around_over_across(crops.made, made_labels) / around_over_across(crops.real, crops.labels)


@dataclass(eq=False)
class PerceptualTally:
    """Collect the features of one method's images and of the real ones, patient by patient."""

    backbones: Backbones
    made: list[np.ndarray] = field(default_factory=list)
    real: list[np.ndarray] = field(default_factory=list)
    distances: list[np.ndarray] = field(default_factory=list)

    def add(self, made: np.ndarray, real: np.ndarray) -> np.ndarray:
        """Add a patient's (n, rows, columns) images in [0, 1], and return their (n,) LPIPS."""
        self.made.append(self.backbones.features(made))
        self.real.append(self.backbones.features(real))
        self.distances.append(self.backbones.distances(made, real))
        return self.distances[-1]

    def add_frames(self, sequences: list[SequencePair]) -> float:
        """Add whole frames at the paper's size, and return the mean LPIPS of a slice."""

        def seen(frames: np.ndarray) -> np.ndarray:
            count = min(len(frames), self.backbones.frames or len(frames))
            return resized(frames[((np.arange(count) + 0.5) * len(frames) / count).astype(int)], _FRAME_PIXELS)

        return float(np.mean([self.add(*map(seen, pair)).mean() for pair in sequences]))

    def fid(self) -> float | None:
        """Return the Fréchet distance between all that was added, or None with fewer than two images."""
        if sum(map(len, self.real)) < 2:
            return None
        made, real = (np.concatenate(features).astype(float) for features in (self.made, self.real))
        # With each covariance as R'R, the trace of the root of their product is a nuclear norm, whatever their rank.
        first, second = (np.linalg.qr(one - one.mean(0), "r") / np.sqrt(len(one) - 1) for one in (made, real))
        traces = np.sum(first**2) + np.sum(second**2) - 2 * np.linalg.norm(first @ second.T, "nuc")
        return float(np.sum((made.mean(0) - real.mean(0)) ** 2) + traces)

    def pooled(self) -> Scores:
        """Return the mean LPIPS and the FID, and with several patients the KID and the probe's accuracy."""
        scores = {"lpips": float(np.mean([one.mean() for one in self.distances]))}
        scores |= {} if (fid := self.fid()) is None else {"fid": fid}
        if len(self.real) < 2:
            return scores
        features = np.concatenate(self.made + self.real).astype(float)
        signs = np.repeat([1.0, -1.0], len(features) // 2)
        patients = np.tile(np.repeat(np.arange(len(self.real)), list(map(len, self.real))), 2)
        # One patient's images are alike, so only pairs from two patients give an unbiased estimate.
        kernel = (features @ features.T / features.shape[1] + 1) ** 3
        kid = 4 * np.mean((kernel * np.outer(signs, signs))[patients[:, None] != patients])
        return scores | {"kid": float(kid), "probe_accuracy": _probe(features, signs, patients % FOLDS)}


def _probe(features: np.ndarray, signs: np.ndarray, folds: np.ndarray) -> float:
    """Return the cross-validated accuracy of a ridge classifier on standardised (n, d) features."""
    right = 0
    for held in (folds == fold for fold in np.unique(folds)):
        scaled = (features - features[~held].mean(0)) / (features[~held].std(0) + 1e-3)
        kernel = scaled @ scaled[~held].T / features.shape[1]
        weights = np.linalg.solve(kernel[~held] + np.eye(np.sum(~held)), signs[~held])
        right += np.sum((kernel[held] @ weights > 0) == (signs[held] > 0))
    return float(right / len(signs))


def score_crops(patients: Sequence[Crops], backbones: Backbones | None = None) -> Scores:
    """Return the patients' mean `streaks`, and with `backbones` also `lpips`, `fid`, `kid` and `probe_accuracy`."""
    scores = {"streaks": float(np.nanmean([streaks(crops) for crops in patients]))}
    if backbones:
        tally = PerceptualTally(backbones)
        for crops in patients:
            tally.add(crops.made, crops.real)
        scores |= tally.pooled()
    return scores
