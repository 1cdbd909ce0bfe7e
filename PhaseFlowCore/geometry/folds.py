"""Folding of in-plane displacements (n, 2, rows, columns), in pixels, x first."""

import torch
from torch import Tensor
from torch.nn import functional

# A margin above zero, so that the field is still unfolded after rounding and another reader's interpolation.
_LEAST_DETERMINANT = 0.02
_SMOOTHING_ROUNDS = 40
_BACK_OFF = 0.9


def jacobian_determinant(displacement: Tensor) -> Tensor:
    """(n, rows, columns): det(I + grad u) by central differences; 1 on the border, where fields are zero."""
    along_x = displacement[..., 1:-1, 2:] - displacement[..., 1:-1, :-2]
    along_y = displacement[..., 2:, 1:-1] - displacement[..., :-2, 1:-1]
    fourfold = ((2 + along_x[:, 0]) * (2 + along_y[:, 1])).addcmul_(along_y[:, 0], along_x[:, 1], value=-1)
    return functional.pad(fourfold / 4, (1, 1, 1, 1), value=1)


def _blurred(planes: Tensor) -> Tensor:
    return functional.avg_pool2d(planes, 3, 1, 1)


def unfold(displacement: Tensor) -> tuple[Tensor, Tensor]:
    """Smooth around each fold until it is gone; failing that, weaken that plane. The border is left as it is.

    Returns the field and its Jacobian determinant.
    """
    if (determinant := jacobian_determinant(displacement)).min() >= _LEAST_DETERMINANT:
        return displacement, determinant
    displacement = displacement.clone()
    planes = torch.arange(len(displacement), device=displacement.device)
    interior = functional.pad(torch.ones_like(displacement[0, 0, 1:-1, 1:-1]), (1, 1, 1, 1))
    field, rounds = displacement, 0
    while (folds := jacobian_determinant(field) < _LEAST_DETERMINANT).any():
        folded = folds.flatten(1).any(1)
        planes, field = planes[folded], field[folded]
        if (rounds := rounds + 1) <= _SMOOTHING_ROUNDS:
            near = _blurred(functional.max_pool2d(folds[folded, None].float(), 3, 1, 1)) * interior
            field = torch.lerp(field, _blurred(field), near)
        else:
            field = field * _BACK_OFF
        displacement[planes] = field
    return displacement, jacobian_determinant(displacement)
