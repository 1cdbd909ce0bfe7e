"""Take the folds out of 3D displacements (t, slices, 3, rows, columns), in voxels."""

import torch
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.geometry.smoothing import blurred
from PhaseFlowCore.geometry.spatial import determinant, ends_of

# A margin above zero, so that the field is still unfolded after rounding and another reader's interpolation.
LEAST_DETERMINANT = 0.03
_SMOOTHING_ROUNDS = 30
_BACK_OFF = 0.85
_VALUES_AT_ONCE = 400_000


def unfold_stacks(fields: Tensor) -> tuple[Tensor, float]:
    """Smooth around each fold until it is gone; failing that, weaken the field there. What is zero stays zero.

    Also gives the share of points that fold even so.
    """
    result, frames = fields, torch.arange(len(fields), device=fields.device)
    for rounds in range(4 * _SMOOTHING_ROUNDS):
        folds = _determinants(fields) < LEAST_DETERMINANT
        if not (folded := folds.flatten(1).any(1).nonzero()[:, 0]).numel():
            return result, 0.0
        result = result if rounds else result.clone()
        frames, fields = frames[folded], fields[folded]
        near = functional.max_pool3d(folds[folded, None].float(), 3, 1, 1)[:, 0, :, None]
        near = blurred(near, 0.8 if rounds < _SMOOTHING_ROUNDS else 2.5) * (fields != 0)
        fields = torch.lerp(fields, _smoothed(fields) * (1 if rounds < _SMOOTHING_ROUNDS else _BACK_OFF), near)
        result[frames] = fields
    return result, float((_determinants(result) <= 0).float().mean())


def _determinants(fields: Tensor) -> Tensor:
    parts = fields.split(len(fields) if fields.is_cuda else max(1, _VALUES_AT_ONCE // fields[0].numel()))
    found = [determinant(part.flatten(0, 1), ends_of(part.shape[1], len(part), part.device)) for part in parts]
    return torch.cat(found).unflatten(0, fields.shape[:2])


def _smoothed(fields: Tensor) -> Tensor:
    planes = blurred(fields, 0.8)
    padded = torch.cat([planes[:, :1], planes, planes[:, -1:]], 1)
    return 0.8 * planes + 0.1 * (padded[:, :-2] + padded[:, 2:])
