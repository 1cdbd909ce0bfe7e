"""The command, on phantoms and the frozen stages of release 0.2's model, at a size that trains in seconds."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yaml

from PhaseFlowCore.cli.main import main
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.evaluation.protocols import Protocol
from PhaseFlowCore.experiment import train
from PhaseFlowCore.methods.folder import ModelFolder
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.training import loop
from Testing.cohorts import rewrite, write_phantom_cohort
from Testing.evaluation.phantoms import summary_of, true_ef
from Testing.released.samples import RELEASES, unpack_samples, weights_of

LENDER = weights_of("0.2")
APPEARANCE = "appearance.safetensors"
TINY = """
rival_widths: [8, 8, 8]
model:
  spatial: {size: 32, widths: [8, 16], draw_widths: [8, 8]}
  appearance: {widths: [8, 8]}
  view: {crop_spacing_mm: 6.0, size: 32, frames: 4}
  vae: {widths: [8, 8], patch: 2}
  flow: {widths: [8, 16], heads: 1}
  decoder: {widths: [16, 16], squaring_steps: 4}
  anatomy_widths: [16, 16]
training:
  precision: 32-true
  vae: {steps: 2, batch_size: 2}
  appearance: {batch_size: 2}
  motion: {steps: 4, batch_size: 4, learning_rate: 0.01}
"""
SPATIAL = [
    {"name": "ours"},
    {"name": "first_cohort", "cohorts": ["first"]},
    {"name": "no_appearance", "model": {"appearance": None}},
]
OTHERS = [
    {"name": "linear", "model": {"method": "paper", "phase": {"kind": "linear"}}},
    {"name": "decoded", "method": "vae_decoder"},
    {"name": "cvae", "method": "cvae", "based_on": "decoded"},
]
ENTRIES = SPATIAL + OTHERS
NAMES = [entry["name"] for entry in ENTRIES]


@pytest.fixture(scope="module", autouse=True)
def no_pictures_and_few_probes():
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr("PhaseFlowCore.evaluation.report.page._pictures", lambda _: [])
        patched.setattr("PhaseFlowCore.evaluation.protocols.SEEDS", 2)
        yield


@pytest.fixture(scope="module")
def cohorts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    return [write_phantom_cohort(folder / "one", 3), write_phantom_cohort(folder / "other", 1, test=0, first=3)]


@pytest.fixture(scope="module")
def run(cohorts, tmp_path_factory):
    """It runs a list of entries into a folder, and returns the exit status."""
    cache = tmp_path_factory.mktemp("cache")

    def run(folder, *flags, entries=ENTRIES, data=cohorts, model=LENDER, settings=TINY):
        (listed := folder.with_suffix(".yaml")).write_text(settings + yaml.safe_dump({"entries": entries}))
        words = [*data, "-o", folder, "--config", listed, "--cache", cache, *(["--model", model] if model else [])]
        return main(["experiment", *map(str, [*words, "--device", "cpu", "--figures", "seeds", *flags])])

    return run


@pytest.fixture(scope="module")
def stages_trained():
    return []


@pytest.fixture(scope="module")
def whole(run, stages_trained, tmp_path_factory):
    def spy(run, only):
        stages_trained.append(only)
        return train_stages(run, only)

    folder, train_stages = tmp_path_factory.mktemp("experiment") / "out", train.train_stages
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(train, "train_stages", spy)
        assert run(folder, "--stage", "train", "--only", *NAMES[1:3]) == 0
        stages_trained.append("spatial entries")
        assert run(folder) == 0
    return folder


@pytest.fixture
def copy(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "out")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_entry_is_scored_with_one_budget_and_tested_against_its_base(whole):
    summary = summary_of(whole)
    assert list(summary["entries"]) == list(summary["methods"])[:6] == NAMES
    assert {effort["steps"] for effort in summary["entries"].values()} == {4}
    assert all({"ef_error", "volume_mae", "ssim"} <= set(summary["methods"][name]) for name in NAMES)
    assert [name for name in NAMES if "seeds_sd" in summary["methods"][name]] == NAMES[:4]
    assert "asked_ef_miss" not in summary["methods"]["ours"], "that group was not asked for"
    pairs = {(test["method"], test["against"]) for test in summary["tests"]}
    assert pairs >= {(name, "ours") for name in NAMES[1:]} | {("cvae", "decoded"), ("mean_ef", "ours")}
    assert "4 steps" in (whole / "tables.md").read_text()


def test_methods_without_a_field_are_flagged_and_tested_against_a_relabelled_warp(whole):
    summary = summary_of(whole)
    fieldless = [name for name in NAMES if "jacobian_sd" not in summary["methods"][name]]
    assert fieldless == ["decoded", "cvae"] and summary["labelled_by_segmenting"] == [*fieldless, "ours+segmenter"]
    assert [test["method"] for test in summary["tests"] if test["against"] == "ours+segmenter"] == fieldless
    assert summary["methods"]["ours+segmenter"]["psnr_db"] == summary["methods"]["ours"]["psnr_db"]
    assert "<td>cvae (s)</td>" in (whole / "report.html").read_text(encoding="utf-8")


def test_frozen_stages_are_trained_once_when_first_needed_and_refitted_only_where_the_phase_differs(
    whole, stages_trained
):
    def differing(name, source):
        files = (whole / "entries" / entry / name for entry in NAMES)
        return [
            file.parent.name for file in files if file.exists() and file.read_bytes() != (source / name).read_bytes()
        ]

    assert stages_trained == ["appearance", "spatial entries", "phase", "vae"]
    assert differing("segmenter.safetensors", LENDER) == differing("vae.safetensors", whole / "shared/later") == []
    assert differing("templates.json", whole / "shared/later") == ["linear"]
    assert not (whole / "entries/ours/vae.safetensors").exists()
    assert Engine(whole / "entries/linear", "cpu").model.config.phase.kind == "linear"


def test_an_entry_of_one_cohort_has_its_own_motion_and_prior_and_is_said_to_share_the_segmenter(whole):
    own, ours = (whole / "entries" / name for name in ("first_cohort", "ours"))
    efs = Engine(own, "cpu").model.method.priors.strength.efs[:, 0]
    assert efs == pytest.approx([true_ef(0), true_ef(1)], abs=0.01)
    differing = [
        path.name for path in own.glob("*.safetensors") if path.read_bytes() != (ours / path.name).read_bytes()
    ]
    assert differing == ["motion.safetensors"]
    assert (own / "seen_patients.txt").read_text() == (ours / "seen_patients.txt").read_text()
    assert "shares the rest, segmenter included" in (whole / "tables.md").read_text()


def test_one_appearance_network_is_shared_and_an_entry_takes_it_away_from_the_same_motion(whole):
    entries, methods = (
        [ModelFolder.whole(whole / "entries" / one["name"]) for one in SPATIAL],
        summary_of(whole)["methods"],
    )
    assert [APPEARANCE in entry.checksums for entry in entries] == [True, True, False]
    assert {path.read_bytes() for path in whole.rglob(APPEARANCE)} == {(whole / "shared" / APPEARANCE).read_bytes()}
    assert entries[2].file("motion").read_bytes() == entries[0].file("motion").read_bytes()
    assert not (entries[2].path / "training").exists(), "its motion was not trained again"
    assert methods["no_appearance"]["ef_error"] == methods["ours"]["ef_error"]
    assert methods["no_appearance"]["psnr_db"] != methods["ours"]["psnr_db"]


def test_a_model_lends_its_appearance_whatever_the_file_says_of_it(run, whole, tmp_path, monkeypatch):
    monkeypatch.setattr(train, "train_stages", None)
    lender, settings = whole / "entries/ours", TINY.replace("appearance: {widths: [8, 8]}", "appearance: {widths: [4]}")
    assert run(tmp_path / "out", "--stage", "train", "--only", "ours", model=lender, settings=settings) == 0
    assert (tmp_path / "out/entries/ours" / APPEARANCE).read_bytes() == (lender / APPEARANCE).read_bytes()
    assert Engine(tmp_path / "out/entries/ours", "cpu").model.appearance


def test_an_interrupted_run_ends_with_the_same_weights_even_without_the_lending_model(
    run, whole, copy, monkeypatch, capsys
):
    def interrupt(schedule, fraction):
        if fraction == 0.5:
            raise KeyboardInterrupt
        return rate(schedule, fraction)

    rate = loop.learning_rate
    shutil.rmtree(copy / "entries/cvae")
    with monkeypatch.context() as patched:
        patched.setattr(loop, "CHECKPOINT_INTERVAL_S", -1)
        patched.setattr(loop, "learning_rate", interrupt)
        assert run(copy) != 0
    assert run(copy, "--stage", "evaluate", "--only", "ours", "cvae") == 0
    assert list(summary_of(copy)["entries"]) == ["ours"] and "left out: cvae" in capsys.readouterr().out

    assert run(copy, "--stage", "train", model=None) == 0
    printed, weights = "".join(capsys.readouterr()), "entries/cvae/rival.safetensors"
    assert "ours: already trained" in printed and "resuming at 50%" in printed
    assert (copy / weights).read_bytes() == (whole / weights).read_bytes()


def test_an_interrupted_appearance_resumes_and_no_motion_is_trained_again(run, whole, copy, monkeypatch, capsys):
    def interrupt(schedule, fraction):
        if fraction == 0.5:
            raise KeyboardInterrupt
        return rate(schedule, fraction)

    rate = loop.learning_rate
    for path in list(copy.rglob(APPEARANCE)):
        path.unlink()
    monkeypatch.setattr(train, "fit_network", None)
    with monkeypatch.context() as patched:
        patched.setattr(loop, "CHECKPOINT_INTERVAL_S", -1)
        patched.setattr(loop, "learning_rate", interrupt)
        assert run(copy, "--stage", "train") != 0
    assert run(copy, "--stage", "evaluate", "--only", "ours") == 2 and "left out: ours" in capsys.readouterr().out
    assert run(copy, "--stage", "train") == 0 and "appearance: resuming at 50%" in capsys.readouterr().err
    assert [path.read_bytes() for path in copy.rglob(APPEARANCE)] == 3 * [(whole / "shared" / APPEARANCE).read_bytes()]


def test_an_entry_is_scored_again_only_when_something_changed(run, cohorts, copy, tmp_path, monkeypatch, capsys):
    def spy(*given, **more):
        scored[-1] = True
        return predict(*given, **more)

    def again(*flags):
        scored.append(False)
        return run(copy, "--stage", "evaluate", "--only", "decoded", *flags, data=data)

    predict, scored, entry = Protocol.predict, [], copy / "entries/decoded"
    monkeypatch.setattr(Protocol, "predict", spy)
    data = [shutil.copytree(cohort, tmp_path / cohort.name) for cohort in cohorts]
    again()
    (data[0] / "patient003" / "patient003_4d.nii.gz").unlink()
    again()
    next(entry.glob("scores-*")).write_bytes(b"PK")
    again()
    with (entry / "prior.json").open("a") as prior:
        prior.write("\n")
    assert again() == 2 and "prior.json is missing, damaged" in capsys.readouterr().err
    (entry / "config.yaml").write_text(re.sub(r".*prior\.json.*", "", (entry / "config.yaml").read_text()))
    again()
    assert scored == [False, True, True, False, True]


def test_begun_work_is_never_mixed_with_other_settings_or_patients(run, cohorts, copy, tmp_path, capsys):
    before, changed = contents(copy), shutil.copytree(cohorts[0], tmp_path / "one")
    rewrite(changed / "patient002/patient002_frame03_gt.nii.gz", np.flipud)
    for flags, settings, cause in (
        (["--minutes", "0.002"], {}, "another budget"),
        ([], {"entries": [{"name": "ours", "method": "cvae"}]}, "other settings"),
        ([], {"settings": TINY.replace("{batch_size: 2}", "{batch_size: 3}")}, "appearance network"),
        ([], {"entries": [{"name": "no_appearance"}, *OTHERS]}, "other settings"),
        ([], {"data": [changed, cohorts[1]]}, "other patients"),
        ([], {"entries": [*OTHERS, {"name": "a", "cohorts": ["acdc"]}]}, "choose from first, one, other"),
        (["--only", "our"], {}, "choose from ours, first_cohort"),
        (["--stage", "evaluate", "--protocol", "group_given"], {}, "all five groups"),
        (["--minutes", "0"], {}, "minutes above 0"),
    ):
        assert run(copy, *flags, **settings) == 2 and cause in capsys.readouterr().err, cause
    assert contents(copy) == before


def test_a_folder_with_other_files_is_left_alone(run, tmp_path, capsys):
    (folder := tmp_path / "out").mkdir()
    (folder / "notes.txt").touch()
    assert run(folder) == 2 and "notes.txt is not part of an experiment" in capsys.readouterr().err
    assert run(folder, "--stage", "evaluate") == 2 and "holds no experiment" in capsys.readouterr().err
    (folder / "plan.json").write_text("{}")
    assert run(folder) == 2 and "plan.json cannot be read" in capsys.readouterr().err
    assert sorted(path.name for path in folder.iterdir()) == ["notes.txt", "plan.json"]


def test_runs_that_start_together_share_a_folder_and_train_each_entry_once(cohorts, tmp_path, monkeypatch, capsys):
    def train_entry(entry, folder, *_):
        trained.append(entry.name)
        for name in ("motion.safetensors", "effort.json"):
            (folder.of(entry) / name).write_text('{"steps": 1, "parameters": 1}')

    def run(name):
        words = [cohorts[0], "-o", tmp_path / "out", "--model", LENDER, "--stage", "train", "--only", name]
        return main(["experiment", *map(str, [*words, "--config", config])])

    trained, config = [], tmp_path / "warp.yaml"
    config.write_text("model: {appearance: null}")
    monkeypatch.setattr(train, "_train_entry", train_entry)
    monkeypatch.setattr(train, "check_training_data", lambda *_: None)
    with ThreadPoolExecutor(5) as pool:
        assert set(pool.map(run, ["ours", "no_flow"] * 2 + ["first_cohort"])) == {0}
    assert sorted(trained) == ["no_flow", "ours"] and not list(tmp_path.rglob(".*"))
    assert "first_cohort: left out" in capsys.readouterr().out, "with one cohort it would repeat ours"
    (tmp_path / "out/entries/ours/effort.json").write_text("")
    assert run("ours") == run("no_flow") == 0 and trained[2:] == ["ours"]


@pytest.mark.parametrize("release", RELEASES)
def test_an_earlier_releases_experiment_keeps_its_entries_and_trains_the_rest(release, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(unpack_samples(tmp_path, release))
    folder, changed = (
        tmp_path / "experiment",
        shutil.copytree(write_phantom_cohort(tmp_path / "data"), tmp_path / "changed"),
    )
    rewrite(changed / "patient001/patient001_frame01_gt.nii.gz", np.flipud)
    old, weights = summary_of(folder), {path: path.read_bytes() for path in folder.rglob("*.safetensors")}
    if release == "0.2":  # the phantoms' noise is rounded differently on another CPU, so their hashes are taken over
        [cohort] = json.loads((folder / "plan.json").read_text())["sources"]["patients"]
        known = {f"data/patient00{n}": line.split()[0] for n, line in enumerate(cohort["train"], 1)}
        digest = Patient.digest.func
        monkeypatch.setattr(Patient, "digest", property(lambda one: known.get(one.folder.as_posix()) or digest(one)))
    words = ["-o", "experiment", "--config", "list.yaml", "--model", "model", "--device", "cpu", "--figures", "seeds"]
    assert main(["experiment", "changed", *words]) == 2 and "other patients" in capsys.readouterr().err
    assert main(["experiment", "data", *words]) == 0
    printed, new = capsys.readouterr().out, summary_of(folder)
    assert "ours: already trained" in printed and "later: training" in printed
    assert all(path.read_bytes() == content for path, content in weights.items())
    assert list(new["entries"]) == [*old["entries"], "later"] and old.keys() <= new.keys()
    for name in old["entries"]:
        assert new["methods"][name]["psnr_db"]["value"] == pytest.approx(
            old["methods"][name]["psnr_db"]["value"], abs=0.5
        )
