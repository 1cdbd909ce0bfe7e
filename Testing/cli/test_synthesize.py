import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import pydicom
import pytest

from PhaseFlowCore import read_stack
from PhaseFlowCore.cli import runner
from PhaseFlowCore.imaging.dicom_export import write_dicom_cine
from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.options import OPTIONS_OF, Options
from PhaseFlowCore.results import saving, writers
from PhaseFlowCore.vocabulary import SYNTHETIC_NOTICE
from Testing.cli.stand_in import known_cine, known_result, small_beat


@pytest.fixture
def synthesize(phaseflow, engine, write_input):
    write_input("ed.nii.gz")
    write_nifti("mask.nii.gz", small_beat().labels[..., 0], small_beat().cine.affine)
    return lambda *flags: phaseflow("synthesize", "ed.nii.gz", "-o", "out", *flags)


def test_it_prints_the_device_the_figures_the_warnings_and_the_notice(synthesize, engine):
    engine.warnings.append("The stack misses the [apex].")
    done, summary = synthesize(), json.loads(Path("out/summary.json").read_text())
    assert done.status == 0 and not done.err
    for text in ("cpu. No GPU was found.", f"{summary['ef_percent']:.1f}%", "not a diagnosis", "misses the [apex]."):
        assert text in done.out
    assert SYNTHETIC_NOTICE in done.out


def test_every_flag_reaches_the_engine(synthesize, engine):
    flags = "--pathology dcm --ef 35,5% --frames 12 --heart-rate 72 --ed-frame 0 --seed 7 --mask mask.nii.gz"
    synthesize(*flags.split())
    assert engine.calls[0].options == Options(pathology="DCM", ef=35.5, frames=12, heart_rate=72, ed_frame=0, seed=7)
    assert (engine.calls[0].mask.voxels == small_beat().labels[..., 0]).all()


@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_the_same_result_is_kept_without_loading_the_model(synthesize, engine, write_input, flags):
    synthesize("--ef", "35")
    write_input("ed.nii.gz")
    done = synthesize("--ef", "35.0", *flags)
    assert done.status == 0 and "Skipped" in done.out and engine.loads == 1


@pytest.mark.parametrize("flags", [["--ef", "35"], ["--mask", "mask.nii.gz"], ["--model", "other"], []])
def test_another_option_mask_model_or_image_needs_overwrite(synthesize, engine, write_input, flags):
    synthesize()
    if not flags:
        write_input("ed.nii.gz", gain=2)
    done = synthesize(*flags)
    assert done.status == 2 and "--overwrite" in done.err and len(engine.calls) == 1
    assert synthesize(*flags, "--overwrite").status == 0 and len(engine.calls) == 2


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


def test_an_anonymised_copy_of_a_study_is_another_input(phaseflow, engine):
    cine = small_beat().cine
    write_dicom_cine("study", cine.voxels, cine.frame(0), 60)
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


def test_an_input_is_never_replaced_by_its_own_result(synthesize, phaseflow):
    synthesize()
    for done in (
        synthesize("--mask", "out/labels.nii.gz", "--overwrite"),
        phaseflow("synthesize", "out/cine.nii.gz", "-o", "out", "--overwrite"),
    ):
        assert done.status == 2 and "would be replaced" in done.err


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


@pytest.mark.parametrize("job", OPTIONS_OF)
def test_a_summary_with_any_key_missing_or_spoiled_gives_a_whole_result_or_one_sentence(
    phaseflow, engine, write_input, monkeypatch, job
):
    result = known_result() if job == "synthesize" else known_cine(job, [(1, 2)])
    engine.run = lambda *_: result
    monkeypatch.setattr(
        saving, "write_files", lambda folder, *_: [(folder / name).touch() for name in writers.file_names(job, ())]
    )
    synthesize = partial(phaseflow, job, write_input("ed.nii"), "-o", "out")
    synthesize()
    whole = json.loads((path := Path("out/summary.json")).read_text())
    for key in whole:
        path.write_text(json.dumps({name: value for name, value in whole.items() if name != key}))
        done = synthesize()
        if key in ("format_version", "synthetic", "fingerprint", "exports", "files"):
            assert done.status == 2 and done.err.count("\n") == 1
        else:
            assert done.status == 0 and json.loads(path.read_text()).keys() == whole.keys()
        for spoiled in (None, "text"):
            path.write_text(json.dumps(whole | {key: spoiled}))
            assert synthesize().status in (0, 2)


def test_a_result_that_was_published_without_its_cine_is_made_again(synthesize):
    synthesize()
    summary = json.loads(Path("out/summary.json").read_text())
    del summary["files"]["cine.nii.gz"]
    Path("out/summary.json").write_text(json.dumps(summary))
    Path("out/cine.nii.gz").unlink()
    assert synthesize().status == 0 and Path("out/cine.nii.gz").exists()
