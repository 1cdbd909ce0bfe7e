"""Write a cine as one MR series that a PACS viewer plays, in which each image states whether it is synthetic."""

from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from datetime import datetime
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom import Dataset
from pydicom.uid import UID, ExplicitVRLittleEndian, MRImageStorage, generate_uid

from PhaseFlowCore.imaging.assembly import LPS_TO_RAS, burnt_in_mark
from PhaseFlowCore.imaging.dicom.files import dataset_of
from PhaseFlowCore.imaging.dicom.planes import Plane, lenient
from PhaseFlowCore.imaging.dicom.source import DicomSource
from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import REAL_MARK, SYNTHETIC_MARK, SYNTHETIC_NOTICE

_DERIVATIONS = {
    "acquired": "Acquired image. For research only.",
    "resampled": "Acquired image, resampled onto the grid of the other slices. For research only.",
    "synthetic": SYNTHETIC_NOTICE,
}
# It is high, so that viewers list the series after the scanner's own series.
_SERIES_NUMBER = 9001
# The standard requires these attributes of any object and of an MR image, even if they are empty.
_OF_ANY_OBJECT = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex", "AccessionNumber"),
    *("StudyID", "StudyDate", "StudyTime", "ReferringPhysicianName"),
)
_OF_AN_IMAGE = ("PatientPosition", "PositionReferenceIndicator", "RepetitionTime", "EchoTime", "EchoTrainLength")

Rescale = tuple[float, float]
"""The slope and intercept from stored values to the input's units."""

_BRIGHTEST_PERCENTILE = 99.5
# With this many digits, a source's own slope is written as it was read.
_EXACT = 15


class Reference(NamedTuple):
    """An image that a DICOM object refers to."""

    series_uid: str
    sop_class_uid: str
    sop_instance_uid: str
    frame: int | None = None
    """Its index in a multi-frame file."""

    @classmethod
    def of(cls, plane: Plane) -> "Reference":
        """Return the reference to a source image."""
        return cls(plane.series_uid, plane.sop_class_uid, plane.sop_instance_uid, plane.frame)

    def item(self) -> Dataset:
        """Return the item that names the image in a sequence."""
        frame = {} if self.frame is None else {"ReferencedFrameNumber": self.frame + 1}
        return dataset_of(
            ReferencedSOPClassUID=self.sop_class_uid, ReferencedSOPInstanceUID=self.sop_instance_uid, **frame
        )

    def placeholder(self, study: Dataset) -> Dataset:
        """Return a header for highdicom that names no patient, since it logs or refuses values that real files have."""
        uids = {"SOPClassUID": self.sop_class_uid, "SOPInstanceUID": self.sop_instance_uid}
        uids |= {"SeriesInstanceUID": self.series_uid, "StudyInstanceUID": study.StudyInstanceUID}
        return dataset_of(**dict.fromkeys(_OF_ANY_OBJECT), **uids, Modality="MR", SpecificCharacterSet="ISO_IR 192")


def write_dicom_cine(
    folder: str | PathLike[str],
    cine: np.ndarray,
    geometry: Stack,
    *,
    heart_rate: float | None,
    kinds: np.ndarray,
    triggers_ms: np.ndarray,
    sources: Mapping[tuple[int, int], tuple[DicomSource | None, int]],
) -> None:
    """Write a cine as one MR series, with a file for each slice and frame.

    Args:
        folder: It is created if need be.
        cine: (x, y, z, t) voxels.
        geometry: Gives the affine, the slice axis and, through its `dicom_source`, the patient and the study. If it is
            itself synthetic, every image is marked as synthetic.
        heart_rate: Beats a minute, or None to state no rate.
        kinds: (slices, t) of "acquired", "resampled", "synthetic", or "" for an image that is not written.
        triggers_ms: (slices, t) milliseconds after the R wave, with NaN where they are unknown.
        sources: For each (slice, frame) that stands for an input image, that input's `dicom_source` and the frame
            there. The image refers to that source; a synthetic image without one refers to those of its slice.
    """
    images = np.moveaxis(cine, geometry.slice_axis, 2).T
    frames, slices, rows, columns = images.shape
    kinds, triggers_ms = np.asarray(kinds), np.asarray(triggers_ms, float)
    if not kinds.shape == triggers_ms.shape == (slices, frames) or not np.isin(kinds, ["", *_DERIVATIONS]).all():
        raise ValueError(f"`kinds` and `triggers_ms` must describe the cine's {slices} slices and {frames} frames.")
    if geometry.synthetic:
        kinds = np.where(kinds == "", "", "synthetic")
    is_synthetic, is_real = kinds == "synthetic", np.isin(kinds, ("acquired", "resampled"))
    mark = SYNTHETIC_MARK + " (in part)" * bool(is_real.any()) if is_synthetic.any() else REAL_MARK
    Path(folder).mkdir(parents=True, exist_ok=True)

    with lenient():
        dataset, display = new_series(geometry, heart_rate, frames, mark), _Display(images)
        dataset.WindowCenter, dataset.WindowWidth = _decimals(*display.window, digits=_EXACT)
        ink = burnt_in_mark(rows, columns) if is_synthetic.any() else None
        for index, header in enumerate(slice_headers(geometry)):
            dataset.update(header)
            centre = slice_centre(geometry, index)
            nearest = list(dict.fromkeys(geometry.dicom_source.nearest(centre).planes)) if geometry.dicom_source else []
            origins = (sources.get((index, frame), (None, 0)) for frame in range(frames))
            own = [source.own_image(centre, frame) if source else None for source, frame in origins]
            used = list(dict.fromkeys(filter(None, own))) or nearest
            if nearest and nearest[0].thickness:
                [dataset.SliceThickness] = _decimals(nearest[0].thickness)
            values = display.finite(images[:, index])
            exact = values[is_real[index]] if is_real[index].any() else values
            candidates = list(dict.fromkeys([(1.0, 0.0), *(plane.rescale for plane in used + nearest)]))
            shared = display.exact_rescale(exact, candidates)
            for frame in np.flatnonzero(kinds[index] != "").tolist():
                kind, plane, trigger = str(kinds[index, frame]), own[frame], triggers_ms[index, frame]
                # ED and ES may come from two series, each with its own scale.
                rescale = shared or (kind != "synthetic" and display.exact_rescale(values[frame], candidates))
                rescale = rescale or display.widest_rescale
                _describe_image(dataset, kind, rescale, [plane] if plane else used if kind == "synthetic" else [])
                dataset.InstanceNumber, dataset.TemporalPositionIdentifier = index * frames + frame + 1, frame + 1
                dataset.TriggerTime = _decimals(round(trigger, 6), digits=_EXACT)[0] if np.isfinite(trigger) else None
                pixels = display.stored(values[frame], rescale, ink if kind == "synthetic" else None)
                dataset.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
                dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = new_uid()
                dataset.save_as(Path(folder, image_name(index, frame)), enforce_file_format=True)


def image_name(index: int, frame: int) -> str:
    """Return the name of the file that holds one slice in one frame."""
    return f"slice{index:03}_frame{frame:03}.dcm"


def slice_centre(geometry: Stack, index: int) -> np.ndarray:
    """Return the (3,) centre of one slice in LPS millimetres."""
    centre = np.where(np.arange(3) == geometry.slice_axis, index, np.divide(geometry.voxels.shape, 2))
    return (LPS_TO_RAS @ geometry.affine @ [*centre, 1])[:3]


def slice_headers(geometry: Stack) -> Iterator[Dataset]:
    """Yield for each slice a header with only its size and its place."""
    axes = [*(axis for axis in range(3) if axis != geometry.slice_axis), geometry.slice_axis]
    affine, spacing = (LPS_TO_RAS @ geometry.affine)[:3, [*axes, 3]], geometry.spacing[axes[:2]]
    columns, rows, slices = (geometry.voxels.shape[axis] for axis in axes)
    # DICOM cannot describe a shear within the plane: take the nearest right angle, about the image's centre.
    left, _, right = np.linalg.svd(affine[:, :2] / spacing, full_matrices=False)
    normal = np.cross(*(cosines := left @ right).T)
    origin = affine[:, 3] + (affine[:, :2] - cosines * spacing) @ [(columns - 1) / 2, (rows - 1) / 2]
    for position in origin + np.outer(range(slices), affine[:, 2]):
        header = dataset_of(Columns=columns, Rows=rows, ImageOrientationPatient=_decimals(*cosines.T.ravel()))
        header.ImagePositionPatient, header.PixelSpacing = _decimals(*position), _decimals(*spacing[::-1])
        header.SliceLocation, gap = _decimals(position @ normal, abs(affine[:, 2] @ normal))
        header.SliceThickness = header.SpacingBetweenSlices = gap
        yield header


def _decimals(*numbers: float, digits: int = 9) -> list[str]:
    """Write numbers in the 16 characters that DICOM allows. pydicom's own formatter can exceed them."""
    texts = ((f"{number:.{count}g}" for count in range(digits, 0, -1)) for number in numbers)
    return [next(text for text in forms if len(text) <= 16) for forms in texts]


def new_series(geometry: Stack, heart_rate: float | None, frames: int, mark: str) -> Dataset:
    """Return the header of a new MR series, in the study of the geometry's `dicom_source` or else in a new one."""
    source: DicomSource | None = geometry.dicom_source
    now = datetime.now()
    date, time = now.strftime("%Y%m%d"), now.strftime("%H%M%S")
    study_uid = new_uid()
    # Without a source each export is a patient of its own, so that an archive never merges two.
    invented = {"PatientName": "SYNTHETIC^PhaseFlow", "PatientID": f"SYNTHETIC-{study_uid[-12:]}"}
    invented |= {"StudyDate": date, "StudyTime": time, "StudyID": "SYNTHETIC"}
    attributes = {
        **dict.fromkeys((*_OF_ANY_OBJECT, *_OF_AN_IMAGE), ""),
        "SpecificCharacterSet": "ISO_IR 192",
        "StudyInstanceUID": study_uid,
        "FrameOfReferenceUID": new_uid(),
        **(source.attributes if source else invented),
        "SOPClassUID": MRImageStorage,
        "Modality": "MR",
        "BodyPartExamined": "HEART",
        "SeriesInstanceUID": new_uid(),
        "SeriesNumber": _SERIES_NUMBER,
        "SeriesDate": date,
        "SeriesTime": time,
        "ContentDate": date,
        "ContentTime": time,
        "SeriesDescription": f"{mark}: PhaseFlow short axis cine",
        "Manufacturer": "PhaseFlow",
        "SoftwareVersions": __version__,
        "ScanningSequence": "RM",
        "SequenceVariant": "NONE",
        "ScanOptions": "CG",
        "MRAcquisitionType": "2D",
        "CardiacNumberOfImages": frames,
        "NumberOfTemporalPositions": frames,
    }
    if heart_rate:
        attributes |= {"HeartRate": round(heart_rate), "NominalInterval": round(60_000 / heart_rate)}
    if height := geometry.height_cm or (source and source.height_cm):
        attributes["PatientSize"] = round(height / 100, 3)
    if weight := geometry.weight_kg or (source and source.weight_kg):
        attributes["PatientWeight"] = round(weight, 3)
    dataset = dataset_of(**deepcopy(source.history) if source else {}, **attributes)
    if dataset.get("PatientIdentityRemoved") == "YES" and "DeidentificationMethodCodeSequence" not in dataset:
        dataset.DeidentificationMethod = dataset.get("DeidentificationMethod") or "Not stated in the source"
    dataset.ensure_file_meta()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


def _describe_image(dataset: Dataset, kind: str, rescale: Rescale, sources: list[Plane]) -> None:
    dataset.ImageType = ["DERIVED", "SECONDARY", "OTHER", kind.upper()]
    dataset.DerivationDescription = dataset.ImageComments = _DERIVATIONS[kind]
    for keyword in ("RescaleSlope", "RescaleIntercept", "RescaleType", "SourceImageSequence"):
        dataset.pop(keyword, None)
    if rescale != (1, 0):
        dataset.RescaleSlope, dataset.RescaleIntercept, dataset.RescaleType = *_decimals(*rescale, digits=_EXACT), "US"
    if sources:
        dataset.SourceImageSequence = [Reference.of(plane).item() for plane in sources]


def new_uid() -> UID:
    """Return a UID from a random UUID, which needs no registered root."""
    return generate_uid(prefix=None)


class _Display:
    """The range of values of a (t, slice, row, column) cine, in the input's units."""

    def __init__(self, cine: np.ndarray) -> None:
        finite = (frame[np.isfinite(frame)] for frame in cine)
        ranges = np.array([(values.min(), values.max()) for values in finite if values.size], float)
        self.low, self.high, first = float(ranges.min()), float(ranges.max()), cine[0][np.isfinite(cine[0])]
        white = float(np.percentile(first, _BRIGHTEST_PERCENTILE)) if first.size else self.high
        self.white = white if white > self.low else self.high
        self.window = (self.low + self.white + 1) / 2, self.white - self.low + 1
        """The centre and the width. DICOM's ramp ends 1 below centre + width / 2, in any units."""
        self.widest_rescale = (self.high - self.low) / np.iinfo(np.uint16).max or 1.0, self.low
        """It spreads the cine's range over 16 bits."""

    def finite(self, images: np.ndarray) -> np.ndarray:
        """Return the images as float64, with NaNs as the lowest value."""
        return np.nan_to_num(images.astype(float), copy=False, nan=self.low, posinf=self.high, neginf=self.low)

    def exact_rescale(self, images: np.ndarray, candidates: Iterable[Rescale]) -> Rescale | None:
        """Return the first candidate under which 16 bits hold the images exactly."""
        return next((rescale for rescale in candidates if self._holds(images, rescale)), None)

    def stored(self, image: np.ndarray, rescale: Rescale, ink: np.ndarray | None) -> np.ndarray:
        """Return a (row, column) image as int16 or uint16, with the mark `ink` burnt into its corner if it is given."""
        image, limits = image.copy(), self._limits(rescale)
        if ink is not None:
            image[: ink.shape[0], : ink.shape[1]] = self.low + (self.white - self.low) * ink
        return np.rint((image - rescale[1]) / rescale[0]).clip(limits.min, limits.max).astype(limits.dtype)

    def _limits(self, rescale: Rescale) -> np.iinfo:
        return np.iinfo(np.uint16 if round((self.low - rescale[1]) / rescale[0]) >= 0 else np.int16)

    def _holds(self, images: np.ndarray, rescale: Rescale) -> bool:
        (slope, intercept), limits = rescale, self._limits(rescale)
        lowest, highest = (self.low - intercept) / slope, (self.high - intercept) / slope
        # A blank slice of an image scaled from 0 to 1 is whole numbers too.
        fits = limits.min <= lowest + 0.5 and highest <= limits.max and highest - lowest > 2
        return fits and np.array_equal(np.rint((images - intercept) / slope) * slope + intercept, images)
