import json
import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import yaml
from lightning_fabric import Fabric
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from PhaseFlowCore import synthesize
from PhaseFlowCore.cohorts.cohort import read_cohort
from PhaseFlowCore.cohorts.data import read_data
from PhaseFlowCore.cohorts.seen_patients import count_seen
from PhaseFlowCore.evaluation.metrics import psnr
from PhaseFlowCore.geometry.masks import dice
from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.model.folder import SHIPPED_MODEL
from PhaseFlowCore.training.motion_samples import MotionSamples
from PhaseFlowCore.training.observations import observations
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.training.settings import load_recipe
from Testing.cohorts import ES, FRAMES, TINY, phantom_patient, write_mnms_case, write_phantom_cohort
from Testing.released.samples import WEIGHTS
from Testing.training.runs import contents, train, write_config


def logged(model, stage, loss):
    return [
        event.value for event in EventAccumulator(str(model / "training" / stage)).Reload().Scalars(f"{stage}/{loss}")
    ]


def test_a_tiny_model_learns_to_segment_and_move_a_new_heart(tiny):
    _, phantom = phantom_patient(5)
    result = synthesize(phantom.cine.frame(0), model=tiny, frames=FRAMES)
    ed, es, ours = phantom.cine.voxels[..., 0], phantom.cine.voxels[..., ES], result.summary["es_frame"]
    assert dice(result.labels[..., 0] == 3, phantom.labels[..., 0] == 3) > 0.9
    assert dice(result.labels[..., ours] == 2, phantom.labels[..., ES] == 2) > 0.75
    assert psnr(result.cine[..., ours] / es.max(), es / es.max()) > psnr(ed / es.max(), es / es.max()) + 4
    for stage in ("locator", "segmenter", "vae", "motion"):
        losses = logged(tiny, stage, "total")
        assert losses[-1] < 0.8 * losses[0]


def test_a_finished_model_has_a_card_and_holds_no_images(tiny):
    assert "from 5 patients" in " ".join((tiny / "MODEL_CARD.md").read_text().split())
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
    assert train(data, model, "--config", TINY) == 0
    assert contents(model) == contents(tiny)

    assert train(data, model, "--config", changed, "--stage", "vae") == 0
    assert "outdated: motion." in capsys.readouterr().out
    assert [stage for stage, content in contents(model).items() if content != contents(tiny)[stage]] == ["vae"]


def test_training_refuses_a_folder_that_is_not_its_own_and_a_stage_out_of_turn(data, tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    assert train(data, tmp_path) == 2
    assert train(data, tmp_path / "new", "--stage", "motion") == 2
    assert "needs the stage locator" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_the_paper_preset_takes_optimizer_steps_in_every_stage(data, tmp_path):
    # The published networks whole, on a smaller clip.
    config = write_config(tmp_path / "short.yaml", model={"view": {"size": 32, "frames": 4}}, steps=2, batch_size=1)
    model = tmp_path / "model"
    assert train(data, model, "--preset", "paper", "--config", config) == 0
    for stage in ("locator", "segmenter", "vae", "motion"):
        assert np.isfinite(losses := logged(model, stage, "total")).all() and len(losses) == 2
    weights = load_file(model / "motion.safetensors")
    assert weights["decoder.head.weight"].any() and weights["flow.head.weight"].any(), "both start at zero"
    _, phantom = phantom_patient(5)
    result = synthesize(phantom.cine.frame(0), mask=phantom.labels[..., 0], model=model, frames=3)
    assert result.displacement.vectors[..., 1, :].any()


def test_the_command_trains_over_two_processes_in_mixed_precision(data, tmp_path):
    config = write_config(tmp_path / "short.yaml", TINY, steps=3)
    config.write_text(config.read_text().replace("32-true", "bf16-mixed"))
    command = [sys.executable, "-m", "PhaseFlowCore", "train", data, "-o", tmp_path / "model", "--config", config]
    done = subprocess.run([*command, "--device", "cpu", "--devices", "2"], capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    assert "bf16-mixed" in done.stdout
    assert load_file(tmp_path / "model" / "motion.safetensors")["decoder.head.weight"].any()


def test_a_cohort_is_sampled_without_being_held_in_memory(data, tiny, tmp_path):
    run = Run(load_recipe("compact", TINY), read_data([data], 0), tiny, tmp_path, Fabric(accelerator="cpu"))
    cases = observations(run, run.network_patients[:1]) * 30
    tracemalloc.start()
    samples = MotionSamples(cases, run.recipe, augment=True)
    samples.draw(np.random.default_rng(0))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(samples) == 30 * 8
    assert held < 30 * cases[0]["images"].nbytes / 10


@pytest.mark.parametrize(
    ("source", "labelled", "stages"),
    [
        ("shipped", True, {"locator", "segmenter", "strength", "motion"}),
        ("shipped", False, {"motion"}),
        (WEIGHTS, False, {"phase", "motion"}),
    ],
    ids=["labelled", "unlabelled", "of the first release"],
)
def test_a_model_is_fine_tuned_with_or_without_labels(tmp_path, capsys, source, labelled, stages):
    site = tmp_path / "site"
    if labelled:
        write_phantom_cohort(site, 2, test=0)
    else:
        site.mkdir()
        for index in range(2):
            cine = phantom_patient(index)[1].cine
            write_nifti(site / f"cine {index}.nii.gz", np.roll(cine.voxels, index, 3), cine.affine, synthetic=False)
        (site / "broken.nii.gz").touch()
    config = write_config(tmp_path / "short.yaml", steps=2, batch_size=2)
    model = tmp_path / "model"
    assert train(site, model, "--from", source, "--config", config) == 0

    folders = model, SHIPPED_MODEL if source == "shipped" else source
    assert {stage for stage, content in contents(model).items() if content != contents(folders[1])[stage]} == stages
    assert ("leaving out broken.nii.gz" in capsys.readouterr().err) != labelled
    ours, theirs = (load_file(folder / "motion.safetensors") for folder in folders)
    assert max((ours[name] - theirs[name]).abs().max() for name in ours) < 0.01
    for stage, table in {"phase": "examples", "strength": "efs"}.items():
        if stage in stages:
            ours, theirs = (json.loads(contents(folder)[stage])[table] for folder in folders)
            assert len(ours) == len(theirs) + 2
