"""NRRD in: volumes, Slicer's sequences with time first or last, and the layers of its segmentations."""

import bz2
import io
import math
import zlib
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import assemble, decoding, image_shape
from PhaseFlowCore.imaging.limits import MAX_HEADER_BYTES, heart_rate_of_cycle, plausible_interval_s
from PhaseFlowCore.imaging.marks import has_mark
from PhaseFlowCore.imaging.stack import Cine, Stack

Header = dict[str, Any]

_MILLIMETRES = {"m": 1000.0, "cm": 10.0, "um": 0.001}
_SECONDS = {"s": 1.0, "sec": 1.0, "ms": 1e-3, "msec": 1e-3}
_INFLATERS: dict[str, Callable[[], Any]] = {
    **dict.fromkeys(("gzip", "gz"), lambda: zlib.decompressobj(zlib.MAX_WBITS | 16)),
    **dict.fromkeys(("bzip2", "bz2"), bz2.BZ2Decompressor),
}
_SPATIAL_KINDS = ("domain", "space", "???", "none")


def read_nrrd(path: Path) -> tuple[Stack | Cine, Header]:
    import nrrd  # Here, so that writing results never needs it.

    with decoding("NRRD"), path.open("rb") as file:
        header = nrrd.read_header(file)
        sizes = header["sizes"]
        kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * len(sizes))]
        for kind, size in zip(kinds, sizes, strict=True):
            # ITK calls any extra axis "vector", so a long one is time.
            if "color" in kind or kind == "complex" or ("vector" in kind and 1 < size <= 3):
                raise InputError("it holds colours or vectors, not a grey image; choose the MRI itself.")
        spatial, affine = _geometry(header, kinds)
        others = [axis for axis in range(len(sizes)) if axis not in spatial]
        shape = image_shape([*[*sizes[spatial], 1][:3], *sizes[others]])
        voxels = _read_voxels(header, file, path).transpose(*spatial, *others).reshape(shape)
    synthetic = any(has_mark(value) for value in header.values() if isinstance(value, str))
    interval = _frame_interval_s(header, max(others, key=lambda axis: sizes[axis])) if len(shape) == 4 else None
    heart_rate = interval and heart_rate_of_cycle(interval * shape[3])
    return assemble(voxels, affine, synthetic=synthetic, heart_rate=heart_rate, frame_interval_s=interval), header


def _read_voxels(header: Header, file: IO[bytes], path: Path) -> np.ndarray:
    """With the header's first axis first. pynrrd would inflate all that there is, so it is given only what fits."""
    import nrrd

    if header["encoding"] not in _INFLATERS:
        return nrrd.read_data(header, file, str(path), index_order="F")
    fields = {key.replace(" ", ""): value for key, value in header.items()}
    raw = {key: header[key] for key in ("type", "endian", "dimension", "sizes") if key in header} | {"encoding": "raw"}
    one_voxel = nrrd.read_data(raw | {"dimension": 1, "sizes": np.array([1])}, io.BytesIO(bytes(8)), index_order="F")
    declared, skipped = one_voxel.itemsize * math.prod(header["sizes"].tolist()), max(fields.get("byteskip", 0), 0)
    if max(skipped, fields.get("lineskip", 0)) > MAX_HEADER_BYTES:
        raise ValueError("a header too long to be one")
    with (path.parent / fields["datafile"]).open("rb") if "datafile" in fields else nullcontext(file) as data:
        for _ in range(fields.get("lineskip", 0)):
            data.readline()
        inflater = _INFLATERS[header["encoding"]]()
        content = inflater.decompress(data.read(2 * (skipped + declared) + 4096), skipped + declared + 1)
    if len(content) > skipped + declared:
        raise InputError("it holds more data than its header declares; export it again.")
    if len(content) != skipped + declared or not inflater.eof:
        raise EOFError
    return nrrd.read_data(raw, io.BytesIO(content[skipped:]), index_order="F")


def _geometry(header: Header, kinds: list[str]) -> tuple[list[int], np.ndarray]:
    """The two or three array axes that run through space, and their affine to RAS millimetres."""
    if "space directions" in header:
        directions = np.asarray(header["space directions"], float)[:, :3]
        spatial = np.flatnonzero(np.isfinite(directions).all(axis=1))[:3].tolist()
        directions = directions[spatial]
    elif "spacings" in header:
        spacings = header["spacings"]
        spatial = [axis for axis, kind in enumerate(kinds) if kind in _SPATIAL_KINDS and np.isfinite(spacings[axis])][
            :3
        ]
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
    return plausible_interval_s(float(steps.mean()) * _SECONDS.get(unit, 0.0))
