"""How well the slices of one beat keep time with each other, at every delay."""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from PhaseFlowCore.heart.mending.comparing import average, middle, ratio
from PhaseFlowCore.heart.mending.views import FEWEST_TIMED_FRAMES, Views

_AREA_WEIGHT, _IMAGE_WEIGHT = 1.0, 0.5
# An LV that loses this share of its area has a curve that can be trusted in full.
_FULL_SWING = 0.35
# A usual fit below the first is too poor to blame one slice, and below the second to say anything.
_CLEAR_RHYTHM, _FAINT_RHYTHM = 0.7, 0.5
# Shares of the usual fit: what a sound slice reaches, and half of the least of ACDC's training slices.
_SOUND_SHARE, _MISFIT_SHARE = 0.7, 0.22
# Shares of the beat: by the first sound slices differ, and by the second a part of a sick heart may lag.
_USUAL_DELAY, _LONGEST_LAG = 0.09, 0.14
_LEAST_GAIN, _AREA_DOUBT = 0.25, 0.35


@dataclass(frozen=True, eq=False)
class Rhythm:
    """Arrays are (slices,). Fits are agreements with other slices, up to 1; NaN where timing cannot be judged."""

    delays: np.ndarray
    """The slices are best in step if frame t of each shows its frame t + delay. Most are 0 in a gated cine."""
    fit: np.ndarray
    """As the frames stand."""
    best_fit: np.ndarray
    """After the delay."""
    gain: np.ndarray
    """What the delay adds to the fit."""
    lateness: np.ndarray
    """The delay, early or late, as a share of the beat."""

    @classmethod
    def of(cls, views: Views) -> "Rhythm":
        slices, count = views.usable.shape
        pattern, agreement = _agreements(views.without(views.usable.sum(1, keepdims=True) < FEWEST_TIMED_FRAMES))
        delays = _best_delays(agreement)
        fits, overall = (np.where(views.timed[:, None], _fits(each, delays), np.nan) for each in (pattern, agreement))
        # Of all the ways to start the beat, the one that most slices have already.
        start = np.nansum((fits + overall).clip(0) ** 4, axis=0).argmax()
        placed, delays = (np.arange(slices), delays), (delays - start) % count
        # An aneurysm swells as the rest of the heart shrinks, yet keeps the pattern: the area alone proves nothing.
        # But an even beat has the same pattern from ES as from ED, and only the area tells them apart.
        by_pattern, by_all = fits[placed] - fits[:, start], overall[placed] - overall[:, start]
        gain = np.maximum(np.minimum(by_pattern, by_all), (by_pattern > -0.05) * (by_all - _AREA_DOUBT))
        lateness = np.minimum(delays, count - delays) / count
        return cls(delays, fits[:, start], fits[placed], gain * (lateness > _USUAL_DELAY), lateness)

    @property
    def usual_fit(self) -> float:
        return float(middle(self.best_fit, share=0.65))

    @property
    def out_of_step(self) -> np.ndarray:
        plain = (self.gain > _LEAST_GAIN) & (self.lateness > _LONGEST_LAG)
        return self._sound & plain & (self.usual_fit > _CLEAR_RHYTHM)

    @property
    def misfits(self) -> np.ndarray:
        """Neither in step nor merely out of step."""
        explained = self.out_of_step | (self._sound & (self.lateness <= _LONGEST_LAG))
        return ~explained & (self.fit < _MISFIT_SHARE * self.usual_fit) & (self.usual_fit > _CLEAR_RHYTHM)

    @property
    def is_free_running(self) -> bool:
        """So many slices are out of step that the others cannot be said to be in step."""
        sound, late = self._sound.sum(), (self._sound & (self.gain > _LEAST_GAIN / 2)).sum()
        plain = (self._sound & (self.gain > _LEAST_GAIN)).sum()
        many = plain > 1 and late > 2 and 5 * late > 2 * sound and self.usual_fit > _FAINT_RHYTHM
        return bool(many or 2 * self.out_of_step.sum() >= max(sound, 1))

    @property
    def is_in_step(self) -> bool:
        clear = middle(self.fit, share=0.3) > _FAINT_RHYTHM or np.isnan(self.usual_fit)
        return clear and not self.is_free_running and 4 * (self.gain > _LEAST_GAIN / 2).sum() <= self._sound.sum()

    @property
    def _sound(self) -> np.ndarray:
        return self.best_fit > _SOUND_SHARE * self.usual_fit


def _agreements(views: Views) -> tuple[np.ndarray, np.ndarray]:
    """Two (slices, slices, t) tables: of the first slice, taken that many frames later, with the second.

    The first compares only the pattern of like and unlike frames, which needs no labels and is much the same from
    the atria to the apex. The second adds the LV's area, and where the image brightens and darkens.
    """
    frames = np.arange(views.usable.shape[1])
    pattern = _correlations(views.distances[:, frames[:, None], (frames[:, None] + frames[1:]) % len(frames)])
    pattern[np.diag_indices(len(pattern))] = np.nan
    areas = np.where(views.usable & views.has_lv[:, None], views.areas, np.nan)
    swing = np.nan_to_num(1 - ratio(middle(areas, 1, 0.1), middle(areas, 1, 0.9)))
    trust = np.minimum(swing / _FULL_SWING, 1)
    smooth = ndimage.gaussian_filter(views.motion, (0, 0, 1.5, 1.5), truncate=2)[..., ::2, ::2]
    smooth = np.where(views.usable[..., None], smooth[:, :, views.region[::2, ::2]], np.nan)
    parts = np.stack([pattern, _correlations(areas[..., None]), _correlations(smooth)])
    weights = np.stack(np.broadcast_arrays(1, _AREA_WEIGHT * np.outer(trust, trust), _IMAGE_WEIGHT))
    return pattern, np.where(np.isnan(pattern), np.nan, average(parts, weights=weights[..., None]))


def _correlations(signatures: np.ndarray) -> np.ndarray:
    """(slices, t, n), with NaNs, to (slices, slices, t) correlations around the cycle, over what both slices have."""
    count = signatures.shape[1]
    centred = np.nan_to_num(signatures - average(signatures, 1)[:, None])
    values, squares, known = (
        fft.rfft(part.swapaxes(0, 1), axis=0) for part in (centred, centred**2, 1.0 * ~np.isnan(signatures))
    )
    shared, energy, overlap = (
        fft.irfft(first @ second.conj().swapaxes(1, 2), count, axis=0).transpose(1, 2, 0)
        for first, second in ((values, values), (squares, known), (known, known))
    )
    size = np.sqrt((energy * energy.swapaxes(0, 1)[..., -np.arange(count)]).clip(0))
    fewest = np.count_nonzero(~np.isnan(signatures), axis=(1, 2))
    enough = overlap > 0.5 * np.minimum.outer(fewest, fewest)[..., None] + 0.5
    return ratio(shared, size * (enough & (size > 1e-9)))


def _against(agreement: np.ndarray, index: int, delays: np.ndarray) -> np.ndarray:
    """(slices, t): the agreement of one slice, at each delay, with the others at their own `delays`."""
    count = agreement.shape[2]
    return np.take_along_axis(agreement[index], (np.arange(count) - delays[:, None]) % count, axis=1)


def _best_delays(agreement: np.ndarray) -> np.ndarray:
    """From the slice that agrees best outwards, each joins those already placed; then each is placed again."""
    votes = np.nan_to_num(agreement)
    strength = votes.max(2).clip(0)
    places = np.arange(len(votes))
    weights = strength**2 / (1 + np.abs(places[:, None] - places) / 2)
    delays, placed = np.zeros(len(votes), int), np.zeros(len(votes), bool)
    for index in np.tile(np.argsort(-weights.sum(1), kind="stable"), 3):
        delays[index] = ((weights[index] * placed) @ _against(votes, index, delays)).argmax()
        placed[index] = True
    return delays


def _fits(agreement: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """(slices, t): the second best agreement at each delay, so that two bad slices do not vouch for each other."""
    fits = []
    for index in range(len(delays)):
        others = _against(agreement, index, delays)
        ranked = -np.sort(-others, axis=0)
        fits.append(np.where((~np.isnan(others)).sum(0) > 2, ranked[min(1, len(ranked) - 1)], ranked[0]))
    return np.array(fits)
