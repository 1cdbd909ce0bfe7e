"""What 0.1 stored, and what its manual offered, still works. That release wrote the samples: never remake them.

`0.1/samples.tar.xz` holds phantoms only. `0.1/weights` is the model that it shipped, and `0.1/manual` its manual.
"""

import csv
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from PhaseFlowCore import read_stack, synthesize
from PhaseFlowCore.cli.main import build_parser, main
from PhaseFlowCore.experiment.entries import chosen_preset, load_plan
from PhaseFlowCore.imaging.dicom_export import write_dicom_cine
from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.model.folder import SHIPPED_MODEL
from PhaseFlowCore.training.settings import default_preset, load_recipe
from Testing.cli.stand_in import small_beat
from Testing.cohorts import write_phantom_cohort
from Testing.released.samples import MANUAL, WEIGHTS, unpack_samples


@pytest.fixture
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(unpack_samples(tmp_path))
    write_phantom_cohort(Path("data"))


def run(line, *more):
    return main([*shlex.split(line), *map(str, more), "--device", "cpu"])


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def summary_of(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def rows_of(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", (MANUAL / page).read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def commands(block):
    return [shlex.split(line, comments=True) for line in re.findall(r"^phaseflow (.*)", block, re.MULTILINE)]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("plain", {"model": WEIGHTS}),
        ("asked", {"model": WEIGHTS, "ef": 35, "pathology": "DCM", "heart_rate": 80}),
        ("drawn", {"model": WEIGHTS, "seed": 3}),
        ("tiny", {"model": "model"}),
    ],
)
def test_its_models_give_the_same_heartbeat(samples, name, options):
    result, then = synthesize(read_stack("ed.nii.gz"), frames=4, device="cpu", **options), np.load("heartbeats.npz")
    assert result.summary["ef_percent"] == pytest.approx(then[f"{name}_ef"], abs=0.2)
    assert np.mean(result.labels != then[f"{name}_labels"]) < 5e-4
    assert np.abs(result.cine[..., 1:3] - then[f"{name}_cine"]).mean() < 0.1


def test_a_result_is_kept_by_the_same_command_and_replaced_only_on_request(samples, capsys):
    before = contents("result")
    assert run("synthesize ed.nii.gz -o result --frames 4 --model", WEIGHTS) == 0
    assert "Skipped" in capsys.readouterr().out
    assert run("synthesize ed.nii.gz -o result --frames 3") == 2
    assert contents("result") == before
    assert read_stack("result/cine.nii.gz").frame_count == 4

    old = summary_of("result")
    columns = rows_of("result/volumes.csv")[0].keys()
    assert run("synthesize ed.nii.gz -o result --frames 3 --overwrite") == 0
    new = summary_of("result")
    assert new["frames"] == 3 and old["files"].keys() <= new["files"].keys()
    assert {key: type(new[key]) for key in old} == {key: type(value) for key, value in old.items()}
    assert columns <= rows_of("result/volumes.csv")[0].keys()


def test_a_cohort_goes_on(samples, capsys):
    before, [weak, _] = contents("cohort/weak"), rows_of("cohort/cohort.csv")
    shutil.copy("ed.nii.gz", "missing.nii.gz")
    assert run("synthesize cases.csv -o cohort --frames 2 --model", WEIGHTS) == 0
    assert "1 made, 1 skipped" in capsys.readouterr().out
    rows = rows_of("cohort/cohort.csv")
    assert contents("cohort/weak") == before and [row["status"] for row in rows] == ["done", "done"]
    assert {column: rows[0][column] for column in weak} == weak


def test_a_half_finished_training_run_resumes(samples, capsys):
    finished = {name: Path("half_trained", name).read_bytes() for name in ("segmenter.safetensors", "vae.safetensors")}
    assert run("train data -o half_trained --config tiny.yaml") == 0
    assert "motion: resuming at 75%" in capsys.readouterr().err
    assert all(Path("half_trained", name).read_bytes() == content for name, content in finished.items())
    resumed, whole = (synthesize(read_stack("ed.nii.gz"), frames=4, model=name) for name in ("half_trained", "model"))
    assert np.mean(resumed.labels != whole.labels) < 5e-3


def test_an_evaluation_is_made_again_with_the_same_keys_and_scores(samples):
    old, columns = summary_of("evaluation"), rows_of("evaluation/cases.csv")[0].keys()
    assert run("evaluate data -o evaluation --model model") == 0
    new = summary_of("evaluation")
    assert old.keys() <= new.keys() and columns <= rows_of("evaluation/cases.csv")[0].keys()
    for method, figures in old["methods"].items():
        assert figures.keys() <= new["methods"][method].keys()
        assert new["methods"][method]["ef_error"]["value"] == pytest.approx(figures["ef_error"]["value"], abs=0.3)


def test_an_experiment_keeps_its_entries_and_trains_the_rest(samples, capsys):
    old, weights = summary_of("experiment"), Path("experiment/entries/ours/motion.safetensors").read_bytes()
    assert run("experiment data -o experiment --config list.yaml --model model") == 0
    printed, new = capsys.readouterr().out, summary_of("experiment")
    assert "ours: already trained" in printed and "later: training" in printed
    assert Path("experiment/entries/ours/motion.safetensors").read_bytes() == weights
    for name in ("ours", "diffusion"):
        assert new["methods"][name]["psnr_db"]["value"] == pytest.approx(
            old["methods"][name]["psnr_db"]["value"], abs=0.1
        )


@pytest.fixture
def manual_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    beat = small_beat(4, (96, 96, 10), (1.8, 1.8, 10.0))
    ed, cine = beat.cine.frame(0), beat.cine
    files = {"ed": ed.voxels, "patient_ed": ed.voxels, "cine": cine.voxels, "mask": beat.labels[..., 0]}
    for name, voxels in files.items():
        write_nifti(f"{name}.nii.gz", voxels, ed.affine, synthetic=False)
    write_dicom_cine("study", cine.voxels, ed, 60)


def test_the_commands_of_its_manual_run(manual_inputs):
    shown = [*blocks("README.md"), *blocks("command-line.md")]
    Path("cases.csv").write_text(next(block for language, block in shown if language == "csv"))
    lines = {tuple(words): None for _, block in shown for words in commands(block)}
    assert len(lines) == 9 and [main(words) for words in lines] == [0] * 9


@pytest.mark.parametrize("page", ["README.md", "python-api.md"])
def test_the_python_of_its_manual_runs(manual_inputs, page):
    exec("\n".join(block for language, block in blocks(page) if language == "python"), names := {})
    assert names["result"].summary["ef_percent"] == pytest.approx(35, abs=1)


def test_the_settings_of_its_manual_are_still_taken(tmp_path):
    training, entries = tmp_path / "training.md", tmp_path / "experiment.md"
    for path in (training, entries):
        path.write_text(next(block for language, block in blocks(path.name) if language == "yaml"))
    for preset in ("compact", "paper", default_preset(training, None)):
        recipe = load_recipe(preset, training)
        assert (recipe.model.name, recipe.training.motion.steps) == ("my-site", 6000)
    for model in (WEIGHTS, SHIPPED_MODEL):
        plan = load_plan(chosen_preset(entries, None, model), entries)
        assert [entry.name for entry in plan.entries] == ["ours", "stiff", "stiff_direct"]
        assert plan.entries[-1].design.recipe.training.losses.bending == 10


def test_every_flag_of_its_manual_is_still_taken():
    [subcommands] = build_parser()._subparsers._group_actions
    pages = {"command-line.md": "synthesize", "training.md": "train", "experiment.md": "experiment"}
    for page, command in pages.items():
        rows = re.findall(r"^\| (`-.*?) \|", (MANUAL / page).read_text(encoding="utf-8"), re.MULTILINE)
        flags = set(re.findall(r"`(--?[a-z-]+)", " ".join(rows)))
        assert flags and flags <= subcommands.choices[command]._option_string_actions.keys()
        assert all(build_parser().parse_args(words) for _, block in blocks(page) for words in commands(block))
