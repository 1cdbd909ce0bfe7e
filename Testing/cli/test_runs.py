"""One input and its folder: what is printed, what is kept, and what is refused."""

import json
from dataclasses import replace
from pathlib import Path

import pydicom
import pytest

from PhaseFlowCore import read_stack
from PhaseFlowCore.cli import runner
from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.options import Options
from PhaseFlowCore.vocabulary import SYNTHETIC_NOTICE
from Testing.imaging.made_dicom import export_cine


@pytest.fixture
def synthesize(phaseflow, engine, write_input, beat):
    write_input("ed.nii.gz")
    write_nifti("mask.nii.gz", beat.labels[..., 0], beat.cine.affine)
    return lambda *flags: phaseflow("synthesize", "ed.nii.gz", "-o", "out", *flags)


def saved():
    return json.loads(Path("out/summary.json").read_text())


def test_it_prints_the_device_the_values_the_results_id_and_the_notice(synthesize):
    done = synthesize("--ef", "35")
    assert done.status == 0 and not done.err and "review" not in done.out
    for text in ("cpu. No GPU was found.", "35.0%   set by you", f"ID {saved()['fingerprint'][:8]}", SYNTHETIC_NOTICE):
        assert text in done.out


def test_calls_for_review_are_printed_apart_from_notes(synthesize, engine):
    engine.notices += [Notice("series_chosen", "Used series 5."), Notice("lv_not_covered", "It misses the [apex].")]
    engine.changes["suspect"] = [{"slice": 3, "frames": [1, 2], "reason": "ghosted"}]
    assert (
        "Needs review:\n  - It misses the [apex].\n"
        "Suspect, and kept:\n  - slice 3, frames 1-2: ghosts, stripes or blur\n"
        "Notes:\n  - Used series 5.\n"
    ) in synthesize().out


def test_flags_are_read_as_people_type_them(synthesize, engine, beat):
    flags = "--pathology dcm --ef 35,5% --heart-rate 72bpm --label 007 --weaken LAD --weaken 12:0.5 --mask mask.nii.gz"
    synthesize(*flags.split())
    assert engine.calls[0].options == Options(pathology="DCM", ef=35.5, heart_rate=72, label="007", weaken="LAD;12:0.5")
    assert (engine.calls[0].mask.voxels == beat.labels[..., 0]).all()


def test_repair_is_a_switch_that_is_off_by_default(phaseflow, engine, write_input):
    phaseflow("complete", write_input("a.nii"), "-o", "plain")
    phaseflow("complete", "--repair", "a.nii", "-o", "repaired")
    assert [call.options.repair for call in engine.calls] == [None, True]


def test_a_frame_number_given_as_the_es_stack_gets_the_right_flag(synthesize):
    done = synthesize("--es", "12")
    assert done.status == 2 and "12 is a number" in done.err and "use --es-frame" in done.err


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_the_same_result_is_kept_without_loading_the_model(synthesize, engine, write_input, flags):
    synthesize("--ef", "35")
    write_input("ed.nii.gz")
    done = synthesize("--ef", "35.0", *flags)
    assert done.status == 0 and "Skipped" in done.out and engine.loads == 1


@pytest.mark.parametrize("flags", ["--ef 35", "--label x", "--mask mask.nii.gz", "--model other", ""])
def test_another_option_mask_model_or_image_needs_overwrite(synthesize, engine, write_input, flags):
    synthesize()
    if not flags:
        write_input("ed.nii.gz", gain=2)
    done = synthesize(*flags.split())
    assert done.status == 2 and "--overwrite" in done.err and len(engine.calls) == 1
    assert synthesize(*flags.split(), "--overwrite").status == 0 and len(engine.calls) == 2


def test_another_job_or_es_stack_needs_overwrite_and_leaves_nothing_of_the_old_result(phaseflow, engine, write_input):
    ed, one, other = (write_input(f"{gain}.nii", gain) for gain in (1, 2, 3))
    runs = [("synthesize", ed), ("synthesize", ed, "--es", one), ("synthesize", ed, "--es", other)]
    runs += [("measure", ed, "--es", other), ("complete", ed), ("measure", ed)]
    for number, words in enumerate(runs):
        assert phaseflow(*words, "-o", "out").status == (2 if number else 0)
        assert phaseflow(*words, "-o", "out", "--overwrite").status == 0 and len(engine.calls) == number + 1
        assert "Skipped" in phaseflow(*words, "-o", "out").out
        assert Path("out/cine.nii.gz").exists() == (words[0] != "measure")


@pytest.mark.parametrize("stated", [{"weight_kg": 70}, {"trigger_ms": 300}, {"synthetic": True}])
def test_what_a_file_states_beside_its_voxels_makes_it_another_input(synthesize, monkeypatch, stated):
    synthesize()
    monkeypatch.setattr(runner, "read_stack", lambda *_, **__: replace(read_stack("ed.nii.gz"), **stated))
    assert "--overwrite" in synthesize().err


def test_an_anonymised_copy_of_a_study_is_another_input(phaseflow, engine, beat):
    export_cine("study", beat.cine.voxels[..., :2], beat.cine.frame(0))
    for name in ("Doe^Jane", "Anonymous"):
        for path in Path("study").iterdir():
            dataset = pydicom.dcmread(path)
            dataset.PatientName = name
            dataset.save_as(path)
        done = phaseflow("synthesize", "study", "-o", "out", "--overwrite")
        assert "Wrote" in done.out and name not in done.out + Path("out/summary.json").read_text()


def test_a_result_of_another_version_is_made_again_only_with_overwrite(synthesize, monkeypatch):
    synthesize()
    monkeypatch.setattr(runner, "__version__", "99")
    assert "Skipped" in synthesize().out and "Wrote" in synthesize("--overwrite").out


def test_a_missing_file_or_export_is_made_up_for(synthesize):
    synthesize()
    assert synthesize("--export", "seq.nrrd").status == 0
    Path("out/cine.seq.nrrd").unlink()
    assert synthesize().status == 0 and Path("out/cine.seq.nrrd").exists()


@pytest.mark.parametrize(
    "words", ["out/cine.nii.gz", "ed.nii.gz --mask out/labels.nii.gz", "ed.nii.gz --es out/cine.nii.gz", "link.nii.gz"]
)
def test_an_input_is_never_replaced_by_its_own_result(synthesize, phaseflow, engine, words):
    synthesize()
    Path("link.nii.gz").symlink_to("out/cine.nii.gz")
    before, done = saved(), phaseflow("synthesize", *words.split(), "-o", "out", "--overwrite")
    assert done.status == 2 and "is an input of this run" in done.err and saved() == before and len(engine.calls) == 1


@pytest.mark.parametrize("damage", ["missing", "empty", "truncated", "no heart"])
def test_a_bad_input_is_named_and_leaves_no_folder(synthesize, write_input, damage):
    path = Path("ed.nii.gz")
    if damage == "missing":
        path.unlink()
    elif damage == "no heart":
        write_input(path.name, gain=-1)
    else:
        path.write_bytes(path.read_bytes()[: 0 if damage == "empty" else 2000])
    done = synthesize()
    assert done.status == 2 and done.err.count("ed.nii.gz") == 1 and done.err.count("\n") == 1
    assert not Path("out").exists()


def test_a_summary_with_any_key_missing_or_spoiled_gives_no_traceback(phaseflow, engine, write_input):
    words = "measure", write_input("ed.nii"), "-o", "out"
    phaseflow(*words)
    whole, path = saved(), Path("out/summary.json")
    for key in whole:
        for damaged in ({name: whole[name] for name in whole if name != key}, whole | {key: "text"}):
            path.write_text(json.dumps(damaged))
            done = phaseflow(*words)
            assert (done.status, done.err.count("\n")) in ((0, 0), (2, 1)), key
