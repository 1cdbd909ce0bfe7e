"""Read a patient's files, and lay each on the grid of the ED image, as its header says."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.placing import on_grid_of, placed
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.imaging.stack import Cine, Stack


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


def scan_on_grid(ed: Stack, scan: Scan) -> Stack:
    stack = scan.read()
    with _beside_ed(scan.path):
        return on_grid_of(ed, stack)


def placed_cycle(path: Path, ed: Stack, ed_frame: int, es_frame: int) -> tuple[np.ndarray, np.ndarray]:
    """A 4D file may hold only a box of the field. What it lacks, blank images too, is filled with the ED image."""
    cine = read_stack(path)
    if not isinstance(cine, Cine) or max(ed_frame, es_frame) >= cine.frame_count:
        raise InputError(f"{path} does not hold the frames that are named as ED and ES; mend one of them.")
    with _beside_ed(path):
        frames, box = placed(cine, ed)
    frames = np.roll(frames, -ed_frame, axis=3)
    voxels = np.repeat(ed.voxels[..., None].astype(np.float32), cine.frame_count, axis=3)
    observed = np.zeros(voxels.shape, dtype=bool)
    observed[box] = frames.max((0, 1)) > frames.min((0, 1))
    voxels[box] = np.where(observed[box], frames, voxels[box])
    return voxels, observed


@contextmanager
def _beside_ed(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path} does not lie in the grid of its ED image: {error}") from error
