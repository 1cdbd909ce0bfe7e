"""The steps that every file format shares, from an array and its header to a Stack or a Cine."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.limits import check_size, sizes_text
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.notices import Notice

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""Its own inverse. DICOM and Slicer's NRRD files are LPS; NIfTI and every affine in memory are RAS."""

ALREADY_SYNTHETIC = Notice(
    "synthetic_input", "The input is itself marked as synthetic, so nothing measured on it describes a patient."
)

_PLAUSIBLE_SPACING_MM = (0.05, 200)


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Put the file's name before the cause that a reader gives."""
    try:
        yield
    except InputError as error:
        cause = str(error)
        raise InputError(f"Cannot use {path}: {cause[0].lower()}{cause[1:]}") from error


@contextmanager
def decoding(file_format: str) -> Iterator[None]:
    """Turn a parser's failure into a cause. Parsers raise nearly any type on damaged bytes."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError("you have no permission to read it; change its permissions.") from error
    except Exception as error:
        raise InputError(f"it is truncated, damaged or not {file_format}; copy or export it again.") from error


def image_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """(x, y, z) or (x, y, z, t) for a file's shape, spatial axes first: axes of length 1 after them mean nothing."""
    others = [int(length) for length in shape[3:] if length != 1]
    if len(shape) < 2 or len(others) > 1:
        raise InputError(f"its size, {sizes_text(shape)}, is neither a stack nor a cine; save it as x, y, z, time.")
    result = (*(int(length) for length in (*shape, 1)[:3]), *others)
    check_size(result)
    return result


def assemble(
    voxels: np.ndarray,
    affine: np.ndarray,
    *,
    warnings: Sequence[str] = (),
    synthetic: bool = False,
    **stated: Any,
) -> Stack | Cine:
    """`voxels` is (x, y, z) or (x, y, z, t); `affine` goes to RAS millimetres, as far as the header says.

    `stated` are further fields of a Stack or a Cine; those of the other kind are passed over.
    """
    if voxels.dtype.kind not in "iuf":
        raise InputError("it holds colour or complex values; export the grey magnitude image.")
    voxels = voxels.astype(voxels.dtype.newbyteorder("="), copy=False)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)[np.array(voxels.shape[:3]) > 1]
    # Headers omit or mistake their unit, but no MRI has voxels a thousand times too small or too large.
    if spacing.size and spacing.max() < _PLAUSIBLE_SPACING_MM[0]:
        affine = np.diag([1000, 1000, 1000, 1]) @ affine
        warnings = (
            *warnings,
            Notice("spacing_unit", "The voxel spacing makes sense only in metres, so it was read as metres."),
        )
    elif spacing.size and spacing.min() > _PLAUSIBLE_SPACING_MM[1]:
        affine = np.diag([0.001, 0.001, 0.001, 1]) @ affine
        scaled = "The voxel spacing is a thousand times too large, so it was scaled to millimetres."
        warnings = (*warnings, Notice("spacing_unit", scaled))
    kind = Cine if voxels.ndim == 4 else Stack
    stated = {field.name: stated[field.name] for field in fields(kind) if field.name in stated}
    return kind(voxels, affine, warnings=(*warnings, *[ALREADY_SYNTHETIC] * synthetic), synthetic=synthetic, **stated)


def storable(voxels: np.ndarray) -> np.ndarray:
    """The same values, little-endian, in a type that NIfTI and NRRD both have."""
    dtype = {"b1": "u1", "f2": "f4"}.get(voxels.dtype.str[1:], voxels.dtype.str[1:])
    return voxels.astype(f"<{dtype}", copy=False)
