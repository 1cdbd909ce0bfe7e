"""Interpolation along one axis, as (places, count) float32 matrices. At these sizes a product beats a convolution."""

import torch
from torch import Tensor

from PhaseFlowCore.geometry.constants import steps

_LANCZOS_LOBES = 3


def tent(places: Tensor, count: int) -> Tensor:
    """Linear between `count` samples, and falling to zero one step beyond them."""
    return (1 - (places[:, None] - steps(count, places)).abs()).round(decimals=6).clamp_min(0).float()


def lanczos(places: Tensor, count: int) -> Tensor:
    distances = places[:, None] - steps(count, places)
    weights = torch.sinc(distances) * torch.sinc(distances / _LANCZOS_LOBES) * (distances.abs() < _LANCZOS_LOBES)
    return (weights / weights.sum(1, keepdim=True)).round(decimals=7).float()


def slope(count: int, like: Tensor) -> Tensor:
    """Central differences, and one-sided ones at the ends. Zero for a lone sample."""
    index = steps(count, like)
    before, after = (index - 1).clamp_min(0)[:, None], (index + 1).clamp_max(count - 1)[:, None]
    return (((index == after).double() - (index == before).double()) / (after - before).clamp_min(1)).to(like.dtype)
