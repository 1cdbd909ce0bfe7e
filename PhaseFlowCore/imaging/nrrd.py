"""Read NRRD volumes, sequences and segmentations, and write sequences as 3D Slicer does (.seq.nrrd)."""

import bz2
import gzip
import io
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import (
    LPS_TO_RAS,
    assemble,
    decoding,
    has_mark,
    image_shape,
    read_voxels,
    storable,
    write_gzipped,
)
from PhaseFlowCore.imaging.limits import MAX_HEADER_BYTES
from PhaseFlowCore.imaging.stack import Cine, DisplacementSequence, Stack
from PhaseFlowCore.vocabulary import SYNTHETIC_MARK

Header = dict[str, Any]

_MILLIMETRES = {"m": 1000.0, "cm": 10.0, "um": 0.001}
_SECONDS = {"s": 1.0, "sec": 1.0, "ms": 1e-3, "msec": 1e-3}
_DECOMPRESSORS: dict[str, Callable[..., Any]] = {"gzip": gzip.open, "gz": gzip.open, "bzip2": bz2.open, "bz2": bz2.open}
_SPATIAL_KINDS = ("domain", "space", "???", "none")

_TYPE_NAMES = {"float32": "float", "float64": "double"}


def read_nrrd(path: Path) -> tuple[Stack | Cine, Header]:
    """Read a NRRD file and its header. A sequence's time axis, or a segmentation's layers, become the last axis."""
    import nrrd  # Writing results never needs it.

    with decoding("NRRD"), path.open("rb") as file:
        # pynrrd would drop what is not ASCII, even from the name of a detached data file.
        header = nrrd.read_header(line.decode("utf-8-sig", "replace") for line in file)
        sizes = header["sizes"]
        kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * len(sizes))]
        for kind, size in zip(kinds, sizes, strict=True):
            # ITK calls any extra axis "vector", so a long one is time.
            if "color" in kind or kind == "complex" or ("vector" in kind and 1 < size <= 3):
                raise InputError("it holds colours or vectors, not a grey image; choose the MRI itself.")
        spatial, affine = _geometry(header, kinds)
        others = [axis for axis in range(len(sizes)) if axis not in spatial]
        shape = image_shape([*[*sizes[spatial], 1][:3], *sizes[others]])
        files = tuple(str(path.parent / header[key]) for key in ("data file", "datafile") if key in header)
        if not all(Path(name).is_file() for name in files):
            raise InputError("the data file that it names is missing; keep the two files together.")
        voxels = _read_data(header, file, path).transpose(*spatial, *others).reshape(shape)
    synthetic = any(has_mark(value) for value in header.values() if isinstance(value, str))
    interval = _frame_interval_s(header, max(others, key=sizes.item)) if len(shape) == 4 else None
    return assemble(voxels, affine, synthetic=synthetic, interval_s=interval, files=files), header


def _read_data(header: Header, file: IO[bytes], path: Path) -> np.ndarray:
    """Return the array with its axes in the header's order. pynrrd would inflate a compressed file without limit."""
    import nrrd

    if header["encoding"] not in _DECOMPRESSORS:
        values = nrrd.read_data(header, file, str(path), index_order="F")
        return values if values.dtype.isnative else values.byteswap(inplace=True).view(values.dtype.newbyteorder())
    # pynrrd has no public function that gives the type alone, so it is asked to read one voxel.
    one_voxel: Header = {key: header[key] for key in ("type", "endian") if key in header}
    one_voxel |= {"encoding": "raw", "dimension": 1, "sizes": np.array([1])}
    dtype = nrrd.read_data(one_voxel, io.BytesIO(bytes(8)), index_order="F").dtype
    fields = {key.replace(" ", ""): value for key, value in header.items()}
    if max(fields.get("byteskip", 0), fields.get("lineskip", 0)) > MAX_HEADER_BYTES:
        raise ValueError("The header is too long.")
    with (path.parent / fields["datafile"]).open("rb") if "datafile" in fields else nullcontext(file) as data:
        for _ in range(fields.get("lineskip", 0)):
            data.readline()
        with _DECOMPRESSORS[header["encoding"]](data) as stream:
            stream.read(max(fields.get("byteskip", 0), 0))
            values = read_voxels(stream, dtype, header["sizes"].tolist())
            if stream.read(1):
                raise InputError("it holds more data than its header declares; export it again.")
    return values


def _geometry(header: Header, kinds: list[str]) -> tuple[list[int], np.ndarray]:
    """Return the two or three array axes that run through space, and their affine to RAS millimetres."""
    if "space directions" in header:
        directions = np.asarray(header["space directions"], float)[:, :3]
        spatial = np.flatnonzero(np.isfinite(directions).all(axis=1))[:3].tolist()
        directions = directions[spatial]
    elif "spacings" in header:
        spacings = header["spacings"]
        spatial = np.flatnonzero(np.isin(kinds, _SPATIAL_KINDS) & np.isfinite(spacings))[:3].tolist()
        directions = np.diag(spacings[spatial])
    else:
        spatial = []
    if len(spatial) < 2:
        raise InputError("its header gives no voxel spacing; export it again from the DICOM files.")

    affine = np.zeros((4, 4))
    origin = np.nan_to_num(header.get("space origin", np.zeros(3))[:3])
    affine[: directions.shape[1], : len(spatial)] = directions.T
    affine[: len(origin), 3], affine[3, 3] = origin, 1
    affine[:3] *= _MILLIMETRES.get(header.get("space units", ["mm"])[0], 1.0)
    if len(spatial) == 2:
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / np.linalg.norm(normal)
    # As in ITK, a space with no anatomical name counts as LPS.
    space = header.get("space", "").lower()
    affine[0] *= 1 if space.startswith(("right", "ras")) else -1
    affine[1] *= 1 if "anterior" in space or space.startswith(("ras", "las")) else -1
    return spatial, affine


def _frame_interval_s(header: Header, time_axis: int) -> float | None:
    if "MultiVolume.FrameLabels" in header:
        values = header["MultiVolume.FrameLabels"].split(",")
        unit = header.get("MultiVolume.FrameIdentifyingDICOMTagUnits", "")
    else:
        values = header.get(f"axis {time_axis} index values", "").split()
        unit = dict(enumerate(header.get("units", []))).get(time_axis, "")
    try:
        steps = np.diff([float(value) for value in values])
    except ValueError:  # A sequence may be indexed by text.
        return None
    # Slicer numbers new frames 0, 1, 2 and calls that seconds.
    if not steps.size or (steps == 1).all():
        return None
    return float(steps.mean()) * _SECONDS.get(unit, 0.0)


def write_volume_sequence(
    path: str | PathLike[str],
    voxels: np.ndarray,
    affine: np.ndarray,
    times_s: Iterable[float] | None = None,
    *,
    synthetic: bool = True,
) -> None:
    """Write (x, y, z, t) `voxels`, whose `affine` goes to RAS millimetres.

    `times_s` holds each frame's time. Without it, the sequence is indexed by frame number and has no time unit.
    """
    _write_sequence(path, storable(voxels), affine, times_s, ["DataNodeClassName:=vtkMRMLScalarVolumeNode"], synthetic)


def write_displacement_sequence(
    path: str | PathLike[str],
    displacement: DisplacementSequence,
    times_s: Iterable[float] | None = None,
    *,
    synthetic: bool = True,
) -> None:
    """Write pull-back fields in LPS millimetres, which Slicer loads as the FromParent side of grid transforms.

    `times_s` is as for `write_volume_sequence`.
    """
    vectors = np.array(np.moveaxis(displacement.vectors, -1, 0), "<f4", order="F")
    for component in np.flatnonzero(LPS_TO_RAS.diagonal() < 0):
        np.subtract(0, vectors[component], out=vectors[component])  # Negating would give -0, which compresses worse.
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
    times_s: Iterable[float] | None,
    lines: list[str],
    synthetic: bool,
) -> None:
    """Write (x, y, z, t) or (component, x, y, z, t) `values` in LPS, with further header `lines`."""
    component_axes = values.ndim - 4
    *directions, origin = ("({!r},{!r},{!r})".format(*column) for column in (LPS_TO_RAS @ affine)[:3].T.tolist())
    unnamed = '"" ' * (values.ndim - 1)
    name, unit, index = ("frame", "", range(values.shape[-1])) if times_s is None else ("time", "s", times_s)
    header = [
        "NRRD0005",
        f"type: {_TYPE_NAMES.get(values.dtype.name, values.dtype.name)}",
        f"dimension: {values.ndim}",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, values.shape))}",
        f"space directions: {'none ' * component_axes}{' '.join(directions)} none",
        f"kinds: {'vector ' * component_axes}domain domain domain list",
        f'labels: {unnamed}"{name}"',
        f'units: {unnamed}"{unit}"',
        "endian: little",
        "encoding: gzip",
        f"space origin: {origin}",
        *[f"content: {SYNTHETIC_MARK}"] * synthetic,
        *lines,
        # Slicer numbers this axis 3 even when a component axis comes first.
        "axis 3 index type:=numeric",
        f"axis 3 index values:={' '.join(f'{value:.6g}' for value in index)}",
    ]
    with open(path, "wb") as file:
        file.write(("\n".join(header) + "\n\n").encode())
        write_gzipped(file, values)
