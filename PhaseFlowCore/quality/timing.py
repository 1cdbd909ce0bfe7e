"""Find slices and images of one beat that do not keep time with the others."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import fft, ndimage

from PhaseFlowCore.quality.views import FEWEST_TIMED_FRAMES, Views, by_lag, nan_mean, nan_quantile, of_neighbours, ratio
from PhaseFlowCore.vocabulary import RV

_AREA_WEIGHT, _IMAGE_WEIGHT = 1.0, 0.5
# An LV that loses this fraction of its area has a curve that can be trusted in full.
_FULL_SWING = 0.35
# A usual fit below the first is too poor to blame one slice, and below the second to say anything.
_CLEAR_RHYTHM, _FAINT_RHYTHM = 0.7, 0.5
# Fractions of the usual fit: what a sound slice reaches, and half of the least of ACDC's training slices.
_SOUND_FRACTION, _MISFIT_FRACTION = 0.7, 0.22
# Fractions of the beat: by the first sound slices differ, and by the second a part of a sick heart may lag.
_USUAL_DELAY, _LONGEST_LAG = 0.09, 0.14
_LEAST_GAIN, _AREA_DOUBT = 0.25, 0.35
# An RV tells the time if it has this fraction of the largest slice's area, and loses this fraction of its own.
_LEAST_RV_FRACTION, _LEAST_RV_SWING = 0.15, 0.15
# The correlation of two slices' RV areas. A delay of a fifth of the beat leaves about 0.3.
_RV_IN_STEP = 0.8

# A sick heart's slice must not be replaced, so each limit lies well past ACDC's worst training slice, in its comment.
_MOST_ECHO = 0.26  # 0.19 above the neighbours'
_MOST_LEAKAGE, _MOST_LEAKAGE_RATIO = 0.2, 1.8  # never both
_MOST_JUMP = 0.85  # 0.57
_MOST_MISFIT = 0.2
_MOST_RUNS, _MOST_WRONG_FRACTION = 5, 0.2
_FEWEST_SLICES = 3

# Fractions of the strongest slice's motion. Real tissue moves even where it does not contract.
_STILL_FRACTION, _BEATING_FRACTION = 0.1, 0.35
_LEAST_BEAT = 0.1


@dataclass(frozen=True, eq=False)
class Synchrony:
    """How well the slices of one beat keep time with each other.

    Arrays are (slices,). A fit is the agreement with other slices, up to 1, and NaN where timing cannot be judged.
    """

    delays: np.ndarray
    """The slices are best in step if frame t of each shows its frame t + delay. Most are 0 in a gated cine."""
    fit: np.ndarray
    """The fit without any delay."""
    best_fit: np.ndarray
    """The fit after the delay."""
    gain: np.ndarray
    """What the delay adds to the fit."""
    phases: np.ndarray
    """The delays as fractions of the beat."""

    @classmethod
    def of(cls, views: Views) -> "Synchrony":
        """Find the delay at which each slice agrees best with the others."""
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
        return cls(delays, fits[:, start], fits[placed], gain * (_apart(delays / count) > _USUAL_DELAY), delays / count)

    @property
    def usual_fit(self) -> float:
        """Return the fit that a sound slice of this cine reaches."""
        return float(nan_quantile(self.best_fit, fraction=0.65))

    @property
    def out_of_step(self) -> np.ndarray:
        """Return the slices that fit well, but only after a delay that breaks from their neighbours'."""
        return self._delayed & ~self._dyssynchronous & (self.usual_fit > _CLEAR_RHYTHM)

    @property
    def misfits(self) -> np.ndarray:
        """Return the slices that follow the beat neither as they stand nor after a delay."""
        explained = self._delayed | (self._sound & (_apart(self.phases) <= _LONGEST_LAG))
        return ~explained & (self.fit < _MISFIT_FRACTION * self.usual_fit) & (self.usual_fit > _CLEAR_RHYTHM)

    @property
    def is_free_running(self) -> bool:
        """Return whether the delay leaps between so many neighbours that no slices can be said to be in step."""
        leaps = _apart(np.diff(self.phases[self._sound])) > _USUAL_DELAY
        sound, late = self._sound.sum(), (self._sound & (self.gain > _LEAST_GAIN / 2)).sum()
        plain = (self._sound & (self.gain > _LEAST_GAIN)).sum()
        many = plain > 1 and late > 2 and 5 * late > 2 * sound and self.usual_fit > _FAINT_RHYTHM
        return bool((many or 2 * self.out_of_step.sum() >= max(sound, 1)) and 2 * leaps.sum() > len(leaps))

    @property
    def is_in_step(self) -> bool:
        """Return whether nearly all slices are plainly in step."""
        clear = nan_quantile(self.fit, fraction=0.3) > _FAINT_RHYTHM or np.isnan(self.usual_fit)
        return clear and not self.is_free_running and 4 * (self.gain > _LEAST_GAIN / 2).sum() <= self._sound.sum()

    @property
    def _sound(self) -> np.ndarray:
        return self.best_fit > _SOUND_FRACTION * self.usual_fit

    @property
    def _delayed(self) -> np.ndarray:
        return self._sound & (self.gain > _LEAST_GAIN) & (_apart(self.phases) > _LONGEST_LAG)

    @property
    def _dyssynchronous(self) -> np.ndarray:
        """Return the slices whose delay grows smoothly from those in step. That is disease, and no gating fault."""
        sound, delayed = np.flatnonzero(self._sound), self._delayed
        is_linked = self._sound & ~delayed
        for before, after in (*pairwise(sound), *pairwise(sound[::-1])):
            step = _apart(self.phases[after] - self.phases[before])
            is_linked[after] |= is_linked[before] and step <= _LONGEST_LAG and abs(after - before) == 1
        return delayed & is_linked


def _apart(phases: np.ndarray) -> np.ndarray:
    """Return the size of delays, early or late. Both are fractions of the beat, rounded so that limits hold exactly."""
    return np.abs(phases - np.rint(phases)).round(9)


def _agreements(views: Views) -> tuple[np.ndarray, np.ndarray]:
    """Return two (slices, slices, t) tables of how one slice, taken t frames later, correlates with another.

    The first compares only the pattern of like and unlike frames, which needs no labels and is much the same from
    the atria to the apex. The second adds the LV's area, and where the image brightens and darkens.
    """
    frames = np.arange(views.usable.shape[1])
    pattern = _correlations(views.distances[:, frames[:, None], (frames[:, None] + frames[1:]) % len(frames)])
    pattern[np.diag_indices(len(pattern))] = np.nan
    areas = np.where(views.usable & views.has_lv[:, None], views.areas, np.nan)
    swing = np.nan_to_num(1 - ratio(nan_quantile(areas, 1, 0.1), nan_quantile(areas, 1, 0.9)))
    trust = np.minimum(swing / _FULL_SWING, 1)
    smooth = ndimage.gaussian_filter(views.motion, (0, 0, 1.5, 1.5), truncate=2)[..., ::2, ::2]
    smooth = np.where(views.usable[..., None], smooth[:, :, views.region[::2, ::2]], np.nan)
    parts = np.stack([pattern, _correlations(areas[..., None]), _correlations(smooth)])
    weights = np.stack(np.broadcast_arrays(1, _AREA_WEIGHT * np.outer(trust, trust), _IMAGE_WEIGHT))
    return pattern, np.where(np.isnan(pattern), np.nan, nan_mean(parts, weights=weights[..., None]))


def _correlations(signatures: np.ndarray) -> np.ndarray:
    """Return the (slices, slices, t) circular cross-correlations of (slices, t, n) values, ignoring NaNs."""
    count = signatures.shape[1]
    centred = np.nan_to_num(signatures - nan_mean(signatures, 1)[:, None])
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


def _against(agreement: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """Return the (..., slices, t) `agreement` at each delay, if the other slices are at their own `delays`."""
    slices, count = agreement.shape[-2:]
    return agreement[..., np.arange(slices)[:, None], (np.arange(count) - delays[:, None]) % count]


def _best_delays(agreement: np.ndarray) -> np.ndarray:
    """Return the (slices,) delays. Each slice is aligned greedily to those before it, best first, in three passes."""
    votes = np.nan_to_num(agreement)
    strength = votes.max(2).clip(0)
    places = np.arange(len(votes))
    weights = strength**2 / (1 + np.abs(places[:, None] - places) / 2)
    delays, placed = np.zeros(len(votes), int), np.zeros(len(votes), bool)
    for index in np.tile(np.argsort(-weights.sum(1), kind="stable"), 3):
        delays[index] = ((weights[index] * placed) @ _against(votes[index], delays)).argmax()
        placed[index] = True
    return delays


def _fits(agreement: np.ndarray, delays: np.ndarray) -> np.ndarray:
    """Return the (slices, t) second best agreement at each delay, so that two bad slices cannot confirm each other."""
    ranked = -np.sort(-_against(agreement, delays), axis=1)
    return np.where((~np.isnan(ranked)).sum(1) > 2, ranked[:, min(1, len(delays) - 1)], ranked[:, 0])


def rv_keeps_time(views: Views, delayed: np.ndarray) -> np.ndarray:
    """Return which of the (slices,) that are `delayed` have an RV that empties in step with the other slices' RV.

    A gating fault delays the whole image, so in such a slice it is the LV's wall that is late.
    """
    areas = np.where(views.usable, np.count_nonzero(views.labels == RV, axis=(2, 3)), np.nan)
    beats = nan_quantile(areas, 1, 0.1) < (1 - _LEAST_RV_SWING) * nan_quantile(areas, 1, 0.9)
    areas[~beats | (nan_mean(areas, 1) < _LEAST_RV_FRACTION * np.fmax.reduce(nan_mean(areas, 1)))] = np.nan
    return delayed & (nan_quantile(_correlations(areas[..., None])[:, ~delayed, 0], 1) > _RV_IN_STEP)


def mixed_slices(views: Views) -> np.ndarray:
    """Return the (slices,) whose images mix several phases, or that repeat themselves while the others do not."""
    views = views.without(~views.timed[:, None])
    if views.usable.any(1).sum() < _FEWEST_SLICES:
        return np.zeros(len(views.usable), bool)
    echoes, leakage = _echoes(views), _leakage(views)
    leaks = leakage > np.maximum(_MOST_LEAKAGE, _MOST_LEAKAGE_RATIO * of_neighbours(leakage))
    # Motion of less than a pixel stays alike for long, so an echo must rise again after a fall.
    echoed = echoes > _MOST_ECHO + np.maximum(of_neighbours(echoes), np.fmin.accumulate(echoes, axis=1))
    return leaks.any(1) | echoed.any(1)


def wrong_phases(views: Views) -> np.ndarray:
    """Return the (slices, t) images that the beat leaps to and from, or a whole slice if many do."""
    wrong = np.zeros(views.usable.shape, bool)
    judged = views.timed
    if judged.sum() < _FEWEST_SLICES:
        return wrong
    apart = np.where(judged[:, None, None], views.distances, np.nan)
    apart = ratio(apart, nan_mean(apart, (1, 2))[:, None, None])
    for index, expected in zip(np.flatnonzero(judged), of_neighbours(apart)[judged], strict=True):
        frames = np.flatnonzero(views.usable[index])
        own, expected = apart[index][np.ix_(frames, frames)], expected[np.ix_(frames, frames)]
        # A slice may be a frame ahead of its neighbours, so their largest step nearby is allowed.
        allowed = ndimage.maximum_filter1d(np.nan_to_num(np.diagonal(expected, 1), nan=np.inf), 3) + _MOST_JUMP
        runs = np.split(np.arange(len(frames)), 1 + np.flatnonzero(np.diagonal(own, 1) > allowed))
        if len(runs) > 1:
            misfit = nan_quantile(np.abs(own - expected), axis=1)
            found = [frame for run in runs if nan_mean(misfit[run]) > _MOST_MISFIT for frame in frames[run]]
            broken = len(runs) > _MOST_RUNS or len(found) > _MOST_WRONG_FRACTION * len(frames)
            wrong[index, frames if broken else found] = True
    return wrong


def _leakage(views: Views) -> np.ndarray:
    """Return how much of the beat shows in static tissue in line with the LV, (slices, 2), along rows and columns.

    Lines of k-space from another phase spread the heart's motion along the phase-encode axis.
    """
    count = views.usable.shape[1]
    wave = np.exp(2j * np.pi * np.arange(count) / count).astype(np.complex64)
    line = views.left.max(0) >= 0.5 * views.left.max()
    leakage = np.full((len(views.usable), 2), np.nan)
    for index in np.flatnonzero(views.usable.any(1)):
        motion = views.motion[index, views.usable[index]]
        noise = nan_quantile(np.diff(motion, axis=0) ** 2) * len(motion)
        beat = np.sqrt((np.abs(np.tensordot(wave[views.usable[index]], motion, 1)) ** 2 - noise).clip(0))
        floors = nan_quantile(beat[:, line.any(0)], 0, 0.25).mean(), nan_quantile(beat[line.any(1)], 1, 0.25).mean()
        leakage[index] = ratio(np.array(floors), nan_quantile(beat[views.region], fraction=0.9))
    return leakage


def _echoes(views: Views) -> np.ndarray:
    """Return the (slices, t - 1) autocorrelation of each slice's changes from frame to frame, by lag."""
    fine = (views.motion - ndimage.uniform_filter(views.motion, (0, 0, 5, 5)))[:, :, views.region]
    changes = np.diff(fine, axis=1) * (views.usable[:, 1:] & views.usable[:, :-1])[..., None]
    products = changes @ changes.swapaxes(1, 2)
    sizes = np.sqrt(np.einsum("stt->st", products))
    alike, lags = by_lag(ratio(products, sizes[:, :, None] * sizes[:, None])), np.arange(count := changes.shape[1])
    # With over a third missing, the rest shows only a part of the beat.
    is_judged = 3 * np.count_nonzero(~np.isnan(alike), axis=2) >= 2 * (count - lags)
    return np.where(is_judged & (lags >= 2) & (count - lags > max(3, (count + 1) // 5)), nan_mean(alike, 2), np.nan)


def still_slices(views: Views) -> np.ndarray:
    """Return the (slices,) whose LV stands still next to one that beats well. Towards a scar, the beat fades."""
    beat = np.where(views.has_lv, views.beat, np.nan)
    strongest = np.fmax.reduce(beat)
    still, moving = beat < _STILL_FRACTION * strongest, np.flatnonzero(beat >= _STILL_FRACTION * strongest)
    for index in np.flatnonzero(still).tolist():
        beside = moving[np.abs(moving - index).argmin()]
        # Two frames close in time are alike in any slice, so the neighbour is judged on the same frames.
        frames = np.ix_(views.usable[index], views.usable[index])
        fraction = ratio(nan_mean(views.distances[beside][frames], None), nan_mean(views.distances[beside], None))
        still[index] = beat[beside] * np.minimum(fraction, 1) > max(_LEAST_BEAT, _BEATING_FRACTION * strongest)
    return still
