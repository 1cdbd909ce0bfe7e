"""One labelled patient: which files hold what, and how each is read onto the grid of the ED image."""

import gzip
import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.imaging.stack import Cine, Stack, on_grid_of, placed
from PhaseFlowCore.vocabulary import LABEL_COUNT, LV, MYOCARDIUM, RV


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


NO_DISEASE = "UNKNOWN"
_ALL = (RV, MYOCARDIUM, LV)


@dataclass(frozen=True)
class Patient:
    """Whatever is read of a patient comes on the grid of the ED image."""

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
    """For one that a model labelled, for want of an expert: a hash of the cine and that model."""

    drawn: tuple[tuple[int, ...], tuple[int, ...]] = (_ALL, _ALL)
    """The labels that were drawn at ED, and at ES. The other structures lie somewhere within label 0."""

    @property
    def is_fully_labelled(self) -> bool:
        return self.drawn == (_ALL, _ALL)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def model_labelled(self) -> bool:
        return self.made_from is not None

    @cached_property
    def digest(self) -> str:
        """A hash of all that is learned from its files, whatever their names, dates and compression."""
        if self.made_from:
            return self.made_from
        digest = hashlib.sha256(repr((self.ed, self.es, self.label_order)).encode())
        scans = (scans[frame] for scans in (self.image_scans, self.label_scans) for frame in (self.ed, self.es))
        for path in dict.fromkeys(filter(None, [*(scan.path for scan in scans), self.cine])):
            with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:24]

    def image(self, frame: int) -> Stack:
        scan = self.image_scans[frame]
        return scan.read() if frame == self.ed else scan_on_grid(self.image(self.ed), scan)

    def labels(self, frame: int) -> Stack:
        labels = scan_on_grid(self.image(self.ed), scan := self.label_scans[frame])
        if not np.isin(labels.voxels, range(LABEL_COUNT)).all():
            raise InputError(f"{scan.path} has labels other than 0 to 3; keep the RV, myocardium and LV only.")
        if not labels.voxels.any():
            raise InputError(f"{scan.path} has no labels in frame {frame}; check the frames, which count from 0 here.")
        return replace(labels, voxels=np.array([0, *self.label_order], np.uint8)[labels.voxels.astype(int)])

    def recording(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The cycle from ED on as (x, y, z, t), and where it was observed. None without a cine."""
        return placed_cycle(self.cine, self.image(self.ed), self.ed, self.es) if self.cine else None
