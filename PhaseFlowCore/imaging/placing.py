"""Lay one image on another's grid, as their headers say. InputError gives the cause and the mend."""

from dataclasses import replace
from itertools import product

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.limits import sizes_text
from PhaseFlowCore.imaging.stack import Cine, Stack

_VOXEL_TOLERANCE = 0.25


def on_grid_of(ed: Stack, stack: Stack) -> Stack:
    """`stack`, which must have the voxels of `ed`, though it may order and direct its axes differently."""
    # Scripts often save labels with no geometry at all; their shape is then all there is to go by.
    if stack.voxels.shape == ed.voxels.shape and np.allclose(stack.spacing, 1) and not np.allclose(ed.spacing, 1):
        return replace(ed, voxels=stack.voxels)
    voxels, _ = placed(stack, ed)
    if voxels.shape != ed.voxels.shape:
        raise _misfit(stack, ed)
    return replace(ed, voxels=voxels)


def placed(image: Stack | Cine, ed: Stack) -> tuple[np.ndarray, tuple[slice, ...]]:
    """The voxels with their axes as `ed` has them, and the box of `ed` that they fill."""
    to_ed = (np.linalg.inv(ed.affine) @ image.affine)[:3]
    order = np.abs(to_ed[:, :3]).argmax(1)
    signs = np.sign(to_ed[range(3), order])
    steps = np.column_stack([np.eye(3)[order] * signs[:, None], np.rint(to_ed[:, 3])])
    corners = np.array(list(product(*[(0, length - 1) for length in image.voxels.shape[:3]], [1]))).T
    start, stop = (steps @ corners).min(1).astype(int), (steps @ corners).max(1).astype(int) + 1
    is_aligned = len(set(order)) == 3 and np.abs((to_ed - steps) @ corners).max() <= _VOXEL_TOLERANCE
    if not is_aligned or (start < 0).any() or (stop > ed.voxels.shape).any():
        raise _misfit(image, ed)
    voxels = image.voxels.transpose(*order, *range(3, image.voxels.ndim))
    return np.flip(voxels, tuple(np.flatnonzero(signs < 0))), tuple(map(slice, start, stop))


def _misfit(image: Stack | Cine, ed: Stack) -> InputError:
    own, wanted = (f"{sizes_text(i.voxels.shape[:3])} voxels of {sizes_text(i.spacing)} mm" for i in (image, ed))
    cause = "its header puts it elsewhere in the patient" if own == wanted else f"it has {own}, and that {wanted}"
    return InputError(f"{cause}; export both from the same series.")
