"""Each of the paper's settings does what it says. Each test runs with it and without it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from lightning_fabric import Fabric

from PhaseFlowCore.cohorts.data import Data, read_data
from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.model.latent_flow import MotionModel, make_vae
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.model.phase import contraction
from PhaseFlowCore.motion.slicewise.regions import edge_fade
from PhaseFlowCore.networks.blocks import TimeConv3d
from PhaseFlowCore.options import Options
from PhaseFlowCore.training.motion_samples import MotionSamples
from PhaseFlowCore.training.observations import observations
from PhaseFlowCore.training.phase_stage import patient_phases
from PhaseFlowCore.training.records import inputs_of
from PhaseFlowCore.training.run import Run
from PhaseFlowCore.training.settings import load_recipe, stored_recipe
from Testing.cohorts import ES, TINY, phantom_patient
from Testing.released.samples import WEIGHTS

PAPER, STORED = load_recipe("paper"), stored_recipe(WEIGHTS)


@pytest.fixture(scope="module")
def run(data, tiny, tmp_path_factory):
    return Run(
        load_recipe("compact", TINY),
        read_data([data], 0),
        tiny,
        tmp_path_factory.mktemp("c"),
        Fabric(accelerator="cpu"),
    )


def as_published(run, name):
    training = replace(run.recipe.training, **{name: getattr(PAPER.training, name)})
    return replace(run, recipe=replace(run.recipe, training=training))


def test_fine_tuning_keeps_the_settings_of_its_source_whatever_the_preset():
    assert load_recipe("paper", source=WEIGHTS).model == STORED.model


def test_the_anchor_is_noisy_at_inference(tiny):
    model, ed = Model.load(tiny, "cpu"), phantom_patient(5)[1].cine.frame(0)

    def field(recipe):
        flow = replace(model.config.flow, noise_at_inference=recipe.model.flow.noise_at_inference)
        engine = Engine(replace(model, config=replace(model.config, flow=flow)))
        return engine.synthesize(ed, Options(frames=2)).displacement.vectors

    assert np.array_equal(field(PAPER), field(PAPER)) and np.abs(field(PAPER) - field(STORED)).max() > 1e-3


def test_the_field_does_not_fade_at_the_edge():
    assert edge_fade(PAPER.model.view, 128).min() == 1
    assert (edge_fade(replace(PAPER.model.view, edge_fade=STORED.model.view.edge_fade), 128) < 1).float().mean() > 0.3


@pytest.mark.parametrize(("recipe", "wraps"), [(PAPER, False), (STORED, True)])
def test_time_convolutions_do_not_wrap_around(run, recipe, wraps):
    config = run.recipe.model
    vae = make_vae(replace(config, vae=replace(config.vae, cyclic_time=recipe.model.vae.cyclic_time)))
    flow = MotionModel(replace(config, flow=replace(config.flow, cyclic_time=recipe.model.flow.cyclic_time)))
    for network in (vae, flow):
        for layer in (layers := [layer for layer in network.modules() if isinstance(layer, TimeConv3d)]):
            clip = torch.rand(4, layer.in_channels, 3, 3, requires_grad=True)
            layer(clip, 4)[0].sum().backward()
            assert clip.grad.flatten(1).any(1).tolist() == [True, True, False, wraps]
        assert layers
    for parameter in vae.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    still = torch.rand(1, 1, 1, 16, 16)
    torch.testing.assert_close(vae.encode_still(still, 4), vae.encode(still.repeat(1, 4, 1, 1, 1)), atol=1e-4, rtol=0)


def draw(run, **changes):
    [cached] = observations(run, run.network_patients[:1])
    case = {path.stem: np.load(path) for path in cached._folder.glob("*.npy")}
    case |= {name: change(case[name]) for name, change in changes.items()}
    samples = MotionSamples([case], run.recipe, augment=False)
    draws = (samples.draw(np.random.default_rng(seed)) for seed in range(12))
    return max(draws, key=lambda sample: (sample["labelled"].count_nonzero(), sample["images"].sum()))


def test_the_volume_loss_uses_no_experts_mask(run):
    def without_es(labels):
        return labels * (np.arange(labels.shape[1]) != ES)[:, None, None]

    for each, is_used in ((run, True), (as_published(run, "expert_masks"), False)):
        assert torch.equal(draw(each)["masks"], draw(each, labels=without_es)["masks"]) != is_used
        assert torch.equal(draw(each)["masks"], draw(each, own_labels=np.zeros_like)["masks"]) == is_used


def test_the_volume_loss_weighs_every_frame_alike(run):
    assert draw(run)["labelled"].tolist() == pytest.approx([1, 0.4, 1, 0.4])
    assert draw(as_published(run, "model_label_weight"))["labelled"].tolist() == [1, 1, 1, 1]


def test_templates_come_from_the_training_patients_alone(run):
    [cohort] = run.data.cohorts
    patients = cohort.patients("train")
    run = replace(run, data=Data((replace(cohort, splits={"train": patients[:3], "val": patients[3:], "test": []}),)))
    assert (run.template_patients, as_published(run, "template_splits").template_patients) == (patients, patients[:3])


def test_templates_come_from_each_slices_own_curve():
    areas = np.array([size * np.interp(range(30), [0, es, 30], [1, 0.5, 1]) for size, es in ((1000, 6), (10, 18))])
    heart, slices = (patient_phases(areas, PAPER.model.phase, r.training.template_curves) for r in (STORED, PAPER))
    assert contraction(heart).argmax() / 60 == pytest.approx(0.2, abs=0.03)
    assert contraction(slices).argmax() / 60 == pytest.approx(3 / 7, abs=0.03), "where the two phases average pi"


@pytest.mark.parametrize(
    ("name", "stage"), [("expert_masks", "motion"), ("model_label_weight", "motion"), ("template_curves", "phase")]
)
def test_a_setting_outdates_its_own_stage_alone(run, name, stage):
    stages = ("segmenter", "phase", "prior", "vae", "motion")
    assert [one for one in stages if inputs_of(run, one) != inputs_of(as_published(run, name), one)] == [stage]
