"""NIfTI in and out."""

from os import PathLike
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.openers import ImageOpener

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import LPS_TO_RAS, assemble, decoding, image_shape, storable
from PhaseFlowCore.imaging.gzipping import write_gzipped
from PhaseFlowCore.imaging.limits import MAX_HEADER_BYTES, heart_rate_of_cycle, plausible_interval_s, sizes_text
from PhaseFlowCore.imaging.marks import has_mark
from PhaseFlowCore.imaging.sidecars import is_repetition_time, read_sidecar
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.vocabulary import SYNTHETIC_MARK

# By the codes in xyzt_units.
_MILLIMETRES = {1: 1000.0, 3: 0.001}
_SECONDS = {8: 1.0, 16: 1e-3, 24: 1e-6}
_VECTOR_INTENTS = (1006, 1007)
_SPACING_TOLERANCE = 0.02


def read_nifti(path: Path) -> Stack | Cine:
    with decoding("NIfTI"):
        with ImageOpener(str(path)) as file:
            header = _header(file)
            shape = image_shape(header.get_data_shape())
            if header["intent_code"] in _VECTOR_INTENTS and len(shape) == 4 and shape[3] <= 3:
                raise InputError("it holds a vector field, not an image; choose the MRI itself.")
            header["vox_offset"] = max(header["vox_offset"], header.single_vox_offset)
            if header["vox_offset"] > MAX_HEADER_BYTES:
                raise ValueError("a header too long to be one")
            file.seek(0)
            text = file.read(int(header["vox_offset"])).decode("latin-1")  # With its extensions.
            voxels = np.asarray(ArrayProxy(file, header, mmap=False)).reshape(shape, order="F")
            file.read(1)  # gzip verifies its checksum only on reaching the end.
        affine, warnings = _geometry(header, shape)
    sidecar = read_sidecar(path)
    interval = _frame_interval_s(header, sidecar) if len(shape) == 4 else None
    return assemble(
        voxels,
        affine,
        warnings=warnings,
        synthetic=has_mark(f"{text} {sidecar} {path.name}"),
        heart_rate=interval and heart_rate_of_cycle(interval * shape[3]),
        frame_interval_s=interval,
    )


def nifti_shape(path: Path) -> tuple[int, ...]:
    """(x, y, z) or (x, y, z, t), from the header alone."""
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
    # Unchecked, because nibabel would replace a missing spacing with 1 mm.
    header = kind(start[: kind.sizeof_hdr], check=False)
    if header["magic"] != header.single_magic:
        raise ValueError("no NIfTI signature")
    return header


def _geometry(header: nib.Nifti1Header, shape: tuple[int, ...]) -> tuple[np.ndarray, list[Notice]]:
    """The affine in RAS millimetres, and warnings. Of a header's two spacings, one is often a placeholder."""
    pixdim = np.abs(header["pixdim"][1:4].astype(float))
    is_stated = np.isfinite(pixdim) & (pixdim > 0)
    has_pixdim = (is_stated | (np.array(shape[:3]) == 1)).all()
    pixdim[~is_stated] = 1
    header["pixdim"][:4] = -1 if header["pixdim"][0] < 0 else 1, *pixdim
    sform, warnings = header.get_sform(), []

    if header["sform_code"] > 0 and np.isfinite(sform).all() and np.linalg.det(sform) != 0:
        affine, scales = sform, np.linalg.norm(sform[:3, :3], axis=0)
        # With a shear, pixdim may hold the length of each step or the distance between the planes.
        distances = 1 / np.linalg.norm(np.linalg.inv(sform[:3, :3]), axis=1)
        agrees = (pixdim > distances * (1 - _SPACING_TOLERANCE)) & (pixdim < scales * (1 + _SPACING_TOLERANCE))
        if has_pixdim and not np.allclose(pixdim, 1) and not agrees.all():
            affine = header.get_qform() if header["qform_code"] > 0 else sform @ np.diag([*pixdim / scales, 1])
            if not np.allclose(scales, 1, rtol=_SPACING_TOLERANCE):
                sentence = (
                    f"The header gives two voxel spacings, {sizes_text(pixdim)} (pixdim) and {sizes_text(scales)} "
                    "(sform); pixdim was used, as in 3D Slicer, and every volume depends on it."
                )
                warnings.append(Notice("two_spacings", sentence))
    elif not has_pixdim:
        raise InputError("its header gives no voxel spacing; export it again from the DICOM files.")
    else:
        affine = header.get_qform() if header["qform_code"] > 0 else LPS_TO_RAS @ np.diag([*pixdim, 1])
    affine[:3] *= _MILLIMETRES.get(int(header["xyzt_units"]) & 0o7, 1.0)
    return affine, warnings


def _frame_interval_s(header: nib.Nifti1Header, sidecar: dict[str, Any]) -> float | None:
    step = float(header["pixdim"][4])
    seconds = step * _SECONDS.get(int(header["xyzt_units"]) & 0o70, 0.0)
    # Writers put 1 where they know nothing, with or without a unit.
    if step == 1 or is_repetition_time(seconds, header["descrip"].item().decode("latin-1"), sidecar):
        return None
    return plausible_interval_s(seconds)
