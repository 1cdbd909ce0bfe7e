import json
from collections import Counter

import numpy as np
import pytest

from PhaseFlowCore.cohorts.curves import read_curves
from PhaseFlowCore.cohorts.data import read_cohort, read_data, verify
from PhaseFlowCore.cohorts.layouts import read_patient
from PhaseFlowCore.cohorts.splits import SPLITS
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV
from Testing.cohorts import rewrite, write_mnms_case, write_phantom_cohort


@pytest.fixture
def full_download(tmp_path):
    for number in range(150):
        folder = tmp_path / ("training" if number < 100 else "testing") / f"patient{number + 1:03d}"
        folder.mkdir(parents=True)
        (folder / "Info.cfg").write_text(f"ED: 1\nES: 9\nGroup: {('NOR', 'DCM', 'HCM', 'MINF', 'RV')[number % 5]}\n")
        (folder / f"{folder.name}_frame01_gt.nii.gz").touch()
    return tmp_path


def test_the_full_download_is_split_as_published_by_group_and_seed(full_download):
    cohort = read_cohort(full_download, 42)
    for split, count in (("train", 21), ("val", 3), ("test", 6)):
        assert Counter(p.group for p in cohort.splits[split]) == dict.fromkeys(
            ("NOR", "DCM", "HCM", "MINF", "ARV"), count
        )
    assert len({patient.name for split in cohort.splits.values() for patient in split}) == 150
    assert cohort == read_cohort(full_download, 42) != read_cohort(full_download, 43)


def test_a_stated_split_is_followed(full_download):
    split = {"train": ["patient002", "patient120"], "test": ["patient001"]}
    (full_download / "split.json").write_text(json.dumps(split), encoding="utf-8-sig")
    assert {
        name: [p.name for p in members] for name, members in read_cohort(full_download, 0).splits.items()
    } == split | {"val": []}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"train": ["patient001"], "test": ["patient001"]}', "more than once"),
        ('{"train": ["patient999"]}', "patient999, which has no folder"),
        ('{"training": []}', "under the keys"),
        ("{", "not valid JSON"),
    ],
)
def test_a_faulty_split_is_refused(full_download, text, cause):
    (full_download / "split.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_cohort(full_download, 0)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffED: 4\r\nES: 12\r\nGroup: RV\r\n",
        "ED: 4\rES: 12\rGroup: RV",
        '# notes\n\ned = 04 \nes=12.0\ngroup : "arv"  # checked\n',
        "ED:\u00a04\nES:\t12\nGroup: RV\nHeight: 1,84\n",
        "ED: 4\nES: 12\nGroup: RV.\n",
        "ED: \uff14\nES: 12\nGroup: \uff32\uff36\n",
    ],
)
def test_info_files_are_read_as_people_save_them(tmp_path, text):
    (tmp_path / "Info.cfg").write_bytes(text.encode())
    patient = read_patient(tmp_path)
    assert (patient.ed, patient.es, patient.disease) == (3, 11, "ARV")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ED: 0\nES: 9\nGroup: NOR", "counted from 1"),
        ("ED: 1\nGroup: NOR", "ES: 12"),
        ("ED: 1\nES: 9\nES: 10\nGroup: NOR", "two values for ES"),
        ("ED: 1\nES: 9\nLabelled: RV, LV at ED", "must list the LV"),
        ("ED: 1\nES: 9\nLabelled: LV, scar", "must list the LV"),
    ],
)
def test_a_faulty_info_file_is_refused(tmp_path, text, cause):
    (tmp_path / "Info.cfg").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_patient(tmp_path)


@pytest.mark.parametrize(
    "table",
    [
        "External code,VendorName,ED,ES,Pathology\nA0S9V9,Siemens,{},{},HHD\n",
        '\ufeffM&Ms cases;;;\r\n\r\n"External Code";"ED";"ES";"Pathology"\r\n A0S9V9 ;{},0;{}.0;hhd\r\n;;;\r\n',
    ],
)
def test_one_phantom_reads_the_same_from_mnms_and_acdc(tmp_path, table):
    acdc = read_cohort(write_phantom_cohort(tmp_path / "acdc", 1), 0).patients("test")[0]
    frames = write_mnms_case(tmp_path / "mnms" / "Testing", 0, "A0S9V9", ed=4)
    (tmp_path / "mnms" / "cases.csv").write_bytes(table.format(*frames).encode())
    for path in list((tmp_path / "mnms").rglob("*.*")):
        path.with_name(f"._{path.name}").write_bytes(b"\0\5\26\7 Mac OS X")
    [mnms] = read_cohort(tmp_path / "mnms", 0).patients("test")
    assert (mnms.disease, mnms.ed, mnms.es) == ("HHD", 4, 1)
    for ours, theirs in ((acdc.ed, mnms.ed), (acdc.es, mnms.es)):
        assert np.array_equal(acdc.image(ours).voxels, mnms.image(theirs).voxels)
        assert np.array_equal(acdc.labels(ours).voxels, mnms.labels(theirs).voxels)
    assert np.array_equal(acdc.recording()[0], mnms.recording()[0])


@pytest.mark.parametrize("name", ["patient001", "patient090"])
def test_a_partial_cine_is_placed_in_its_ed_frame(real_data, name):
    patient = read_patient(real_data / "acdc" / name)
    voxels, observed = patient.recording()
    assert observed.all() == (name == "patient090")
    for frame, number in ((0, patient.ed), (patient.es - patient.ed, patient.es)):
        seen = observed[..., frame]
        assert np.array_equal(voxels[..., frame][seen], patient.image(number).voxels[seen])


@pytest.mark.parametrize(
    ("line", "drawn"),
    [
        ("", ((RV, MYOCARDIUM, LV),) * 2),
        ("Labelled: LV", ((LV,), (LV,))),
        ("Labelled: LV, myocardium at ED", ((MYOCARDIUM, LV), (LV,))),
        ("labelled = rv  at es; lv  # as drawn", ((LV,), (RV, LV))),
    ],
)
def test_an_info_file_may_say_which_labels_were_drawn(tmp_path, line, drawn):
    (tmp_path / "Info.cfg").write_text(f"ED: 1\nES: 9\n{line}\n")
    patient = read_patient(tmp_path)
    assert patient.drawn == drawn and patient.is_fully_labelled == (not line)


def test_a_partly_labelled_patient_passes_the_checks_and_has_a_digest_of_its_own(tmp_path):
    folder = write_phantom_cohort(tmp_path, 1, test=0) / "patient001"
    rewrite(folder / "patient001_frame01_gt.nii.gz", lambda labels: labels * (labels != RV))
    rewrite(folder / "patient001_frame03_gt.nii.gz", lambda labels: labels * (labels == LV))
    as_whole = read_patient(folder).digest
    with (folder / "Info.cfg").open("a") as file:
        file.write("Labelled: LV, myocardium at ED\n")
    data = read_data([tmp_path], 0)
    [patient] = data.patients("train")
    verify(data, [patient])
    assert drawn_in(patient) == [(0, *labels) for labels in patient.drawn] and patient.digest != as_whole


def drawn_in(patient):
    return [tuple(np.unique(patient.labels(frame).voxels)) for frame in (patient.ed, patient.es)]


def test_real_partly_labelled_patients_hold_what_they_state(real_data):
    data = read_data([real_data / "sunnybrook_pairs"], 0)
    patients = data.patients(*SPLITS)[::8]
    verify(data, patients)
    assert patients and not any(patient.is_fully_labelled for patient in patients)
    assert all(drawn_in(patient) == [(0, *labels) for labels in patient.drawn] for patient in patients)


def test_a_patients_number_finds_its_curve_although_one_table_writes_it_with_a_point(tmp_path):
    (tmp_path / "patients.csv").write_text("patient,heart_rate_bpm,slice_spacing_mm,edv_ml,esv_ml\n7.0,60,10,140,80\n")
    areas = "".join(f"7,{frame},{8000 + 1000 * abs(frame - 6)}\n" for frame in range(12))
    (tmp_path / "areas.csv").write_text(f"patient,frame,lv_mm2\n{areas}")
    [curve] = read_curves(tmp_path, 0).curves(*SPLITS)
    assert (curve.name, curve.volumes[0], curve.volumes.min()) == ("7", 140, 80)
