import nrrd
import numpy as np
import pytest
import SimpleITK

from PhaseFlowCore.imaging.nrrd import write_displacement_sequence, write_volume_sequence
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.imaging.stack import DisplacementSequence
from Testing.imaging.made_images import LPS, assert_image, assert_refused, make_affine, numbered, warns

CINE, AFFINE = numbered((6, 5, 3, 4)), make_affine()
STACK = CINE[..., 0]
DIRECTIONS, ORIGIN = (LPS @ AFFINE)[:3, :3].T, (LPS @ AFFINE)[:3, 3]
NONE = [np.nan] * 3


@pytest.fixture
def save(tmp_path):
    def save(voxels, fields=(), name="Jürgen 心脏.nrrd"):
        header = {"space": "left-posterior-superior", "space directions": DIRECTIONS, "space origin": ORIGIN}
        header = {key: value for key, value in (header | dict(fields)).items() if value is not None}
        nrrd.write(str(tmp_path / name), voxels, header)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("space", "signs"),
    [("left-posterior-superior", [1, 1, 1]), ("right-anterior-superior", [-1, -1, 1]), ("LAS", [1, -1, 1])],
)
@pytest.mark.parametrize(("unit", "scale"), [("mm", 1), ("cm", 0.1), ("m", 1e-3)])
def test_any_space_and_unit_become_ras_millimetres(save, space, signs, unit, scale):
    factor = np.multiply(signs, scale)
    fields = {"space directions": DIRECTIONS * factor, "space origin": ORIGIN * factor, "space units": [unit] * 3}
    image = read_stack(save(STACK, fields | {"space": space}))
    assert_image(image, STACK, AFFINE)
    assert image.warnings == ()


@pytest.mark.parametrize(("name", "encoding"), [("a.nrrd", "raw"), ("a.nrrd", "bzip2"), ("a.nhdr", "gzip")])
def test_encodings_byte_order_and_a_detached_header(save, name, encoding):
    assert_image(read_stack(save(STACK.astype(">i2"), {"encoding": encoding}, name)), STACK, AFFINE)


@pytest.mark.parametrize(("start", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_detached_header_may_name_its_data_file_in_any_language(save, start, line_end):
    header = save(STACK, {"encoding": "raw"}, "a.nhdr")
    data = header.with_suffix(".raw").rename(header.with_name("Jürgen 心脏.raw"))
    assert_refused(header, "data file that it names is missing")
    header.write_text(start + header.read_text().replace("a.raw", data.name), "utf-8", newline=line_end)
    assert_image(image := read_stack(header), STACK, AFFINE)
    assert image.files == (str(header), str(data))


@pytest.mark.parametrize("axis", [0, 3])
@pytest.mark.parametrize(
    ("values", "unit", "rate"),
    [("0 0.2 0.4 0.6", "s", 75), ("20 220 420 620", "ms", 75), ("0 1 2 3", "", None), ("ED a b c", "s", None)],
)
def test_a_sequence_with_time_first_or_last(save, axis, values, unit, rate):
    fields = {
        "space directions": np.insert(DIRECTIONS, axis, NONE, axis=0),
        "kinds": ["list" if index == axis else "domain" for index in range(4)],
        "units": [unit if index == axis else "" for index in range(4)],
        f"axis {axis} index values": values,
    }
    image = read_stack(save(np.moveaxis(CINE, 3, axis), fields, "a.seq.nrrd"))
    assert_image(image, CINE, AFFINE)
    assert image.heart_rate == rate


def test_a_sequence_imported_from_dicom_has_its_times_in_frame_labels(save):
    fields = {
        "space directions": [*DIRECTIONS, NONE],
        "axis 3 index values": "0 1 2 3",
        "MultiVolume.FrameLabels": "0.0,250.0,500.0,750.0",
        "MultiVolume.FrameIdentifyingDICOMTagUnits": "ms",
    }
    assert read_stack(save(CINE, fields)).heart_rate == 60


def test_a_sequence_of_one_frame_is_a_stack(save):
    assert_image(read_stack(save(STACK[None], {"space directions": [NONE, *DIRECTIONS]})), STACK, AFFINE)


@pytest.mark.parametrize(
    ("voxels", "is_vector", "slice_spacing"), [(CINE, False, 10), (CINE, True, 10), (STACK[:, :, 0], False, 1)]
)
def test_files_as_itk_writes_them(tmp_path, voxels, is_vector, slice_spacing):
    image = SimpleITK.GetImageFromArray(voxels.transpose(2, 1, 0, 3) if is_vector else voxels.T, isVector=is_vector)
    image.SetSpacing((1.25, 1.5, 10, 1)[: image.GetDimension()])
    SimpleITK.WriteImage(image, str(tmp_path / "a.nrrd"))
    assert_image(read_stack(tmp_path / "a.nrrd"), np.atleast_3d(voxels), np.diag([-1.25, -1.5, slice_spacing, 1]))


def test_spacings_serve_where_there_are_no_directions(save):
    bare = dict.fromkeys(["space", "space directions", "space origin"])
    assert_image(read_stack(save(STACK, bare | {"spacings": [1.25, 1.5, 10]})), STACK, np.diag([-1.25, -1.5, 10, 1]))
    assert_refused(save(STACK, bare), "no voxel spacing")


@pytest.mark.parametrize("encoding", ["raw", "gzip"])
@pytest.mark.parametrize("length", [3, 200, -40])
def test_a_truncated_file_is_refused(save, encoding, length):
    path = save(STACK, {"encoding": encoding})
    path.write_bytes(path.read_bytes()[:length])
    assert_refused(path, "truncated")


def test_a_size_past_a_limit_is_refused_from_the_header(save):
    path = save(STACK)
    path.write_bytes(path.read_bytes().replace(b"sizes: 6 5 3", b"sizes: 60000 50000 3000"))
    assert_refused(path, "past the limit")


def test_a_segmentation_is_no_image(save):
    assert_refused(save(STACK, {"Segment0_ID": "Segment_1"}), "give it as the mask")


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "i8", "f4", "f8"])
def test_a_written_sequence_is_marked_and_timed(tmp_path, dtype):
    write_volume_sequence(path := tmp_path / "a.seq.nrrd", CINE.astype(dtype), AFFINE, [0, 0.2, 0.4, 0.6])
    image = read_stack(path)
    assert_image(image, CINE.astype(dtype), AFFINE)
    assert image.heart_rate == 75
    assert warns(image, "synthetic")


def test_displacements_are_written_in_lps_as_slicer_s_resampling_field(tmp_path):
    vectors = numbered((6, 5, 3, 4, 3), np.float32)
    write_displacement_sequence(path := tmp_path / "u.seq.nrrd", DisplacementSequence(vectors, AFFINE), range(4))
    values, header = nrrd.read(str(path))
    np.testing.assert_array_equal(np.moveaxis(values, 0, -1), vectors * [-1, -1, 1])
    np.testing.assert_allclose(header["space directions"], [NONE, *DIRECTIONS, NONE])
    np.testing.assert_allclose(header["space origin"], ORIGIN)
    assert header["kinds"] == ["vector", "domain", "domain", "domain", "list"]
    assert header["displacement field type"] == "resampling"
    assert header["content"] == "SYNTHETIC - research only"
    assert_refused(path, "vectors")


def test_a_sequence_that_is_written_without_timing_reads_back_without_a_heart_rate(tmp_path):
    write_volume_sequence(path := tmp_path / "a.seq.nrrd", numbered((6, 5, 4, 2)), make_affine())
    cine = read_stack(path)
    assert (cine.heart_rate, cine.frame_interval_s) == (None, None)
    assert nrrd.read_header(str(path))["labels"][-1] == "frame"
