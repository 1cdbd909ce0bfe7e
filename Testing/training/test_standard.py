"""The standard preset from end to end, as the shipped model is made: two cohorts of images, and one of timed curves."""

import json
import shutil

import numpy as np
import pytest
import yaml

from PhaseFlowCore import measure, synthesize
from PhaseFlowCore.cohorts.curves import read_curves
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.evaluation.metrics import psnr
from PhaseFlowCore.geometry.masks import dice
from PhaseFlowCore.model.folder import SHIPPED_MODEL, ModelFolder
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.model.phase import contraction
from Testing.cohorts import ES, FRAMES, TINY, phantom_patient, write_phantom_cohort
from Testing.engine.motions import ef_of, least_jacobian
from Testing.training.runs import contents, train

SYSTOLE_MS = 250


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
    return [data, other, write_curves(folder / "timed")]


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    tiny = yaml.safe_load(TINY.read_text())
    model = {name: tiny["model"][name] for name in ("locator", "segmenter")}
    model["spatial"] = {"size": 32, "widths": [16, 16], "draw_widths": [8, 8]}
    training = {name: value for name, value in tiny["training"].items() if name != "vae"}
    training["motion"] |= {"steps": 60, "batch_size": 10}
    (path := tmp_path_factory.mktemp("config") / "tiny.yaml").write_text(
        yaml.safe_dump({"model": model, "training": training})
    )
    return path


@pytest.fixture(scope="module")
def standard(cohorts, config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("standard") / "model"
    assert train(cohorts, folder, "--config", config) == 0
    return folder


def test_it_leaves_the_files_of_the_shipped_model_with_their_hashes(standard):
    names = {path.name for path in standard.glob("*.*") if not path.name.startswith(".")}
    assert names == {path.name for path in SHIPPED_MODEL.glob("*.*")}
    assert ModelFolder.read(standard).checksums.keys() == names - {"config.yaml", "MODEL_CARD.md", "seen_patients.txt"}


def test_it_learns_to_segment_move_and_track_a_new_heart(standard):
    _, phantom = phantom_patient(5)
    ed, es = phantom.cine.frame(0), phantom.cine.frame(ES)
    result, peak = synthesize(ed, model=standard, frames=FRAMES, ef=60), es.voxels.max()
    ours = result.summary["es_frame"]
    assert dice(result.labels[..., 0] == 3, phantom.labels[..., 0] == 3) > 0.88
    assert dice(result.labels[..., ours] == 2, phantom.labels[..., ES] == 2) > 0.7
    assert psnr(result.cine[..., ours] / peak, es.voxels / peak) > psnr(ed.voxels / peak, es.voxels / peak) + 3
    assert ef_of(result.labels) == pytest.approx(60, abs=1) and least_jacobian(result) > 0
    assert -35 < np.nanmean(measure(ed, es=es, model=standard).segments.circumferential_strain_percent) < -12


def test_its_efs_come_from_every_cohort_its_timing_from_the_curves_and_its_spread_from_val(standard):
    model = Model.load(standard, "cpu")
    known = [ef_of(phantom_patient(index)[1].labels[..., [0, ES]]) for index in (0, 1, 2, 3, 4, 6, 7, 8)]
    assert model.strength.efs[:, 0] == pytest.approx(known, abs=0.01)
    assert contraction(model.rhythm.phases(1000, 60, 57)).argmax() == pytest.approx(SYSTOLE_MS, abs=25)
    assert model.motion.spread != 1


def test_changed_curves_are_never_taken_for_learned_and_outdate_no_other_stage(
    cohorts, config, standard, tmp_path, capsys
):
    model, changed = shutil.copytree(standard, tmp_path / "model"), [*cohorts[:2], write_curves(tmp_path / "timed", 5)]
    assert train(changed, model, "--config", config) == 2 and "stage rhythm" in capsys.readouterr().err
    assert train(changed, model, "--config", config, "--stage", "rhythm") == 0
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
