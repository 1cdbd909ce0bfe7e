"""Images with their place in the patient."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar

import numpy as np

from PhaseFlowCore.errors import InputError


@dataclass(frozen=True, eq=False)
class _Image:
    voxels: np.ndarray
    affine: np.ndarray
    """(4, 4), from a voxel index to RAS millimetres."""
    heart_rate: float | None = None
    """Beats a minute, where the file states it."""
    warnings: tuple[str, ...] = ()
    """What the user should know about how the file was read. Never holds patient identifiers."""
    dicom_source: Any = field(default=None, repr=False)
    """What a derived DICOM series must copy from its source; None for other formats."""
    synthetic: bool = False
    """The file says that PhaseFlow made some of it, so nothing measured on it describes a patient."""
    height_cm: float | None = None
    weight_kg: float | None = None

    _AXES: ClassVar[str]

    def __post_init__(self) -> None:
        if self.voxels.ndim != len(self._AXES) or self.voxels.size == 0:
            raise InputError(f"Expected voxels with axes ({', '.join(self._AXES)}), got shape {self.voxels.shape}.")
        if self.affine.shape != (4, 4) or not np.isfinite(self.affine).all() or self.voxel_volume_ml == 0:
            raise InputError("The image's geometry is not a finite, invertible 4 x 4 matrix; check its voxel spacing.")

    @property
    def spacing(self) -> np.ndarray:
        """(3,) millimetres between voxel centres along each array axis."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_volume_ml(self) -> float:
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    @property
    def slice_axis(self) -> int:
        """The array axis that steps from slice to slice: of length 1, or clearly the coarsest, or else the shortest."""
        shape, spacing = self.voxels.shape[:3], self.spacing
        if min(shape) > 1 and spacing.max() > 1.5 * np.median(spacing):
            return int(spacing.argmax())
        return 2 - int(np.argmin(shape[::-1]))


def same_image(first: _Image | None, second: _Image | None) -> bool:
    """Whether both are there, and equal in everything that a synthesis takes from them."""
    return (
        first is not None
        and second is not None
        and (first.heart_rate, first.warnings) == (second.heart_rate, second.warnings)
        and first.dicom_source is second.dicom_source
        and first.voxels.dtype == second.voxels.dtype
        and np.array_equal(first.affine, second.affine)
        and np.array_equal(first.voxels, second.voxels, equal_nan=first.voxels.dtype.kind == "f")
    )


@dataclass(frozen=True, eq=False)
class Stack(_Image):
    """One 3D image. `voxels` is (x, y, z) in the file's own axis order, type and intensity units."""

    trigger_ms: float | None = None
    """How long after the R wave it was acquired, where the file states it."""

    _AXES = "xyz"


@dataclass(frozen=True, eq=False)
class Cine(_Image):
    """One cycle of 3D images, evenly spaced in time. `voxels` is (x, y, z, t)."""

    acquired: np.ndarray | None = None
    """(slices, t) bool, slices along `slice_axis`; None if all were. The other cells hold a stand-in."""
    covers: float | None = None
    """The share of the cycle that the frames span, where the file shows that they stop short of it."""
    frame_interval_s: float | None = None
    """Where the file states it. It holds also where the frames are not one cycle, as without an ECG."""

    _AXES = "xyzt"

    @property
    def frame_count(self) -> int:
        return self.voxels.shape[3]

    def frame(self, index: int) -> Stack:
        source = self.dicom_source and self.dicom_source.frame(index)
        shared = {field.name: getattr(self, field.name) for field in fields(_Image)}
        return replace(Stack(**shared | {"voxels": shared["voxels"][..., index]}), dicom_source=source)


@dataclass(frozen=True, eq=False)
class DisplacementSequence:
    """Pull-back fields on a small grid around the heart: frame_t(x) = ED(x + u_t(x)), linear between grid points."""

    vectors: np.ndarray
    """(i, j, k, t, 3) float32 in RAS millimetres. k steps over the input's slices; zero on the i and j borders."""
    affine: np.ndarray
    """(4, 4), from a grid index to RAS millimetres. It may be left-handed."""
