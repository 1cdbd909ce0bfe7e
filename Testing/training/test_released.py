"""The model folders and the settings of releases 0.1 and 0.2 still open, synthesize and resume."""

import json

import numpy as np
import pytest
import yaml

from PhaseFlowCore import read_stack, synthesize
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.methods.folder import FORMAT_VERSION
from PhaseFlowCore.methods.model import Model
from PhaseFlowCore.model.settings import plain
from PhaseFlowCore.training.recipes import load_recipe, stored_recipe
from Testing.cohorts import write_phantom_cohort
from Testing.released.samples import RELEASES, WEIGHTS, unpack_samples, weights_of
from Testing.training.runs import contents, everything_in, train, write_config


@pytest.fixture(params=RELEASES)
def samples(request, tmp_path, monkeypatch):
    """A release's samples, with the phantoms that they were trained on in `data`."""
    write_phantom_cohort(unpack_samples(tmp_path, request.param) / "data")
    if request.param == "0.2":
        # It knew patients by their files' bytes, and a phantom's last bits differ between CPUs.
        listed = json.loads((tmp_path / "experiment/plan.json").read_text())["sources"]["patients"][0]["train"]
        digests = {f"patient{number:03d}": entry.split()[0] for number, entry in enumerate(listed, start=1)}
        own = Patient.digest.func
        monkeypatch.setattr(Patient, "digest", property(lambda one: digests.get(one.name) or own(one)))
    return tmp_path


def test_a_half_trained_model_resumes_from_its_checkpoint_by_its_own_recipe(samples, capsys):
    model = samples / "half_trained"
    finished, recipe = contents(model), stored_recipe(model)
    assert train(samples / "data", model, "--config", samples / "tiny.yaml") == 0
    assert "motion: resuming at" in capsys.readouterr().err
    assert contents(model).items() > finished.items() and stored_recipe(model) == recipe
    stack = read_stack(samples / "data/patient006/patient006_frame01.nii.gz")
    resumed, whole = (synthesize(stack, frames=4, model=folder, device="cpu") for folder in (model, samples / "model"))
    assert np.mean(resumed.labels != whole.labels) < 5e-3


def test_a_finished_model_is_kept_and_refuses_other_settings_and_patients(samples, capsys):
    data, model = samples / "data", samples / "model"
    other = write_phantom_cohort(samples / "other", test=0)
    before, files = everything_in(model), contents(model)
    assert train(other, model) == 2 and "other patients" in capsys.readouterr().err
    assert train(data, model, "--config", write_config(samples / "longer.yaml", steps=999)) == 2
    assert "other settings" in capsys.readouterr().err and everything_in(model) == before

    assert train(data, model) == 0 and contents(model) == files
    config = yaml.safe_load((model / "config.yaml").read_text())
    assert config["format_version"] == FORMAT_VERSION and len(config["sha256"]) == len(files)
    assert train(other, model) == 2 and train(data, model) == 0 and contents(model) == files


@pytest.mark.parametrize("samples", ["0.2"], indirect=True)
def test_a_finished_model_gains_the_appearance_and_keeps_its_other_stages(samples, capsys):
    model, added = samples / "model", {"appearance": {"widths": [8, 8]}}
    files, config = contents(model), write_config(samples / "c.yaml", model=added, stages=["appearance"], steps=2)
    assert Model.load(model, "cpu").appearance is None
    assert train(samples / "data", model, "--config", config) == 0
    assert "To train: appearance for 2 steps." in capsys.readouterr().out
    assert contents(model).items() > files.items() and Model.load(model, "cpu").appearance


@pytest.mark.parametrize("release", RELEASES)
def test_a_shipped_model_opens_with_every_setting_that_it_uses(release):
    folder = weights_of(release)
    assert Model.load(folder, "cpu").config.method == {"0.1": "paper", "0.2": "spatial"}[release]
    then, now = yaml.safe_load((folder / "config.yaml").read_text()), plain(stored_recipe(folder))
    for section in ("model", "training"):
        for name in then[section].keys() & now[section].keys():
            old, new = then[section][name], now[section][name]
            assert old == new or all(old[key] == new[key] for key in old.keys() & new.keys())
    assert load_recipe(None, folder / "config.yaml") == stored_recipe(folder)


def test_the_first_shipped_model_has_the_settings_of_the_preset_compact():
    assert stored_recipe(WEIGHTS) == load_recipe("compact")


@pytest.mark.parametrize(
    ("name", "options"),
    [("plain", {}), ("asked", {"ef": 35, "pathology": "DCM", "heart_rate": 80}), ("drawn", {"seed": 3})],
)
def test_the_first_shipped_model_gives_much_the_heartbeat_that_it_gave(tmp_path, name, options):
    then = np.load(unpack_samples(tmp_path) / "heartbeats.npz")
    result = synthesize(read_stack(tmp_path / "ed.nii.gz"), frames=4, device="cpu", model=WEIGHTS, **options)
    assert result.summary["ef_percent"] == pytest.approx(then[f"{name}_ef"], abs=1)
    assert np.mean(result.labels != then[f"{name}_labels"]) < 0.01
    ours, theirs = result.cine.astype(float), then[f"{name}_cine"]
    assert np.abs(ours[..., 1:3] - theirs).mean() < 0.3 * np.abs(ours[..., :1] - theirs).mean()
