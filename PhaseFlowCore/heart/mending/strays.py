"""Images that do not belong with the rest of their slice, told by the tissue that the beat leaves still."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components

from PhaseFlowCore.heart.mending.comparing import distances, middle
from PhaseFlowCore.heart.mending.matching import likeness, peak
from PhaseFlowCore.heart.mending.verdicts import GHOSTED, MISPLACED
from PhaseFlowCore.heart.mending.views import Views, cropped
from PhaseFlowCore.heart.study import Study

_FEWEST_FRAMES = 3
_STILL_SHARE = 0.5
_DETAIL_WEIGHT = 0.4
# A stray lies further from all sound images than both of these: a distance, and a number of the slice's usual steps.
_LEAST_GAP, _LEAST_GAPS = 0.15, 4.4
_SAME_IMAGE = 1e-3
_LEAST_SHIFT_MM = 4
# Another slice, or a move, explains a stray if it leaves no more than this share of the difference.
_UNEXPLAINED = 0.6


@dataclass(frozen=True, eq=False)
class Strays:
    groups: np.ndarray
    """(slices, t): 0 for the largest group of like images in a slice, and a number for each other group."""
    flicker: np.ndarray
    """(slices,): how far an image usually lies from the one most like it; NaN with too few frames."""

    @classmethod
    def of(cls, views: Views) -> "Strays":
        """Images are grouped through their nearest, so that neither their order nor a slow drift matters."""
        groups, flicker = np.zeros(views.usable.shape, int), np.full(len(views.usable), np.nan)
        for index in np.flatnonzero(views.usable.sum(1) >= _FEWEST_FRAMES).tolist():
            gaps = _gaps(views, index)
            flicker[index] = middle(np.sort(gaps, axis=1)[:, 1])
            steps = np.diagonal(gaps, 1)
            # A reader may show one image in several frames, to give all slices the same count.
            steps = steps[steps > _SAME_IMAGE] if (steps > _SAME_IMAGE).sum() > _FEWEST_FRAMES + 1 else steps
            step = middle(steps, share=0.4)
            _, found = connected_components(gaps <= max(_LEAST_GAP, _LEAST_GAPS * step), directed=False)
            groups[index, views.usable[index]] = np.where(found == np.bincount(found).argmax(), 0, found + 1)
        return cls(groups, flicker)

    def explained(self, study: Study, views: Views) -> tuple[np.ndarray, np.ndarray]:
        """(slices, t) reasons to discard, and the (slices, t, 2) rows and columns that move shifted images back."""
        reasons, moves = np.full(self.groups.shape, "", object), np.zeros((*self.groups.shape, 2), int)
        sound = views.without(self.groups > 0)
        for index, group in {(index, self.groups[index, frame]) for index, frame in np.argwhere(self.groups)}:
            frames = self.groups[index] == group
            apart = np.sqrt(((sound.mean - views.images[index, frames].mean(0)) ** 2).mean((1, 2)))
            if (move := _move_back(study, sound, index, frames)).any():
                moves[index, frames] = move
            else:
                reasons[index, frames] = MISPLACED if apart.min() < _UNEXPLAINED * apart[index] else GHOSTED
        return reasons, moves


def _gaps(views: Views, index: int) -> np.ndarray:
    """Between each two usable frames of a slice, in their stiller pixels and in their sharpness."""
    images = views.images[index, views.usable[index]]
    pixels = images.reshape(len(images), -1)
    unrest = middle(np.abs(np.diff(pixels, axis=0)), share=0.7) + 10 * views.heart[index].ravel()
    still = pixels[:, unrest <= np.quantile(unrest, _STILL_SHARE)]
    sharpness = np.log(views.detail[index, views.usable[index]].clip(1e-6))
    return np.hypot(distances(still), _DETAIL_WEIGHT * (sharpness[:, None] - sharpness))


def _move_back(study: Study, sound: Views, index: int, frames: np.ndarray) -> np.ndarray:
    """(2,) pixels that lay `frames` on the slice's sound images, or zeros if no move does."""
    pixel_mm = study.layout.grid.spacing[::-1]
    # Images that follow each other are the most alike, so the two sides of each border are compared.
    strays, others = np.flatnonzero(frames), np.flatnonzero(sound.usable[index])
    apart = np.abs(strays[:, None] - others)
    stray, other = np.nonzero(apart == apart.min())
    pair = np.stack([cropped(study.images[index, side], sound.box).mean(0) for side in (others[other], strays[stray])])
    pair = ndimage.gaussian_filter(pair, (0, *1.5 / pixel_mm)) - ndimage.gaussian_filter(pair, (0, *6 / pixel_mm))
    surface = likeness(pair, pixel_mm)
    move = -np.rint(peak(surface)).astype(int)
    unmoved = surface[surface.shape[0] // 2, surface.shape[1] // 2]
    explains = 1 - surface.max() < _UNEXPLAINED**2 * (1 - unmoved)
    return move * (explains and np.linalg.norm(move * pixel_mm) >= _LEAST_SHIFT_MM)
