"""The results that releases 0.1 and 0.2 stored."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.results.headlines import headlines, warning_messages
from PhaseFlowCore.results.migration import is_readable, upgraded
from PhaseFlowCore.results.saving import is_whole, saved_summary
from PhaseFlowCore.results.summary import measurements_by_source
from Testing.released.samples import RELEASES, unpack_samples
from Testing.results.known_results import known_result, without_drawing

STORED = ["0.1/result", "0.1/cohort/weak", "0.2/result", "0.2/cohort/weak", "0.2/completed", "0.2/measured"]
SAVING_KEYS = ("format_version", "fingerprint", "exports", "files")


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for release in RELEASES:
        unpack_samples(folder / release, release)
    return folder


def stored(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.mark.parametrize("name", STORED)
def test_a_stored_summary_is_read_whole_with_todays_keys(samples, name):
    old, new = stored(samples / name), saved_summary(samples / name)
    assert new.items() >= (old | {"format_version": 2}).items() and is_readable(new) and upgraded(new) == new
    assert new.keys() - set(SAVING_KEYS) == known_result(new["job"]).summary.keys()
    assert new["needs_review"] == bool(old["warnings"]) and warning_messages(new, "review") == old["warnings"]
    assert measurements_by_source(new)[0]["edv_ml"] == old["edv_ml"]
    assert headlines(new)[0].source == ("predicted" if new["job"] == "synthesize" else "measured")
    in_a_scene = upgraded({key: value for key, value in old.items() if key not in SAVING_KEYS})
    assert in_a_scene == {key: value for key, value in new.items() if key not in SAVING_KEYS} == upgraded(in_a_scene)


@pytest.mark.parametrize("name", STORED)
def test_a_stored_result_is_replaced_only_on_request(samples, name, tmp_path, monkeypatch):
    without_drawing(monkeypatch)
    folder = shutil.copytree(samples / name, tmp_path / "out")
    with pytest.raises(InputError, match="--overwrite"):
        known_result("measure").save(folder)
    known_result("measure").save(folder, overwrite=True)
    assert is_whole(folder, saved := stored(folder))
    assert {path.name for path in folder.iterdir()} == {*saved["files"], "summary.json"}


def test_what_0_1_said_of_a_cine_a_slice_and_a_synthetic_input_is_understood(samples):
    old = stored(samples / "0.1/result") | {"measured_ef_percent": 51.0}
    assert measurements_by_source(upgraded(old))[0] == {"edv_ml": old["edv_ml"], "ef_percent": 51.0}
    one_slice = upgraded(old | {"edv_ml": None, "esv_ml": None, "ed_area_cm2": 20.0, "es_area_cm2": 9.0})
    assert headlines(one_slice)[1][:3] == ("LV ED area", "20.0 cm2", "measured")
    warning = "The input is itself marked as synthetic, so nothing measured on it describes a patient."
    new = upgraded(old | {"warnings": ["Mind the base.", warning]})
    assert new["warning_codes"] == ["other", "synthetic_input"] and not measurements_by_source(new)[0]


@pytest.mark.parametrize("release", RELEASES)
def test_a_result_from_an_old_scene_is_saved_without_what_it_lacks(samples, release, tmp_path):
    summary = upgraded(
        {key: value for key, value in stored(samples / release / "result").items() if key not in SAVING_KEYS}
    )
    replace(known_result(), summary=summary, wall=None, segments=None, strain=None, fingerprint="").save(tmp_path)
    assert is_readable(saved := stored(tmp_path)) and not {"segments.csv", "strain.csv"} & saved["files"].keys()
    assert f"{summary['ef_percent']:.1f}" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("name", ["0.1/result", "0.2/measured"])
def test_a_damaged_or_newer_summary_is_unreadable_and_raises_nothing(samples, name):
    old = stored(samples / name)
    for summary in (old, upgraded(old)):
        for key in ("ef_percent", "warnings", "options", "es_frame", "heart_rate_source", "ef_interval"):
            assert not is_readable(upgraded({other: value for other, value in summary.items() if other != key}))
            assert not is_readable(upgraded(summary | {key: [[]]}))
        assert not is_readable(upgraded(summary | {"format_version": 3}))


def test_slicer_can_read_and_describe_a_summary_with_numpy_scipy_and_pillow_alone():
    absent = "torch isal jinja2 filelock nibabel nrrd pydicom yaml"
    modules = ", ".join(f"PhaseFlowCore.results.{name}" for name in ("migration", "origins", "style", "saving"))
    program = f"import sys; sys.modules.update(dict.fromkeys({absent!r}.split())); import {modules}"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=False).stderr == ""
