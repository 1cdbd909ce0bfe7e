"""Read a patient's files, and lay each on the grid of the ED image, as its header says."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from pathlib import Path

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.limits import sizes_text
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.imaging.stack import Cine, Stack

_VOXEL_TOLERANCE = 0.25


@dataclass(frozen=True)
class Scan:
    """Where one stack lies."""

    path: Path
    frame: int | None = None
    """Within a 4D file."""

    def read(self) -> Stack:
        if self.frame is None:
            if not isinstance(image := read_stack(self.path), Stack):
                raise InputError(f"{self.path} holds several frames; it must be one stack.")
            return image
        cine = _read_once(self.path, self.path.stat().st_ctime_ns if self.path.exists() else 0)
        if not isinstance(cine, Cine) or self.frame >= cine.frame_count:
            raise InputError(f"{self.path} has no frame {self.frame}; check the table, which counts frames from 0.")
        return cine.frame(self.frame)


@lru_cache(maxsize=2)
def _read_once(path: Path, changed: int) -> Stack | Cine:
    return read_stack(path)


def nifti_in(folder: Path, suffix: str) -> Path:
    """NAME/NAME_suffix.nii, or else .nii.gz."""
    plain = folder / f"{folder.name}_{suffix}.nii"
    return plain if plain.is_file() else plain.with_suffix(".nii.gz")


def on_grid_of(ed: Stack, scan: Scan) -> Stack:
    """`scan`, which must have the voxels of `ed`, though it may order and direct its axes differently."""
    stack = scan.read()
    # Scripts often save labels with no geometry at all; their shape is then all there is to go by.
    if stack.voxels.shape == ed.voxels.shape and np.allclose(stack.spacing, 1) and not np.allclose(ed.spacing, 1):
        return replace(ed, voxels=stack.voxels)
    voxels, _ = _placed(stack, ed, scan.path)
    if voxels.shape != ed.voxels.shape:
        raise _misfit(stack, ed, scan.path)
    return replace(ed, voxels=voxels)


def placed_cycle(path: Path, ed: Stack, ed_frame: int, es_frame: int) -> tuple[np.ndarray, np.ndarray]:
    """A 4D file may hold only a box of the field. What it lacks, blank images too, is filled with the ED image."""
    cine = read_stack(path)
    if not isinstance(cine, Cine) or max(ed_frame, es_frame) >= cine.frame_count:
        raise InputError(f"{path} does not hold the frames that are named as ED and ES; mend one of them.")
    frames, box = _placed(cine, ed, path)
    frames = np.roll(frames, -ed_frame, axis=3)
    voxels = np.repeat(ed.voxels[..., None].astype(np.float32), cine.frame_count, axis=3)
    observed = np.zeros(voxels.shape, dtype=bool)
    observed[box] = frames.max((0, 1)) > frames.min((0, 1))
    voxels[box] = np.where(observed[box], frames, voxels[box])
    return voxels, observed


def _placed(image: Stack | Cine, ed: Stack, path: Path) -> tuple[np.ndarray, tuple[slice, ...]]:
    """The voxels with their axes as `ed` has them, and the box of `ed` that they fill."""
    to_ed = (np.linalg.inv(ed.affine) @ image.affine)[:3]
    order = np.abs(to_ed[:, :3]).argmax(1)
    signs = np.sign(to_ed[range(3), order])
    steps = np.column_stack([np.eye(3)[order] * signs[:, None], np.rint(to_ed[:, 3])])
    corners = np.array(list(product(*[(0, length - 1) for length in image.voxels.shape[:3]], [1]))).T
    start, stop = (steps @ corners).min(1).astype(int), (steps @ corners).max(1).astype(int) + 1
    is_aligned = len(set(order)) == 3 and np.abs((to_ed - steps) @ corners).max() <= _VOXEL_TOLERANCE
    if not is_aligned or (start < 0).any() or (stop > ed.voxels.shape).any():
        raise _misfit(image, ed, path)
    voxels = image.voxels.transpose(*order, *range(3, image.voxels.ndim))
    return np.flip(voxels, tuple(np.flatnonzero(signs < 0))), tuple(map(slice, start, stop))


def _misfit(image: Stack | Cine, ed: Stack, path: Path) -> InputError:
    own, wanted = (f"{sizes_text(i.voxels.shape[:3])} voxels of {sizes_text(i.spacing)} mm" for i in (image, ed))
    cause = "its header puts it elsewhere in the patient" if own == wanted else f"it has {own}, and that {wanted}"
    return InputError(f"{path} does not lie in the grid of its ED image: {cause}; export both from the same series.")
