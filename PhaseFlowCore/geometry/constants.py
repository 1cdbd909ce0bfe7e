"""Small tensors that are made on their own device. A copy from the host would wait for all of a GPU's queued work."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


def few(values: ArrayLike, like: Tensor) -> Tensor:
    """A few dozen numbers at most, with the type and the device of `like`."""
    values = np.asarray(values, float)
    if not like.is_cuda:
        return like.new_tensor(values)
    return torch.stack([like.new_full((), value) for value in values.ravel().tolist()]).view(values.shape)


def steps(count: int, like: Tensor) -> Tensor:
    """0, 1, ... as float64, in which whole numbers stay whole through a change of grid."""
    return torch.arange(count, dtype=torch.float64, device=like.device)
