"""Small DICOM studies with known values, written with pydicom alone or by PhaseFlow's export."""

import copy
import random

import numpy as np
from pydicom import Dataset
from pydicom.uid import EnhancedMRImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid

from PhaseFlowCore.imaging.dicom.export import write_dicom_cine
from Testing.imaging.made_images import LPS, numbered

# Row direction, column direction: a usual short-axis view and a view that contains its normal.
SHORT_AXIS = np.array([[2, 1, 2], [1, 2, -2]]) / 3
NORMAL = np.cross(*SHORT_AXIS)
LONG_AXIS = np.array([SHORT_AXIS[0], NORMAL])
AXIAL = np.eye(3)[:2]
ORIGIN = np.array([-20.0, -60.0, 40.0])
VOXELS = numbered((6, 5, 5, 8))
AFFINE = LPS @ np.vstack([np.column_stack([*SHORT_AXIS * [[1.25], [1.5]], 10 * NORMAL, ORIGIN]), [0, 0, 0, 1]])


def make_series(voxels=VOXELS, *, number=5, directions=SHORT_AXIS, depths=None, **attributes):
    """A list of slices, each a list of phases: 8 mm thick, 10 mm apart, at 75 beats a minute."""
    shared = {
        "SOPClassUID": MRImageStorage,
        "SpecificCharacterSet": "ISO_IR 192",
        "PatientName": "Müller^Jane",
        "PatientID": "ID4711",
        "StudyInstanceUID": "2.25.1",
        "FrameOfReferenceUID": "2.25.2",
        "SeriesInstanceUID": generate_uid(),
        "SeriesNumber": number,
        "Modality": "MR",
        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
        "ImageOrientationPatient": directions.ravel().round(7).tolist(),
        "PixelSpacing": [1.5, 1.25],
        "SliceThickness": 8,
        "HeartRate": 75,
        "AcquisitionTime": "101500",
    }
    phases = voxels.shape[3]
    series = []
    for index, depth in enumerate(10 * np.arange(voxels.shape[2]) if depths is None else depths):
        series.append([Dataset() for _ in range(phases)])
        for phase, image in enumerate(series[-1]):
            image.update(shared)
            image.ImagePositionPatient = (ORIGIN + depth * np.cross(*directions)).round(5).tolist()
            image.InstanceNumber = index * phases + phase + 1
            image.TriggerTime = round(800 * phase / phases, 3)
            image.set_pixel_data(np.ascontiguousarray(voxels[:, :, index, phase].T), "MONOCHROME2", 16)
            image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
            image.update(attributes)
    return series


def series_per_slice(voxels=VOXELS, *, first_number=5, **attributes):
    return [
        make_series(voxels[:, :, [index]], number=first_number + index, depths=[10 * index], **attributes)[0]
        for index in range(voxels.shape[2])
    ]


def images_of(series):
    return [image for phases in series for image in phases]


def save(folder, series):
    """Files with no extension, whose names are in no useful order."""
    folder.mkdir(parents=True, exist_ok=True)
    images = images_of(series)
    random.Random(0).shuffle(images)
    for index, image in enumerate(images, start=len(list(folder.iterdir()))):
        image.save_as(folder / f"IM{index}", enforce_file_format=True)
    return folder


def _item(**attributes):
    item = Dataset()
    item.update(attributes)
    return [item]


def enhanced(series):
    """The same images as the shuffled frames of one enhanced multi-frame file."""
    images = images_of(series)
    random.Random(1).shuffle(images)
    first = images[0]
    dataset = copy.deepcopy(first)
    dataset.SOPClassUID = EnhancedMRImageStorage
    dataset.set_pixel_data(np.stack([image.pixel_array for image in images]), "MONOCHROME2", 16)
    dataset.CardiacRRIntervalSpecified = 800.0
    dataset.SharedFunctionalGroupsSequence = _item(
        PixelMeasuresSequence=_item(PixelSpacing=first.PixelSpacing, SliceThickness=first.SliceThickness),
        PlaneOrientationSequence=_item(ImageOrientationPatient=first.ImageOrientationPatient),
    )
    dataset.PerFrameFunctionalGroupsSequence = [
        _item(
            PlanePositionSequence=_item(ImagePositionPatient=image.ImagePositionPatient),
            CardiacSynchronizationSequence=_item(NominalCardiacTriggerDelayTime=float(image.TriggerTime)),
            PixelValueTransformationSequence=_item(RescaleSlope=image.get("RescaleSlope", 1), RescaleIntercept=0),
        )[0]
        for image in images
    ]
    for keyword in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "TriggerTime", "HeartRate"):
        del dataset[keyword]
    return [[dataset]]


def export_cine(folder, voxels, geometry, heart_rate=60, kinds="synthetic", sources=None, triggers_ms=None):
    """Export with frames that divide the cycle evenly, or that have no times if there is no heart rate."""
    shape = voxels.shape[geometry.slice_axis], voxels.shape[3]
    if triggers_ms is None:
        triggers_ms = np.arange(shape[1]) / shape[1] * 60_000 / (heart_rate or np.nan)
    kinds, triggers_ms = np.broadcast_to(kinds, shape), np.broadcast_to(triggers_ms, shape)
    write_dicom_cine(
        folder, voxels, geometry, heart_rate=heart_rate, kinds=kinds, triggers_ms=triggers_ms, sources=sources or {}
    )
    return folder
