"""Images with their position in the patient, and how to bring one onto the grid of another."""

from dataclasses import dataclass, field, fields, replace
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.limits import sizes_text
from PhaseFlowCore.notices import Notice

_NARROWEST_SLICE_MM = 40
_VOXEL_TOLERANCE = 0.25


@dataclass(frozen=True, eq=False)
class _Image:
    voxels: np.ndarray
    affine: np.ndarray
    """(4, 4), from a voxel index to RAS millimetres."""
    heart_rate: float | None = None
    """Beats a minute, where the file states it."""
    notices: tuple[Notice, ...] = ()
    """What the user should know about how the file was read."""
    dicom_source: Any = field(default=None, repr=False)
    """What a derived DICOM series must copy from its source. It is None for other formats."""
    synthetic: bool = False
    """Whether the file is marked as PhaseFlow's synthetic output, so that it describes no patient."""
    height_cm: float | None = None
    weight_kg: float | None = None
    chosen_slice_axis: int | None = field(default=None, kw_only=True)
    """The slice axis, where it is known and need not be guessed from the spacing."""
    acquired: np.ndarray | None = field(default=None, kw_only=True)
    """(slices,) or (slices, t) bool: which images were acquired, or None if all were. The rest are placeholders."""
    triggers_ms: np.ndarray | None = field(default=None, kw_only=True)
    """(slices,) or (slices, t): each image's own trigger time, NaN where unknown, or None if the file states none."""
    interpolated: tuple[int, ...] = field(default=(), kw_only=True)
    """The slices that were interpolated between their neighbours. They are False in `acquired`."""
    resampled: tuple[int, ...] = field(default=(), kw_only=True)
    """The slices that were resampled for another field of view or a tilt. They still count as acquired."""
    files: tuple[str, ...] = field(default=(), kw_only=True, repr=False)
    """The absolute paths that it was read from, which a result must never replace. They may name the patient."""

    _AXES: ClassVar[str]

    def __post_init__(self) -> None:
        if self.voxels.ndim != len(self._AXES) or self.voxels.size == 0:
            raise InputError(f"Expected voxels with axes ({', '.join(self._AXES)}), got shape {self.voxels.shape}.")
        if self.affine.shape != (4, 4) or not np.isfinite(self.affine).all() or self.voxel_volume_ml == 0:
            raise InputError("The image's geometry is not a finite, invertible 4 x 4 matrix; check its voxel spacing.")

    @property
    def warnings(self) -> tuple[str, ...]:
        """Return the messages of `notices`."""
        return tuple(notice.message for notice in self.notices)

    @property
    def spacing(self) -> np.ndarray:
        """Return the (3,) distances in millimetres between voxel centres along each array axis."""
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_volume_ml(self) -> float:
        """Return the volume of one voxel, which takes any shear into account."""
        return abs(float(np.linalg.det(self.affine[:3, :3]))) / 1000

    @property
    def slice_axis(self) -> int:
        """Return the array axis that steps from slice to slice. Every field that counts slices follows it."""
        return self.candidate_slice_axes[0]

    @property
    def candidate_slice_axes(self) -> list[int]:
        """Return the possible slice axes: the one that is clearly the coarsest, or else all, the shortest first."""
        shape, spacing = self.voxels.shape[:3], self.spacing
        if self.chosen_slice_axis is not None:
            return [self.chosen_slice_axis]
        if min(shape) > 1 and spacing.max() > 1.5 * np.median(spacing):
            return [int(spacing.argmax())]
        by_length = sorted((2, 1, 0), key=lambda axis: shape[axis])
        # If such a short axis lay within the slice, it would leave no room for a heart.
        is_thin = min(shape) == 1 or shape[by_length[0]] * spacing[by_length[0]] < _NARROWEST_SLICE_MM
        return by_length[:1] if is_thin else by_length

    def with_slice_axis(self, axis: int) -> Self:
        """Return the image with its slices along `axis`. What is known of the slices along another axis is dropped."""
        image = replace(self, chosen_slice_axis=axis)
        if axis == self.slice_axis:
            return image
        return replace(image, acquired=None, triggers_ms=None, interpolated=(), resampled=())

    def with_notices(self, *notices: Notice) -> Self:
        """Return the image with these notices after its own."""
        return replace(self, notices=(*self.notices, *notices))

    def _indexed(self, index: Any) -> dict[str, Any]:
        """Return `acquired` and `triggers_ms`, each indexed by `index`."""
        arrays = {"acquired": self.acquired, "triggers_ms": self.triggers_ms}
        return {name: None if array is None else array[index] for name, array in arrays.items()}


@dataclass(frozen=True, eq=False)
class Stack(_Image):
    """One 3D image. `voxels` is (x, y, z) in the file's own axis order, type and intensity units."""

    trigger_ms: float | None = None
    """The time after the R wave at which a single-phase DICOM stack was acquired, as the median over its slices."""

    _AXES = "xyz"


@dataclass(frozen=True, eq=False)
class Cine(_Image):
    """One cycle of 3D images, evenly spaced in time. `voxels` is (x, y, z, t)."""

    covers: float | None = None
    """The fraction of the cycle that the frames span, where the file shows that they stop short of it."""
    frame_interval_s: float | None = None
    """The time between frames, where the file states it. It holds even if the frames are not one cycle."""

    _AXES = "xyzt"

    @property
    def frame_count(self) -> int:
        """Return the length of the time axis."""
        return self.voxels.shape[3]

    def frame(self, index: int) -> Stack:
        """Return one frame, with its column of `acquired` and of `triggers_ms`. Its voxels are a view."""
        shared = {field.name: getattr(self, field.name) for field in fields(_Image)}
        own = {"voxels": self.voxels[..., index], "dicom_source": self.dicom_source and self.dicom_source.frame(index)}
        return Stack(**shared | own | self._indexed(np.s_[:, index]))


@dataclass(frozen=True, eq=False)
class DisplacementSequence:
    """Pull-back fields on a small grid around the heart: frame_t(x) = ED(x + u_t(x)), linear between grid points."""

    vectors: np.ndarray
    """(i, j, k, t, 3) float32 in RAS millimetres. k steps over the input's slices. The i and j borders are zero."""
    affine: np.ndarray
    """(4, 4), from a grid index to RAS millimetres. It may be left-handed."""


def on_grid_of(reference: Stack, stack: Stack) -> Stack:
    """Return `stack` with its axes ordered and directed as those of `reference`, whose grid it must fill.

    It keeps its own source and timing, and the fields that count slices follow the new order. Raises InputError.
    """
    voxels, _ = placed(stack, reference)
    _, order, signs = _axes_in(reference, stack)
    axis = reference.slice_axis
    stack = stack.with_slice_axis(int(order[axis]))
    slices = range(voxels.shape[axis])[:: signs[axis]]
    return replace(
        stack,
        voxels=voxels,
        affine=reference.affine,
        chosen_slice_axis=reference.chosen_slice_axis,
        interpolated=tuple(sorted(slices[index] for index in stack.interpolated)),
        resampled=tuple(sorted(slices[index] for index in stack.resampled)),
        **stack._indexed(list(slices)),
    )


def placed(
    image: Stack | Cine, reference: Stack, *, may_be_smaller: bool = False
) -> tuple[np.ndarray, tuple[slice, ...]]:
    """Return a view of the voxels with their spatial axes as in `reference`, and the box of it that they fill.

    Raises InputError unless every voxel of `image` coincides with one of `reference`, and, but for `may_be_smaller`,
    they fill it.
    """
    to_reference, order, signs = _axes_in(reference, image)
    steps = np.column_stack([np.eye(3)[order] * signs[:, None], np.rint(to_reference[:, 3])])
    corners = np.array(list(product(*[(0, length - 1) for length in image.voxels.shape[:3]], [1]))).T
    start, stop = (steps @ corners).min(1).astype(int), (steps @ corners).max(1).astype(int) + 1
    is_aligned = len(set(order)) == 3 and np.abs((to_reference - steps) @ corners).max() <= _VOXEL_TOLERANCE
    margins = np.array([start, reference.voxels.shape - stop])
    if not is_aligned or margins.min() < 0 or (margins.any() and not may_be_smaller):
        own, wanted = (
            f"{sizes_text(one.voxels.shape[:3])} voxels of {sizes_text(one.spacing)} mm" for one in (image, reference)
        )
        cause = "its header puts it elsewhere in the patient" if own == wanted else f"it has {own}, and that {wanted}"
        raise InputError(f"{cause}; export both from the same series.")
    voxels = image.voxels.transpose(*order, *range(3, image.voxels.ndim))
    return np.flip(voxels, tuple(np.flatnonzero(signs < 0))), tuple(map(slice, start, stop))


def _axes_in(reference: Stack, image: Stack | Cine) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Relate the voxel indices of `image` to those of `reference`.

    Returns the (3, 4) affine, and for each axis of `reference` the nearest of `image` and 1 or -1 for its direction.
    """
    affine = (np.linalg.inv(reference.affine) @ image.affine)[:3]
    # Scripts often save labels with no geometry at all, and then only their shape can be compared.
    has_no_geometry = np.allclose(image.spacing, 1) and not np.allclose(reference.spacing, 1)
    if has_no_geometry and image.voxels.shape[:3] == reference.voxels.shape:
        affine = np.eye(4)[:3]
    order = np.abs(affine[:, :3]).argmax(1)
    return affine, order, np.sign(affine[range(3), order]).astype(int)
