"""The command, on phantoms, at a size that trains in seconds."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yaml

from PhaseFlowCore.cli.main import main
from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.experiment import compare, train
from PhaseFlowCore.experiment.folder import ExperimentFolder
from PhaseFlowCore.training import loop
from Testing.cohorts import TINY, rewrite, write_phantom_cohort
from Testing.evaluation.made_cycles import true_ef
from Testing.released.samples import unpack_samples

NAMES = ["ours", "published", "a1", "a2", "a3", "a4", "direct_registration", "convlstm", "cvae", "ddpm"]
NAMES += ["diffusion", "no_anatomy", "no_ef_control"]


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
        words = [
            *(data if isinstance(data, list) else [data]),
            "-o",
            tmp_path / "out",
            "--config",
            listed,
            "--model",
            whole / "shared",
            "--device",
            "cpu",
        ]
        status = main(["experiment", *map(str, [*words, "--cache", whole / "cache", *flags])])
        return status, "".join(capsys.readouterr())

    return run


def test_every_entry_is_scored_with_one_budget_and_tested_against_its_base(whole):
    summary = summary_of(whole)
    assert list(summary["entries"]) == list(summary["methods"])[:13] == NAMES
    assert {effort["steps"] for effort in summary["entries"].values()} == {4}
    assert all({"ef_error", "volume_mae", "ssim"} <= set(summary["methods"][name]) for name in NAMES)
    pairs = {(test["method"], test["against"]) for test in summary["tests"]}
    assert pairs >= {(name, "ours") for name in NAMES[1:]} | {("a4", "no_ef_control"), ("mean_ef", "ours")}
    assert "4 steps" in (whole / "tables.md").read_text()


def test_methods_without_a_field_are_flagged(whole):
    summary = summary_of(whole)
    fieldless = [name for name in NAMES if "jacobian_sd" not in summary["methods"][name]]
    assert fieldless == ["a1", "convlstm", "cvae", "ddpm", "diffusion"]
    assert summary["labelled_by_segmenting"] == [*fieldless, "ours+segmenter"]
    assert [test["method"] for test in summary["tests"] if test["against"] == "ours+segmenter"] == fieldless
    assert summary["methods"]["ours+segmenter"]["psnr_db"] == summary["methods"]["ours"]["psnr_db"]
    assert "<td>ConvLSTM (s)</td>" in (whole / "report.html").read_text(encoding="utf-8")


def test_entries_share_the_frozen_networks_and_refit_templates_where_the_phase_differs(whole):
    def own(file):
        shared = (whole / "shared" / file).read_bytes()
        return [name for name in NAMES if (whole / "entries" / name / file).read_bytes() != shared]

    assert own("segmenter.safetensors") == own("vae.safetensors") == own("prior.json") == []
    assert own("templates.json") == ["published", "a2"]


def test_an_entry_of_the_method_is_a_model_folder(whole):
    assert Engine(whole / "entries" / "published", "cpu").model.config.flow.query_tau == 1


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
    assert "prior.json is missing, damaged" in experiment([{"name": "ours"}], data=data)[1]
    config = tmp_path / "out/entries/ours/config.yaml"
    config.write_text(re.sub(r".*prior\.json.*", "", config.read_text()))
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
    rewrite(data / "patient002/patient002_frame03_gt.nii.gz", np.flipud)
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


def test_several_cohorts_train_together_and_are_scored_apart(experiment, cohort, tmp_path):
    other = write_phantom_cohort(tmp_path / "other", 2, first=6)
    assert experiment([{"name": "ours"}], data=[cohort, other])[0] == 0
    efs = [part["methods"]["ours"]["true_ef"]["value"] for part in summary_of(tmp_path / "out")["cohorts"].values()]
    assert efs == pytest.approx([true_ef(5), true_ef(7)])
    assert len((tmp_path / "out/entries/ours/seen_patients.txt").read_text().split()) == 6
    assert len(list(tmp_path.glob("out/entries/ours/scores-*"))) == 2
    status, printed = experiment([{"name": "ours"}], "--stage", "evaluate", "--protocol", "group_given", data=other)
    assert status == 2 and "all five groups" in printed


def test_runs_that_start_together_share_a_folder_and_train_each_entry_once(cohort, whole, tmp_path, monkeypatch):
    def train_entry(entry, folder, run):
        trained.append(entry.name)
        for name in ("motion.safetensors", "effort.json"):
            (folder.of(entry) / name).write_text('{"steps": 1, "parameters": 1}')

    trained, listed = [], write_list(tmp_path / "list.yaml", entries=[{"name": "a"}, {"name": "b"}])
    monkeypatch.setattr(train, "_train_entry", train_entry)
    monkeypatch.setattr(train, "check_training_data", lambda *_: None)
    words = [cohort, "-o", tmp_path / "out", "--config", listed, "--model", whole / "shared", "--stage", "train"]
    with ThreadPoolExecutor(6) as pool:
        assert set(pool.map(lambda name: main(["experiment", *map(str, words), "--only", name]), "ababab")) == {0}
    assert sorted(trained) == ["a", "b"] and not list(tmp_path.rglob(".*"))


def test_a_damaged_mark_of_a_finished_entry_costs_only_that_entry(experiment, tmp_path):
    experiment([{"name": "ours"}], "--stage", "train")
    (tmp_path / "out/entries/ours/effort.json").write_text("")
    assert "ours: training" in experiment([{"name": "ours"}], "--stage", "train")[1]


def test_an_experiment_of_the_first_release_is_known_by_content_from_then_on(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(unpack_samples(tmp_path))
    changed = {suffix: shutil.copytree(cohort, suffix) for suffix in ("frame01_gt", "4d")}
    for suffix in changed:
        rewrite(tmp_path / suffix / f"patient001/patient001_{suffix}.nii.gz", np.flipud)
    words = ["-o", "experiment", "--config", "list.yaml", "--model", "model", "--stage", "train", "--only", "ours"]
    assert [main(["experiment", str(data), *words]) for data in ("frame01_gt", cohort, "4d", cohort)] == [2, 0, 2, 0]
    assert ExperimentFolder(tmp_path / "experiment").begun_by_first_release()
