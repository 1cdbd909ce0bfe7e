"""Read and write NIfTI files, and read the JSON sidecars that dcm2niix writes beside them."""

import json
import re
from os import PathLike
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.openers import ImageOpener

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
from PhaseFlowCore.imaging.limits import MAX_HEADER_BYTES, sizes_text
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.vocabulary import SYNTHETIC_MARK

# The keys are the codes in xyzt_units.
_MILLIMETRES = {1: 1000.0, 3: 0.001}
_SECONDS = {8: 1.0, 16: 1e-3, 24: 1e-6}
_VECTOR_INTENTS = (1006, 1007)
_SPACING_TOLERANCE = 0.02
_SCANNER_CODE = 1
_ITK_SHEAR_TOLERANCE, _FORM_TOLERANCE = 1e-4, 1e-3

_LARGEST_SIDECAR_BYTES = 1_000_000
_DCM2NIIX_DESCRIPTION = re.compile(r"\b(TE|Time)=[\d.]+|dcm2nii")


def read_nifti(path: Path) -> Stack | Cine:
    """Read a NIfTI-1 or NIfTI-2 file. Voxels keep their type, unless a scale factor makes them float64."""
    with decoding("NIfTI"):
        with ImageOpener(str(path)) as file:
            header = _header(file)
            shape = image_shape(header.get_data_shape())
            if header["intent_code"] in _VECTOR_INTENTS and len(shape) == 4 and shape[3] <= 3:
                raise InputError("it holds a vector field, not an image; choose the MRI itself.")
            if (offset := int(max(header["vox_offset"], header.single_vox_offset))) > MAX_HEADER_BYTES:
                raise ValueError("The header is too long.")
            file.seek(0)
            text = file.read(offset).decode("latin-1")  # This includes the header's extensions.
            slope, intercept = header.get_slope_inter()
            is_scaled = slope is not None and (slope, intercept) != (1, 0)
            voxels = read_voxels(file, header.get_data_dtype(), shape, np.float64 if is_scaled else None)
            file.read(1)  # gzip verifies its checksum only on reaching the end.
        if is_scaled:
            voxels *= slope
            voxels += intercept
        affine, notices = _geometry(header, shape)
    if not (sidecar := read_sidecar(path)) and _sidecar_of(path).is_file():
        sentence = "The JSON file beside the image is empty, damaged or over 1 MB, and was not used."
        notices = [*notices, Notice("sidecar_unused", sentence)]
    synthetic, interval = has_mark(f"{text} {sidecar} {path.name}"), _frame_interval_s(header, sidecar)
    return assemble(voxels, affine, notices=notices, synthetic=synthetic, interval_s=interval)


def nifti_shape(path: Path) -> tuple[int, ...]:
    """Return (x, y, z) or (x, y, z, t) from the header alone."""
    with decoding("NIfTI"), ImageOpener(str(path)) as file:
        return image_shape(_header(file).get_data_shape())


def write_nifti(
    path: str | PathLike[str],
    voxels: np.ndarray,
    affine: np.ndarray,
    *,
    frame_interval_s: float | None = None,
    synthetic: bool = True,
) -> None:
    """Write `voxels`, (x, y, z) or (x, y, z, t), unscaled in their own type. `affine` goes to RAS millimetres."""
    voxels = storable(voxels)
    image = nib.Nifti1Image(voxels, affine, dtype=voxels.dtype)
    # nibabel follows the sform; ITK follows the qform where the sform is sheared.
    image.set_qform(affine, code="scanner")
    image.set_sform(affine, code="scanner")
    image.header.set_xyzt_units("mm", "sec" if frame_interval_s else None)
    if frame_interval_s:
        image.header["pixdim"][4] = frame_interval_s
    if synthetic:
        image.header["descrip"] = SYNTHETIC_MARK
    if voxels.ndim != 4 or Path(path).suffix != ".gz":
        image.to_filename(Path(path))
        return
    image.header.set_slope_inter(1, 0)
    image.header.set_data_offset(offset := image.header.single_vox_offset)
    with open(path, "wb") as file:
        write_gzipped(file, voxels, image.header.binaryblock.ljust(offset, b"\0"))


def _header(file: ImageOpener) -> nib.Nifti1Header:
    start = file.read(nib.Nifti2Header.sizeof_hdr)
    kind = nib.Nifti2Header if nib.Nifti2Header.may_contain_header(start) else nib.Nifti1Header
    # The header is left unchecked, because nibabel would replace a missing spacing with 1 mm.
    header = kind(start[: kind.sizeof_hdr], check=False)
    if header["magic"] != header.single_magic:
        raise ValueError("The NIfTI signature is missing.")
    return header


def _geometry(header: nib.Nifti1Header, shape: tuple[int, ...]) -> tuple[np.ndarray, list[Notice]]:
    """Return the affine to RAS millimetres, and notices. Of a header's two spacings, one is often a placeholder."""
    pixdim = np.abs(header["pixdim"][1:4].astype(float))
    is_stated = np.isfinite(pixdim) & (pixdim > 0)
    has_pixdim = (is_stated | (np.array(shape[:3]) == 1)).all()
    pixdim[~is_stated] = 1
    header["pixdim"][:4] = -1 if header["pixdim"][0] < 0 else 1, *pixdim
    affine, notices = header.get_sform(), []

    if header["sform_code"] > 0 and np.isfinite(affine).all() and np.linalg.det(affine) != 0:
        scales = np.linalg.norm(affine[:3, :3], axis=0)
        # With a shear, pixdim may hold the length of each step or the distance between the planes.
        distances = 1 / np.linalg.norm(np.linalg.inv(affine[:3, :3]), axis=1)
        agrees = (pixdim > distances * (1 - _SPACING_TOLERANCE)) & (pixdim < scales * (1 + _SPACING_TOLERANCE))
        if has_pixdim and not np.allclose(pixdim, 1) and not agrees.all():
            affine = affine @ np.diag([*pixdim / scales, 1])
            if not np.allclose(scales, 1, rtol=_SPACING_TOLERANCE):
                message = (
                    f"The header gives two voxel spacings, {sizes_text(pixdim)} (pixdim) and {sizes_text(scales)} "
                    "(sform); pixdim was used, as in 3D Slicer, and every volume depends on it."
                )
                notices.append(Notice("two_spacings", message))
        # The qform takes its spacing from pixdim, so it is of no use where pixdim is the placeholder.
        if has_pixdim and (agrees.all() or not np.allclose(pixdim, 1)):
            affine = _form_that_itk_uses(header, affine)
    elif not has_pixdim:
        raise InputError("its header gives no voxel spacing; export it again from the DICOM files.")
    else:
        affine = header.get_qform() if header["qform_code"] > 0 else LPS_TO_RAS @ np.diag([*pixdim, 1])
    affine[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) & 0o7, 1.0)
    return affine, notices


def _form_that_itk_uses(header: nib.Nifti1Header, sform: np.ndarray) -> np.ndarray:
    """Choose between the two forms as ITK does, so that a result lies on its input in 3D Slicer.

    ITK takes a stated qform, unless the sform is in scanner coordinates and has no shear. A qform that merely repeats
    the sform is passed over here, because it is less precise and cannot hold a shear.
    """
    directions = sform[:3, :3] / np.linalg.norm(sform[:3, :3], axis=0)
    shear = np.abs(directions.T @ directions - np.eye(3)).max()
    if header["qform_code"] <= 0 or (header["sform_code"] == _SCANNER_CODE and shear < _ITK_SHEAR_TOLERANCE):
        return sform
    try:
        qform = header.get_qform()
    except ValueError:  # Its quaternion is no rotation.
        return sform
    turn = np.abs(qform[:3, :3] / header["pixdim"][1:4] - directions).max()
    shift = np.abs(qform[:3, 3] - sform[:3, 3]).max() / header["pixdim"][1:4].min()
    return qform if turn > _FORM_TOLERANCE + shear or shift > _FORM_TOLERANCE else sform


def _frame_interval_s(header: nib.Nifti1Header, sidecar: dict[str, Any]) -> float | None:
    step = float(header["pixdim"][4])
    seconds = step * _SECONDS.get(int(header["xyzt_units"]) & 0o70, 0.0)
    # dcm2niix writes the repetition time as the time step, which for a cine is not the time between frames.
    stated = sidecar.get("RepetitionTime")
    is_repetition_time = isinstance(stated, float) and abs(stated - seconds) < 1e-3 * seconds
    is_from_dcm2niix = _DCM2NIIX_DESCRIPTION.search(header["descrip"].item().decode("latin-1"))
    # Other writers put 1 where they know nothing, with or without a unit.
    return None if step == 1 or is_repetition_time or is_from_dcm2niix else seconds


def stem_of(path: Path) -> str:
    """Return the file's name without .nii or .nii.gz."""
    return re.sub(r"\.nii(\.gz)?$", "", path.name, flags=re.IGNORECASE)


def _sidecar_of(path: Path) -> Path:
    return path.with_name(f"{stem_of(path)}.json")


def read_sidecar(path: Path) -> dict[str, Any]:
    """Return the content of the JSON file beside a NIfTI file, or an empty dict if none can be read."""
    try:
        with _sidecar_of(path).open("rb") as file:
            content = json.loads(file.read(_LARGEST_SIDECAR_BYTES))
    except (OSError, ValueError, RecursionError):
        return {}
    return content if isinstance(content, dict) else {}
