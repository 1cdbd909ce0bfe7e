"""What every file format shares: errors, shapes, slice spacing, compression and the marks on synthetic images."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod
from pathlib import Path
from statistics import median_low
from typing import Any, BinaryIO

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.limits import check_size, heart_rate_of_cycle, plausible_interval_s, sizes_text
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.notices import Notice, numbered
from PhaseFlowCore.vocabulary import SYNTHETIC_MARK

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""It is its own inverse. DICOM and Slicer's NRRD files are LPS; NIfTI and every affine in memory are RAS."""

_ON_LEVEL_FRACTION_OF_STEP = 0.15
_MOST_MISSING_IN_A_ROW = 2
_WIDEST_GAP_MM = 36

# Converters put underscores for spaces, and cut the notice to the 23 characters of NIfTI's aux_file.
_MARK_TEXT = re.compile(r"SYNTHETIC[ _]-[ _]research[ _]only|Synthetic motion, not a")
_SMALLEST_LEGIBLE_FONT = 9
_SAME_LETTERS = 0.9
_FEWEST_PIXELS = 32

ALREADY_SYNTHETIC = Notice(
    "synthetic_input", "The input is itself marked as synthetic, so nothing measured on it describes a patient."
)

_PLAUSIBLE_SPACING_MM = (0.05, 200)
_VOXELS_AT_ONCE = 1 << 18


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Put the file's name before the message of any InputError that is raised within."""
    try:
        yield
    except InputError as error:
        cause = str(error)
        raise InputError(f"Cannot use {path}: {cause[0].lower()}{cause[1:]}") from error


@contextmanager
def decoding(file_format: str) -> Iterator[None]:
    """Turn a parser's failure into an InputError. Parsers raise nearly any exception on damaged bytes."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except PermissionError as error:
        raise InputError("you have no permission to read it; change its permissions.") from error
    except Exception as error:
        raise InputError(f"it is truncated, damaged or not {file_format}; copy or export it again.") from error


def image_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """Return (x, y, z) or (x, y, z, t) for a file's shape, without any later axes of length 1, and check its size."""
    others = [int(length) for length in shape[3:] if length != 1]
    if len(shape) < 2 or len(others) > 1:
        raise InputError(f"its size, {sizes_text(shape)}, is neither a stack nor a cine; save it as x, y, z, time.")
    result = (*(int(length) for length in (*shape, 1)[:3]), *others)
    check_size(result)
    return result


def assemble(
    voxels: np.ndarray, affine: np.ndarray, *, synthetic: bool, interval_s: float | None = None, **stated: Any
) -> Stack | Cine:
    """Build a Stack from (x, y, z) `voxels` or a Cine from (x, y, z, t), with further fields from `stated`.

    `affine` goes to RAS millimetres, and is corrected if its unit is plainly wrong. Frames that are `interval_s`
    apart are taken to span one cycle, if that is plausible.
    """
    if voxels.dtype.kind not in "iuf":
        raise InputError("it holds colour or complex values; export the grey magnitude image.")
    spacing = np.linalg.norm(affine[:3, :3], axis=0)[np.array(voxels.shape[:3]) > 1]
    notices = list(stated.pop("notices", ()))
    # Headers omit or mistake their unit, but no MRI has voxels a thousand times too small or too large.
    if spacing.size and spacing.max() < _PLAUSIBLE_SPACING_MM[0]:
        affine = np.diag([1000, 1000, 1000, 1]) @ affine
        scaled = "The voxel spacing makes sense only in metres, so it was read as metres."
        notices.append(Notice("spacing_unit", scaled))
    elif spacing.size and spacing.min() > _PLAUSIBLE_SPACING_MM[1]:
        affine = np.diag([0.001, 0.001, 0.001, 1]) @ affine
        scaled = "The voxel spacing is a thousand times too large, so it was scaled to millimetres."
        notices.append(Notice("spacing_unit", scaled))
    if voxels.ndim == 4 and interval_s and (interval_s := plausible_interval_s(interval_s)):
        stated |= {"frame_interval_s": interval_s, "heart_rate": heart_rate_of_cycle(interval_s * voxels.shape[3])}
    kind = Cine if voxels.ndim == 4 else Stack
    return kind(voxels, affine, notices=(*notices, *[ALREADY_SYNTHETIC] * synthetic), synthetic=synthetic, **stated)


def read_voxels(file: Any, dtype: np.dtype, shape: Sequence[int], as_type: type | None = None) -> np.ndarray:
    """Read an array of `dtype` from a binary stream, with the first axis fastest, in native byte order or `as_type`.

    It is read in pieces, because a decompressor would otherwise hold a second copy of it.
    """
    values = np.empty(prod(shape), as_type or dtype.newbyteorder("="))
    for start in range(0, values.size, _VOXELS_AT_ONCE):
        piece = values[start : start + _VOXELS_AT_ONCE]
        piece[:] = np.frombuffer(file.read(piece.size * dtype.itemsize), dtype, piece.size)
    return values.reshape(shape, order="F")


def storable(voxels: np.ndarray) -> np.ndarray:
    """Return the same values, little-endian, in a type that NIfTI and NRRD both have."""
    dtype = {"b1": "u1", "f2": "f4"}.get(voxels.dtype.str[1:], voxels.dtype.str[1:])
    return voxels.astype(f"<{dtype}", copy=False)


def even_levels(depths: np.ndarray) -> tuple[np.ndarray, list[dict[int, float]], list[Notice]]:
    """Find evenly spaced levels for slices at distinct, ascending `depths` in millimetres, which may leave gaps.

    Returns the levels from the first depth to the last, each level's weights by slice index (one slice, or its two
    neighbours), and a notice if any level is interpolated.
    """
    if len(depths) == 1:
        return depths, [{0: 1.0}], []
    gaps = np.diff(depths)
    step = median_low(gaps)
    if gaps.max() > min((_MOST_MISSING_IN_A_ROW + 1.5) * step, _WIDEST_GAP_MM):
        raise InputError(
            f"The slices leave a gap of {gaps.max():.0f} mm, too wide to fill; add the missing slices, "
            "or leave out the stray series."
        )
    levels = np.linspace(depths[0], depths[-1], round((depths[-1] - depths[0]) / step) + 1)
    weights = [_weights(depths, level, step) for level in levels]
    filled = [index for index, neighbours in enumerate(weights) if len(neighbours) > 1]
    message = (
        f"Slices are missing or unevenly spaced, so {len(filled)} of {len(levels)} were interpolated from their "
        f"neighbours ({numbered('slice', filled)}, counted from 0); the volumes are less certain."
    )
    return levels, weights, [Notice("slices_interpolated", message, tuple(filled))] if filled else []


def _weights(depths: np.ndarray, level: float, step: float) -> dict[int, float]:
    nearest = int(np.abs(depths - level).argmin())
    if abs(depths[nearest] - level) <= _ON_LEVEL_FRACTION_OF_STEP * step:
        return {nearest: 1.0}
    above = int(np.searchsorted(depths, level))
    fraction = float((level - depths[above - 1]) / (depths[above] - depths[above - 1]))
    return {above - 1: 1 - fraction, above: fraction}


def write_gzipped(file: BinaryIO, values: np.ndarray, prefix: bytes = b"") -> None:
    """Write one gzip stream of `prefix` and then (..., t) `values`, with the first axis fastest."""
    from isal import igzip  # it is several times faster than zlib, and Slicer reads files before it is installed

    # With no name or date, equal voxels give equal files.
    with igzip.IGzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as stream:
        stream.write(prefix)
        for frame in np.moveaxis(values, -1, 0):
            stream.write(frame.ravel(order="F").view(np.uint8).data)


def has_mark(text: str) -> bool:
    """Return whether a text holds the words with which PhaseFlow marks synthetic images."""
    return bool(_MARK_TEXT.search(text))


def shows_mark(voxels: np.ndarray) -> bool:
    """Return whether any slice of (x, y, z[, t]) `voxels`, in any orientation, has the mark burnt into a corner."""
    slices = np.moveaxis(voxels, int(np.argmin(voxels.shape[:3])) if min(voxels.shape[:2]) < _FEWEST_PIXELS else 2, 2)
    if min(slices.shape[:2]) < _FEWEST_PIXELS:
        return False
    for turned in (slices, slices.swapaxes(0, 1)):
        for view in (turned, turned[::-1], turned[:, ::-1], turned[::-1, ::-1]):
            # The mark's box is blank along its left edge, with letters beside it.
            corner = view[:8, :8].reshape(8, 8, -1)
            with np.errstate(invalid="ignore"):
                likely = np.flatnonzero(
                    (corner[:, 0] == corner[0, 0]).all(axis=0) & (corner > corner[0, 0]).any((0, 1))
                )
            if likely.size and _has_letters(view, likely):
                return True
    return False


def _has_letters(view: np.ndarray, images: np.ndarray) -> bool:
    ink = burnt_in_mark(*view.shape[:2])
    boxes = view[: ink.shape[0], : ink.shape[1]].reshape(ink.size, -1)[:, images].astype(float)
    boxes, ink = np.nan_to_num(boxes, posinf=0, neginf=0), (ink - ink.mean()).ravel()
    boxes -= boxes.mean(axis=0)
    return bool((ink @ boxes > _SAME_LETTERS * np.linalg.norm(ink) * np.linalg.norm(boxes, axis=0)).any())


def burnt_in_mark(rows: int, columns: int) -> np.ndarray:
    """Return the mark for an image of this size, as white (1) text on black (0). It is wrapped or shrunk to fit."""
    from PIL import Image, ImageDraw, ImageFont  # It is slow to import, and most files never need it.

    font = ImageFont.load_default(max(_SMALLEST_LEGIBLE_FONT, columns // 24))
    text = SYNTHETIC_MARK if font.getlength(SYNTHETIC_MARK) + 2 <= columns else SYNTHETIC_MARK.replace(" - ", "\n")
    picture = Image.new("L", (max(columns, 256), 256))
    ImageDraw.Draw(picture).multiline_text((1, 0), text, fill=255, font=font, spacing=1)
    _, _, right, bottom = picture.getbbox() or (0, 0, 0, 0)
    picture = picture.crop((0, 0, right + 1, bottom + 1))
    picture.thumbnail((columns, rows))
    return np.asarray(picture) / 255
