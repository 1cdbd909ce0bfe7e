"""The losses. Each is a mean over what was observed, and is computed in float32."""

import torch
from torch import Tensor
from torch.nn import functional

# Local variances below this, on images in [0, 1], are noise: flat regions then neither match nor mismatch.
_FLAT_VARIANCE = 1e-4
# In pixels. It keeps a slice with a few stray pixels from dominating the loss.
_DICE_SMOOTHING = 40.0
_MOST_MAGNIFICATION = 1.8
_MOST_ANISOTROPY = 2.5


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Return the mean of `values` by `weights` that broadcast to them. It is zero if nothing has any weight."""
    weights = weights.expand_as(values)
    return (values * weights).sum() / weights.sum().clamp_min(1e-6)


def _box_mean(planes: Tensor, window: int) -> Tensor:
    """Average over a square window that is cut to the image. Two banded products are quicker than pooling on a CPU."""

    def band(length: int) -> Tensor:
        index = torch.arange(length, device=planes.device)
        inside = ((index[:, None] - index).abs() <= window // 2).to(planes.dtype)
        return inside / inside.sum(1, keepdim=True)

    return band(planes.shape[-2]) @ (planes @ band(planes.shape[-1]).T)


def local_correlation(first: Tensor, second: Tensor, window: int = 9) -> Tensor:
    """Return the normalised cross-correlation around each pixel of two (..., rows, columns) images, or 0 where flat."""
    first_mean, second_mean = _box_mean(first, window), _box_mean(second, window)
    covariance = _box_mean(first * second, window) - first_mean * second_mean
    first_variance = (_box_mean(first * first, window) - first_mean**2).clamp_min(_FLAT_VARIANCE)
    second_variance = (_box_mean(second * second, window) - second_mean**2).clamp_min(_FLAT_VARIANCE)
    return covariance * (first_variance * second_variance).rsqrt()


def bending_energy(field: Tensor) -> Tensor:
    """Return the mean of u_xx^2 + u_yy^2 + 2 u_xy^2 over an (n, 2, rows, columns) field, by finite differences."""
    along_x, along_y = field.diff(dim=-1), field.diff(dim=-2)
    xx, yy, xy = along_x.diff(dim=-1), along_y.diff(dim=-2), along_x.diff(dim=-2)
    return xx.square().mean() + yy.square().mean() + 2 * xy.square().mean()


def _singular_values(field: Tensor) -> tuple[Tensor, Tensor]:
    """Return those of a pull-back's Jacobian. Under 1 it magnifies the image, and over 1 it compresses it."""
    (xx, yx), (xy, yy) = field.diff(dim=-1)[:, :, :-1].unbind(1), field.diff(dim=-2)[..., :-1].unbind(1)
    rotation, shear = (2 + xx + yy) ** 2 + (yx - xy) ** 2, (xx - yy) ** 2 + (yx + xy) ** 2
    rotation, shear = (rotation + 1e-6).sqrt(), (shear + 1e-6).sqrt()
    return (rotation - shear) / 2, (rotation + shear) / 2


def overstretch(field: Tensor) -> Tensor:
    """Return how far an (n, 2, rows, columns) pull-back magnifies the image past the limit, and so smears it."""
    return functional.relu(1 / _MOST_MAGNIFICATION - _singular_values(field)[0]).mean()


def pinching(field: Tensor) -> Tensor:
    """Return how far an (n, 2, rows, columns) pull-back's anisotropy passes the limit, and so draws out spikes."""
    least, most = _singular_values(field)
    return functional.relu(most - _MOST_ANISOTROPY * least.clamp_min(1 / _MOST_MAGNIFICATION)).mean()


def dice_loss(predicted: Tensor, target: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    """Return 1 - Dice of (n, classes, rows, columns) soft masks, pooled over the batch lest tiny slices dominate."""
    overlap = (predicted * target * weights).sum((0, 2, 3))
    size = ((predicted.square() + target.square()) * weights).sum((0, 2, 3))
    return (1 - (2 * overlap + 1) / (size + 1)).mean()


def segmentation_losses(logits: Tensor, masks: Tensor, drawn: Tensor) -> dict[str, Tensor]:
    """Compare (n, 4, rows, columns) `logits` with (n, 3, rows, columns) soft `masks`.

    `drawn` (n, 3) is 0 for a structure that was not drawn. It is merged with the background, which gives the marginal
    loss of Shi et al., Medical Image Analysis 70:101979, 2021.
    """
    probabilities, drawn = logits.float().softmax(1), drawn[..., None, None]
    structures = probabilities[:, 1:] * drawn
    rest = probabilities[:, :1] + (probabilities[:, 1:] - structures).sum(1, keepdim=True)
    likelihood = (masks * (structures + 1e-7).log()).sum(1) + (1 - masks.sum(1)) * (rest[:, 0] + 1e-7).log()
    # Dice slice by slice, so that the small cavity of a thick-walled heart counts as much as a dilated one.
    overlap, size = (structures * masks).sum((2, 3)), (structures.square() + masks.square()).sum((2, 3))
    by_slice = 1 - (2 * overlap + _DICE_SMOOTHING) / (size + _DICE_SMOOTHING)
    return {"cross_entropy": -likelihood.mean(), "dice": dice_loss(structures, masks) + 0.3 * by_slice.mean()}
