"""Sequences as 3D Slicer saves them (.seq.nrrd): LPS, with time as the last axis."""

from collections.abc import Iterable
from os import PathLike

import numpy as np

from PhaseFlowCore.imaging.assembly import LPS_TO_RAS, storable
from PhaseFlowCore.imaging.gzipping import write_gzipped
from PhaseFlowCore.imaging.stack import DisplacementSequence
from PhaseFlowCore.vocabulary import SYNTHETIC_MARK

_TYPE_NAMES = {"float32": "float", "float64": "double"}


def write_volume_sequence(
    path: str | PathLike[str],
    voxels: np.ndarray,
    affine: np.ndarray,
    times_s: Iterable[float],
    *,
    synthetic: bool = True,
) -> None:
    """`voxels` is (x, y, z, t); `affine` goes to RAS millimetres."""
    _write_sequence(path, storable(voxels), affine, times_s, ["DataNodeClassName:=vtkMRMLScalarVolumeNode"], synthetic)


def write_displacement_sequence(
    path: str | PathLike[str], displacement: DisplacementSequence, times_s: Iterable[float], *, synthetic: bool = True
) -> None:
    """Pull-back fields in LPS millimetres, which Slicer loads as the FromParent side of grid transforms."""
    vectors = np.array(np.moveaxis(displacement.vectors, -1, 0), "<f4", order="F")
    for component in np.flatnonzero(LPS_TO_RAS.diagonal() < 0):
        np.subtract(0, vectors[component], out=vectors[component])  # unlike negating, it leaves zeros as runs of zeros
    lines = [
        "measurement frame: (1,0,0) (0,1,0) (0,0,1)",
        "displacement field type:=resampling",
        "intent_code:=1006",
    ]
    _write_sequence(path, vectors, displacement.affine, times_s, lines, synthetic)


def _write_sequence(
    path: str | PathLike[str],
    values: np.ndarray,
    affine: np.ndarray,
    times_s: Iterable[float],
    lines: list[str],
    synthetic: bool,
) -> None:
    """`values` is (x, y, z, t) or (component, x, y, z, t)."""
    component_axes = values.ndim - 4
    *directions, origin = ("({!r},{!r},{!r})".format(*column) for column in (LPS_TO_RAS @ affine)[:3].T.tolist())
    unnamed = '"" ' * (values.ndim - 1)
    header = [
        "NRRD0005",
        f"type: {_TYPE_NAMES.get(values.dtype.name, values.dtype.name)}",
        f"dimension: {values.ndim}",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, values.shape))}",
        f"space directions: {'none ' * component_axes}{' '.join(directions)} none",
        f"kinds: {'vector ' * component_axes}domain domain domain list",
        f'labels: {unnamed}"time"',
        f'units: {unnamed}"s"',
        "endian: little",
        "encoding: gzip",
        f"space origin: {origin}",
        *[f"content: {SYNTHETIC_MARK}"] * synthetic,
        *lines,
        # Slicer numbers this axis 3 even when a component axis comes first.
        "axis 3 index type:=numeric",
        f"axis 3 index values:={' '.join(f'{time:.6g}' for time in times_s)}",
    ]
    with open(path, "wb") as file:
        file.write(("\n".join(header) + "\n\n").encode())
        write_gzipped(file, values)
