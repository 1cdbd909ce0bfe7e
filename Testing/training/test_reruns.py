"""What a run may keep, replace and write into."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yaml
from lightning_fabric import Fabric

from PhaseFlowCore.cohorts.data import read_data
from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.training import pipeline
from PhaseFlowCore.training.folder import claimed
from PhaseFlowCore.training.labelling import label_cines
from PhaseFlowCore.training.observations import observations
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.training.settings import load_recipe
from Testing.cohorts import TINY, phantom_patient, rewrite, write_phantom_cohort
from Testing.released.samples import unpack_samples
from Testing.training.runs import contents, everything_in, train, write_config


@pytest.fixture
def model(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / "model")


@pytest.fixture
def mended(data, tmp_path):
    folder = shutil.copytree(data, tmp_path / "mended")
    rewrite(folder / "patient001/patient001_frame01_gt.nii.gz", lambda labels: labels * (labels > 1))
    return folder


@pytest.mark.parametrize("flags", [[], ["--stage", "locator"], ["--from", "shipped"]])
@pytest.mark.parametrize("config", ["none", "mine", "a model's"])
def test_a_folder_with_a_training_subfolder_of_the_users_is_left_alone(data, tiny, tmp_path, capsys, flags, config):
    for name in ("patient001", "locator", "cache"):
        (tmp_path / "training" / name).mkdir(parents=True)
        (tmp_path / "training" / name / "notes.txt").write_text("mine")
    if config != "none":
        (tmp_path / "config.yaml").write_text("mine: 1" if config == "mine" else (tiny / "config.yaml").read_text())
    before = everything_in(tmp_path)
    assert train(data, tmp_path, "--config", TINY, *flags) == 2
    assert "other than a training run" in capsys.readouterr().err and everything_in(tmp_path) == before


def test_a_rerun_keeps_the_owners_card_and_notes(data, model):
    for name in ("MODEL_CARD.md", "training/vae/notes.txt"):
        (model / name).write_text("mine")
    assert train(data, model, "--config", TINY, "--stage", "vae") == 0
    assert (model / "MODEL_CARD.md").read_text() == (model / "training/vae/notes.txt").read_text() == "mine"


def test_a_second_run_into_one_folder_is_refused(data, model, capsys):
    with claimed(model), ThreadPoolExecutor() as pool:
        assert pool.submit(train, data, model, "--config", TINY).result() == 2
    assert "Another run is training" in capsys.readouterr().err


def test_a_rerun_on_changed_data_is_never_taken_for_finished(mended, model, capsys):
    before = everything_in(model)
    assert train(mended, model, "--config", TINY) == 2
    assert "other patients, images or labels" in capsys.readouterr().err and everything_in(model) == before


def test_a_cache_knows_patients_by_content(data, mended, tiny, tmp_path):
    def rv_pixels(root):
        run = Run(
            load_recipe("compact", TINY), read_data([root], 0), tiny, tmp_path / "cache", Fabric(accelerator="cpu")
        )
        return np.count_nonzero(observations(run, run.network_patients[:1])[0]["labels"][:, 0] == 1)

    assert rv_pixels(data) > 0 == rv_pixels(mended)


def test_another_cine_of_the_same_name_is_labelled_anew(tiny, tmp_path):
    (site := tmp_path / "site").mkdir()
    cine, patients = phantom_patient(0)[1].cine, []
    for shift in (0, 0, 2):
        write_nifti(site / "a.nii", np.roll(cine.voxels, shift, 3), cine.affine, synthetic=False)
        patients += label_cines(site, tiny, tmp_path / "cache", "cpu")
    assert patients[0] == patients[1] and patients[2].ed == (patients[0].ed + 2) % 5
    assert patients[0].digest != patients[2].digest


@pytest.mark.parametrize("damage", ["", "[]", "{}"])
def test_a_damaged_record_costs_only_its_stage(data, tiny, model, capsys, damage):
    (model / "training/prior.done.json").write_text(damage)
    (model / "training/vae.started.json").write_text(damage)
    assert train(data, model, "--config", TINY) == 0
    assert contents(model) == contents(tiny) and "motion:" not in capsys.readouterr().err
    assert (model / "training/prior.done.json").read_text() == (tiny / "training/prior.done.json").read_text()


def test_nothing_is_built_on_a_damaged_stage(data, model, capsys):
    (model / "vae.safetensors").write_bytes(b"cut short")
    assert train(data, model, "--config", TINY) == train(data, model, "--config", TINY, "--stage", "motion") == 2
    assert capsys.readouterr().err.count("replace it with --stage vae") == 2


def test_a_run_of_the_first_release_is_adopted_unless_its_labels_have_changed(mended, tmp_path, capsys):
    model, data = unpack_samples(tmp_path) / "model", write_phantom_cohort(tmp_path / "data")
    before = contents(model)
    assert train(mended, model, "--config", TINY) == 2
    assert train(data, model, "--config", TINY) == 0 and contents(model) == before
    assert yaml.safe_load((model / "config.yaml").read_text())["sha256"].keys() >= {"motion.safetensors"}
    rewrite(data / "patient002/patient002_4d.nii.gz", lambda voxels: voxels + 1)
    assert train(data, model, "--config", TINY) == 2
    assert capsys.readouterr().err.count("other patients") == 2


def test_a_run_of_the_first_release_keeps_that_releases_preset(data, tmp_path, monkeypatch):
    half_trained, fades = unpack_samples(tmp_path) / "half_trained", []
    monkeypatch.setattr(pipeline, "train_stages", lambda run, only: fades.append(run.recipe.model.view.edge_fade))
    train(data, half_trained, "--preset", "paper")
    with claimed(half_trained):
        (half_trained / "config.yaml").unlink()
    train(data, half_trained, "--preset", "paper")
    train(data, tmp_path / "new", "--preset", "paper")
    assert fades == [True, True, False]


def test_two_cohorts_train_one_model_whose_groups_come_from_one(data, tiny, tmp_path, capsys):
    other = write_phantom_cohort(tmp_path / "other", 3, first=6)  # the same names, and three of the diseases
    config = write_config(tmp_path / "short.yaml", TINY, steps=2)
    (model := tmp_path / "model").mkdir()
    for name in ("config.yaml", "locator.safetensors", "segmenter.safetensors"):
        shutil.copy(tiny / name, model)
    for stage in ("phase", "prior", "vae", "motion"):
        assert train([other, data], model, "--config", config, "--stage", stage, "--cache", tmp_path / "cache") == 0
    assert len(list(tmp_path.glob("cache/cycles-*/*"))) == 7
    assert all(contents(model)[stage] == contents(tiny)[stage] for stage in ("phase", "prior"))
    assert vars(Model.load(model, "cpu").groups) == {"cohort": data.name, "all_five": True}

    for info in other.glob("*/Info.cfg"):
        info.write_text(info.read_text().replace("Group", "Vendor"))
    assert train(other, model, "--config", config, "--stage", "prior") == 0
    assert vars(Model.load(model, "cpu").groups) == {"cohort": None, "all_five": False}
    assert len(set(json.loads((model / "prior.json").read_text())["ef_means"])) == 1


def test_bad_data_is_refused_before_anything_is_written(data, tmp_path, capsys):
    leaking, cineless = write_phantom_cohort(tmp_path / "leaking", 1), write_phantom_cohort(tmp_path / "cineless", 3)
    for path in cineless.glob("*/*_4d.nii.gz"):
        path.unlink()
    broken = shutil.copytree(data, tmp_path / "broken")
    (broken / "patient004/patient004_4d.nii.gz").write_bytes(b"cut short")
    for cohorts, cause in (([data, leaking], "its own test"), ([cineless], "has a cine"), ([broken], "patient004_4d")):
        assert train(cohorts, tmp_path / "model", "--config", TINY) == 2
        assert cause in capsys.readouterr().err and not (tmp_path / "model").exists()
