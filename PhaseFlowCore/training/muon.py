"""Muon: momentum whose update is orthogonalised. Convolutional networks learn in far fewer steps than with Adam."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from PhaseFlowCore.model.device import cpu_has_bfloat16

# A quintic iteration that drives every singular value to about 1 in five steps.
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
_MOMENTUM = 0.9
# Adam's updates have about this root mean square, so the two can share a learning rate.
_UPDATE_RMS = 0.2


def orthogonalised(matrix: Tensor) -> Tensor:
    """Return a matrix with the same singular vectors, and singular values of about 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    if matrix.is_cpu and cpu_has_bfloat16():  # the iteration is insensitive to rounding
        matrix = matrix.bfloat16()
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix.float()


class Muon(torch.optim.AdamW):
    """Muon for the hidden weights; AdamW for biases, norms and the thin layers at either end."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        hidden: list[Tensor] = []
        thin: list[Tensor] = []
        for parameter in parameters:
            (hidden if parameter.ndim > 1 and min(parameter.shape[:2]) >= 8 else thin).append(parameter)
        groups: list[dict[str, Any]] = [{"params": hidden}, {"params": thin, "weight_decay": 0.0}]
        super().__init__(groups, lr, betas=(0.9, 0.99), weight_decay=weight_decay)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update the hidden weights, and then let AdamW update the rest."""
        group = self.param_groups[0]
        for weight in group["params"]:
            if weight.grad is None:
                continue
            momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
            self.state[weight].setdefault("step", torch.zeros(()))  # AdamW expects one when it loads a state
            momentum.mul_(_MOMENTUM).add_(weight.grad)
            update = orthogonalised(weight.grad.add(momentum, alpha=_MOMENTUM).flatten(1))
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.add_(update.reshape(weight.shape), alpha=-group["lr"] * _UPDATE_RMS * max(update.shape) ** 0.5)
            weight.grad = None  # so that AdamW passes it by
        return super().step(closure)
