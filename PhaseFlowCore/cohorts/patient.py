"""One labelled patient: which files hold what, and how each is read onto the grid of the ED image."""

import gzip
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import naming
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.imaging.stack import Cine, Stack, on_grid_of, placed
from PhaseFlowCore.vocabulary import LABEL_COUNT, LV, MYOCARDIUM, RV

_ALL = (RV, MYOCARDIUM, LV)


@dataclass(frozen=True)
class Scan:
    """Where one stack is stored."""

    path: Path
    frame: int | None = None
    """Its frame, if the file is 4D."""

    def read(self) -> Stack:
        """Read the stack. Raises InputError."""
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


@dataclass(frozen=True)
class Patient:
    """A patient of any layout. Every image and label map is returned on the grid of the ED image."""

    folder: Path
    disease: str
    """Its cohort's own name for it, which need not mean what another cohort means by that name."""
    ed: int
    """Frames count from 0."""
    es: int
    image_scans: Mapping[int, Scan]
    """By frame: ED and ES."""
    label_scans: Mapping[int, Scan]
    cine: Path | None
    label_order: tuple[int, int, int] = (RV, MYOCARDIUM, LV)
    """What the values 1, 2 and 3 of its files stand for."""
    group: str | None = None
    """One of GROUPS, where its cohort's names are those of the five groups."""
    made_from: str | None = None
    """For a model-labelled patient: a hash of the cine and of that model."""
    drawn: tuple[tuple[int, ...], tuple[int, ...]] = (_ALL, _ALL)
    """The labels that were drawn at ED, and at ES. The other structures lie somewhere within label 0."""

    @property
    def is_fully_labelled(self) -> bool:
        """Return whether all three structures were drawn, at ED and at ES."""
        return self.drawn == (_ALL, _ALL)

    @property
    def name(self) -> str:
        """Return the name of its folder."""
        return self.folder.name

    @property
    def model_labelled(self) -> bool:
        """Return whether its labels come from a model, and so cannot serve as truth."""
        return self.made_from is not None

    @cached_property
    def digest(self) -> str:
        """Return a hash of all that is learned from its files, whatever their names, dates and compression."""
        if self.made_from:
            return self.made_from
        digest = hashlib.sha256(repr((self.ed, self.es, self.label_order)).encode())
        if not self.is_fully_labelled:
            digest.update(repr(self.drawn).encode())
        scans = (scans[frame] for scans in (self.image_scans, self.label_scans) for frame in (self.ed, self.es))
        for path in dict.fromkeys(filter(None, [*(scan.path for scan in scans), self.cine])):
            with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:24]

    def image(self, frame: int) -> Stack:
        """Read the image of the frame `ed` or `es`."""
        scan = self.image_scans[frame]
        return scan.read() if frame == self.ed else self._on_grid(scan)

    def labels(self, frame: int) -> Stack:
        """Read the labels of the frame `ed` or `es`, as uint8: 1 RV cavity, 2 LV myocardium, 3 LV cavity."""
        labels = self._on_grid(scan := self.label_scans[frame])
        if not np.isin(labels.voxels, range(LABEL_COUNT)).all():
            raise InputError(f"{scan.path} has labels other than 0 to 3; keep the RV, myocardium and LV only.")
        if not labels.voxels.any():
            raise InputError(f"{scan.path} has no labels in frame {frame}; check the frames, which count from 0 here.")
        return replace(labels, voxels=np.array([0, *self.label_order], np.uint8)[labels.voxels.astype(int)])

    def recording(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the (x, y, z, t) cycle from ED on, with a mask of where it was observed, or None without a cine.

        A 4D file may hold only a box of the field. What it lacks, blank images too, is filled with the ED image.
        """
        if not self.cine:
            return None
        ed, cine = self.image(self.ed), read_stack(self.cine)
        if not isinstance(cine, Cine) or max(self.ed, self.es) >= cine.frame_count:
            raise InputError(f"{self.cine} does not hold the frames that are named as ED and ES; correct one of them.")
        with naming(f"{self.cine} with its ED image"):
            frames, box = placed(cine, ed, may_be_smaller=True)
        frames = np.roll(frames, -self.ed, axis=3)
        voxels = np.repeat(ed.voxels[..., None].astype(np.float32), cine.frame_count, axis=3)
        observed = np.zeros(voxels.shape, dtype=bool)
        observed[box] = frames.max((0, 1)) > frames.min((0, 1))
        voxels[box] = np.where(observed[box], frames, voxels[box])
        return voxels, observed

    def _on_grid(self, scan: Scan) -> Stack:
        ed, stack = self.image(self.ed), scan.read()
        with naming(f"{scan.path} with its ED image"):
            return on_grid_of(ed, stack)
