"""The standard preset from end to end, on fully and partly labelled images, and timed curves."""

import json
import shutil

import numpy as np
import pytest
from safetensors.torch import load_file

from PhaseFlowCore import measure, synthesize
from PhaseFlowCore.anatomy.segmentation import HeartSegmenter
from PhaseFlowCore.cohorts.curves import read_curves
from PhaseFlowCore.cohorts.data import read_data
from PhaseFlowCore.cohorts.splits import count_seen
from PhaseFlowCore.errors import InputError, NoHeartError
from PhaseFlowCore.methods.folder import SHIPPED_MODEL, ModelFolder
from PhaseFlowCore.methods.model import Model
from PhaseFlowCore.metrics.phase import contraction
from PhaseFlowCore.training.folder import inputs_of
from PhaseFlowCore.training.recipes import stored_recipe
from PhaseFlowCore.training.run import Run
from Testing.cohorts import ES, phantom_patient, write_phantom_cohort
from Testing.training.runs import (
    SPATIAL_NETWORKS,
    TINY_SPATIAL,
    assert_moves_a_new_heart,
    contents,
    label_partly,
    train,
    write_config,
)

SYSTOLE_MS = 250
APPEARANCE = "appearance.safetensors"


def write_curves(folder, count=24):
    """Two slices each. All have one length of systole, shorter than real hearts'. The last is for the test."""
    patients, areas = ["patient,heart_rate_bpm,slice_spacing_mm,edv_ml,esv_ml"], ["patient,slice,frame,lv_mm2"]
    for name, rate in enumerate(np.linspace(50, 100, count)):
        phases = np.interp(np.arange(24) / 24 * 60_000 / rate, [0, SYSTOLE_MS, 550], [0, np.pi, 2 * np.pi])
        patients.append(f"{name},{rate},10,140,60")
        areas += [f"{name},{z},{t},{5000 + 2000 * np.cos(phase)}" for z in (0, 1) for t, phase in enumerate(phases)]
    folder.mkdir()
    (folder / "patients.csv").write_text("\n".join(patients))
    (folder / "areas.csv").write_text("\n".join(areas))
    names = list(map(str, range(count)))
    (folder / "split.json").write_text(json.dumps({"train": names[:-1], "val": [], "test": names[-1:]}))
    return folder


@pytest.fixture(scope="module")
def cohorts(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cohorts")
    other = write_phantom_cohort(folder / "other", 3, test=0, first=6)
    (other / "split.json").write_text(
        json.dumps({"train": [], "val": [f"patient00{n}" for n in (1, 2, 3)], "test": []})
    )
    # It comes first and has all five groups' names, so it would give the groups if it counted.
    partial = label_partly(write_phantom_cohort(folder / "partial", 5, test=0, first=1))
    return [partial, data, other, write_curves(folder / "timed")]


@pytest.fixture(scope="module")
def standard(cohorts, tmp_path_factory):
    folder = tmp_path_factory.mktemp("standard") / "model"
    assert train(cohorts, folder, "--config", TINY_SPATIAL) == 0
    return folder


def test_it_leaves_the_files_of_the_shipped_model_with_their_hashes(standard):
    names = {path.name for path in standard.glob("*.*") if not path.name.startswith(".")}
    assert names == {path.name for path in SHIPPED_MODEL.glob("*.*")} - {"calibration.json"} | {APPEARANCE}
    assert ModelFolder.read(standard).checksums.keys() == names - {"config.yaml", "MODEL_CARD.md", "seen_patients.txt"}


def test_it_learns_to_segment_move_and_track_a_new_heart(standard):
    result = assert_moves_a_new_heart(standard, ef=60)
    assert result.summary["ef_percent"] == pytest.approx(60, abs=1)
    ed, es = map(phantom_patient(5)[1].cine.frame, (0, ES))
    assert -35 < measure(ed, es=es, model=standard).summary["global_circumferential_strain_percent"] < -8


def test_partly_labelled_patients_teach_the_segmenters_and_the_appearance_alone(cohorts, standard, tmp_path, capsys):
    model, fewer = shutil.copytree(standard, tmp_path / "model"), cohorts[1:]
    runs = [Run(stored_recipe(model), read_data(roots, 42), model, tmp_path, None) for roots in (cohorts, fewer)]
    changed = [stage for stage in runs[0].stages if inputs_of(runs[0], stage) != inputs_of(runs[1], stage)]
    assert changed == ["locator", "segmenter", "appearance"] and runs[0].group_source.cohort == cohorts[1].name
    assert count_seen(model, runs[0].data.cohorts[0].patients("train")) == 5
    card = (model / "MODEL_CARD.md").read_text()
    assert "5 partly labelled patients also taught these stages: locator, segmenter, appearance." in card
    assert "fine detail is generated" in card and "never measured" in card

    assert train(fewer, model, "--stage", "strength") == 0 and contents(model) == contents(standard)
    assert train(cohorts[0], tmp_path / "new") == 2 and "fully labelled" in capsys.readouterr().err


def test_its_images_are_generated_and_a_copy_without_the_stage_warps(cohorts, standard, tmp_path, capsys):
    model, off = shutil.copytree(standard, tmp_path / "model"), tmp_path / "off.yaml"
    off.write_text("model: {appearance: null}")
    assert train(cohorts, model, "--config", off) == 0 and "To train" not in capsys.readouterr().out
    assert train(cohorts, model, "--stage", "appearance") == 2 and "set model.appearance" in capsys.readouterr().err

    ed = phantom_patient(5)[1].cine.frame(0)
    generated, warped, without = (
        synthesize(ed, frames=2, device="cpu", model=folder, appearance=asked)
        for folder, asked in ((standard, "generated"), (standard, "warp"), (model, "generated"))
    )
    assert [one.summary["appearance"] for one in (generated, warped, without)] == ["generated", "warp", "warp"]
    assert np.array_equal(without.cine, warped.cine) and not np.array_equal(generated.cine, warped.cine)


def test_the_appearance_is_trained_alone_from_the_partly_labelled_patients_whose_heart_is_found(
    standard, tmp_path, monkeypatch, capsys
):
    def label_stack(*arguments):
        if missed and missed.pop():
            raise NoHeartError("No heart was found.")
        return own(*arguments)

    own, site = HeartSegmenter.label_stack, label_partly(write_phantom_cohort(tmp_path / "site", 2, test=0))
    monkeypatch.setattr(HeartSegmenter, "label_stack", label_stack)
    model = shutil.copytree(standard, tmp_path / "model")
    flags = "--stage", "appearance", "--config", write_config(tmp_path / "c.yaml", stages=["appearance"], steps=2)
    missed = [True] * 4  # ED and ES of both
    assert train(site, model, *flags, "--cache", tmp_path / "cache") == 2 and "any patient" in capsys.readouterr().err
    missed = [True] * 2
    assert train(site, model, *flags) == 0
    printed = capsys.readouterr().out
    assert "To train: appearance for 2 steps." in printed and "leaves out 1 of 2 patients" in printed
    assert [stage for stage, file in contents(model).items() if file != contents(standard)[stage]] == ["appearance"]


def test_fine_tuning_moves_the_appearance_only_a_little(standard, tmp_path):
    site, model = label_partly(write_phantom_cohort(tmp_path / "site", 2, test=0)), tmp_path / "model"
    config = write_config(tmp_path / "c.yaml", stages=SPATIAL_NETWORKS, steps=2)
    assert train(site, model, "--from", standard, "--config", config) == 0
    ours, theirs = (load_file(folder / APPEARANCE) for folder in (model, standard))
    assert 0 < max((ours[name] - theirs[name]).abs().max() for name in ours) < 0.002


def test_the_calibration_is_a_last_stage_that_can_be_added(cohorts, standard, tmp_path):
    model = shutil.copytree(standard, tmp_path / "model")
    assert train(cohorts, model, "--config", write_config(tmp_path / "c.yaml", model={"calibration": True})) == 0
    assert contents(model).keys() - contents(standard).keys() == {"calibration"}
    assert contents(model).items() > contents(standard).items() and Model.load(model, "cpu").config.calibration


def test_its_efs_come_from_every_cohort_its_timing_from_the_curves_and_its_spread_from_val(standard):
    method = Model.load(standard, "cpu").method
    cavities = [(phantom_patient(index)[1].labels == 3).sum((0, 1, 2)) for index in (0, 1, 2, 3, 4, 6, 7, 8)]
    known = [100 * (1 - sizes[ES] / sizes[0]) for sizes in cavities]
    assert method.priors.strength.efs[:, 0] == pytest.approx(known, abs=0.01)
    assert contraction(method.priors.rhythm.phases(1000, 60, 57)).argmax() == pytest.approx(SYSTOLE_MS, abs=25)
    assert method.flow.spread != 1


def test_changed_curves_are_never_taken_for_learned_and_outdate_no_other_stage(cohorts, standard, tmp_path, capsys):
    model, changed = shutil.copytree(standard, tmp_path / "model"), [*cohorts[:-1], write_curves(tmp_path / "timed", 5)]
    assert train(changed, model) == 2 and "stage rhythm" in capsys.readouterr().err
    assert train(changed, model, "--stage", "rhythm") == 0
    assert "timing is not learned anew" in (printed := capsys.readouterr().out) and "outdated" not in printed
    assert contents(model) == contents(standard) | {"rhythm": contents(SHIPPED_MODEL)["rhythm"]}


def test_a_curve_is_the_sum_of_its_slices_and_is_left_out_if_it_misses_its_stated_volumes(tmp_path):
    table = write_curves(tmp_path / "timed", 4) / "patients.csv"
    table.write_text(table.read_text().replace("50.0,10,140,60", "50.0,10,140,110"))
    curves = read_curves(table.parent, 0).curves("train")
    assert [curve.name for curve in curves] == ["1", "2"] and curves[0].volumes[0] == pytest.approx(140)
    table.write_text(table.read_text().replace("50.0", "fifty"))
    with pytest.raises(InputError, match="line 2 lacks a number"):
        read_curves(table.parent, 0)
