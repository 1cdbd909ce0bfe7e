"""The trials, with the shipped model, on a phantom whose cine is only a box of its field."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest

from PhaseFlowCore.cli.main import main
from PhaseFlowCore.cohorts.cohort import read_cohort
from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.evaluation.subjects import Subject
from PhaseFlowCore.evaluation.trials.catalogue import TRIALS
from PhaseFlowCore.evaluation.trials.gaps import EVERY_FOURTH
from PhaseFlowCore.evaluation.trials.recording import Recording, recording_of
from PhaseFlowCore.evaluation.trials.spoiled import SHIFT
from PhaseFlowCore.evaluation.trials.trial import Outcomes
from PhaseFlowCore.heart.segmenting import HeartSegmenter
from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.training.cycles import observe_cycle
from Testing.cohorts import ES, phantom_patient, write_phantom_cohort

BOX = np.s_[4:68, 6:66, 1:7]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder, cine = write_phantom_cohort(tmp_path_factory.mktemp("cohort"), 1), phantom_patient(0)[1].cine
    affine = cine.affine.copy()
    affine[:, 3] = cine.affine @ [*(side.start for side in BOX), 1]
    write_nifti(folder / "patient001/patient001_4d.nii.gz", cine.voxels[BOX], affine, synthetic=False)
    return folder


@pytest.fixture(scope="module")
def runs():
    return []


@pytest.fixture(scope="module")
def scored(cohort, runs, tmp_path_factory):
    def spy(engine, job, inputs, options, **more):
        runs.append((job, inputs, options, result := run(engine, job, inputs, options, **more)))
        return result

    folder, run = tmp_path_factory.mktemp("scores"), Engine.run
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(Engine, "run", spy)
        assert main(["evaluate", str(cohort), "-o", str(folder), "--device", "cpu"]) == 0
    return folder


@pytest.fixture(scope="module")
def figures(scored):
    """By trial, method and metric."""
    summary = json.loads((scored / "summary.json").read_text())
    return {
        trial: {method: {name: figure["value"] for name, figure in one.items()} for method, one in methods.items()}
        for trial, methods in (summary["trials"] | {"beat": summary["methods"]}).items()
    }


@pytest.fixture(scope="module")
def recording(cohort):
    engine, [patient] = Engine(device="cpu"), read_cohort(cohort, 0).patients("test")
    return recording_of(engine, Subject(patient, observe_cycle(patient, HeartSegmenter.of(engine.model))))


def test_every_trial_reaches_the_summary_the_rows_and_the_page(scored, figures):
    page = (scored / "report.html").read_text(encoding="utf-8")
    with (scored / "trials.csv").open(encoding="utf-8-sig", newline="") as text:
        rows = {(row["trial"], row["method"]): row for row in csv.DictReader(text)}
    for trial in (trial for group in TRIALS.values() for trial in group):
        assert list(figures[trial.name]) == list(trial.methods) and f"<h2>{trial.title}</h2>" in page
        assert set(trial.metrics) - set(figures[trial.name]["phaseflow"]) <= {"marked_in_infarcted", "infarct_auc"}
        assert figures[trial.name]["phaseflow"]["refused"] == 0
    assert float(rows["two_slices", "demons"]["psnr_db"]) == round(figures["two_slices"]["demons"]["psnr_db"], 4)


def test_complete_is_given_the_recorded_box_and_no_hidden_image(scored, runs):
    real = phantom_patient(0)[1].cine.voxels[BOX]
    known = {np.sort(image, None).astype(np.float32).tobytes() for image in real.reshape(64 * 60, -1).T}
    counts = []
    for voxels in (inputs.image.voxels for job, inputs, _, _ in runs if job == "complete"):
        images = [np.sort(image) for image in voxels.reshape(64 * 60, 6 * 5).T]
        counts.append((sum(not image.any() for image in images), sum(image.tobytes() in known for image in images)))
    fourth, clean, two_slices, arrhythmia, shift = counts
    assert (fourth, clean, two_slices, shift) == ((18, 12), (0, 30), (8, 22), (0, 20)) and arrhythmia[1] >= 20


def test_the_es_stack_is_put_in_its_true_place_once_and_left_to_the_model_once(scored, runs):
    timed, untimed = ((one.es, result) for job, one, _, result in runs if job == "synthesize" and one.es)
    assert timed[1].summary["es_frame"] == ES and untimed[0].trigger_ms is None
    assert timed[0].trigger_ms * timed[1].summary["heart_rate_bpm"] / 60_000 == pytest.approx(ES / 5)


def test_the_seeds_are_given_the_true_efs_and_a_requested_ef_is_met(figures, runs):
    ours = figures["beat"]["image_alone"]
    draws = [options for _, _, options, _ in runs if options.seed is not None and options.frames == 2]
    assert [options.seed for options in draws] == list(range(12))
    assert all(options.ef == ours["true_ef"] and options.rv_ef for options in draws)
    assert ours["seeds_sd"] > 0.01 and ours["asked_ef_miss"] < 1 and ours["asked_rv_ef_drag"] < 1


def test_methods_that_move_beat_those_that_do_not(figures):
    for method in ("phaseflow", "demons"):
        assert figures["ed_and_es"][method]["es_dice_lv"] > figures["ed_and_es"]["cross_fade"]["es_dice_lv"] + 0.1
        assert figures["two_slices"][method]["gain_db"] > 0
        assert figures["two_slices"][method]["ef_error"] < figures["two_slices"]["cross_fade"]["ef_error"]
    assert figures["es_alone"]["phaseflow"]["edv_error_percent"] < -figures["es_alone"]["still"]["edv_bias_percent"]


def test_the_measures_and_the_weakened_wall_are_read_the_right_way_round(figures):
    measured, weakened = figures["measure"]["phaseflow"], figures["weakened"]["phaseflow"]
    assert measured["ef_error"] == pytest.approx(figures["ed_and_es"]["phaseflow"]["ef_error"], abs=0.01)
    assert measured["strain_in_normal"] < -5 and measured["true_thickening_8"] > 10
    assert weakened["lateral_motion_kept"] < 0.5 < weakened["septum_motion_kept"]
    assert weakened["weakened_ef"] < weakened["normal_ef"] and weakened["lateral_marked"] > weakened["others_marked"]


def test_only_the_hidden_images_are_scored(recording):
    hidden = np.arange(5) == 3
    made = np.where(hidden[:, None, None], recording.images, 0)
    assert recording.score_images(made, hidden) == pytest.approx({"psnr_db": 100, "detail": 1})
    assert recording.score_images(made, ~hidden)["detail"] == 0


def test_a_slice_counts_as_found_only_if_it_is_set_aside(recording, monkeypatch):
    clean, acquired = recording.clean, np.ones((6, 5), bool)
    acquired[recording.two_slices[0]] = acquired[min({0, 1, 2} - set(recording.two_slices)), 0] = False
    monkeypatch.setattr(Recording, "completed", lambda *_: replace(clean, acquired=acquired))
    scores = SHIFT.run(recording.engine, recording.subject)["phaseflow"]
    assert (scores["found"], scores["good_discarded"]) == (0.5, 1 / 20)


def test_a_cine_that_comes_back_cut_is_scored_as_wholly_changed(recording, monkeypatch):
    cut = replace(recording.clean, cine=recording.clean.cine[..., :3], acquired=np.ones((6, 3), bool))
    monkeypatch.setattr(Recording, "completed", lambda *_: cut)
    assert SHIFT.run(recording.engine, recording.subject)["phaseflow"]["good_discarded"] == 1
    assert np.array_equal(recording.table_of(cut)[:, [0, 4]], recording.images[:, [0, 2]])


def test_a_patient_who_is_refused_is_counted(recording, monkeypatch):
    def refuse(*_):
        raise InputError("No.")

    monkeypatch.setattr(Recording, "completed", refuse)
    (outcomes := Outcomes(EVERY_FOURTH, recording.engine)).add(recording.subject)
    assert outcomes.scores == {"phaseflow": {"patient001": {"refused": 1}}}
