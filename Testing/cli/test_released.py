"""The results and cohorts that earlier releases stored are taken up with nothing lost."""

import csv
import shutil
from pathlib import Path

import pytest

from Testing.released.samples import RELEASES, unpack_samples


@pytest.fixture(scope="module", params=RELEASES)
def samples(request, tmp_path_factory):
    return unpack_samples(tmp_path_factory.mktemp("samples"), request.param)


@pytest.fixture(autouse=True)
def stored(samples, tmp_path):
    """The cohort's case `weak` is done. Its case `lost` failed for want of an input, which is now there."""
    shutil.copytree(samples / "cohort", tmp_path / "cohort")
    shutil.copy(samples / "cases.csv", tmp_path)
    for name in ("ed.nii.gz", "missing.nii.gz"):
        shutil.copy(samples / "ed.nii.gz", tmp_path / name)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).iterdir()}


def table():
    with open("cohort/cohort.csv", encoding="utf-8-sig", newline="") as file:
        return {row["case"]: row for row in csv.DictReader(file)}


def test_a_cohort_goes_on_and_keeps_its_finished_cases_until_they_are_overwritten(phaseflow, engine):
    files, weak = contents("cohort/weak"), table()["weak"]
    for _ in range(2):
        done, rows = phaseflow("synthesize", "cases.csv", "-o", "cohort", "--frames", "2"), table()
        assert done.status == 2 and "--overwrite" in done.err and contents("cohort/weak") == files
        assert rows["weak"].items() >= (weak | {"error": done.err.strip().removeprefix("weak: ")}).items()
        assert (rows["weak"]["needs_review"], rows["weak"]["predicted_ef_percent"]) == ("false", weak["ef_percent"])
        assert rows["lost"]["status"] == "done" and rows["weak"]["version"] != rows["lost"]["version"]

    Path("cohort/weak/notes.txt").write_text("mine")
    done, rows = phaseflow("synthesize", "cases.csv", "-o", "cohort", "--frames", "2", "--overwrite"), table()
    assert done.status == 0 and "1 made, 1 skipped" in done.out and Path("cohort/weak/notes.txt").exists()
    assert (rows["weak"]["error"], rows["weak"]["ef_percent"]) == ("", "30")
    assert rows["weak"]["version"] == rows["lost"]["version"] and rows["weak"].get("site") == weak.get("site")


def test_other_cases_join_its_table_and_a_users_column_keeps_its_cells(phaseflow, engine):
    header, *lines = Path("cohort/cohort.csv").read_text("utf-8-sig").splitlines()
    Path("cohort/cohort.csv").write_text("\n".join([f"{header},needs_review", *(f"{line},ask" for line in lines)]))
    weak = table()["weak"]
    assert phaseflow("synthesize", "ed.nii.gz", "missing.nii.gz", "-o", "cohort").status == 0
    assert list(table()) == ["weak", "ed", "missing"]
    assert table()["weak"].items() >= (weak | {"needs_review": "false", "manifest_needs_review": "ask"}).items()
