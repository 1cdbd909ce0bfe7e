"""The trials, with the shipped model, on a phantom whose cine is only a box of its field; and the plain methods."""

import csv
import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import ndimage

from PhaseFlowCore.cli.main import main
from PhaseFlowCore.cohorts.data import read_cohort
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.evaluation.evaluate import TRIALS
from PhaseFlowCore.evaluation.protocols import PROBES
from PhaseFlowCore.evaluation.scoring import psnr
from PhaseFlowCore.evaluation.subjects import Runner, Subject
from PhaseFlowCore.evaluation.trials.cines import CLEAN, GAPS, SHIFT
from PhaseFlowCore.evaluation.trials.morphs import SUPPLE, cross_fade, demons_morph, filled, register
from PhaseFlowCore.evaluation.trials.stacks import es_field, score_propagated
from PhaseFlowCore.evaluation.trials.trial import TrialScores, recording_of
from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.imaging.stack import DisplacementSequence
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.study.record import Record
from PhaseFlowCore.training.cycles import observe_cycle
from Testing.cohorts import ES, phantom_patient, write_phantom_cohort
from Testing.evaluation.phantoms import plain_backbones, true_cycle

BOX = np.s_[4:68, 6:66, 1:7]
NEED_OTHER_PATIENTS = {
    "marked_in_infarcted",
    "infarct_auc",
    "akinetic_marked",
    "review_when_wrong",
    "review_when_right",
    "kid",
    "probe_accuracy",
}
TEXTURE = 5 * ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((61, 75)), 3)
INSIDE = np.s_[..., 12:-12, 12:-12]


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
        patched.setattr("PhaseFlowCore.evaluation.report.page._pictures", lambda _: [])
        patched.setattr("PhaseFlowCore.evaluation.protocols.SEEDS", 3)
        patched.setattr("PhaseFlowCore.evaluation.backbones.load_backbones", lambda *_: plain_backbones())
        assert (
            main(
                [
                    "evaluate",
                    str(cohort),
                    "-o",
                    str(folder),
                    "--figures",
                    ",".join([*PROBES, *TRIALS]),
                    "--perceptual",
                    "--device",
                    "cpu",
                ]
            )
            == 0
        )
    return folder


@pytest.fixture(scope="module")
def values(scored):
    """By trial, method and metric."""
    summary = json.loads((scored / "summary.json").read_text())
    return {
        trial: {method: {name: figure["value"] for name, figure in one.items()} for method, one in methods.items()}
        for trial, methods in (summary["trials"] | {"beat": summary["methods"]}).items()
    }


@pytest.fixture(scope="module")
def recording(cohort):
    engine, [patient] = Engine(device="cpu"), read_cohort(cohort, 0).patients("test")
    return recording_of(engine, Subject(patient, observe_cycle(patient, engine.model.segmenter)))


def test_every_trial_reaches_the_summary_the_rows_and_the_page(scored, values):
    page = (scored / "report.html").read_text(encoding="utf-8")
    with (scored / "trials.csv").open(encoding="utf-8-sig", newline="") as text:
        rows = {(row["trial"], row["method"]): row for row in csv.DictReader(text)}
    for trial in (trial for group in TRIALS.values() for trial in group):
        assert list(values[trial.name]) == [*{"phaseflow": ""} | trial.methods] and f"<h2>{trial.title}</h2>" in page
        assert set(trial.metrics) - set(values[trial.name]["phaseflow"]) <= NEED_OTHER_PATIENTS
        assert values[trial.name]["phaseflow"]["refused"] == 0
    assert float(rows["two_slices", "demons"]["psnr_db"]) == pytest.approx(
        values["two_slices"]["demons"]["psnr_db"], rel=1e-5
    )


def test_complete_is_given_the_recorded_box_and_no_hidden_image(scored, runs):
    real = phantom_patient(0)[1].cine.voxels[BOX]
    known = {np.sort(image, None).astype(np.float32).tobytes() for image in real.reshape(64 * 60, -1).T}
    counts = []
    repairs = {}
    for _, inputs, options, _ in (run for run in runs if run[0] == "complete"):
        repairs.setdefault(inputs, options.repair)
    assert list(repairs.values()) == [None] * 7 + [True] * 2
    for voxels in (inputs.image.voxels for inputs in repairs):
        images = [np.sort(image) for image in voxels.reshape(64 * 60, 6 * 5).T]
        counts.append((sum(not image.any() for image in images), sum(image.tobytes() in known for image in images)))
    fourth, clean, around_es, last_quarter, scattered, two_slices, lost_slice, arrhythmia, shift = counts
    assert (around_es, last_quarter, lost_slice) == ((18, 12), (6, 24), (5, 25))
    assert 0 < scattered[0] == 30 - scattered[1] < 12
    assert (fourth, clean, two_slices, shift) == ((18, 12), (0, 30), (8, 22), (0, 20)) and arrhythmia[1] >= 20


def test_the_es_stack_is_put_in_its_true_place_once_and_left_to_the_model_once(scored, runs):
    timed, untimed = ((one.es, result) for job, one, _, result in runs if job == "synthesize" and one.es)
    assert timed[1].summary["es_frame"] == ES and untimed[0].trigger_ms is None
    assert timed[0].trigger_ms * timed[1].summary["heart_rate_bpm"] / 60_000 == pytest.approx(ES / 5)


def test_the_seeds_are_given_the_true_efs_and_a_requested_ef_is_met(values, runs):
    ours = values["beat"]["image_alone"]
    draws = [options for _, _, options, _ in runs if options.seed is not None and options.frames == 2]
    assert [options.seed for options in draws] == [0, 1, 2]
    assert all(options.ef == ours["true_ef"] and options.rv_ef for options in draws)
    assert ours["seeds_sd"] > 0.01 and ours["asked_ef_miss"] < 1 and ours["asked_rv_ef_drag"] < 1


def test_methods_that_move_beat_those_that_do_not(values):
    for method in ("phaseflow", "demons"):
        assert values["ed_and_es"][method]["es_dice_lv"] > values["ed_and_es"]["cross_fade"]["es_dice_lv"] + 0.1
        assert values["two_slices"][method]["gain_db"] > 0
        assert values["two_slices"][method]["ef_error"] < values["two_slices"]["cross_fade"]["ef_error"]
    assert values["es_alone"]["phaseflow"]["edv_error_percent"] < -values["es_alone"]["still"]["edv_bias_percent"]


def test_the_measures_and_the_weakened_wall_are_read_the_right_way_round(values):
    measured, weakened = values["measure"]["phaseflow"], values["weakened"]["phaseflow"]
    assert measured["ef_error"] == pytest.approx(values["ed_and_es"]["phaseflow"]["ef_error"], abs=0.01)
    assert measured["strain_in_normal"] < -5 and measured["true_thickening_8"] > 10
    assert weakened["lateral_motion_kept"] < 0.5 < weakened["septum_motion_kept"]
    assert weakened["weakened_ef"] < weakened["normal_ef"] and weakened["lateral_marked"] > weakened["others_marked"]


def test_both_pictures_are_made_at_the_true_efs_and_scored_on_the_same_crops(scored, values, runs):
    asked = [options for _, _, options, _ in runs if options.appearance][-2:]
    assert [options.appearance for options in asked] == ["generated", "warp"]
    assert all(options.ef == values["beat"]["image_alone"]["true_ef"] and options.rv_ef for options in asked)
    ours, warp = values["appearance"].values()
    for name in ("lpips", "fid"):
        assert (warp[f"{name}_ratio"], ours[f"{name}_ratio"]) == pytest.approx((1, ours[name] / warp[name]))
    assert warp["es_gain_db"] > 0 and warp["remeasured_ef_error"] < 15
    assert "both rows. They are plain." in (scored / "tables.md").read_text()


def test_a_lost_slice_is_scored_against_the_mean_of_its_neighbours(values, recording):
    index = next(index for index in recording.two_slices if 0 < index < 5)
    mean = np.broadcast_to(recording.images[[index - 1, index + 1]].mean(0), recording.images.shape)
    expected = recording.score_images(mean, np.arange(6)[:, None] == index)
    assert {name: values["lost_slice"]["cross_fade"][name] for name in expected} == pytest.approx(expected, rel=1e-4)


def test_only_the_hidden_images_are_scored(recording):
    hidden = np.arange(5) == 3
    made = np.where(hidden[:, None, None], recording.images, 0)
    assert recording.score_images(made, hidden) == pytest.approx({"psnr_db": 100, "detail": 1})
    assert recording.score_images(made, ~hidden)["detail"] == 0


def answering(monkeypatch, recording, answer):
    """Make every run of `complete` after the clean one return `answer` of its options."""
    assert recording.clean
    monkeypatch.setattr(Runner, "run", lambda _, job, **options: answer(options))


def test_a_slice_is_found_if_it_is_suspect_or_altered_and_good_images_count_only_if_altered(recording, monkeypatch):
    slices, frames = np.indices((6, 5))
    first, good = recording.two_slices[0], min({0, 1, 2} - set(recording.two_slices))
    record = (
        Record.empty(np.arange(6), 5)
        .updated(origin="acquired")
        .updated(np.isin(slices, [first, good]), suspect="shifted")
    )
    record = record.updated((slices == good) & (frames == 0), origin="repaired")
    answering(monkeypatch, recording, lambda _: replace(recording.clean, record=record))
    scores = SHIFT.run(recording.engine, recording.subject)["phaseflow"]
    assert (scores["found"], scores["good_discarded"]) == (0.5, 1 / 20)


def test_an_untouched_cine_is_unchanged_and_its_suspect_images_are_counted(values, recording, monkeypatch):
    assert values["clean"]["phaseflow"]["unchanged"] == 1
    record = (
        Record.empty(np.arange(6), 5).updated(origin="acquired").updated(np.eye(6, 5, dtype=bool), suspect="ghosted")
    )
    kept = replace(recording.clean, record=record)
    repaired = replace(kept, record=record.updated(np.eye(6, 5, 3, dtype=bool), origin="filled"))
    answering(monkeypatch, recording, lambda options: repaired if options["repair"] else None)
    monkeypatch.setitem(vars(recording), "clean", kept)
    scores = CLEAN.run(recording.engine, recording.subject)["phaseflow"]
    assert (scores["any_suspect"], scores["good_suspect"], scores["good_discarded"]) == (1, 5 / 30, 2 / 30)


def test_a_cine_that_comes_back_cut_is_scored_as_wholly_changed(recording):
    cut = replace(
        recording.clean, cine=recording.clean.cine[..., :3], record=recording.clean.record.selected(np.s_[:, :3])
    )
    assert recording.altered(cut).all() and recording.doubted(cut).shape == (6, 5)
    assert np.array_equal(recording.table_of(cut)[:, [0, 4]], recording.images[:, [0, 2]])


def test_a_patient_who_is_refused_is_counted(recording, monkeypatch):
    def refuse(_):
        raise InputError("No.")

    answering(monkeypatch, recording, refuse)
    (trial := TrialScores(GAPS[0], recording.engine)).add(recording.subject)
    [(name, method)] = trial.sheet().methods.items()
    assert [(name, case.name, case.scores) for case in method.cases] == [("phaseflow", "patient001", {"refused": 1})]


def moved(fraction):
    return ndimage.shift(TEXTURE, (2 * fraction, -4 * fraction), mode="nearest")


def test_demons_finds_a_shift_and_its_morph_moves_where_a_cross_fade_doubles():
    assert np.median(register(moved(0), moved(1), SUPPLE)[INSIDE], (1, 2)) == pytest.approx([4, -2], abs=0.2)
    fractions = np.array([0.25, 0.5])
    truth = np.array([moved(fraction) for fraction in fractions])[INSIDE]
    morphed, faded = (psnr(way(moved(0), moved(1), fractions)[INSIDE], truth) for way in (demons_morph, cross_fade))
    assert morphed > faded + 10


def test_gaps_are_filled_from_the_known_images_alone():
    known = np.array([0, 1, 0, 1, 0, 0], bool)
    images = np.where(known, [0, 8, 0, 4, 0, 0], np.nan).reshape(-1, 1, 1)
    assert filled(images, known, cross_fade, cyclic=True).ravel().tolist() == [7, 8, 6, 4, 5, 6]
    assert filled(images, known, cross_fade, cyclic=False).ravel().tolist() == [8, 8, 6, 4, 4, 4]


def test_a_saved_field_carries_the_labels_along_all_three_axes_and_brings_none_from_beyond_the_stack():
    cycle = true_cycle()
    labels = cycle.labels.copy()
    labels[:, ES] = ndimage.shift(labels[:, 0], (1, -2, 3), order=0)
    cycle = replace(cycle, labels=labels)
    vectors = np.zeros((61, 61, len(labels), 2, 3), np.float32)
    vectors[:, :, :, 1] = cycle.layout.affine[:3, :3] @ [-3, 2, -1]
    saved = DisplacementSequence(vectors, cycle.layout.affine_of(Grid.square(np.zeros(2), 5.0, 61, angle=0.6)))
    field = es_field(SimpleNamespace(displacement=saved, summary={"es_frame": 1}), cycle)
    assert list(score_propagated(cycle, field).values()) == pytest.approx([1, 1, 1, 0])
    assert score_propagated(cycle, 0 * field)["es_dice_myocardium"] < 0.5
