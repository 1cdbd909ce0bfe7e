"""Images with their place in the patient."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar

import numpy as np

from PhaseFlowCore.errors import InputError

_NARROWEST_SLICE_MM = 40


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
    chosen_slice_axis: int | None = field(default=None, kw_only=True)
    """Overrules the guess of `slice_axis`, where the voxels have shown better."""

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
        return self.candidate_slice_axes[0]

    @property
    def candidate_slice_axes(self) -> list[int]:
        """The likeliest first. There are several only where no axis is clearly the coarsest: `chosen_slice_axis`
        then says which to use."""
        shape, spacing = self.voxels.shape[:3], self.spacing
        if self.chosen_slice_axis is not None:
            return [self.chosen_slice_axis]
        if min(shape) > 1 and spacing.max() > 1.5 * np.median(spacing):
            return [int(spacing.argmax())]
        by_length = sorted((2, 1, 0), key=lambda axis: shape[axis])
        # A short axis that is a slice's side would leave no room for a heart.
        is_thin = min(shape) == 1 or shape[by_length[0]] * spacing[by_length[0]] < _NARROWEST_SLICE_MM
        return by_length[:1] if is_thin else by_length


def same_image(first: _Image | None, second: _Image | None) -> bool:
    """Whether both are there, and equal in every field."""
    if first is None or second is None or type(first) is not type(second):
        return False
    return (
        first.dicom_source is second.dicom_source
        and first.voxels.dtype == second.voxels.dtype
        and all(_equal(getattr(first, field.name), getattr(second, field.name)) for field in reversed(fields(first)))
    )


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.array_equal(first, second, equal_nan=first.dtype.kind == "f")
    return first is second or (
        not isinstance(first, np.ndarray) and not isinstance(second, np.ndarray) and first == second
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
