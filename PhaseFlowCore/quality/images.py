"""Find the images of a cine that are blank, ghosted, misplaced or shifted."""

from itertools import combinations, pairwise

import numpy as np
from scipy import fft, ndimage
from scipy.sparse.csgraph import connected_components

from PhaseFlowCore.quality.views import Views, cropped, distances, nan_quantile, of_neighbours
from PhaseFlowCore.study.layout import Layout
from PhaseFlowCore.study.study import Study

_SAMPLES_ACROSS = 48
_LEAST_FINITE_FRACTION = 0.1
# Of the variance, the fraction that pixels two samples apart have in common. Noise has none.
_LEAST_STRUCTURE = 0.15
_LEAST_CONTRAST = 0.08

_FEWEST_FRAMES = 3
_STILL_FRACTION = 0.5
_DETAIL_WEIGHT = 0.4
# An outlier lies further from all sound images than both of these: a distance, and a number of the slice's usual steps.
_LEAST_GAP, _LEAST_GAPS = 0.15, 4.4
_SAME_IMAGE = 1e-3
_LEAST_MOVE_MM = 4
# Another slice, or a move, explains an outlier if it leaves no more than this fraction of the difference.
_UNEXPLAINED = 0.6

_SAMPLED_FRAMES = 3
_NEAREST_ECHO_MM = 12
# Each limit lies well past the worst of ACDC's training slices, whose value is in the comment.
_LEAST_SHARPNESS = 0.55  # 0.68 of the neighbours'
_MOST_ECHO = 0.1  # 0.04 above the neighbours'
_MOST_STRIPES, _MOST_STRIPES_RATIO = 0.18, 3.0  # 2.5 times the neighbours'
_MOST_FLICKER, _MOST_FLICKER_RATIO = 0.2, 3.0  # 2.6 times the neighbours'

# In ACDC's training cines, 99 slices in 100 lie closer to the line than this.
_LEAST_SHIFT_MM = 12.5
# Once one slice shows that the breath was held unevenly, less is asked of another.
_FURTHER_SHIFT_MM = 9.5
# The tip of the apex bends away by itself, so slices with less of the LV's largest outline are not judged.
_LEAST_LV_FRACTION = 0.15
_WIDEST_GAP_MM = 25
_SAME_PLACE_MM = 8
_WINDOW_MM, _SHADING_MM, _REACH_MM = 30, 12, 36
_LABEL_WEIGHT = 4
# Scales of the LV's step between slices: its scatter, a residual that counts as outlying, and the tilt of its axis.
_SCATTER_MM, _OUTLYING_MM, _TILT_MM = 3, 6, 6
_PENALTY_PER_SLICE = 1.0


def blank_images(images: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Return which of the (slices, t) cells `among` of a table are constant, NaN, pure noise or nearly black."""
    down, across = (max(1, length // _SAMPLES_ACROSS) for length in images.shape[2:])
    contrast, structure = np.stack([_measures(frames[:, ::down, ::across]) for frames in images], axis=1)
    blank = ~among | ~(contrast > 0) | (structure < _LEAST_STRUCTURE)
    usual = nan_quantile(np.where(blank, np.nan, contrast), axis=1)
    # The brightest of the slices nearby, so that two black slices do not make each other seem normal.
    nearby = [np.fmax.reduce(usual[max(0, index - 2) : index + 3]) for index in range(len(usual))]
    # One slice with a larger gain does not change the upper quartile.
    brighter = np.nan if blank.all() else np.quantile(contrast[~blank], 0.75, method="lower")
    return among & (blank | (contrast < _LEAST_CONTRAST * np.fmin(nearby, brighter)[:, None]))


def _measures(frames: np.ndarray) -> np.ndarray:
    """Return each image's standard deviation and spatial autocorrelation, (2, t), without its extreme pixels."""
    values = frames.astype(np.float64, order="C")
    real = np.isfinite(values)
    counts = real.sum((1, 2))
    ranked = np.sort(np.where(real, values, np.inf).reshape(len(values), -1))
    ends = np.take_along_axis(ranked, np.stack([counts // 100, counts - 1 - counts // 100], axis=1), axis=1)
    ends[counts < _LEAST_FINITE_FRACTION * values[0].size] = 0
    low, high = ends.T[..., None, None]
    values = np.where(real, values.clip(low, high) - low, 0)
    values = real * (values - (values.sum((1, 2)) / counts.clip(1))[:, None, None])
    energy = np.einsum("tij,tij->t", values, values)
    shared = np.einsum("tij,tij->t", values[:, 2:], values[:, :-2])
    shared += np.einsum("tij,tij->t", values[:, :, 2:], values[:, :, :-2])
    return np.stack([np.sqrt(energy / counts.clip(1)), shared / (2 * energy).clip(1e-300)])


def degraded_images(study: Study, views: Views) -> tuple[np.ndarray, np.ndarray]:
    """Return (slices, t) reasons to doubt an image, and the (slices, t, 2) pixels that move shifted ones back.

    It finds both the outliers within a slice and the slices that are ghosted throughout.
    """
    groups, flicker = _outliers(views)
    reasons, moves = np.full(groups.shape, "", object), np.zeros((*groups.shape, 2), int)
    usual = views.without(groups > 0)
    for index, group in {(index, groups[index, frame]) for index, frame in np.argwhere(groups)}:
        frames = groups[index] == group
        apart = np.sqrt(((usual.mean - views.images[index, frames].mean(0)) ** 2).mean((1, 2)))
        moves[index, frames] = _move_back(study, usual, index, frames)
        if not moves[index, frames].any():
            reasons[index, frames] = "misplaced" if apart.min() < _UNEXPLAINED * apart[index] else "ghosted"
    ghosted = _ghosted_slices(study, usual, flicker)[:, None]
    # Where most of a slice is ghosted, it is the sound images that are the outliers.
    if (sound := ghosted & (reasons == "ghosted")).any():
        sound &= ~_ghosted_slices(study, views.without(np.where(ghosted, ~sound, groups > 0)), flicker)[:, None]
    reasons[ghosted & views.usable] = "ghosted"
    reasons[sound] = ""
    return reasons, moves * ~ghosted[..., None]


def _outliers(views: Views) -> tuple[np.ndarray, np.ndarray]:
    """Cluster each slice's images by single linkage, so that neither their order nor a slow drift matters.

    Returns (slices, t) groups, with 0 for a slice's largest, and the (slices,) flicker: how far an image usually lies
    from the one most like it, or NaN with too few frames, or copies.
    """
    groups, flicker = np.zeros(views.usable.shape, int), np.full(len(views.usable), np.nan)
    for index in np.flatnonzero(views.usable.sum(1) >= _FEWEST_FRAMES).tolist():
        gaps = _gaps(views, index)
        flicker[index] = nan_quantile(np.sort(gaps, axis=1)[:, 1])
        steps = np.diagonal(gaps, 1)
        # A reader may show one image in several frames, to give all slices the same count.
        steps = steps[steps > _SAME_IMAGE] if (steps > _SAME_IMAGE).sum() > _FEWEST_FRAMES + 1 else steps
        is_linked = gaps <= max(_LEAST_GAP, _LEAST_GAPS * nan_quantile(steps, fraction=0.4))
        if not np.diagonal(is_linked, 1).all():
            _, found = connected_components(is_linked, directed=False)
            groups[index, views.usable[index]] = np.where(found == np.bincount(found).argmax(), 0, found + 1)
    return groups, np.where(flicker > _SAME_IMAGE, flicker, np.nan)


def _gaps(views: Views, index: int) -> np.ndarray:
    """Return the distances between a slice's usable frames, in their static pixels and in their sharpness."""
    images = views.images[index, views.usable[index]]
    pixels = images.reshape(len(images), -1)
    variation = nan_quantile(np.abs(np.diff(pixels, axis=0)), fraction=0.7) + 10 * views.heart[index].ravel()
    still = pixels[:, variation <= np.quantile(variation, _STILL_FRACTION)]
    sharpness = np.log(views.detail[index, views.usable[index]].clip(1e-6))
    return np.hypot(distances(still), _DETAIL_WEIGHT * (sharpness[:, None] - sharpness))


def _move_back(study: Study, sound: Views, index: int, frames: np.ndarray) -> np.ndarray:
    """Return the (2,) pixels that register `frames` to the slice's sound images, or zeros if no shift does."""
    pixel_mm = study.layout.grid.spacing[::-1]
    # Images that follow each other are the most alike, so the two sides of each border are compared.
    outliers, others = np.flatnonzero(frames), np.flatnonzero(sound.usable[index])
    apart = np.abs(outliers[:, None] - others)
    outlier, other = np.nonzero(apart == apart.min())
    sides = others[other], outliers[outlier]
    pair = np.stack([cropped(study.images[index, side], sound.box).mean(0) for side in sides])
    pair = ndimage.gaussian_filter(pair, (0, *1.5 / pixel_mm)) - ndimage.gaussian_filter(pair, (0, *6 / pixel_mm))
    surface = _correlation(pair, pixel_mm)
    move = -np.rint(_peak(surface)).astype(int)
    unmoved = surface[surface.shape[0] // 2, surface.shape[1] // 2]
    explains = 1 - surface.max() < _UNEXPLAINED**2 * (1 - unmoved)
    return move * (explains and np.linalg.norm(move * pixel_mm) >= _LEAST_MOVE_MM)


def _ghosted_slices(study: Study, views: Views, flicker: np.ndarray) -> np.ndarray:
    """Return the (slices,) whose every image is ghosted, striped or blurred. A fault of all slices is ignored."""
    pixel_mm = study.layout.grid.spacing[::-1]
    echo, stripes = np.full((2, len(flicker)), np.nan)
    for index in np.flatnonzero(views.usable.any(1)):
        frames = np.flatnonzero(views.usable[index])
        sampled = study.images[index, frames[:: -(-len(frames) // _SAMPLED_FRAMES)]]
        image = cropped(sampled, (slice(None), slice(None))).mean(0)
        echo[index], stripes[index] = _echo(image, pixel_mm), _stripes(image[views.box])
    sharpness = nan_quantile(np.where(views.usable, views.detail, np.nan), axis=1)
    return views.heart.any((1, 2)) * (sharpness < _LEAST_SHARPNESS * of_neighbours(sharpness)) | (
        (echo > _MOST_ECHO + of_neighbours(echo))
        | (stripes > np.maximum(_MOST_STRIPES, _MOST_STRIPES_RATIO * of_neighbours(stripes)))
        | (flicker > np.maximum(_MOST_FLICKER, _MOST_FLICKER_RATIO * of_neighbours(flicker)))
    )


def _echo(image: np.ndarray, pixel_mm: np.ndarray) -> float:
    """Return the highest autocorrelation of the fine detail at a distance along either axis, which a ghost raises."""
    fine = image - ndimage.uniform_filter(image, 5)
    power = ndimage.uniform_filter(fine**2, 13).clip(0)
    fine /= np.sqrt(power + 0.1 * power.mean() + 1e-30)
    echoes = [0.0]
    for axis, spacing in enumerate(pixel_mm):
        steps = np.diff(fine, axis=axis, append=fine.take([0], axis))
        alike = fft.irfft((np.abs(fft.rfft(steps, axis=axis)) ** 2).sum(1 - axis), image.shape[axis])
        far = alike[max(8, round(_NEAREST_ECHO_MM / spacing)) : len(alike) // 2 + 1]
        echoes.append(np.abs(far).max(initial=0) / (alike[0] + 1e-30))
    return max(echoes)


def _stripes(image: np.ndarray) -> float:
    """Return the fraction of the gradient's energy that lies at one spatial frequency."""
    down, across = (fft.fftfreq(length) for length in image.shape)
    window = np.outer(*(np.hanning(length) for length in image.shape))
    power = np.abs(fft.fft2(window * (image - image.mean()))) ** 2 * (down[:, None] ** 2 + across**2)
    return 2 * 9 * ndimage.uniform_filter(power, 3, mode="wrap").max() / (power.sum() + 1e-30)


def with_slices_moved_back(layout: Layout, views: Views, moves: np.ndarray) -> np.ndarray:
    """Add each slice's shift off the line through the others to `moves`, which are (slices, t, 2) pixels."""
    pixel_mm, moves = layout.grid.spacing[::-1], moves.copy()
    sizes = views.left.sum((1, 2))
    held = np.flatnonzero(sizes > _LEAST_LV_FRACTION * sizes.max())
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
    """Return the (2,) millimetres from one slice's heart to the next one's, by the LV's outline and by the images."""
    centre = np.array(ndimage.center_of_mass(views.left[first]))
    away = (np.indices(views.left.shape[1:]).T - centre) * views.spacing / _WINDOW_MM
    window = np.exp(-(away**2).sum(-1).T / 2)
    images = views.mean[[first, second]]
    images = images - ndimage.gaussian_filter(images, (0, *_SHADING_MM / views.spacing))
    outlines = ndimage.gaussian_filter(views.left[[first, second]], (0, 1.5, 1.5))
    both = _correlation(images, views.spacing, window) + _LABEL_WEIGHT * _correlation(outlines, views.spacing)
    return _peak(both) * views.spacing


def _correlation(pair: np.ndarray, spacing: np.ndarray, window: np.ndarray | None = None) -> np.ndarray:
    """Return the correlation of (2, rows, columns) images for each offset of the second. The middle is no offset."""
    fixed, moved = pair
    window = np.ones(fixed.shape) if window is None else window
    reach = np.ceil(_REACH_MM / spacing).astype(int)
    size = [fft.next_fast_len(length, real=True) for length in np.maximum(fixed.shape, reach + 1) + reach]
    here = fft.rfft2(np.stack([window * fixed, window * fixed**2, window]), size).conj()
    there = fft.rfft2(np.stack([moved, np.ones(moved.shape), moved**2]), size)
    sums = np.roll(fft.irfft2(here * there, size), reach, (1, 2))[:, : 2 * reach[0] + 1, : 2 * reach[1] + 1]
    energy = sums[1] * sums[2]
    # The floor keeps a small overlap from seeming a good one.
    return sums[0] / np.sqrt(energy.clip(0.3 * energy.max() + 1e-30))


def _peak(surface: np.ndarray) -> np.ndarray:
    """Return the (2,) rows and columns from the middle of `surface` to its top, which may lie between pixels."""
    top = np.array(np.unravel_index(surface.argmax(), surface.shape))
    around = np.pad(surface, 1, "reflect")[top[0] : top[0] + 3, top[1] : top[1] + 3]
    before, at, after = np.stack([around[:, 1], around[1]], axis=1)
    return top - np.array(surface.shape) // 2 + (after - before) / (2 * (2 * at - before - after) + 1e-12)


def _off_line(places: np.ndarray, steps: np.ndarray, leeway: np.ndarray) -> np.ndarray:
    """Return the (slices, 2) millimetre shifts of those few slices without which the LV's axis is straightest."""
    count, positions = len(places), np.cumsum([(0, 0), *steps], axis=0)
    largest = np.argsort(-np.linalg.norm(steps, axis=1), kind="stable")[:4]
    suspects = np.intersect1d(largest[:, None] + np.arange(-1, 3), np.arange(count))
    most = 1 if count < 5 else 2 if count < 8 else 3
    least_cost, best = np.inf, np.zeros((count, 2))
    for chosen in (list(some) for size in range(most + 1) for some in combinations(suspects, size)):
        sound = np.delete(np.arange(count), chosen)
        cost, tilt = _line(places[sound], positions[sound])
        if (cost := cost + _PENALTY_PER_SLICE * len(chosen)) >= least_cost:
            continue
        upright = positions - places[:, None] * tilt
        shifts = upright - np.stack([np.interp(places, places[sound], along[sound]) for along in upright.T], axis=1)
        sizes = np.linalg.norm(shifts[chosen], axis=1) / leeway[chosen]
        beside_sound = np.isin(chosen, [sound - 1, sound + 1])
        if not chosen or ((sizes[beside_sound] >= _LEAST_SHIFT_MM).any() and (sizes >= _FURTHER_SHIFT_MM).all()):
            least_cost, best = cost, shifts
    return best


def _line(places: np.ndarray, positions: np.ndarray) -> tuple[float, np.ndarray]:
    """Fit a robust line through slices' (n, 2) positions, and return its cost and its (2,) millimetres a slice."""
    gaps, steps = np.diff(places), np.diff(positions, axis=0)
    tilt, misses = np.zeros(2), (steps**2).sum(1)
    for _ in range(2):
        weights = 1 / (1 + misses / _OUTLYING_MM**2)
        tilt = weights @ steps / (weights @ gaps + 1)
        misses = ((steps - gaps[:, None] * tilt) ** 2).sum(1)
    return np.log1p(misses / _SCATTER_MM**2 / np.sqrt(gaps)).sum() + tilt @ tilt / _TILT_MM**2, tilt
