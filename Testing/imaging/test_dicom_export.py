import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pydicom
import pytest

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.dicom.source import source_of_files
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.imaging.stack import Stack
from Testing.imaging.made_dicom import AFFINE, enhanced, export_cine, images_of, make_series, save
from Testing.imaging.made_images import assert_image, codes_of, reoriented, warns

CINE = np.random.default_rng(0).integers(0, 900, (160, 40, 3, 4)).astype("i2")
BELOW_THE_MARK = np.s_[:, 16:]


def export(folder, cine, ed, heart_rate=80, **options):
    export_cine(folder, cine, ed, heart_rate, **options)
    return [pydicom.dcmread(file) for file in sorted(folder.iterdir())]


def from_dicom(folder, store=list):
    # The zeros are what one anonymiser leaves.
    with pydicom.config.disable_value_validation():
        series = store(make_series(CINE, StudyDate="20240131", PatientBirthDate="00000000", PatientSex="F"))
    return series, read_stack(save(folder, series)).frame(2)


def test_the_series_reads_back_with_its_geometry_values_and_heart_rate(tmp_path):
    images = export(tmp_path, CINE, Stack(CINE[..., 0], AFFINE))
    assert [image.TriggerTime for image in images] == [0, 187.5, 375, 562.5] * 3
    assert [image.InstanceNumber for image in images] == list(range(1, 13))
    cine = read_stack(tmp_path)
    assert_image(replace(cine, voxels=cine.voxels[BELOW_THE_MARK]), CINE[BELOW_THE_MARK].astype("u2"), AFFINE)
    assert cine.heart_rate == 80
    assert warns(cine, "synthetic")


@pytest.mark.parametrize("columns", [160, 48])
def test_every_image_is_marked_in_attributes_description_and_pixels(tmp_path, columns):
    cine = np.full((columns, 60, 2, 2), 500)
    cine[-1, -1] = 0
    for image in export(tmp_path, cine, Stack(cine[..., 0], AFFINE)):
        assert (image.ImageType[0], image.ImageType[-1]) == ("DERIVED", "SYNTHETIC")
        assert image.SeriesDescription.startswith("SYNTHETIC - research only")
        assert "not a measurement" in image.DerivationDescription
        is_changed = image.pixel_array != cine[:, :, 0, 0].T
        assert not is_changed[25:].any()
        corner = image.pixel_array[:10, :40]
        assert (corner < 100).mean() > 0.4
        assert (corner > 200).mean() > 0.05


@pytest.mark.parametrize(("scale", "offset"), [(1, -400), (1e-4, 0), (1e4, 0), (0.37, -55.5)])
def test_any_intensity_scale_survives_to_16_bits(tmp_path, scale, offset):
    cine = CINE * float(scale) + offset
    cine[0, 0] = np.nan
    export(tmp_path, cine, Stack(cine[..., 0], AFFINE))
    np.testing.assert_allclose(read_stack(tmp_path).voxels[BELOW_THE_MARK], cine[BELOW_THE_MARK], atol=scale / 100)


def test_it_joins_its_source_s_study_as_a_new_series_and_refers_to_each_ed_image(tmp_path):
    series, ed = from_dicom(tmp_path / "in")
    images = export(tmp_path / "out", CINE, ed)
    assert len({image.SOPInstanceUID for image in images + images_of(series)}) == 24
    assert len({image.SeriesInstanceUID for image in images + images_of(series)}) == 2
    for index, image in enumerate(images):
        source = series[index // 4][2]
        assert [item.ReferencedSOPInstanceUID for item in image.SourceImageSequence] == [source.SOPInstanceUID]
        for keyword in ("PatientName", "PatientID", "StudyInstanceUID", "StudyDate", "FrameOfReferenceUID"):
            assert image[keyword] == source[keyword]
        for keyword in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "SliceThickness"):
            np.testing.assert_allclose(image[keyword].value, source[keyword].value, atol=1e-4)
    assert_image(read_stack(tmp_path), CINE, AFFINE)  # Beside its source, the synthetic series is never the one read.


def test_it_refers_to_the_frame_of_a_multi_frame_source(tmp_path):
    [[source]], ed = from_dicom(tmp_path / "in", enhanced)
    [reference] = export(tmp_path / "out", CINE, ed)[4].SourceImageSequence
    np.testing.assert_array_equal(source.pixel_array[reference.ReferencedFrameNumber - 1].T, CINE[:, :, 1, 2])


def test_sources_are_matched_by_position_where_another_program_read_the_voxels(tmp_path):
    series = make_series(CINE[..., :1])
    files = list(save(tmp_path / "in", series).iterdir())
    cine, affine = reoriented(CINE, AFFINE, (2, 0, 1), flips=(0,))
    images = export(tmp_path / "out", cine, Stack(cine[..., 0], affine, dicom_source=source_of_files(files)))
    references = [image.SourceImageSequence[0].ReferencedSOPInstanceUID for image in images[::4]]
    assert references == [phases[0].SOPInstanceUID for phases in series[::-1]]
    with pytest.raises(InputError, match="several patients"):
        source_of_files([*files, save(tmp_path / "other", make_series(PatientID="another")) / "IM0"])


def test_two_exports_without_a_source_are_two_patients(tmp_path):
    first, second = (export(tmp_path / name, CINE, Stack(CINE[..., 0], AFFINE))[0] for name in "ab")
    assert first.PatientID != second.PatientID
    assert first.StudyInstanceUID != second.StudyInstanceUID


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="needs dciodvfy, from dicom3tools")
@pytest.mark.parametrize("source", ["none", "fractions", "classic", "enhanced", "partly synthetic", "untimed"])
def test_an_independent_validator_finds_no_error(tmp_path, source):
    ed = Stack(CINE[..., 0], AFFINE)
    if source in ("classic", "enhanced"):
        _, ed = from_dicom(tmp_path / "in", enhanced if source == "enhanced" else list)
    kinds = "synthetic"
    if source == "partly synthetic":
        kinds = np.where(np.eye(3, 4), [["acquired"], ["acquired"], ["resampled"]], "synthetic")
        ed = read_stack(save(tmp_path / "in", make_series(CINE, **HISTORY))).frame(0)
    rate = None if source == "untimed" else 72.5
    export_cine(tmp_path / "out", CINE * 0.37 if source == "fractions" else CINE, ed, rate, kinds)
    files = sorted((tmp_path / "out").iterdir())
    for command in (["dciodvfy", files[0]], ["dciodvfy", files[-1]], ["dcentvfy", *files]):
        report = subprocess.run(command, capture_output=True, text=True, errors="replace")
        assert report.returncode == 0, report.stderr
        assert "Error" not in report.stderr
        assert command[0] == "dcentvfy" or "MRImage" in report.stderr


@pytest.mark.parametrize("scale", [1, 1 / 900, 1e-7])
def test_the_window_shows_any_scale_in_shades_of_grey(tmp_path, scale):
    image = export(tmp_path, CINE * scale, Stack(CINE[..., 0], AFFINE))[0]
    values = pydicom.pixels.apply_modality_lut(image.pixel_array, image)
    shown = (values - (image.WindowCenter - 0.5)) / (image.WindowWidth - 1) + 0.5
    np.testing.assert_allclose(shown.T[BELOW_THE_MARK], CINE[:, 16:, 0, 0] / 900, atol=0.01)


HISTORY = {
    "LossyImageCompression": "01",
    "LossyImageCompressionRatio": 8,
    "LossyImageCompressionMethod": "ISO_15444_1",
    "PatientIdentityRemoved": "YES",
    "DeidentificationMethod": "Basic profile",
    "PatientSize": 1.72,
    "PatientWeight": 68.5,
}


def test_what_stays_true_of_the_source_is_inherited(tmp_path):
    image = export(tmp_path / "out", CINE, read_stack(save(tmp_path / "in", make_series(CINE, **HISTORY))).frame(0))[5]
    assert {keyword: image.get(keyword) for keyword in HISTORY} == HISTORY


@pytest.mark.parametrize(
    ("size", "mass", "expected"),
    [
        (1.72, 68, (172, 68)),
        (172, 68, (172, 68)),
        (0, 68, (None, 68)),
        (1.72, 0, (172, None)),
        (0.5, 300, (None, None)),
    ],
)
def test_height_and_weight_are_read_where_plausible(tmp_path, size, mass, expected):
    stack = read_stack(save(tmp_path, make_series(CINE[..., :1], PatientSize=size, PatientWeight=mass)))
    assert (stack.height_cm, stack.weight_kg) == expected


@pytest.mark.parametrize("reader", ["ours", "another program"])
@pytest.mark.parametrize("slope", [1, "1.53455433455433"])
def test_acquired_images_are_told_from_synthetic_ones_and_kept_bit_for_bit(tmp_path, slope, reader):
    series = make_series(CINE, RescaleSlope=slope)
    source = read_stack(save(tmp_path / "in", [series[0], series[1][:3], series[2]]))
    ed = replace(source.frame(0), dicom_source=source.dicom_source)
    if reader != "ours":
        ed = replace(ed, dicom_source=source_of_files((tmp_path / "in").iterdir()))
    frames, filled = [2, None, 3, None, 0, None, 1, None], np.ones((3, 8), bool)
    filled[:, ::2] = ~source.acquired[:, [2, 3, 0, 1]]
    cine = np.repeat(source.voxels[..., [2, 3, 0, 1]], 2, axis=3) + 0.3 * filled
    sources = {(index, frame): (ed.dicom_source, frames[frame]) for index, frame in np.argwhere(~filled).tolist()}
    export_cine(tmp_path / "out", cine, ed, 80, np.where(filled, "synthetic", "acquired"), sources)

    for (index, frame), file in zip(np.ndindex(3, 8), sorted((tmp_path / "out").iterdir()), strict=True):
        image = pydicom.dcmread(file)
        assert image.ImageType[-1] == ("SYNTHETIC" if filled[index, frame] else "ACQUIRED")
        assert image.SeriesDescription.startswith("SYNTHETIC - research only (in part)")
        assert (image.pixel_array[:8, 0] == 0).all() == filled[index, frame]
        if not filled[index, frame]:
            original = series[index][frames[frame]]
            assert image.PixelData == original.PixelData
            assert [item.ReferencedSOPInstanceUID for item in image.SourceImageSequence] == [original.SOPInstanceUID]
    again = read_stack(tmp_path / "out")
    np.testing.assert_array_equal(again.voxels[:, :, ~filled], cine[:, :, ~filled])
    assert again.synthetic and len(again.warnings) == 1


def test_no_image_of_a_synthetic_input_passes_as_acquired(tmp_path):
    export_cine(tmp_path, CINE, Stack(CINE[..., 0], AFFINE, synthetic=True), kinds="acquired")
    assert {pydicom.dcmread(file).ImageType[-1] for file in tmp_path.iterdir()} == {"SYNTHETIC"}


@pytest.mark.parametrize("rate", [None, 72.5])
@pytest.mark.parametrize("times", [[np.nan] * 4, [0, np.nan, 286, np.nan], [20, 150, 286, 700], [760, 130, 330, 550]])
@pytest.mark.parametrize("kind", ["acquired", "synthetic"])
def test_frames_read_back_in_order_with_only_the_times_and_the_rate_that_were_given(tmp_path, kind, times, rate):
    voxels = CINE[:40, :, :2]
    images = export(tmp_path, voxels, Stack(voxels[..., 0], AFFINE), rate, kinds=kind, triggers_ms=times)
    assert all(("HeartRate" in image) == ("NominalInterval" in image) == bool(rate) for image in images)
    cine = read_stack(tmp_path)
    np.testing.assert_array_equal(cine.voxels[:, 30:], voxels[:, 30:])
    np.testing.assert_array_equal([np.nan] * 4 if cine.triggers_ms is None else cine.triggers_ms[1], times)
    assert (cine.heart_rate, cine.acquired) == (rate and pytest.approx(rate, abs=0.1), None)
    assert set(codes_of(cine)) <= {"synthetic_input"}


def test_ed_and_es_keep_their_own_source_scale_and_trigger_time(tmp_path):
    series = [
        make_series(CINE[..., [frame]], number=5 + frame, TriggerTime=time, RescaleSlope=slope)
        for frame, time, slope in ((0, 0, "1.37"), (1, 286, "2.11"))
    ]
    stacks = [read_stack(save(tmp_path / name, one)) for name, one in zip(("ed", "es"), series, strict=True)]
    images = export(
        tmp_path / "out",
        np.stack([stack.voxels for stack in stacks], axis=3),
        stacks[0],
        kinds="acquired",
        triggers_ms=np.column_stack([stack.triggers_ms for stack in stacks]),
        sources={(index, frame): (stacks[frame].dicom_source, 0) for index, frame in np.ndindex(3, 2)},
    )
    for (index, frame), image in zip(np.ndindex(3, 2), images, strict=True):
        [original], [reference] = series[frame][index], image.SourceImageSequence
        assert reference.ReferencedSOPInstanceUID == original.SOPInstanceUID
        for keyword in ("PixelData", "TriggerTime", "RescaleSlope"):
            assert image[keyword].value == original[keyword].value


def test_gaps_and_resampled_slices_read_back_as_such(tmp_path):
    kinds = np.array([["acquired", "", "acquired", ""], ["acquired"] * 4, ["resampled"] * 4])
    assert len(export(tmp_path, CINE, Stack(CINE[..., 0], AFFINE), kinds=kinds)) == 10
    cine = read_stack(tmp_path)
    np.testing.assert_array_equal(cine.acquired, kinds != "")
    np.testing.assert_array_equal(cine.voxels[:, :, cine.acquired], CINE[:, :, kinds != ""])
    assert (cine.synthetic, cine.resampled) == (False, (2,))


@pytest.mark.parametrize("keyword", ["StudyDescription", "PatientID", "PatientName", "AccessionNumber"])
def test_a_backslash_in_an_inherited_text_is_exported_as_it_was(tmp_path, keyword):
    ed = read_stack(save(tmp_path / "in", make_series(CINE[..., :1], **{keyword: "Cardiac\\Function"})))
    export(tmp_path / "out", CINE[..., :1], ed)
    assert b"Cardiac\\Function" in next((tmp_path / "out").iterdir()).read_bytes()
