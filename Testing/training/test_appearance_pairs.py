"""The appearance learns from whatever a cohort holds."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.utils.data import default_collate

from PhaseFlowCore.cohorts.layouts import read_patient
from PhaseFlowCore.errors import NoHeartError
from PhaseFlowCore.imaging.nifti import write_nifti
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.methods.model import Model
from PhaseFlowCore.networks.appearance import AppearanceFlow
from PhaseFlowCore.training.cycles import observe_cycle
from PhaseFlowCore.training.spatial import appearance
from PhaseFlowCore.training.spatial.pairs import REAL, WEIGHTS, AppearanceSamples, prepare_pairs
from Testing.cohorts import rewrite, write_phantom_cohort
from Testing.released.samples import unpack_samples


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """Any tiny spatial model serves."""
    return Model.load(unpack_samples(tmp_path_factory.mktemp("samples"), "0.2") / "model", "cpu")


@pytest.fixture
def folder(tmp_path):
    return write_phantom_cohort(tmp_path, 1, test=0) / "patient001"


def find_no_heart(*_):
    raise NoHeartError("No heart was found.")


def assert_teaches(patient, model):
    case = prepare_pairs(observe_cycle(patient, model.segmenter, by_model=True), model.method.flow)
    assert len(case["pairs"]) == len(case["conditions"]) == len(case["counts"]) > 0
    assert np.isfinite(case["pairs"]).all() and np.isfinite(case["conditions"]).all()
    samples, random = AppearanceSamples([case], augment=True), np.random.default_rng(0)
    drawn = [samples.draw(random) for _ in range(20)]
    assert all(values.isfinite().all() for sample in drawn for values in sample.values())
    pairs = torch.stack([sample["pair"] for sample in drawn])
    assert pairs.shape[2:] == (64, 64) and ((pairs[:, REAL] - pairs[:, 0]) * pairs[:, WEIGHTS]).any()
    return case


@pytest.mark.parametrize(
    "change",
    [lambda voxels: voxels[:, :, 3:4], lambda voxels: voxels[..., :3] if voxels.ndim == 4 else voxels],
    ids=["one slice", "three frames"],
)
def test_a_short_cine_teaches_it(folder, model, change):
    for path in folder.glob("*.nii.gz"):
        rewrite(path, change)
    assert_teaches(read_patient(folder), model)


@pytest.mark.parametrize(("step", "scale"), [(1, 0.3), (4, 4.0), (4, 1.0)], ids=["small", "few pixels", "both"])
def test_a_tiny_heart_that_the_segmenter_misses_teaches_it_by_its_own_labels(folder, model, monkeypatch, step, scale):
    monkeypatch.setattr(model.segmenter, "label_stack", find_no_heart)
    for path in folder.glob("*.nii.gz"):
        image = read_stack(path)
        affine = image.affine @ np.diag([scale, scale, 1, 1])
        write_nifti(path, image.voxels[::step, ::step], affine, synthetic=False)
    assert_teaches(read_patient(folder), model)


def test_two_stacks_whose_mean_was_subtracted_keep_their_contrast(folder, model):
    (folder / "patient001_4d.nii.gz").unlink()
    plain = assert_teaches(read_patient(folder), model)["pairs"][:, REAL].astype(float)
    chest = ~read_stack(folder / "patient001_frame01_gt.nii.gz").voxels.any(2)
    for path in folder.glob("*[0-9].nii.gz"):
        rewrite(path, lambda voxels: (voxels - voxels[chest].mean()).astype(np.float32))
    centred = assert_teaches(read_patient(folder), model)["pairs"][:, REAL].astype(float)
    assert (centred.mean(), centred.std()) == pytest.approx((plain.mean(), plain.std()), abs=0.15)


def test_a_partly_labelled_cine_gives_what_a_fully_labelled_one_does(folder, model):
    whole = assert_teaches(patient := read_patient(folder), model)
    for path in folder.glob("*_gt.nii.gz"):
        rewrite(path, lambda labels: labels * (labels == 3))
    partial = assert_teaches(replace(patient, drawn=((3,), (3,))), model)
    assert np.array_equal(partial["pairs"], whole["pairs"])


def test_the_critic_teaches_the_flow_and_is_taught_by_its_own_loss_alone(folder, model, monkeypatch):
    samples = AppearanceSamples([assert_teaches(read_patient(folder), model)], augment=False)
    batch = default_collate([samples.draw(np.random.default_rng(seed)) for seed in range(2)])

    def gradients(loss):
        torch.manual_seed(0)
        objective = appearance.Sharpening(AppearanceFlow([8, 8]), 8)
        objective(batch)[loss].backward()
        return objective.flow.head.weight.grad, objective.critic.heads[0].weight.grad

    (of_flow, of_critic), (from_critic, own) = gradients("error"), gradients("critic")
    assert of_critic is None and from_critic is None and own.any()
    monkeypatch.setattr(appearance, "_REALISM", 0)
    monkeypatch.setattr(appearance, "_LIKENESS", 0)
    assert (gradients("error")[0] - of_flow).norm() > 0.1 * of_flow.norm()
