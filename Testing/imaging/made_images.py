"""Small images with known values, and checks that the format tests share."""

import nibabel as nib
import nrrd
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.reading import read_stack

LPS = np.diag([-1.0, -1.0, 1.0, 1.0])


def make_affine(spacing=(1.25, 1.5, 10.0), degrees=(20, -35, 50), origin=(30.0, -40.0, 55.0)):
    return nib.affines.from_matvec(Rotation.from_euler("xyz", degrees, degrees=True).as_matrix() * spacing, origin)


def numbered(shape, dtype=np.int16):
    """Every voxel has a value of its own, so that none can move unnoticed."""
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def reoriented(voxels, affine, order, flips=()):
    """The same image in the patient, stored with its spatial axes in `order` and then `flips` reversed."""
    voxels, affine = voxels.transpose(*order, *range(3, voxels.ndim)), affine[:, [*order, 3]]
    for axis in flips:
        affine[:, 3] += affine[:, axis] * (voxels.shape[axis] - 1)
        affine[:, axis] *= -1
    return np.flip(voxels, tuple(flips)), affine


def save_nifti(path, voxels, affine, **fields):
    """Saves with nibabel alone, then overwrites header fields as another program might have left them."""
    nib.Nifti1Image(voxels, affine, dtype=voxels.dtype).to_filename(path)
    if fields:
        with open(path, "r+b") as file:
            header = nib.Nifti1Header.from_fileobj(file)
            for name, value in fields.items():
                header[name] = value
            file.seek(0)
            file.write(header.binaryblock)
    return path


def shifted(affine, voxels):
    return affine @ np.block([[np.eye(3), np.reshape(voxels, (3, 1))], [0, 0, 0, 1]])


def save_segmentation(folder, layers, *, crop=(0, 0, 0), affine=None, legacy=False):
    """`layers` is a list of {segment name: voxels}."""
    affine = LPS @ shifted(make_affine() if affine is None else affine, crop)
    header = {"space": "left-posterior-superior", "space origin": affine[:3, 3]}
    segments = [(layer, value, name) for layer, names in enumerate(layers) for value, name in enumerate(names, 1)]
    for index, (layer, value, name) in enumerate(segments):
        header |= {f"Segment{index}_ID": f"Segment_{index}", f"Segment{index}_Name": name}
        if not legacy:
            header |= {f"Segment{index}_Layer": str(layer), f"Segment{index}_LabelValue": str(value)}
    voxels = np.array([sum(value * inside for value, inside in enumerate(layer.values(), 1)) for layer in layers], "u1")
    voxels = voxels[:, crop[0] :, crop[1] :, crop[2] :]
    header["space directions"] = [[np.nan] * 3] * (len(layers) > 1) + [*affine[:3, :3].T]
    nrrd.write(str(folder / "a.seg.nrrd"), voxels if len(layers) > 1 else voxels[0], header)
    return folder / "a.seg.nrrd"


def assert_image(image, voxels, affine):
    np.testing.assert_array_equal(image.voxels, voxels, strict=True)
    np.testing.assert_allclose(image.affine, affine, atol=1e-3)


def assert_refused(path, cause, read=read_stack, **options):
    with pytest.raises(InputError, match=cause) as refusal:
        read(path, **options)
    message = str(refusal.value)
    assert str(path) in message
    assert "\n" not in message
    return message


def warns(image, text):
    return any(text in warning for warning in image.warnings)


def codes_of(image):
    return [notice.code for notice in image.notices]
