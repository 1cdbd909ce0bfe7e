"""Write a cine as one MR series that a PACS viewer plays, in which each image states whether it is synthetic."""

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime
from os import PathLike
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.uid import UID, ExplicitVRLittleEndian, MRImageStorage, generate_uid

from PhaseFlowCore.imaging.assembly import LPS_TO_RAS, burnt_in_mark
from PhaseFlowCore.imaging.dicom.planes import Plane, lenient
from PhaseFlowCore.imaging.dicom.source import DicomSource
from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import REAL_MARK, SYNTHETIC_MARK, SYNTHETIC_NOTICE

_LONGEST_DECIMAL = 16

_ACQUIRED_NOTICE = "Acquired image. For research only."
# High, so that viewers list it after the scanner's own series.
_SERIES_NUMBER = 9001
# The standard wants these present, even if empty.
_UNKNOWN = (
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "ReferringPhysicianName",
    "StudyID",
    "StudyDate",
    "StudyTime",
    "PatientName",
    "PatientID",
    "PatientPosition",
    "PositionReferenceIndicator",
    "RepetitionTime",
    "EchoTime",
    "EchoTrainLength",
)

Rescale = tuple[float, float]
"""The slope and intercept from stored values to the input's units."""

_BRIGHTEST_PERCENTILE = 99.5


def write_dicom_cine(
    folder: str | PathLike[str],
    cine: np.ndarray,
    ed: Stack,
    heart_rate: float,
    *,
    made: np.ndarray | None = None,
    source_frames: Sequence[int | None] | None = None,
    omit_made: bool = False,
) -> None:
    """Write `cine`, (x, y, z, t) on the grid of `ed`, as one file for each slice and phase.

    `made`, (slices, t) bool along `ed.slice_axis`, tells made images from acquired ones. Without it, or if `ed` is
    itself synthetic, all are marked as made. `source_frames` gives for each frame the frame of `ed.dicom_source` that
    it is, or None; by default the frames match one to one where they are equally many, and else frame 0 is `ed`.
    `omit_made` leaves the made images out, so that a gap stays one.
    """
    axes = [*(axis for axis in range(3) if axis != ed.slice_axis), ed.slice_axis]
    affine = (LPS_TO_RAS @ ed.affine)[:3, [*axes, 3]]
    images = cine.transpose(3, *axes[::-1])
    phases, slices, rows, columns = images.shape
    source: DicomSource | None = ed.dicom_source
    made = np.ones((slices, phases), bool) if made is None or ed.synthetic else np.asarray(made, bool)
    if source_frames is None:
        source_frames = source.matching_frames(phases) if source else [None] * phases
    if made.shape != (slices, phases) or len(source_frames) != phases:
        raise ValueError(f"`made` and `source_frames` must fit the cine's {slices} slices and {phases} frames.")
    is_real = not ed.synthetic and (omit_made or not made.any())
    mark = REAL_MARK if is_real else SYNTHETIC_MARK + " (in part)" * (not made.all())
    Path(folder).mkdir(parents=True, exist_ok=True)

    with lenient():
        dataset, display = new_series(ed, heart_rate, phases, mark), Display.of(images)
        dataset.WindowCenter, dataset.WindowWidth = map(_exact_decimal, display.window)
        first_position, normal = _orient(dataset, affine, columns, rows)
        for index in range(slices):
            position, centre = first_position + index * affine[:, 2], affine @ [columns / 2, rows / 2, index, 1]
            nearest: list[Plane] = source.nearest(centre) if source else []
            own = [source.own_image(centre, frame) if source else None for frame in source_frames]
            kept = [plane for plane, is_made in zip(own, made[index], strict=True) if plane and not is_made]
            dataset.ImagePositionPatient = _decimals(*position)
            [dataset.SliceLocation] = _decimals(position @ normal)
            [dataset.SliceThickness] = _decimals((nearest and nearest[0].thickness) or dataset.SpacingBetweenSlices)
            values, rescale = display.stored(
                images[:, index], made[index], [(1, 0), *{plane.rescale for plane in kept + nearest}]
            )
            _set_rescale(dataset, rescale)
            for phase, (plane, is_made) in enumerate(zip(own, made[index], strict=True)):
                if is_made and is_real:
                    continue
                describe_image(dataset, is_made, (kept or nearest) if is_made else [plane] if plane else [])
                dataset.InstanceNumber = index * phases + phase + 1
                [dataset.TriggerTime] = _decimals(60_000 / heart_rate * phase / phases)
                dataset.set_pixel_data(values[phase], "MONOCHROME2", 16, generate_instance_uid=False)
                dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = new_uid()
                dataset.save_as(Path(folder, f"slice{index:03}_frame{phase:03}.dcm"), enforce_file_format=True)


def _set_rescale(dataset: Dataset, rescale: Rescale) -> None:
    for keyword in ("RescaleSlope", "RescaleIntercept", "RescaleType"):
        dataset.pop(keyword, None)
    if rescale != (1, 0):
        dataset.RescaleSlope, dataset.RescaleIntercept = map(_exact_decimal, rescale)
        dataset.RescaleType = "US"


def _orient(dataset: Dataset, affine: np.ndarray, columns: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Set direction and spacings from a (3, 4) LPS `affine`; give the first slice's position and its normal."""
    spacing = np.linalg.norm(affine[:, :2], axis=0)
    # DICOM cannot describe a shear within the plane: take the nearest right angle, about the image's centre.
    left, _, right = np.linalg.svd(affine[:, :2] / spacing, full_matrices=False)
    cosines = left @ right
    normal = np.cross(*cosines.T)
    dataset.ImageOrientationPatient = _decimals(*cosines.T.ravel())
    dataset.PixelSpacing = _decimals(*spacing[::-1])
    [dataset.SpacingBetweenSlices] = _decimals(abs(affine[:, 2] @ normal))
    return affine[:, 3] + (affine[:, :2] - cosines * spacing) @ [(columns - 1) / 2, (rows - 1) / 2], normal


def _decimals(*numbers: float) -> list[str]:
    return [f"{float(number):.9g}" for number in numbers]  # Never over the 16 characters allowed.


def _exact_decimal(number: float) -> str:
    """With all the digits that fit, so that a source's own slope is written as it was read."""
    return next(text for digits in range(15, 0, -1) if len(text := f"{number:.{digits}g}") <= _LONGEST_DECIMAL)


def new_series(ed: Stack, heart_rate: float, phases: int, mark: str) -> Dataset:
    source: DicomSource | None = ed.dicom_source
    now = datetime.now()
    date, time = now.strftime("%Y%m%d"), now.strftime("%H%M%S")
    study_uid = new_uid()
    # Without a source each export is a patient of its own, so that an archive never merges two.
    invented = {"PatientName": "SYNTHETIC^PhaseFlow", "PatientID": f"SYNTHETIC-{study_uid[-12:]}"}
    invented |= {"StudyDate": date, "StudyTime": time, "StudyID": "SYNTHETIC"}
    attributes = {
        **dict.fromkeys(_UNKNOWN, ""),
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
        "HeartRate": round(heart_rate),
        "NominalInterval": round(60_000 / heart_rate),
        "CardiacNumberOfImages": phases,
    }
    if height := ed.height_cm or (source and source.height_cm):
        attributes["PatientSize"] = round(height / 100, 3)
    if weight := ed.weight_kg or (source and source.weight_kg):
        attributes["PatientWeight"] = round(weight, 3)
    dataset = deepcopy(source.history) if source else Dataset()
    if dataset.get("PatientIdentityRemoved") == "YES" and "DeidentificationMethodCodeSequence" not in dataset:
        dataset.DeidentificationMethod = dataset.get("DeidentificationMethod") or "Not stated in the source"
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    dataset.ensure_file_meta()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    return dataset


def describe_image(dataset: Dataset, is_made: bool, sources: list[Plane]) -> None:
    dataset.ImageType = ["DERIVED", "SECONDARY", "OTHER", "SYNTHETIC" if is_made else "ACQUIRED"]
    dataset.DerivationDescription = dataset.ImageComments = SYNTHETIC_NOTICE if is_made else _ACQUIRED_NOTICE
    dataset.pop("SourceImageSequence", None)
    if sources:
        dataset.SourceImageSequence = [_reference(plane) for plane in sources]


def _reference(plane: Plane) -> Dataset:
    reference = Dataset()
    reference.ReferencedSOPClassUID, reference.ReferencedSOPInstanceUID = plane.sop_class_uid, plane.sop_instance_uid
    if plane.frame is not None:
        reference.ReferencedFrameNumber = plane.frame + 1
    return reference


def new_uid() -> UID:
    return generate_uid(prefix=None)  # From a random UUID, which needs no registered root.


@dataclass(frozen=True)
class Display:
    """A cine's range of values, in the input's units."""

    low: float
    white: float
    high: float

    @classmethod
    def of(cls, cine: np.ndarray) -> "Display":
        """`cine` is (t, slice, row, column)."""
        finite, first = cine[np.isfinite(cine)], cine[0][np.isfinite(cine[0])]
        low, high = float(finite.min()), float(finite.max())
        white = float(np.percentile(first, _BRIGHTEST_PERCENTILE)) if first.size else high
        return cls(low, white if white > low else high, high)

    @property
    def window(self) -> tuple[float, float]:
        """Centre and width. DICOM's ramp runs from centre - width / 2 to 1 below centre + width / 2, in any units."""
        return (self.low + self.white + 1) / 2, self.white - self.low + 1

    def stored(self, images: np.ndarray, made: np.ndarray, rescales: Iterable[Rescale]) -> tuple[np.ndarray, Rescale]:
        """One slice's (t, row, column) `images` as int16 or uint16, with the mark in those that were `made`.

        The first of `rescales` that holds the acquired images exactly is used (or all images, where none was
        acquired); failing that, the cine's range is spread over 16 bits. NaNs become the lowest value.
        """
        images = np.nan_to_num(images.astype(float), nan=self.low, posinf=self.high, neginf=self.low)
        exact = images if made.all() else images[~made]
        spread = (self.high - self.low) / np.iinfo(np.uint16).max or 1.0, self.low
        rescale = next((rescale for rescale in rescales if self._holds(exact, rescale)), spread)
        ink = burnt_in_mark(*images.shape[1:])
        images[made, : ink.shape[0], : ink.shape[1]] = self.low + (self.white - self.low) * ink
        limits = self._limits(rescale)
        return np.rint((images - rescale[1]) / rescale[0]).clip(limits.min, limits.max).astype(limits.dtype), rescale

    def _limits(self, rescale: Rescale) -> np.iinfo:
        return np.iinfo(np.uint16 if round((self.low - rescale[1]) / rescale[0]) >= 0 else np.int16)

    def _holds(self, images: np.ndarray, rescale: Rescale) -> bool:
        (slope, intercept), limits = rescale, self._limits(rescale)
        fits = (
            slope > 0
            and limits.min <= (self.low - intercept) / slope + 0.5
            and (self.high - intercept) / slope <= limits.max
        )
        # A blank slice of an image scaled from 0 to 1 is whole numbers too.
        return (
            fits
            and (self.high - self.low) / slope > 2
            and np.array_equal(np.rint((images - intercept) / slope) * slope + intercept, images)
        )
