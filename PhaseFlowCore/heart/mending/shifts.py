"""Slices that were taken at another depth of breath, and so lie off the line through the others."""

from itertools import combinations, pairwise

import numpy as np
from scipy import ndimage

from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.heart.mending.matching import likeness, peak
from PhaseFlowCore.heart.mending.views import Views

# In ACDC's training cines, 99 slices in 100 lie closer to the line than this.
_LEAST_SHIFT_MM = 12.5
# Once one slice shows that the breath was held unevenly, less is asked of another.
_FURTHER_SHIFT_MM = 9.5
# The tip of the apex bends away by itself, so slices with less of the LV's largest outline are not judged.
_LEAST_LV_SHARE = 0.15
_WIDEST_GAP_MM = 25
_SAME_PLACE_MM = 8
_WINDOW_MM, _SHADING_MM = 30, 12
_LABEL_WEIGHT = 4
# What sound stacks show from one slice to the next: a ragged step, a step that says nothing of the lean, a lean.
_RAGGED_MM, _STRAY_MM, _LEAN_MM = 3, 6, 6
_PRICE_OF_A_SLICE = 1.0


def with_slices_moved_back(layout: Layout, views: Views, moves: np.ndarray) -> np.ndarray:
    """`moves`, (slices, t, 2) rows and columns that lay a slice's shifted images on its others, plus each slice's."""
    pixel_mm, moves = layout.grid.spacing[::-1], moves.copy()
    sizes = views.left.sum((1, 2))
    held = np.flatnonzero(sizes > _LEAST_LV_SHARE * sizes.max())
    for run in np.split(held, 1 + np.flatnonzero(np.diff(held) * layout.gap_mm > _WIDEST_GAP_MM)):
        if len(run) < 3:
            continue
        steps = np.array([_step(views, *pair) for pair in pairwise(run)])
        # The further a slice is from any other, the more of its shift may be anatomy.
        leeway = np.sqrt(np.minimum(np.diff(run, prepend=-np.inf), np.diff(run, append=np.inf)))
        plain = likely = _off_line(run, steps, leeway)
        # A slice that was taken in two places lies wrong in one of them, so it need only be nearer to the other.
        if (is_split := moves[run].any((1, 2))).any():
            likely = _off_line(run, steps, np.where(is_split, leeway / 2, leeway))
        for index, sure, guess in zip(run, plain, likely, strict=True):
            misses = np.linalg.norm(moves[index] * pixel_mm - guess, axis=1)
            if misses.min() < min(_SAME_PLACE_MM, np.linalg.norm(guess)) and moves[index, misses.argmin()].any():
                moves[index] -= moves[index, misses.argmin()].copy()
            else:
                moves[index] -= np.rint(sure / pixel_mm).astype(int)
    return moves


def _step(views: Views, first: int, second: int) -> np.ndarray:
    """Millimetres from one slice's heart to the next one's, by the LV's outline and by the images."""
    centre = np.array(ndimage.center_of_mass(views.left[first]))
    away = (np.indices(views.left.shape[1:]).T - centre) * views.spacing / _WINDOW_MM
    window = np.exp(-(away**2).sum(-1).T / 2)
    images = views.mean[[first, second]]
    images = images - ndimage.gaussian_filter(images, (0, *_SHADING_MM / views.spacing))
    outlines = ndimage.gaussian_filter(views.left[[first, second]], (0, 1.5, 1.5))
    both = likeness(images, views.spacing, window) + _LABEL_WEIGHT * likeness(outlines, views.spacing)
    return peak(both) * views.spacing


def _off_line(places: np.ndarray, steps: np.ndarray, leeway: np.ndarray) -> np.ndarray:
    """(slices, 2) millimetres: the shifts of those few slices without which the stack is straightest. It may lean."""
    count, positions = len(places), np.cumsum([(0, 0), *steps], axis=0)
    largest = np.argsort(-np.linalg.norm(steps, axis=1), kind="stable")[:4]
    suspects = np.intersect1d(largest[:, None] + np.arange(-1, 3), np.arange(count))
    most = 1 if count < 5 else 2 if count < 8 else 3
    least_cost, best = np.inf, np.zeros((count, 2))
    for chosen in (list(some) for size in range(most + 1) for some in combinations(suspects, size)):
        sound = np.delete(np.arange(count), chosen)
        cost, shifts = _line(places, positions, sound)
        cost += _PRICE_OF_A_SLICE * len(chosen)
        sizes = np.linalg.norm(shifts[chosen], axis=1) / leeway[chosen]
        beside_sound = np.isin(chosen, [sound - 1, sound + 1])
        plain = (sizes[beside_sound] >= _LEAST_SHIFT_MM).any() and (sizes >= _FURTHER_SHIFT_MM).all()
        if cost < least_cost and (plain or not chosen):
            least_cost, best = cost, shifts
    return best


def _line(places: np.ndarray, positions: np.ndarray, sound: np.ndarray) -> tuple[float, np.ndarray]:
    """How unlikely a stack the `sound` slices make, and how far the others lie from the line through them."""
    gaps, steps = np.diff(places[sound]), np.diff(positions[sound], axis=0)
    lean, misses = np.zeros(2), (steps**2).sum(1)
    for _ in range(2):
        weights = 1 / (1 + misses / _STRAY_MM**2)
        lean = weights @ steps / (weights @ gaps + 1)
        misses = ((steps - gaps[:, None] * lean) ** 2).sum(1)
    upright = positions - places[:, None] * lean
    shifts = upright - np.stack([np.interp(places, places[sound], along[sound]) for along in upright.T], axis=1)
    shifts[sound] = 0
    return np.log1p(misses / _RAGGED_MM**2 / np.sqrt(gaps)).sum() + lean @ lean / _LEAN_MM**2, shifts
