"""Our own output is known again, by whatever trace is left of it."""

import json

import numpy as np
import pydicom
import pytest
import SimpleITK

from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.imaging.nrrd import write_displacement_sequence, write_volume_sequence
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.imaging.stack import DisplacementSequence, Stack
from Testing.imaging.made_dicom import AFFINE, export_cine
from Testing.imaging.made_images import codes_of, save_nifti

CINE = np.random.default_rng(0).integers(0, 900, (90, 70, 2, 3)).astype("i2")
TRACES = ("SeriesDescription", "ImageType", "DerivationDescription", "ImageComments", "Manufacturer")


def is_marked(path):
    image = read_stack(path)
    assert codes_of(image).count("synthetic_input") == image.synthetic
    return image.synthetic


@pytest.mark.parametrize("synthetic", [True, False])
def test_each_writer_marks_on_request(tmp_path, synthetic):
    write_nifti(tmp_path / "a.nii.gz", CINE, AFFINE, synthetic=synthetic)
    write_volume_sequence(tmp_path / "a.seq.nrrd", CINE, AFFINE, range(3), synthetic=synthetic)
    field = DisplacementSequence(np.zeros((2, 2, 2, 3, 3), "f4"), AFFINE)
    write_displacement_sequence(tmp_path / "u.seq.nrrd", field, range(3), synthetic=synthetic)
    assert is_marked(tmp_path / "a.nii.gz") == is_marked(tmp_path / "a.seq.nrrd") == synthetic
    assert (b"SYNTHETIC" in (tmp_path / "u.seq.nrrd").read_bytes()) == synthetic


def test_itk_carries_the_mark_from_nifti_to_nrrd(tmp_path):
    write_nifti(tmp_path / "a.nii", CINE[..., 0], AFFINE)
    SimpleITK.WriteImage(SimpleITK.ReadImage(str(tmp_path / "a.nii")), str(tmp_path / "a.nrrd"))
    assert is_marked(tmp_path / "a.nrrd")


def test_what_dcm2niix_leaves_of_the_marks(tmp_path):
    assert is_marked(save_nifti(tmp_path / "a.nii", CINE, AFFINE, aux_file=b"Synthetic motion, not a"))
    assert is_marked(save_nifti(tmp_path / "s_SYNTHETIC_-_research_only_9001.nii", CINE, AFFINE))
    (tmp_path / "b.json").write_text(json.dumps({"SeriesDescription": "SYNTHETIC - research only: cine"}))
    assert is_marked(save_nifti(tmp_path / "b.nii", CINE, AFFINE))


@pytest.mark.parametrize("kept", [*TRACES, "PixelData", None])
def test_any_one_trace_marks_a_dicom_series(tmp_path, kept):
    export_cine(tmp_path, CINE, Stack(CINE[..., 0], AFFINE), 60)
    for file in tmp_path.iterdir():
        image = pydicom.dcmread(file)
        for keyword in set(TRACES) - {kept}:
            del image[keyword]
        if kept != "PixelData":
            image.PixelData = CINE[:, :, 0, 0].tobytes()
        image.save_as(file)
    assert is_marked(tmp_path) == (kept is not None)


@pytest.mark.parametrize("turn", [lambda v: v[:, ::-1], lambda v: v[::-1].swapaxes(0, 1) / 900])
def test_the_burnt_in_mark_survives_a_converter_that_keeps_only_the_voxels(tmp_path, turn):
    export_cine(tmp_path / "out", CINE, Stack(CINE[..., 0], AFFINE), 60)
    assert is_marked(save_nifti(tmp_path / "a.nii", turn(read_stack(tmp_path / "out").voxels), AFFINE))
