"""For any orientation and spacing, reading and writing keep every voxel at its place in the patient."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK
from hypothesis import given, settings
from hypothesis import strategies as st

from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.imaging.nrrd import write_volume_sequence
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.imaging.stack import Stack
from Testing.imaging.made_dicom import export_cine
from Testing.imaging.made_images import LPS, make_affine, numbered, reoriented

seeded = settings(max_examples=25, derandomize=True, database=None, deadline=None)
TOLERANCE_MM = 0.01


@st.composite
def images(draw, max_shear=0.0):
    """(x, y, z, t) voxels with values from 1000, and their affine: any direction, handedness and axis order."""
    shape = (draw(st.integers(20, 24)), draw(st.integers(20, 24)), draw(st.integers(1, 4)), 2)
    affine = make_affine(
        spacing=draw(st.tuples(st.floats(0.5, 2.5), st.floats(0.5, 2.5), st.floats(4, 15))),
        degrees=draw(st.tuples(*[st.integers(-180, 180) | st.sampled_from([0, 90, 180])] * 3)),
        origin=draw(st.tuples(*[st.floats(-500, 500)] * 3)),
    )
    affine[:3, 2] += draw(st.floats(-max_shear, max_shear)) * affine[:3, 0]
    return reoriented(numbered(shape) + 1000, affine, draw(st.permutations(range(3))), draw(st.sets(st.integers(0, 2))))


def places(voxels, affine):
    """Where each value lies, as rows of x, y, z, frame in order of value."""
    indices = np.column_stack(np.unravel_index(voxels.argsort(axis=None), voxels.shape))
    return np.column_stack([nib.affines.apply_affine(affine, indices[:, :3]), indices[:, 3:]])


def assert_same_places(found, expected):
    np.testing.assert_array_equal(np.sort(found[0], axis=None), np.sort(expected[0], axis=None))
    np.testing.assert_allclose(places(*found), places(*expected), atol=TOLERANCE_MM)


def as_itk_sees(path):
    image = SimpleITK.ReadImage(str(path))
    size = image.GetDimension()
    matrix = (np.reshape(image.GetDirection(), (size, size)) * image.GetSpacing())[:3, :3]
    voxels = SimpleITK.GetArrayFromImage(image)
    voxels = voxels.T if voxels.ndim == size else voxels.transpose(2, 1, 0, 3)
    return voxels, LPS @ nib.affines.from_matvec(matrix, image.GetOrigin()[:3])


def as_phaseflow_sees(path):
    image = read_stack(path)
    return image.voxels, image.affine


@pytest.fixture(scope="module")
def new_folder(tmp_path_factory):
    return lambda: tmp_path_factory.mktemp("image")


@seeded
@given(images(max_shear=0.3))
def test_nifti_and_nrrd_read_back(new_folder, image):
    folder = new_folder()
    write_nifti(folder / "a.nii.gz", *image)
    write_volume_sequence(folder / "a.seq.nrrd", *image, [0, 0.4])
    assert_same_places(as_phaseflow_sees(folder / "a.nii.gz"), image)
    assert_same_places(as_phaseflow_sees(folder / "a.seq.nrrd"), image)
    assert_same_places(as_itk_sees(folder / "a.seq.nrrd"), image)


@seeded
@given(images())
def test_itk_agrees_on_nifti_that_phaseflow_writes(new_folder, image):
    write_nifti(path := new_folder() / "a.nii", *image)
    assert_same_places(as_itk_sees(path), image)


@seeded
@given(images(), st.sampled_from(["a.nii", "a.nrrd"]))
def test_phaseflow_agrees_on_what_itk_writes(new_folder, image, name):
    voxels, affine = image[0][..., 0], LPS @ image[1]
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    itk = SimpleITK.GetImageFromArray(voxels.T)
    itk.SetSpacing(spacing.tolist())
    itk.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
    itk.SetOrigin(affine[:3, 3].tolist())
    SimpleITK.WriteImage(itk, str(path := new_folder() / name))
    assert_same_places(as_phaseflow_sees(path), (voxels, image[1]))


@seeded
@given(images(max_shear=0.3))
def test_dicom_reads_back_in_phaseflow_and_in_itk(new_folder, image):
    voxels, affine = image
    export_cine(folder := new_folder(), voxels, Stack(voxels[..., 0], affine), 60)
    first_file_voxels, first_file_affine = as_itk_sees(folder / "slice000_frame000.dcm")
    for found, found_affine in (as_phaseflow_sees(folder), (first_file_voxels[..., None], first_file_affine)):
        # The mark covers the first rows.
        found_affine[:3, 3] += 12 * found_affine[:3, 1]
        values = found[:, 12:]
        expected = places(voxels, affine)[np.sort(values, axis=None) - 1000]
        np.testing.assert_allclose(places(values, found_affine), expected, atol=TOLERANCE_MM)
