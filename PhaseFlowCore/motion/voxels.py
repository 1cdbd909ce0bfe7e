"""Between the engine's float32 tensors and arrays of the input's own type."""

import numpy as np
import torch
from torch import Tensor


def repeated(voxels: np.ndarray, frames: int) -> np.ndarray:
    """(x, y, z, frames), each frame together in memory. Copied as bytes, by torch, which uses every core."""
    cine = np.empty((*voxels.shape, frames), voxels.dtype, order="F")
    source, target = (torch.from_numpy(flat.view(np.uint8)) for flat in (voxels.flatten("F"), cine.ravel("F")))
    target.view(frames, -1).copy_(source)
    return cine


def as_type(image: Tensor, dtype: np.dtype) -> np.ndarray:
    if np.issubdtype(dtype, np.integer):
        # As a float32, a wide integer type's largest value rounds up past the type's range.
        image = image.clamp(max=float(np.nextafter(np.float32(np.iinfo(dtype).max), np.float32(0)))).round()
    return image.cpu().numpy().astype(dtype, copy=False)
