"""Images that lie in the cine's planes, but are not its magnitude images at rest."""

import numpy as np
import pytest

from PhaseFlowCore.imaging.dicom.reading import list_stacks
from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.imaging.reading import read_stack
from Testing.imaging.made_dicom import AFFINE, VOXELS, enhanced, images_of, make_series, save, series_per_slice
from Testing.imaging.made_images import assert_image, assert_refused, codes_of, warns

SMALL = VOXELS[:, :, :4, :4]


@pytest.mark.parametrize(
    ("attributes", "contrast"),
    [
        *(
            ({"SeriesDescription": name}, "late enhancement")
            for name in ("LGE_SAX", "2D Del Enh", "DE_high-res", "SA MDE")
        ),
        *(({"SeriesDescription": name}, "perfusion") for name in ("First Pass", "FGRE Time Course", "sa_perf_rest")),
        *(({"SeriesDescription": name}, "tagging") for name in ("SPAMM", "cine_tagging", "tl2d_grid", "DENSE")),
        *(({"SeriesDescription": name}, "mapping") for name in ("ShMOLLI", "T2map_SA", "T2* heart", "TI scout")),
        ({"ScanningSequence": ["GR", "IR"]}, "late enhancement"),
        ({"InversionTime": 280}, "late enhancement"),
        ({"InversionRecovery": "YES"}, "late enhancement"),
        ({"AcquisitionContrast": "PERFUSION"}, "perfusion"),
        ({"Tagging": "GRID"}, "tagging"),
        ({"ImageType": ["DERIVED", "PRIMARY", "T1 MAP"]}, "mapping"),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "P", "ND"]}, "phase"),
        ({"ScanningSequence": "SE", "EchoTrainLength": 24}, "dark-blood"),
    ],
)
def test_another_contrast_alone_is_refused_by_name_unless_series_insists(tmp_path, attributes, contrast):
    assert_refused(save(tmp_path, make_series(SMALL[..., :1], **attributes)), contrast)
    [notice] = read_stack(tmp_path, series=5).notices
    assert notice.code == "other_contrast" and contrast in notice.message


@pytest.mark.parametrize(
    "attributes",
    [
        {"SeriesDescription": "cine SA post perfusion"},
        {"SeriesDescription": "cine petit axe de base"},
        {"SeriesDescription": "SA FIESTA flow comp", "InversionTime": 0},
        {"ProtocolName": "STRESS PERFUSION/VIABILITY", "Manufacturer": "GE MEDICAL SYSTEMS"},
        {"ImageType": ["ORIGINAL", "PRIMARY", "M_FFE", "M", "FFE"], "Tagging": "NONE"},
    ],
)
def test_a_cine_that_only_mentions_another_scan_is_quiet(tmp_path, attributes):
    assert read_stack(save(tmp_path, make_series(SMALL, **attributes))).warnings == ()


@pytest.mark.parametrize("frames", [1, 4])
@pytest.mark.parametrize("name", ["EJE CORTO DE VI", "Ciné petit axe de coeur", "EIXO_CURTO_DE_VE"])
def test_the_preposition_de_is_no_delayed_enhancement(tmp_path, name, frames):
    assert read_stack(save(tmp_path, make_series(SMALL[..., :frames], SeriesDescription=name))).notices == ()


@pytest.mark.parametrize("name", ["Kurze Achse DE", "SA viability", "SAX pre perfusion", "SA before T1 map", "STIR"])
@pytest.mark.parametrize(
    ("frames", "attributes"),
    [(4, {}), (1, {"CardiacNumberOfImages": 20}), (1, {"ImageType": ["ORIGINAL", "PRIMARY", "M", "RETRO"]})],
)
def test_the_timing_of_a_cine_overrules_the_name_of_another_scan(tmp_path, name, frames, attributes):
    series = make_series(SMALL[..., :frames], SeriesDescription=name, **attributes)
    assert read_stack(save(tmp_path, series)).notices == ()


@pytest.mark.parametrize(
    ("attributes", "codes"),
    [
        ({"SeriesDescription": "Kurze Achse Tag 3"}, ["other_contrast"]),
        ({"SeriesDescription": "Kurze Achse Tag 3", "Tagging": "NONE"}, []),
        ({"SeriesDescription": "SA after flow"}, ["other_contrast"]),
        ({"SeriesDescription": "SA after flow", "PhaseContrast": "NO"}, []),
        ({"SeriesDescription": "SA loc"}, ["other_view"]),
        ({"SeriesDescription": "geplant auf 4CH"}, ["other_view"]),
    ],
)
def test_a_name_alone_never_refuses_a_short_axis_cine_but_ranks_it_second(tmp_path, attributes, codes):
    assert codes_of(read_stack(save(tmp_path, make_series(SMALL + 5000, number=6, **attributes)))) == codes
    if codes:
        assert_image(read_stack(save(tmp_path, make_series(SMALL))), SMALL, AFFINE)


def test_the_attributes_overrule_a_name_that_says_cine(tmp_path):
    assert_refused(save(tmp_path, make_series(SMALL, SeriesDescription="cine", ScanningSequence="IR")), "inversion")


@pytest.mark.parametrize("keyword", ["TriggerTime", "AcquisitionTime"])
def test_one_image_a_beat_is_perfusion(tmp_path, keyword):
    series = make_series(VOXELS[:, :, :3], TriggerTime=200)
    for phases in series:
        for beat, image in enumerate(phases):
            setattr(image, keyword, 800 * beat if keyword == "TriggerTime" else f"1015{0.8 * beat:06.3f}")
    assert_refused(save(tmp_path, series), "perfusion")


def private(group, creator, offset, vr, value, keep_creator=True):
    def mark(image):
        image.private_block(group, creator, create=True).add_new(offset, vr, value)
        if not keep_creator:
            del image[group, 0x10]

    return mark


PARTS = {
    "GE phase": private(0x43, "GEMS_PARM_01", 0x2F, "SS", 1),
    "GE imaginary, through an archive": private(0x43, "GEMS_PARM_01", 0x2F, "UN", b"\3\0", keep_creator=False),
    "Philips private": private(0x2005, "Philips MR Imaging DD 001", 0x11, "CS", "R"),
    "Philips real": lambda image: image.update({"ImageType": ["ORIGINAL", "PRIMARY", "R_FFE", "R", "FFE"]}),
    "Siemens phase": lambda image: image.update({"ImageType": ["ORIGINAL", "PRIMARY", "P", "RETRO"]}),
    "complex component": lambda image: image.update({"ComplexImageComponent": "IMAGINARY"}),
    "a later echo": lambda image: image.update({"EchoTime": 4.6}),
}


@pytest.mark.parametrize("is_first", [True, False])
@pytest.mark.parametrize("part", PARTS)
def test_the_magnitude_is_taken_from_a_series_that_holds_other_parts(tmp_path, part, is_first):
    magnitude, other = (make_series(v, SeriesInstanceUID="2.25.5", Manufacturer="GE") for v in (SMALL, SMALL + 5000))
    for image in images_of(magnitude if is_first else other):
        image.InstanceNumber += 100
    for image in images_of(other):
        PARTS[part](image)
    assert_image(read_stack(save(tmp_path, magnitude + other)), SMALL, AFFINE)


def test_the_frames_of_an_enhanced_file_state_their_own_part(tmp_path):
    [[file]] = enhanced(make_series(SMALL) + make_series(SMALL + 5000))
    for frame, pixels in zip(file.PerFrameFunctionalGroupsSequence, file.pixel_array, strict=True):
        frame.MRImageFrameTypeSequence = [type(frame)()]
        frame.MRImageFrameTypeSequence[0].ComplexImageComponent = "PHASE" if pixels.min() >= 5000 else "MAGNITUDE"
    file.ComplexImageComponent = "MIXED"
    assert_image(read_stack(save(tmp_path, [[file]])), SMALL, AFFINE)


def test_of_parts_that_nothing_tells_apart_the_first_is_taken_with_a_warning(tmp_path):
    series = make_series(np.stack([SMALL, SMALL + 5000], axis=4).reshape(6, 5, 4, 8))
    for image in images_of(series):
        image.TriggerTime = image.TriggerTime // 200 * 200
    image = read_stack(save(tmp_path, series))
    assert_image(image, SMALL, AFFINE)
    assert codes_of(image) == ["twin_images"]


@pytest.mark.parametrize("slices", [1, 3, 5])
@pytest.mark.parametrize("make", [make_series, series_per_slice])
@pytest.mark.parametrize("evidence", ["name", "rate", "trigger times"])
def test_stress_never_replaces_rest(tmp_path, evidence, make, slices):
    rest = make(HeartRate=None if evidence == "trigger times" else 75)
    stress = make(VOXELS + 5000, **{"number" if make is make_series else "first_number": 30}, AcquisitionTime="110000")
    for image in images_of(stress):
        if evidence == "name":
            image.SeriesDescription = "SA dobutamine 20"
        else:
            image.update({"TriggerTime": image.TriggerTime * 0.6, "HeartRate": 125 if evidence == "rate" else None})
    assert_image(read_stack(save(tmp_path, rest + stress[:slices])), VOXELS, AFFINE)


def test_stress_alone_is_read_with_a_warning(tmp_path):
    assert codes_of(read_stack(save(tmp_path, make_series(SMALL, SeriesDescription="sax_stress")))) == ["stress"]


def test_tags_that_no_header_mentions_are_seen_in_the_pixels(tmp_path):
    cine = make_phantom_cine(frames=2, size=(80, 80, 4), spacing=(2, 2, 10)).cine.voxels
    tagged = (cine * np.cos(np.pi * np.arange(80) / 5.3)[:, None, None] ** 2).astype("i2")
    image = read_stack(save(tmp_path, make_series(cine) + make_series(tagged, number=6)))
    assert_image(image, cine, AFFINE)
    assert codes_of(image) == ["series_chosen"]
    assert warns(read_stack(tmp_path, series=6), "tagging")
    named = make_series(tagged, SeriesDescription="SPAMM", CardiacNumberOfImages=2)
    assert_refused(save(tmp_path / "named", named), "tagging")


def test_a_later_stack_of_fragments_does_not_beat_a_whole_one(tmp_path):
    fragments = [phases[:3] for phases in make_series(VOXELS + 5000, number=6)]
    assert_image(read_stack(save(tmp_path, make_series() + fragments)), VOXELS, AFFINE)


def test_the_usable_stacks_of_a_list_of_files_are_listed_and_read(tmp_path):
    study = series_per_slice(SeriesDescription="SA Müller") + make_series(SMALL, number=20, SeriesDescription="stress")
    files = list(save(tmp_path, study + make_series(SMALL[..., :1], number=21, SeriesDescription="PSIR")).iterdir())
    rest, stress = list_stacks(files)
    assert rest.description == "series 5-9 (5 slices, 8 phases)"
    assert stress.description == "series 20 (4 slices, 4 phases, stress)"
    assert_image(read_stack(rest.files), VOXELS, AFFINE)
    assert_image(read_stack(stress.files), SMALL, AFFINE)
