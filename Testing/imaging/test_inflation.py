"""A small file whose header declares a small image is never inflated to a large one."""

import bz2
import gzip
import tracemalloc
import zipfile

import nrrd
import pytest
from pydicom.uid import DeflatedExplicitVRLittleEndian

from PhaseFlowCore.imaging.dicom import files
from PhaseFlowCore.imaging.reading import read_stack
from Testing.imaging.made_dicom import AFFINE, VOXELS, make_series
from Testing.imaging.made_images import assert_image, assert_refused, save_nifti

STACK, EXCESS = VOXELS[..., 0], 30_000_000


def assert_little_memory(read):
    tracemalloc.start()
    try:
        read()
        assert tracemalloc.get_traced_memory()[1] < EXCESS / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("bzip2", bz2.compress)])
def test_nrrd(tmp_path, encoding, compress):
    nrrd.write(str(path := tmp_path / "a.nrrd"), STACK, {"encoding": encoding, "spacings": [1, 2, 3]}, index_order="F")
    path.write_bytes(path.read_bytes().split(b"\n\n")[0] + b"\n\n" + compress(bytes(EXCESS)))
    assert_little_memory(lambda: assert_refused(path, "more data than its header declares"))


def test_nifti(tmp_path):
    content = save_nifti(tmp_path / "a.nii", STACK, AFFINE).read_bytes()
    (path := tmp_path / "a.nii.gz").write_bytes(gzip.compress(content + bytes(EXCESS)))
    assert_little_memory(lambda: assert_image(read_stack(path), STACK, AFFINE))
    assert_refused(save_nifti(tmp_path / "a.nii", STACK, AFFINE, vox_offset=5e9), "damaged")


@pytest.mark.parametrize("keyword", ["PixelData", "ICCProfile"])
@pytest.mark.parametrize("container", ["deflated", "zip"])
def test_dicom(tmp_path, monkeypatch, container, keyword):
    monkeypatch.setattr(files, "MAX_HEADER_BYTES", 1_000_000)
    [[image]] = make_series(VOXELS[:, :, :1, :1])
    setattr(image, keyword, bytes(EXCESS))
    if container == "deflated":
        image.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
    image.save_as(path := tmp_path / "a.dcm", enforce_file_format=True)
    if container == "zip":
        with zipfile.ZipFile(path := tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(tmp_path / "a.dcm")
    assert_little_memory(lambda: assert_refused(path, "more data than its header declares"))
