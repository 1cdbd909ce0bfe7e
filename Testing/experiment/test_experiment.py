"""The command, on phantoms, at a size that trains in seconds."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml

from PhaseFlowCore.cli.main import main
from PhaseFlowCore.cohorts.cohort import read_cohort
from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.evaluation.protocols import PROTOCOLS
from PhaseFlowCore.evaluation.subjects import Subject
from PhaseFlowCore.experiment import compare
from PhaseFlowCore.experiment.painted import predict_painted
from PhaseFlowCore.geometry.grids import resample
from PhaseFlowCore.heart.segmenting import HeartSegmenter
from PhaseFlowCore.model.phase import contraction, linear_phase
from PhaseFlowCore.motion.slicewise.conditions import motion_view, motion_windows
from PhaseFlowCore.training import loop
from Testing.cohorts import ES, TINY, write_phantom_cohort

NAMES = ["ours", "published", "a1", "a2", "a3", "a4", "direct_registration", "convlstm", "cvae", "diffusion"]
NAMES += ["no_anatomy", "no_ef_control"]


def write_list(path, **more):
    content = yaml.safe_load(TINY.read_text()) | {"rival_widths": [16, 16, 16]} | more
    content["training"]["motion"]["steps"] = 4
    path.write_text(yaml.safe_dump(content))
    return path


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return write_phantom_cohort(tmp_path_factory.mktemp("cohort"))


@pytest.fixture(scope="module")
def whole(cohort, tmp_path_factory):
    """The default list, frozen stages and all."""
    folder = tmp_path_factory.mktemp("experiment")
    listed = write_list(folder / "list.yaml")
    assert main(["experiment", str(cohort), "-o", str(folder / "out"), "--config", str(listed), "--device", "cpu"]) == 0
    return folder / "out"


@pytest.fixture
def experiment(cohort, whole, tmp_path, capsys, monkeypatch):
    """Runs a list of `entries` into tmp_path/out on the frozen stages of `whole`, and draws no report."""
    monkeypatch.setattr("PhaseFlowCore.evaluation.files.report_page", lambda comparison: "")

    def run(entries, *flags, data=cohort):
        listed = write_list(tmp_path / "list.yaml", entries=entries)
        words = [data, "-o", tmp_path / "out", "--config", listed, "--model", whole / "shared", "--device", "cpu"]
        status = main(["experiment", *map(str, [*words, "--cache", whole / "cache", *flags])])
        return status, "".join(capsys.readouterr())

    return run


def test_every_entry_is_scored_with_one_budget_and_tested_against_its_base(whole):
    summary = summary_of(whole)
    assert list(summary["entries"]) == list(summary["methods"])[:12] == NAMES
    assert {effort["steps"] for effort in summary["entries"].values()} == {4}
    assert all({"ef_error", "volume_mae", "ssim"} <= set(summary["methods"][name]) for name in NAMES)
    pairs = {(test["method"], test["against"]) for test in summary["tests"]}
    assert pairs >= {(name, "ours") for name in NAMES[1:]} | {("a4", "no_ef_control"), ("mean_ef", "ours")}
    assert "4 steps" in (whole / "tables.md").read_text()


def test_methods_without_a_field_are_flagged(whole):
    summary = summary_of(whole)
    fieldless = [name for name in NAMES if "jacobian_sd" not in summary["methods"][name]]
    assert summary["labelled_by_segmenting"] == fieldless == ["a1", "convlstm", "cvae", "diffusion"]
    assert "<td>ConvLSTM (s)</td>" in (whole / "report.html").read_text(encoding="utf-8")


def test_entries_share_the_frozen_networks_and_refit_templates_where_the_phase_differs(whole):
    def own(file):
        shared = (whole / "shared" / file).read_bytes()
        return [name for name in NAMES if (whole / "entries" / name / file).read_bytes() != shared]

    assert own("segmenter.safetensors") == own("vae.safetensors") == own("prior.json") == []
    assert own("templates.json") == ["published", "a2"]


def test_an_entry_of_the_method_is_a_model_folder(whole):
    assert Engine(whole / "entries" / "published", "cpu").model.config.flow.query_tau == 1


def test_a_painter_that_paints_the_real_es_gets_the_real_ef(cohort):
    model = Engine(device="cpu").model
    subject = Subject.of(read_cohort(cohort, 0)["test"][0], HeartSegmenter.of(model))
    images, anatomy, view = torch.from_numpy(subject.cycle.images), subject.cycle.anatomy, model.config.view
    change = resample(images[:, [ES]] - images[:, :1], anatomy.grid, motion_view(anatomy, view))
    change /= np.ptp(motion_windows(images[:, :1], anatomy, view)[0])
    strengths = torch.tensor(contraction(linear_phase(view.frames))[1:]).float().view(-1, 1, 1, 1)
    oracle = replace(model, motion=lambda *_: change[:, None] * strengths)
    scores = predict_painted(oracle, PROTOCOLS["expert_mask"], subject).scores
    assert scores["true_ef"] > 50
    assert scores["ef_error"] < 10
    assert scores["es_gain_db"] > 6
    assert scores["frame_0_exact"] == 1


def test_an_interrupted_run_ends_with_the_same_weights(experiment, whole, tmp_path, monkeypatch):
    entries = [{"name": "ours"}, {"name": "diffusion", "method": "diffusion"}]
    rate, calls = loop.learning_rate, []

    def interrupt_the_second_entry(schedule, share):
        calls.append(share)
        if share == 0.5 and 0.75 in calls:
            raise KeyboardInterrupt
        return rate(schedule, share)

    with monkeypatch.context() as patched:
        patched.setattr(loop, "CHECKPOINT_INTERVAL_S", -1)
        patched.setattr(loop, "learning_rate", interrupt_the_second_entry)
        assert experiment(entries)[0] == 1
    status, printed = experiment(entries, "--stage", "evaluate")
    assert (status, list(summary_of(tmp_path / "out")["entries"])) == (0, ["ours"])
    assert "left out: diffusion" in printed

    status, printed = experiment(entries)
    assert status == 0 and "ours: already trained" in printed and "resuming at 50%" in printed
    for file in ("ours/motion.safetensors", "diffusion/rival.safetensors"):
        assert (tmp_path / "out/entries" / file).read_bytes() == (whole / "entries" / file).read_bytes()
    assert summary_of(tmp_path / "out")["methods"]["ours"] == summary_of(whole)["methods"]["ours"]


def test_an_entry_is_scored_again_only_when_something_changed(experiment, cohort, tmp_path, monkeypatch):
    examine, scored = compare.examine, []

    def spy(patients, methods, *rest):
        scored.append("ours" in [method.name for method in methods])
        return examine(patients, methods, *rest)

    monkeypatch.setattr(compare, "examine", spy)
    data = shutil.copytree(cohort, tmp_path / "data")
    experiment([{"name": "ours"}], data=data)
    experiment([{"name": "ours", "title": "Renamed"}], data=data)
    assert "| Renamed |" in (tmp_path / "out" / "tables.md").read_text()
    experiment([{"name": "ours"}], "--protocol", "expert_mask", data=data)
    (tmp_path / "out/entries/ours/scores-test-image_alone.npz").write_bytes(b"PK")
    experiment([{"name": "ours"}], data=data)
    with (tmp_path / "out/entries/ours/prior.json").open("a") as prior:
        prior.write("\n")
    experiment([{"name": "ours"}], data=data)
    (data / "patient006" / "patient006_4d.nii.gz").unlink()
    experiment([{"name": "ours"}], data=data)
    assert scored == [True, False, True, True, True, True]


def test_begun_work_is_never_mixed_with_other_settings_or_patients(experiment, cohort, tmp_path):
    entries = [{"name": "ours"}, {"name": "later"}]
    assert experiment(entries, "--stage", "train", "--only", "ours", "--minutes", "0.001")[0] == 0
    assert [path.name for path in (tmp_path / "out" / "entries").iterdir()] == ["ours"]
    before = {path: path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()}
    data = shutil.copytree(cohort, tmp_path / "data")
    (data / "split.json").unlink()
    for (status, printed), cause in (
        (experiment(entries, "--minutes", "0.002"), "another budget"),
        (experiment([{"name": "ours", "method": "cvae"}], "--minutes", "0.001"), "other settings"),
        (experiment(entries, "--minutes", "0.001", data=data), "other patients"),
        (experiment(entries, "--only", "our"), "choose from ours, later"),
        (experiment(entries, "--stage", "evaluate", "--only", "later"), "is trained yet"),
        (experiment(entries, "--minutes", "0"), "minutes above 0"),
    ):
        assert status == 2 and cause in printed, printed
    assert before == {path: path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()}


def test_scoring_the_training_patients_is_warned_of(experiment, whole):
    assert summary_of(whole)["seen_in_training"] == 0
    assert "fitted to 5 of these 6 patients" in experiment([{"name": "ours"}], "--split", "all")[1]


def test_a_folder_with_other_files_is_left_alone(experiment, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "notes.txt").touch()
    status, printed = experiment([{"name": "ours"}])
    assert status == 2 and "holds no experiment" in printed
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["notes.txt"]
