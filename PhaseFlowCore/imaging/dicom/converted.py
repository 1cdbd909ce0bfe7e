"""Read a folder in which a converter wrote one cine as a NIfTI file for each slice, or for each phase.

Their images are described as DICOM images again, so that they are chosen and assembled in the same way.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import LPS_TO_RAS
from PhaseFlowCore.imaging.dicom.choice import choose_stack, contrast_notice, is_whole, planes_in
from PhaseFlowCore.imaging.dicom.contrast import MAPPING, PERFUSION, TIMED_AS_CINE, contrast_of, named_contrast_of
from PhaseFlowCore.imaging.dicom.files import DicomFile, Header
from PhaseFlowCore.imaging.dicom.phases import table_of
from PhaseFlowCore.imaging.dicom.planes import Plane, lenient, planes_of
from PhaseFlowCore.imaging.dicom.reading import image_of
from PhaseFlowCore.imaging.limits import MAX_DICOM_FILES, MAX_VOXELS
from PhaseFlowCore.imaging.nifti import nifti_shape, read_nifti, read_sidecar, stem_of
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.notices import Notice

_COPIED = (
    *("PatientID", "PatientName", "StudyInstanceUID", "Modality", "Manufacturer", "BodyPartExamined", "SeriesNumber"),
    *("SeriesDescription", "ProtocolName", "ImageType", "ScanningSequence", "AcquisitionTime", "HeartRate"),
)
_CONVERTERS_KEYS = {"SeriesNumber", "TriggerDelayTime", "TriggerTime"}
_TRIGGER_SUFFIX = re.compile(r"_t(\d+(?:\.\d+)?)(?=(?:_[a-z]+)?$)")
_PART_SUFFIX = re.compile(r"_(ph|real|imaginary)(?=_t\d|$)")
_UNRELATED = "its NIfTI files are not the slices or phases of one cine; name them one by one."


def read_converted(paths: list[Path], series: str) -> Stack | Cine:
    """Assemble the files into one image. Raises InputError if they are not the parts of exactly one cine."""
    # dcm2niix adds a resampled copy to a file whose slices are unevenly spaced, and so not where its header says.
    uneven = {_series_of(stem_of(path).removesuffix("_Eq_1")) for path in paths if stem_of(path).endswith("_Eq_1")}
    paths = [path for path in paths if not stem_of(path).endswith("_Eq_1")]
    shapes = [nifti_shape(path) for path in paths[: MAX_DICOM_FILES + 1]]
    if sum(np.prod(shape[2:]) for shape in shapes) > MAX_DICOM_FILES or sum(map(np.prod, shapes)) > MAX_VOXELS:
        raise InputError(f"it is past the limit of {MAX_DICOM_FILES:,} images or {MAX_VOXELS:,} voxels; give one cine.")
    sidecars = [sidecar if _CONVERTERS_KEYS & sidecar.keys() else {} for sidecar in map(read_sidecar, paths)]
    stems = [stem_of(path) for path in paths]
    timed = {_series_of(stem) for stem in stems if _TRIGGER_SUFFIX.search(stem)}
    # dcm2niix leaves the suffix off a phase whose trigger time is 0.
    triggers = [float(t[1]) if (t := _TRIGGER_SUFFIX.search(stem)) else 0 if stem in timed else None for stem in stems]
    for shape, sidecar, trigger in zip(shapes, sidecars, triggers, strict=True):
        if not (sidecar or trigger is not None or min(shape[:3]) == 1):
            raise InputError(_UNRELATED)

    images = [read_nifti(path) for path in paths]
    with lenient():
        planes = [plane for file in zip(paths, images, sidecars, triggers, strict=True) for plane in _planes(*file)]
    (best, *others), notices = choose_stack(planes, series)
    if any(one.first.series_uid in uneven for stack in (best, *others) for one in stack):
        raise InputError("the converter could not space some of its slices evenly; give the DICOM files themselves.")
    # Anything that may be a second heart is refused, because these files name no patient.
    if all(sidecars) and any(map(is_whole, others)):
        raise InputError("its NIfTI files hold several stacks; choose one with --series, or name its file.")
    files = {plane.file.path for plane in planes_in(best)}
    unused = [plane for plane in planes if not (plane.file.path in files or plane.contrast or plane.named_contrast)]
    is_doubled = {plane.series_number for plane in unused} & {one.first.series_number for one in best}
    if is_doubled or (unused and not (all(sidecars) and is_whole(best))):
        raise InputError(_UNRELATED)

    table, used = table_of(best), [image for path, image in zip(paths, images, strict=True) if path in files]
    if all(isinstance(image, Cine) for image in used):
        table = table._replace(rows=[row._replace(codes=row.codes - {"phases_by_number"}) for row in table.rows])
    joined = Notice("files_joined", f"The image was assembled from {len(used)} of the {len(paths)} NIfTI files.")
    chosen = [one for one in notices if one.code != "series_chosen" or len(used) < len(paths)]
    own = dict.fromkeys(one for image in used for one in image.notices if one.code != "synthetic_input")
    return image_of(table, [joined, *chosen, *own])


def sidecar_notices(path: Path, is_cine: bool) -> list[Notice]:
    """Return a notice if the sidecar of a single NIfTI file shows another contrast. The file is read regardless."""
    with lenient():
        header = Header([_dataset(path, read_sidecar(path))])
        contrast, named = contrast_of(header), named_contrast_of(header)
    if contrast:
        return [contrast_notice(contrast)]
    # A 4D file has no trigger times, but only perfusion and mapping among the other scans have frames.
    is_refuted = is_cine and named not in (*TIMED_AS_CINE, PERFUSION, MAPPING)
    return [contrast_notice(named, "name of the series suggests")] if named and not is_refuted else []


def _series_of(stem: str) -> str:
    return _TRIGGER_SUFFIX.sub("", stem).replace("\\", "")


def _dataset(path: Path, sidecar: dict[str, Any]) -> Dataset:
    dataset = Dataset()
    for keyword in _COPIED:
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            setattr(dataset, keyword, sidecar[keyword])
    if isinstance(sequence := sidecar.get("ScanningSequence"), str):
        dataset.ScanningSequence = sequence.replace("_", "\\")
    if isinstance(seconds := sidecar.get("InversionTime"), int | float):
        dataset.InversionTime = round(1000 * seconds, 3)
    if sidecar and (part := _PART_SUFFIX.search(stem_of(path))):
        dataset.ComplexImageComponent = "PHASE" if part[1] == "ph" else part[1].upper()
    return dataset


def _planes(path: Path, image: Stack | Cine, sidecar: dict[str, Any], trigger: float | None) -> Iterator[Plane]:
    axis = image.slice_axis
    voxels = np.moveaxis(image.voxels.reshape(*image.voxels.shape[:3], -1), axis, 2)
    *steps, step, origin = (LPS_TO_RAS @ image.affine)[:3, [*sorted({0, 1, 2} - {axis}), axis, 3]].T
    spacing = np.linalg.norm(steps, axis=1)
    dataset = _dataset(path, sidecar)
    dataset.Columns, dataset.Rows = voxels.shape[:2]
    dataset.ImageOrientationPatient = (steps / spacing[:, None]).ravel().tolist()
    dataset.PixelSpacing, dataset.SeriesInstanceUID = spacing[::-1].tolist(), _series_of(stem_of(path))
    dataset.SliceThickness = float(image.spacing[axis]) * (voxels.shape[2] == 1)
    stated = sidecar.get("TriggerDelayTime", sidecar.get("TriggerTime"))
    trigger = stated if trigger is None and isinstance(stated, int | float) else trigger
    for index in range(voxels.shape[2]):
        dataset.ImagePositionPatient = (origin + index * step).tolist()
        [plane] = planes_of(dataset, DicomFile(path))
        for frame, pixels in enumerate(np.moveaxis(voxels[:, :, index], 2, 0)):
            if isinstance(image, Cine):
                trigger = image.frame_interval_s and 1000 * image.frame_interval_s * frame
            order = frame + 1 if isinstance(image, Cine) else 0, 0, 0
            yield plane.changed(trigger_ms=trigger, order=order, pixels=pixels, is_synthetic=image.synthetic)
