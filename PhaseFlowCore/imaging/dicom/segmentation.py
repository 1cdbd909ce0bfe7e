"""Write one frame's labels as a DICOM Segmentation, through highdicom, and read one as a mask, with pydicom alone."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.affines import from_matvec
from pydicom import Dataset
from pydicom.uid import MRImageStorage

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.assembly import LPS_TO_RAS, decoding
from PhaseFlowCore.imaging.dicom.export import Reference, new_uid, slice_headers
from PhaseFlowCore.imaging.dicom.files import DicomFile, Header, dataset_of, open_dataset
from PhaseFlowCore.imaging.dicom.planes import SAME_PLACE_MM, Plane, are_parallel, group, lenient, planes_of
from PhaseFlowCore.imaging.dicom.source import OF_THE_PATIENT
from PhaseFlowCore.imaging.labels import Segmentation, label_named, merge_segments
from PhaseFlowCore.imaging.limits import check_size
from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

STRUCTURES = {
    LV: ("LV cavity", ("87878005", "SCT", "Left ventricle"), (230, 75, 60)),
    MYOCARDIUM: ("LV myocardium", ("49848007", "SCT", "Left ventricle myocardium"), (70, 200, 120)),
    RV: ("RV cavity", ("53085002", "SCT", "Right ventricle"), (80, 160, 240)),
}
"""Each label's name, code and colour, in the order of the segments."""

_OF_THE_IMAGES = ("FrameOfReferenceUID", *(f"LossyImageCompression{end}" for end in ("", "Ratio", "Method")))


def new_instance(series_number: int, description: str) -> dict[str, Any]:
    """Return highdicom's keywords for an object that is a series of its own."""
    return {
        **{"series_instance_uid": new_uid(), "series_number": series_number, "series_description": description},
        **{"sop_instance_uid": new_uid(), "instance_number": 1, "software_versions": __version__},
        **{"manufacturer": "PhaseFlow", "manufacturer_model_name": "PhaseFlow", "device_serial_number": "none"},
    }


def save_in_study(dataset: Dataset, study: Dataset, path: Path) -> None:
    """Write an object under the patient and the study of the header `study`."""
    dataset.update(_part_of(study, OF_THE_PATIENT))
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)


def segmentation_of(
    labels: Stack,
    images: Sequence[Reference | None],
    study: Dataset,
    instance: Mapping[str, Any],
    *,
    suffix: str,
    is_edited: bool,
) -> Dataset:
    """Return a binary Segmentation with a segment for each structure in `labels`. Call it within `lenient`.

    Args:
        labels: One frame's labels, with their geometry.
        images: For each slice, the image that it labels, or None if there is none.
        study: A header with the study's UID, frame of reference and history of compression.
        instance: The keywords of `new_instance`, and any others for highdicom.
        suffix: It is added to each segment's name.
        is_edited: Whether the user had a hand in the labels.
    """
    import highdicom as hd

    voxels = np.moveaxis(labels.voxels, labels.slice_axis, 2).T
    present = [label for label in STRUCTURES if (voxels == label).any()] or [LV]
    family = hd.sr.CodedConcept("123110", "DCM", "Artificial Intelligence")
    segments = [
        hd.seg.SegmentDescription(
            number,
            name + suffix,
            hd.sr.CodedConcept("123037004", "SCT", "Anatomical Structure"),
            hd.sr.CodedConcept(*code),
            "SEMIAUTOMATIC" if is_edited else "AUTOMATIC",
            hd.AlgorithmIdentificationSequence("PhaseFlow", family, __version__),
            display_color=hd.color.CIELabColor.from_rgb(*colour),
        )
        for number, (name, code, colour) in enumerate(map(STRUCTURES.__getitem__, present), start=1)
    ]
    # highdicom takes one series on one grid, whereas many scanners write a series for each slice. So it is given
    # placeholders, numbered by slice, and the true references are put in afterwards.
    headers = list(slice_headers(labels))
    for index, header in enumerate(headers):
        header.update(Reference("1", MRImageStorage, str(index)).placeholder(study))
        header.update(_part_of(study, _OF_THE_IMAGES))
    masks = np.stack([voxels == label for label in present], -1)
    dataset = hd.seg.Segmentation(headers, masks, "BINARY", segments, **instance)
    for groups in dataset.PerFrameFunctionalGroupsSequence:
        groups.DerivationImageSequence = deepcopy(groups.DerivationImageSequence)  # A slice's segments share its item.
        [derivation] = groups.DerivationImageSequence
        [source] = derivation.SourceImageSequence
        index = int(source.ReferencedSOPInstanceUID)
        if image := images[index]:
            source.update(image.item())
            if index in labels.resampled:
                source.SpatialLocationsPreserved = "NO"
        else:
            groups.DerivationImageSequence = []
    del dataset.SourceImageSequence, dataset.ReferencedSeriesSequence
    files = dict.fromkeys(image._replace(frame=None) for image in images if image)
    if files:
        dataset.ReferencedSeriesSequence = [
            dataset_of(SeriesInstanceUID=own[0].series_uid, ReferencedInstanceSequence=[one.item() for one in own])
            for own in group(files, lambda one: one.series_uid)
        ]
    return dataset


def _part_of(dataset: Dataset, keywords: Iterable[str]) -> Dataset:
    return dataset_of(**{keyword: dataset.get(keyword) for keyword in keywords if keyword in dataset})


def read_segmentation(path: Path) -> Segmentation:
    """Read a binary, fractional or label map Segmentation of one frame. It covers only the slices that it labels."""
    with lenient(), decoding("a DICOM Segmentation"):
        if path.is_dir() or not (file := DicomFile(path)).is_dicom():
            raise InputError("a mask must be a NIfTI or NRRD file, or one DICOM SEG file; save it as one of these.")
        if open_dataset(file).get("Modality") != "SEG":
            raise InputError("it is DICOM, but no Segmentation; give the SEG file that holds the labels.")
        dataset = open_dataset(file, with_pixels=True)
        planes, segments = list(planes_of(dataset, file)), dataset.SegmentSequence
        pixels = dataset.pixel_array.reshape(len(planes), dataset.Rows, dataset.Columns)
        affine, slices = _grid_of(planes, abs(Header.of_frame(dataset, 0).number("SpacingBetweenSlices") or 0))
        check_size(shape := (*planes[0].size, max(slices) + 1, len(segments)))
        numbers, half = [segment.SegmentNumber for segment in segments], dataset.get("MaximumFractionalValue", 1) / 2
        layers, seen = np.zeros(shape, bool, order="F"), set()
        for frame, (index, image) in enumerate(zip(slices, pixels.swapaxes(1, 2)[..., None], strict=True)):
            number = Header.of_frame(dataset, frame).value("ReferencedSegmentNumber")  # A label map has none.
            if (index, number) in seen:
                raise InputError("it labels several frames of a cine; export one frame's Segmentation, such as ED's.")
            seen.add((index, number))
            is_label_map = dataset.SegmentationType == "LABELMAP"
            layers[:, :, index] |= image == numbers if is_label_map else (image > half) & np.equal(numbers, number)
        # A label map lists its background as segment 0.
        named = [(_name_of(one), layers[..., layer]) for layer, one in enumerate(segments) if one.SegmentNumber]
    return merge_segments(named, Stack(layers[..., 0], affine, chosen_slice_axis=2))


def _name_of(segment: Dataset) -> str:
    """Return a segment's label, with its coded type where the label names no structure."""
    name, types = Header([segment]).text("SegmentLabel"), segment.get("SegmentedPropertyTypeCodeSequence") or []
    return name if label_named(name) else f"{name} {Header(list(types)).text('CodeMeaning')}"


def _grid_of(planes: list[Plane], stated: float) -> tuple[np.ndarray, list[int]]:
    """Return the RAS affine of an even grid through the planes, and each one's slice.

    Empty slices are often absent, so the `stated` spacing in millimetres is tried before the smallest gap.
    """
    first = min(planes, key=lambda plane: plane.position @ planes[0].normal)
    offsets = np.array([plane.position - first.position for plane in planes])
    depths = offsets @ first.normal
    gaps = (gaps := np.diff(np.sort(depths)))[gaps > SAME_PLACE_MM]
    for spacing in filter(None, (stated, gaps.min() if gaps.size else first.thickness or 1)):
        slices = np.rint(depths / spacing).astype(int)
        step = offsets[slices.argmax()] / slices.max() if slices.any() else spacing * first.normal
        is_even = np.abs(offsets - np.outer(slices, step)).max() < SAME_PLACE_MM
        if is_even and abs(step @ first.normal - spacing) < SAME_PLACE_MM / 2:
            break
    if not (is_even and all(are_parallel(first, plane) for plane in planes)):
        raise InputError("its slices do not lie on one even grid; give the mask as NIfTI, on the image's grid.")
    return LPS_TO_RAS @ from_matvec(np.column_stack([*first.steps, step]), first.position), slices.tolist()
