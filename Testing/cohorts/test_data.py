"""Several cohorts, and the checks on them."""

import gzip
import shutil

import numpy as np
import pytest

from PhaseFlowCore import InputError, read_stack
from PhaseFlowCore.cohorts.cache import CachedArrays
from PhaseFlowCore.cohorts.data import leaks, read_data, verify
from PhaseFlowCore.cohorts.layouts import read_patient
from PhaseFlowCore.cohorts.splits import SPLITS
from PhaseFlowCore.imaging.nifti import write_nifti
from Testing.cohorts import ES, rewrite, write_mnms_case, write_phantom_cohort


def named(folder, *diseases):
    for number, disease in enumerate(diseases):
        (patient := folder / f"p{number}").mkdir(parents=True)
        (patient / "Info.cfg").write_text("ED: 1\nES: 9\n" + (f"Group: {disease}\n" if disease else ""))
        (patient / f"p{number}_frame01_gt.nii.gz").touch()
    return folder


def test_a_disease_name_belongs_to_its_cohort(tmp_path):
    none, some = named(tmp_path / "none", None, "flu"), named(tmp_path / "some", "DCM", "HCM", "NOR", "ARV")
    five = named(tmp_path / "five", "DCM", "HCM", "NOR", "RV", "MINF", "Heart failure")
    data = read_data([none, some, five], 0)
    assert [{p.disease: p.group for p in cohort.patients(*SPLITS)} for cohort in data.cohorts] == [
        {"UNKNOWN": None, "FLU": None},
        dict.fromkeys(["DCM", "HCM", "NOR", "ARV"]),
        {name: name for name in ("DCM", "HCM", "NOR", "ARV", "MINF")} | {"HEART FAILURE": None},
    ]
    assert data.group_cohort.name == "five"
    assert read_data([none, some], 0).group_cohort.name == "some"
    assert read_data([none], 0).group_cohort is None


def test_cohorts_of_one_name_are_told_apart_and_one_given_twice_is_refused(tmp_path):
    first, second = named(tmp_path / "a" / "data", "NOR"), named(tmp_path / "b" / "data", "NOR")
    assert [cohort.name for cohort in read_data([first, second], 0).cohorts] == ["a_data", "b_data"]
    (tmp_path / "link").symlink_to(first)
    with pytest.raises(InputError, match="link is given twice"):
        read_data([first, second, tmp_path / "link"], 0)


def test_a_test_scan_that_another_cohort_trains_on_is_found_in_any_layout(tmp_path):
    acdc = write_phantom_cohort(tmp_path / "acdc", 2)
    for folder, index, code in (("Training", 1, "SAME"), ("Training", 0, "LEARNED"), ("Testing", 2, "NEW")):
        write_mnms_case(tmp_path / "mnms" / folder, index, code)
    (tmp_path / "mnms/cases.csv").write_text(f"External code,ED,ES\nSAME,0,{ES}\nLEARNED,0,{ES}\nNEW,0,{ES}\n")
    [leak] = leaks(read_data([acdc, tmp_path / "mnms"], 0))
    assert "patient002" in leak and "SAME" in leak


@pytest.mark.parametrize("suffix", ["frame01_gt", "frame03_gt", "frame03", "4d"])
def test_a_file_stored_with_other_axes_and_a_true_header_reads_the_same(tmp_path, suffix):
    def arrays():
        patient = read_patient(folder)
        return [patient.labels(0).voxels, patient.labels(ES).voxels, patient.image(ES).voxels, *patient.recording()]

    folder = write_phantom_cohort(tmp_path, 1) / "patient001"
    before, image = arrays(), read_stack(path := folder / f"patient001_{suffix}.nii.gz")
    turn = np.array([[0, -1, 0, 71], [1, 0, 0, 0], [0, 0, -1, 7], [0, 0, 0, 1]])
    write_nifti(path, image.voxels[::-1, :, ::-1].swapaxes(0, 1), image.affine @ turn, synthetic=False)
    assert all(map(np.array_equal, arrays(), before))


def test_labels_saved_with_no_geometry_go_by_their_shape(tmp_path):
    patient = read_patient(write_phantom_cohort(tmp_path, 1) / "patient001")
    before = patient.labels(0)
    write_nifti(patient.label_scans[0].path, before.voxels, np.eye(4))
    assert np.array_equal(patient.labels(0).voxels, before.voxels)
    assert np.array_equal(patient.labels(0).affine, before.affine)


def test_every_bad_patient_of_every_cohort_is_listed_at_once(tmp_path):
    a, b = write_phantom_cohort(tmp_path / "a", 5, test=0), write_phantom_cohort(tmp_path / "b", 3, test=0)
    labels = read_stack(shifted := a / "patient001/patient001_frame03_gt.nii.gz")
    write_nifti(shifted, labels.voxels, labels.affine + 9 * np.eye(4, k=3))
    rewrite(a / "patient002/patient002_frame01_gt.nii.gz", lambda voxels: voxels.clip(max=2))
    rewrite(a / "patient003/patient003_frame01_gt.nii.gz", lambda voxels: voxels[:-1])
    (a / "patient004/Info.cfg").write_text("ED: 1")
    (b / "patient001/patient001_4d.nii.gz").write_bytes(b"cut short")
    rewrite(b / "patient002/patient002_frame03_gt.nii.gz", lambda voxels: 2 * voxels)
    data = read_data([a, b], 0)
    with pytest.raises(InputError, match=r"^6 patients cannot be used") as refusal:
        verify(data, data.patients("train"))
    causes = ["ES: 12", "elsewhere in the patient", "no LV cavity", "71 x 72 x 8", "damaged", "other than 0 to 3"]
    for cause, line in zip(causes, str(refusal.value).splitlines()[1:], strict=True):
        assert cause in line and "patient00" in line


def test_a_patient_is_known_by_content_and_not_by_name_or_compression(tmp_path):
    folder = write_phantom_cohort(tmp_path, 1) / "patient001"
    digests, renamed = [read_patient(folder).digest], shutil.copytree(folder, tmp_path / "other")
    for path in folder.glob("*.gz"):
        (renamed / path.stem.replace("patient001", "other")).write_bytes(gzip.decompress(path.read_bytes()))
    assert read_patient(renamed).digest == digests[0]
    for path in folder.glob("*.gz"):
        rewrite(path, np.flipud)
        digests.append(read_patient(folder).digest)
    assert len(set(digests)) == 6


@pytest.mark.parametrize("harm", [lambda path: path.write_bytes(b""), lambda path: path.unlink()])
def test_a_damaged_cache_is_made_again(tmp_path, harm):
    CachedArrays(tmp_path / "key", lambda: {"a": np.arange(3)})
    assert CachedArrays(tmp_path / "key", pytest.fail)["a"].tolist() == [0, 1, 2]
    harm(tmp_path / "key" / "a.npy")
    assert CachedArrays(tmp_path / "key", lambda: {"a": np.arange(2)})["a"].tolist() == [0, 1]
    assert [path.name for path in tmp_path.iterdir()] == ["key"]
