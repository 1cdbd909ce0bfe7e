"""A result as DICOM: its cine, Segmentations of ED and ES, and a TID 1500 report. All marks follow from its record."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset

from PhaseFlowCore.imaging.dicom.export import (
    Reference,
    image_name,
    new_series,
    new_uid,
    slice_centre,
    write_dicom_cine,
)
from PhaseFlowCore.imaging.dicom.files import DicomFile, open_dataset
from PhaseFlowCore.imaging.dicom.planes import lenient
from PhaseFlowCore.imaging.dicom.segmentation import STRUCTURES, new_instance, save_in_study, segmentation_of
from PhaseFlowCore.metrics.ventricles import INDEXED
from PhaseFlowCore.results.origins import SOURCE_MARKS, key_frames, origin_of
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.results.summary import measurements_by_source
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import LV, RV

Code = tuple[str, str, str]
"""A value, its coding scheme and its meaning."""
Images = Mapping[tuple[int, int], Reference]
"""By slice and frame."""

_SERIES_NUMBERS = {"ED": 9002, "ES": 9003, "report": 9004}
_SIZES = {"ED": ("edv_ml", "ed_area_cm2"), "ES": ("esv_ml", "es_area_cm2")}
# It names this program as the observer in every report.
_DEVICE_UID = "2.25.317565925891878288066035768367917372362"
_FILLING, _AREA = ("122618", "DCM", "Peak Filling Rate"), ("42798000", "SCT", "Area")
_CONCEPTS: dict[str, tuple[Code, str]] = {
    "ef_percent": (("8811-2", "LN", "Left ventricular ejection fraction by MR"), "%"),
    "edv_ml": (("8821-1", "LN", "Left Ventricular ED Volume"), "ml"),
    "esv_ml": (("8823-7", "LN", "Left Ventricular ES Volume"), "ml"),
    "stroke_volume_ml": (("90096001", "SCT", "Stroke Volume"), "ml"),
    "rv_ef_percent": (("8818-7", "LN", "Right ventricular ejection fraction by MR"), "%"),
    "rv_edv_ml": (("8822-9", "LN", "Right Ventricular ED Volume"), "ml"),
    "rv_esv_ml": (("8824-5", "LN", "Right Ventricular ES Volume"), "ml"),
    "rv_stroke_volume_ml": (("429483009", "SCT", "RV Stroke Volume"), "ml"),
    "lv_mass_g": (("18087-7", "LN", "Left Ventricle Mass"), "g"),
    "global_circumferential_strain_percent": (("130677", "DCM", "Circumferential Lagrangian Strain"), "%"),
    "global_radial_strain_percent": (("130675", "DCM", "Radial Lagrangian Strain"), "%"),
    "cardiac_output_l_min": (("82799009", "SCT", "Cardiac Output"), "l/min"),
    "peak_ejection_rate_ml_s": (("122616", "DCM", "Peak Ejection Rate"), "ml/s"),
    **{f"{part}peak_filling_rate_ml_s": (_FILLING, "ml/s") for part in ("", "early_", "atrial_")},
    **{f"{phase}_area_cm2": (_AREA, "cm2") for phase in ("ed", "es")},
}
_CYCLE_POINTS = {
    "early_peak_filling_rate_ml_s": ("444392003", "SCT", "Diastolic Rapid Inflow"),
    "atrial_peak_filling_rate_ml_s": ("59972007", "SCT", "Atrial Systole"),
    "ed_area_cm2": ("416190007", "SCT", "End diastole"),
    "es_area_cm2": ("416430001", "SCT", "End Systole"),
}
_CYCLE_POINT = ("272518008", "SCT", "Cardiac Cycle Point")
_INDEX, _BODY_SURFACE = ("121425", "DCM", "Index"), ("8277-6", "LN", "Body Surface Area")
_MEASURED, _ESTIMATED = ("258104002", "SCT", "Measured"), ("414135002", "SCT", "Estimated")


def needs_cine(result: Result, exports: Collection[str]) -> bool:
    """Return whether these exports must refer to the exported cine, for want of DICOM images in the input."""
    originals = _originals(result)
    lacks_key_frames = not all(_covers(originals, result, frame) for frame in key_frames(result).values())
    return ("seg" in exports and lacks_key_frames) or ("sr" in exports and not originals)


def write_dicom(folder: Path, result: Result, names: Collection[str]) -> None:
    """Write those of dicom/, seg/ and sr.dcm that are in `names` into a result's folder."""
    if "dicom" in names:
        _write_cine(folder / "dicom", result)
    if "seg" in names or "sr.dcm" in names:
        _write_derived(folder, result, names)


def _write_cine(folder: Path, result: Result) -> None:
    """Write the cine as one MR series. At an assumed heart rate, only acquired images state their times."""
    record, curves, heart_rate = result.record, result.curves, result.known_heart_rate
    fractions = curves.time_s * result.summary["heart_rate_bpm"] / 60
    write_dicom_cine(
        folder,
        result.cine,
        # A predicted ED is a synthetic stack, but the frame that it was predicted from is still acquired.
        replace(result.ed, synthetic=record.synthetic_input),
        heart_rate=heart_rate,
        kinds=record.dicom_kinds,
        triggers_ms=record.trigger_times(fractions, heart_rate if curves.is_timed else None),
        sources=_sources(result, record.has_image),
    )


def _write_derived(folder: Path, result: Result, names: Collection[str]) -> None:
    with lenient():
        originals, exported = _originals(result), {}
        study = new_series(result.ed, None, result.record.shape[1], "")
        frames = key_frames(result)
        for cell in ((index, frame) for index in range(result.record.shape[0]) for frame in frames.values()):
            if (path := folder / "dicom" / image_name(*cell)).exists():
                study = open_dataset(DicomFile(path))
                exported[cell] = Reference(study.SeriesInstanceUID, study.SOPClassUID, study.SOPInstanceUID)
        evidence = list((originals or exported).values())
        for phase, frame in frames.items() if "seg" in names else ():
            images = originals if _covers(originals, result, frame) else exported
            dataset = _segmentation(result, phase, images, study)
            save_in_study(dataset, study, folder / "seg" / f"{phase.lower()}.dcm")
            evidence.append(Reference(dataset.SeriesInstanceUID, dataset.SOPClassUID, dataset.SOPInstanceUID))
        if "sr.dcm" in names:
            save_in_study(_report(result, evidence, study), study, folder / "sr.dcm")


def _sources(result: Result, cells: np.ndarray) -> dict[tuple[int, int], tuple[Any, int]]:
    """Return for each of the (slices, t) `cells` the `dicom_source` of its input, and its frame there."""
    inputs, frames = result.record["input"], result.record["input_frame"]
    return {
        (index, frame): (result.dicom_sources.get(inputs[index, frame]), int(frames[index, frame]))
        for index, frame in np.argwhere(cells).tolist()
    }


def _originals(result: Result) -> Images:
    """Return the input's DICOM images that the result shows as they are."""
    ed, images = result.ed, {}
    for (index, frame), (source, input_frame) in _sources(result, result.record.is_given).items():
        plane = source and source.own_image(slice_centre(ed, index), input_frame)
        # An object's references hold within one study, and an ES stack may have been given another.
        if plane and plane.sop_instance_uid and plane.series_uid and _study_of(source) == _study_of(ed.dicom_source):
            images[index, frame] = Reference.of(plane)
    return images


def _study_of(source: Any) -> str | None:
    return source and source.attributes.get("StudyInstanceUID")


def _covers(images: Images, result: Result, frame: int) -> bool:
    """Return whether `images` hold all that the result shows in `frame`."""
    shown = np.flatnonzero(result.record["origin"][:, frame] != "missing").tolist()
    return all((index, frame) in images for index in shown)


def _segmentation(result: Result, phase: str, images: Images, study: Dataset) -> Dataset:
    record, frame, sources = result.record, key_frames(result)[phase], result.summary["sources"]
    # Where the cine stops short of a phase, its nearest frame is acquired and yet is no measurement of that phase.
    source = next((sources[key] for key in _SIZES[phase] if key in sources), record.source([frame]))
    resampled = tuple(np.flatnonzero(record["origin"][:, frame] == "resampled").tolist())
    return segmentation_of(
        replace(result.ed, voxels=result.labels[..., frame], resampled=resampled),
        [images.get((index, frame)) for index in range(record.shape[0])],
        study,
        new_instance(_SERIES_NUMBERS[phase], f"{SOURCE_MARKS[source]}: PhaseFlow labels at {phase}")
        | {"content_label": phase, "content_description": f"The ventricles in frame {frame}, {source}"},
        suffix="" if source == "measured" else f" ({source})",
        is_edited=bool(record.is_edited.any()),
    )


def _report(result: Result, evidence: Iterable[Reference], study: Dataset) -> Dataset:
    from highdicom import sr

    summary, origin, concept = result.summary, origin_of(result.job, result.record), sr.CodedConcept
    measured, predicted = measurements_by_source(summary)
    groups: dict[tuple[int, str], list[Any]] = {}
    for values in (measured, predicted):
        for key, value in values.items():
            source = "measured" if values is measured else summary["sources"][key]
            groups.setdefault((RV if key.startswith("rv_") else LV, source), []).append(_number(key, value, source))
    observer = sr.DeviceObserverIdentifyingAttributes(_DEVICE_UID, "PhaseFlow")
    [root] = sr.MeasurementReport(
        sr.ObservationContext(observer_device_context=sr.ObserverContext(concept("121007", "DCM", "Device"), observer)),
        concept("241620005", "SCT", "Cardiac MRI"),
        [
            sr.MeasurementsAndQualitativeEvaluations(
                sr.TrackingIdentifier(new_uid(), f"{STRUCTURES[label][1][2]}, {source}"),
                algorithm_id=sr.AlgorithmIdentification("PhaseFlow", __version__),
                finding_sites=[sr.FindingSite(concept(*STRUCTURES[label][1]))],
                measurements=numbers,
            )
            for (label, source), numbers in groups.items()
        ],
    )
    papillary = f"Papillary muscles and trabeculae count as {summary['options'].get('papillary') or 'cavity'}."
    comments = sr.ContainerContentItem(concept("C0034375", "UMLS", "Qualitative Evaluations"), False, None, "CONTAINS")
    texts = (origin.notice, papillary, *summary["warnings"])
    comments.ContentSequence = sr.ContentSequence(
        [sr.TextContentItem(concept("121106", "DCM", "Comment"), text, "CONTAINS") for text in texts]
    )
    root.ContentSequence.append(comments)
    headers = [image.placeholder(study) for image in dict.fromkeys(image._replace(frame=None) for image in evidence)]
    instance = new_instance(_SERIES_NUMBERS["report"], f"{origin.mark}: PhaseFlow measurements")
    return sr.ComprehensiveSR(headers, root, is_complete=True, **instance)


def _number(key: str, value: float, source: str) -> Any:
    """Return one of MEASUREMENTS as a TID 300 measurement."""
    from highdicom import sr

    name, unit = _CONCEPTS[INDEXED.get(key, key)]
    unit += "/m2" * (key in INDEXED)
    derivation = sr.CodedConcept(*(_MEASURED if source == "measured" else _ESTIMATED))
    number = sr.Measurement(sr.CodedConcept(*name), value, sr.CodedConcept(unit, "UCUM", unit), derivation=derivation)
    modifiers = {_INDEX: _BODY_SURFACE if key in INDEXED else None, _CYCLE_POINT: _CYCLE_POINTS.get(key)}
    for kind, code in modifiers.items():
        if code:
            modifier = sr.CodeContentItem(sr.CodedConcept(*kind), sr.CodedConcept(*code), "HAS CONCEPT MOD")
            number[0].ContentSequence.append(modifier)
    return number
