"""What a run may keep, replace and write into."""

import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yaml
from lightning_fabric import Fabric
from safetensors.torch import load_file

from PhaseFlowCore.cohorts.data import read_cohort, read_data
from PhaseFlowCore.cohorts.splits import count_seen
from PhaseFlowCore.methods.model import Model
from PhaseFlowCore.training.folder import claimed
from PhaseFlowCore.training.paper.samples import cached_cycles
from PhaseFlowCore.training.recipes import load_recipe
from PhaseFlowCore.training.run import Run
from Testing.cohorts import ES, TINY, rewrite, write_mnms_case, write_phantom_cohort
from Testing.training.runs import COMPACT, SPATIAL_NETWORKS, TINY_SPATIAL, contents, everything_in, train, write_config


@pytest.fixture
def model(tiny, tmp_path):
    return shutil.copytree(tiny, tmp_path / "model")


@pytest.fixture
def corrected(data, tmp_path):
    folder = shutil.copytree(data, tmp_path / "corrected")
    rewrite(folder / "patient001/patient001_frame01_gt.nii.gz", lambda labels: labels * (labels > 1))
    return folder


def test_a_finished_model_has_a_card_and_holds_no_images(tiny):
    card = " ".join((tiny / "MODEL_CARD.md").read_text().split())
    assert "from 5 patients" in card and "no appearance network" in card and "twist" not in card
    assert not list(tiny.rglob("*.npy")) + list(tiny.rglob("*.pt"))


def test_a_model_knows_its_patients_under_other_names(tiny, tmp_path):
    write_mnms_case(tmp_path, 0, "SEEN")
    write_mnms_case(tmp_path, 5, "UNSEEN")
    (tmp_path / "cases.csv").write_text(f"External code,ED,ES\nSEEN,0,{ES}\nUNSEEN,0,{ES}\n")
    assert [count_seen(tiny, [patient]) for patient in read_cohort(tmp_path, 0).patients("test")] == [1, 0]


def test_one_stage_is_rerun_alone_and_what_builds_on_it_follows(data, tiny, tmp_path, capsys):
    model, config = shutil.copytree(tiny, tmp_path / "model"), yaml.safe_load(TINY.read_text())
    config["training"]["vae"]["steps"] = 2
    (changed := tmp_path / "changed.yaml").write_text(yaml.safe_dump(config))

    assert train(data, model, "--config", changed) == 2
    assert "other settings" in capsys.readouterr().err
    assert train(data, model) == train(data, model, *COMPACT) == 0
    assert contents(model) == contents(tiny)

    assert train(data, model, "--config", changed, "--stage", "vae") == 0
    assert "outdated: motion." in capsys.readouterr().out
    assert [stage for stage, content in contents(model).items() if content != contents(tiny)[stage]] == ["vae"]


def test_a_stage_out_of_turn_is_refused_before_anything_is_written(data, tmp_path, capsys):
    assert train(data, tmp_path / "new", "--stage", "motion") == 2
    assert "needs the stage locator" in capsys.readouterr().err and not (tmp_path / "new").exists()


def test_a_begun_run_takes_no_other_preset_and_no_other_sizes_for_what_it_builds_on(data, model, tmp_path, capsys):
    before, wider = everything_in(model), write_config(tmp_path / "c.yaml", model={"segmenter": {"widths": [8, 8]}})
    assert train(data, model, "--preset", "standard") == 2 and "leave out --preset" in capsys.readouterr().err
    assert train(data, model, "--config", wider, "--stage", "motion") == 2
    assert "--stage segmenter" in capsys.readouterr().err and everything_in(model) == before


def test_the_command_trains_over_two_processes_in_mixed_precision(data, tmp_path):
    config = write_config(tmp_path / "short.yaml", TINY_SPATIAL, stages=SPATIAL_NETWORKS, steps=3)
    config.write_text(config.read_text().replace("32-true", "bf16-mixed"))
    command = [sys.executable, "-m", "PhaseFlowCore", "train", data, "-o", tmp_path / "model", "--config", config]
    done = subprocess.run([*command, "--device", "cpu", "--devices", "2"], capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    assert "bf16-mixed" in done.stdout
    assert load_file(tmp_path / "model" / "motion.safetensors")["trunk.head.weight"].any()
    assert load_file(tmp_path / "model" / "appearance.safetensors")["head.weight"].any()


@pytest.mark.parametrize("flags", [[], ["--stage", "locator"], ["--from", "shipped"]])
@pytest.mark.parametrize("config", ["none", "mine", "a model's"])
def test_a_folder_with_a_training_subfolder_of_the_users_is_left_alone(data, tiny, tmp_path, capsys, flags, config):
    for name in ("patient001", "locator", "cache"):
        (tmp_path / "training" / name).mkdir(parents=True)
        (tmp_path / "training" / name / "notes.txt").write_text("mine")
    if config != "none":
        (tmp_path / "config.yaml").write_text("mine: 1" if config == "mine" else (tiny / "config.yaml").read_text())
    before = everything_in(tmp_path)
    assert train(data, tmp_path, *flags) == 2
    assert "not part of a training run" in capsys.readouterr().err and everything_in(tmp_path) == before


def test_a_rerun_keeps_the_owners_card_and_notes(data, model):
    for name in ("MODEL_CARD.md", "training/prior/notes.txt"):
        (model / name).write_text("mine")
    assert train(data, model, "--stage", "prior") == 0
    assert (model / "MODEL_CARD.md").read_text() == (model / "training/prior/notes.txt").read_text() == "mine"


def test_a_second_run_into_one_folder_is_refused(data, model, capsys):
    with claimed(model), ThreadPoolExecutor() as pool:
        assert pool.submit(train, data, model).result() == 2
    assert "Another run is writing" in capsys.readouterr().err


def test_a_rerun_on_changed_data_is_never_taken_for_finished(corrected, model, capsys):
    before = everything_in(model)
    assert train(corrected, model) == 2
    assert "other patients, images or labels" in capsys.readouterr().err and everything_in(model) == before


def test_a_cache_knows_patients_by_content(data, corrected, tiny, tmp_path):
    def rv_pixels(root):
        run = Run(
            load_recipe("compact", TINY), read_data([root], 0), tiny, tmp_path / "cache", Fabric(accelerator="cpu")
        )
        return np.count_nonzero(cached_cycles(run, run.network_patients[:1])[0]["labels"][:, 0] == 1)

    assert rv_pixels(data) > 0 == rv_pixels(corrected)


@pytest.mark.parametrize("damage", ["", "[]", "{}"])
def test_a_damaged_record_costs_only_its_stage(data, tiny, model, capsys, damage):
    (model / "training/prior.done.json").write_text(damage)
    (model / "training/vae.started.json").write_text(damage)
    assert train(data, model) == 0
    assert contents(model) == contents(tiny) and "motion:" not in capsys.readouterr().err
    assert (model / "training/prior.done.json").read_text() == (tiny / "training/prior.done.json").read_text()


def test_nothing_is_built_on_a_damaged_stage(data, model, capsys):
    (model / "vae.safetensors").write_bytes(b"cut short")
    assert train(data, model) == train(data, model, "--stage", "motion") == 2
    assert capsys.readouterr().err.count("replace it with --stage vae") == 2


def test_two_cohorts_train_one_model_whose_groups_come_from_one(data, tiny, tmp_path, capsys):
    other = write_phantom_cohort(tmp_path / "other", 3, first=6)  # the same names, and three of the diseases
    config = write_config(tmp_path / "short.yaml", TINY, stages=("vae", "motion"), steps=2)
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
        assert train(cohorts, tmp_path / "model", *COMPACT) == 2
        assert cause in capsys.readouterr().err and not (tmp_path / "model").exists()
