import gzip
import io

import numpy as np
import pytest

from PhaseFlowCore.imaging.assembly import write_gzipped
from PhaseFlowCore.imaging.nifti import write_nifti


@pytest.mark.parametrize("seed", range(12))
def test_any_frames_come_back_bit_for_bit(seed):
    random = np.random.default_rng(seed)
    shape, dtype = (*random.integers(1, 90, 2), *random.integers(1, 6, 2)), ["u1", "<i2", "<f4", "<f8"][seed % 4]
    values = np.repeat(random.integers(0, 3, (*shape[:3], 1)).astype(dtype), shape[3], 3).copy(order="CF"[seed % 2])
    for _ in range(seed // 2):
        values[tuple(random.integers(shape))] = -0.0 if values.dtype.kind == "f" else 9
    write_gzipped(file := io.BytesIO(), values, b"head")
    write_gzipped(again := io.BytesIO(), values.copy(), b"head")
    assert file.getvalue() == again.getvalue()
    assert gzip.decompress(file.getvalue()) == b"head" + values.tobytes(order="F")


@pytest.mark.parametrize("dtype", [">i2", "f4", bool])
def test_a_compressed_cine_is_the_file_that_nibabel_writes(tmp_path, dtype):
    voxels = np.random.default_rng(0).integers(0, 300, (40, 30, 4, 3)).astype(dtype)
    for name in ("cine.nii", "cine.nii.gz"):
        write_nifti(tmp_path / name, voxels, np.diag([1.5, -1.5, 8, 1]), frame_interval_s=0.04)
    assert gzip.decompress((tmp_path / "cine.nii.gz").read_bytes()) == (tmp_path / "cine.nii").read_bytes()
