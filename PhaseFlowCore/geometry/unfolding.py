"""Take the folds out of 3D displacements (t, slices, 3, rows, columns), in voxels."""

import torch
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.geometry.smoothing import blurred
from PhaseFlowCore.geometry.spatial import determinant, ends_of

# A margin above zero, so that the field is still unfolded after rounding and another reader's interpolation.
_LEAST_DETERMINANT = 0.03
_SMOOTHING_ROUNDS = 30
_BACK_OFF = 0.85


def unfold_stacks(fields: Tensor) -> Tensor:
    """Smooth around each fold until it is gone; failing that, weaken the field there. The border stays zero."""
    result, frames = fields, torch.arange(len(fields), device=fields.device)
    for rounds in range(4 * _SMOOTHING_ROUNDS):
        folds = _folds(fields)
        if not (folded := folds.flatten(1).any(1).nonzero()[:, 0]).numel():
            break
        result = result if rounds else result.clone()
        frames, fields = frames[folded], fields[folded]
        near = functional.max_pool3d(folds[folded, None].float(), 3, 1, 1)[:, 0, :, None]
        near = blurred(near, 0.8 if rounds < _SMOOTHING_ROUNDS else 2.5) * (fields != 0).any(2, keepdim=True)
        fields = torch.lerp(fields, _smoothed(fields) * (1 if rounds < _SMOOTHING_ROUNDS else _BACK_OFF), near)
        result[frames] = fields
    return result


def _folds(fields: Tensor) -> Tensor:
    ends = ends_of([fields.shape[1]] * len(fields), fields.device)
    return (determinant(fields.flatten(0, 1), ends) < _LEAST_DETERMINANT).unflatten(0, fields.shape[:2])


def _smoothed(fields: Tensor) -> Tensor:
    planes = blurred(fields, 0.8)
    padded = torch.cat([planes[:, :1], planes, planes[:, -1:]], 1)
    return 0.8 * planes + 0.1 * (padded[:, :-2] + padded[:, 2:])
