"""The published method learns, trains at its own size, and does what each of the paper's settings says."""

import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from lightning_fabric import Fabric
from safetensors.torch import load_file

from PhaseFlowCore import synthesize
from PhaseFlowCore.cohorts.data import Data, read_data
from PhaseFlowCore.methods.model import Model
from PhaseFlowCore.methods.paper.conditions import edge_fade
from PhaseFlowCore.methods.paper.networks import LatentFlowModel, Vae
from PhaseFlowCore.metrics.phase import closed_phase, contraction
from PhaseFlowCore.networks.blocks import TimeConv3d
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.training.cycles import observe_cycle
from PhaseFlowCore.training.folder import inputs_of
from PhaseFlowCore.training.paper.samples import MotionSamples, cached_cycles, key_frames, real_latents, slice_phases
from PhaseFlowCore.training.paper.templates import example_phases, fit_templates, patient_phases, template_patients
from PhaseFlowCore.training.recipes import load_recipe
from PhaseFlowCore.training.run import Run
from Testing.cohorts import ES, TINY, phantom_patient
from Testing.training.runs import assert_moves_a_new_heart, logged, train, write_config

PAPER, COMPACT = load_recipe("paper"), load_recipe("compact")
CLOSED = COMPACT.model.phase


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


def test_a_tiny_model_learns_to_segment_and_move_a_new_heart(tiny):
    assert_moves_a_new_heart(tiny)
    for stage in ("locator", "segmenter", "vae", "motion"):
        losses = logged(tiny, stage, "total")
        assert losses[-1] < 0.8 * losses[0]


def test_the_paper_preset_takes_optimizer_steps_in_every_stage(data, tmp_path):
    # These are the published networks whole, on a smaller clip.
    stages, model = ("locator", "segmenter", "vae", "motion"), tmp_path / "model"
    clip = {"view": {"size": 32, "frames": 4}, "locator": {"size": 32}, "segmenter": {"size": 32, "spacing_mm": 5}}
    config = write_config(tmp_path / "short.yaml", model=clip, stages=stages, steps=2, batch_size=1)
    assert train(data, model, "--preset", "paper", "--config", config) == 0
    for stage in stages:
        assert np.isfinite(losses := logged(model, stage, "total")).all() and len(losses) == 2
    weights = load_file(model / "motion.safetensors")
    assert weights["decoder.head.weight"].any() and weights["flow.head.weight"].any(), "both start at zero"
    _, phantom = phantom_patient(5)
    result = synthesize(phantom.cine.frame(0), mask=phantom.labels[..., 0], model=model, frames=3)
    assert result.displacement.vectors[..., 1, :].any()


def test_it_can_take_the_pooled_priors_in_place_of_the_groups_templates(data, tiny, tmp_path):
    model = shutil.copytree(tiny, tmp_path / "model")
    assert train(data, model, "--config", write_config(tmp_path / "c.yaml", model={"pooled_priors": True})) == 0
    assert not Model.load(model, "cpu").method.priors.group_sets_motion
    assert_moves_a_new_heart(model, ef=60)


def test_a_cohort_is_sampled_without_being_held_in_memory(run):
    cases = cached_cycles(run, run.network_patients[:1]) * 30
    tracemalloc.start()
    samples = MotionSamples(cases, run.recipe, augment=True)
    samples.draw(np.random.default_rng(0))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(samples) == 30 * 8
    assert held < 30 * cases[0]["images"].nbytes / 10


def test_real_latents_have_the_published_spread(run, tiny):
    model = Model.load(tiny, "cpu")
    latents, changes, noise = real_latents(model, observe_cycle(run.network_patients[0], model.segmenter), 3)
    assert latents.std() == pytest.approx(0.5, abs=0.2) and 0 < changes.std() < latents.std() and noise == 0.1


def test_the_anchor_is_noisy_at_inference(tiny):
    model, ed = Model.load(tiny, "cpu"), phantom_patient(5)[1].cine.frame(0)

    def field(recipe):
        flow = replace(model.config.flow, noise_at_inference=recipe.model.flow.noise_at_inference)
        engine = Engine(replace(model, method=replace(model.method, config=replace(model.config, flow=flow))))
        return engine.run("synthesize", Inputs(ed), Options(frames=2)).displacement.vectors

    assert np.array_equal(noisy := field(PAPER), field(PAPER)) and np.abs(noisy - field(COMPACT)).max() > 1e-3


def test_the_field_does_not_fade_at_the_edge():
    assert edge_fade(PAPER.model.view, 128).min() == 1
    assert (edge_fade(replace(PAPER.model.view, edge_fade=COMPACT.model.view.edge_fade), 128) < 1).float().mean() > 0.3


@pytest.mark.parametrize(("recipe", "wraps"), [(PAPER, False), (COMPACT, True)])
def test_time_convolutions_do_not_wrap_around(run, recipe, wraps):
    config = run.recipe.model
    vae = Vae(replace(config.vae, cyclic_time=recipe.model.vae.cyclic_time))
    flow = LatentFlowModel(replace(config, flow=replace(config.flow, cyclic_time=recipe.model.flow.cyclic_time)))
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
    [cached] = cached_cycles(run, run.network_patients[:1])
    case = {path.stem: np.load(path) for path in cached._folder.glob("*.npy")}
    case |= {name: change(case[name]) for name, change in changes.items()}
    samples = MotionSamples([case], run.recipe, augment=False)
    draws = (samples.draw(np.random.default_rng(seed)) for seed in range(12))
    return max(draws, key=lambda sample: (sample["labelled"].count_nonzero(), sample["images"].sum()))


def test_the_volume_loss_uses_no_experts_mask(run):
    def without_es(labels):
        return labels * (np.arange(labels.shape[1]) != ES)[:, None, None]

    published = as_published(run, "expert_masks")
    assert not torch.equal(draw(run)["masks"], draw(run, labels=without_es)["masks"])
    assert torch.equal(masks := draw(published)["masks"], draw(published, labels=without_es)["masks"])
    assert not torch.equal(masks, draw(published, own_labels=np.zeros_like)["masks"])


def test_the_volume_loss_weighs_every_frame_alike(run):
    assert draw(run)["labelled"].tolist() == pytest.approx([1, 0.4, 1, 0.4])
    assert draw(as_published(run, "model_label_weight"))["labelled"].tolist() == [1, 1, 1, 1]


def test_templates_come_from_the_training_patients_alone(run):
    [cohort] = run.data.cohorts
    patients = cohort.patients("train")
    run = replace(run, data=Data((replace(cohort, splits={"train": patients[:3], "val": patients[3:], "test": []}),)))
    assert (
        template_patients(run) == patients and template_patients(as_published(run, "template_splits")) == patients[:3]
    )


def test_templates_come_from_each_slices_own_curve():
    areas = np.array([size * np.interp(range(30), [0, es, 30], [1, 0.5, 1]) for size, es in ((1000, 6), (10, 18))])
    heart, slices = (patient_phases(areas, PAPER.model.phase, r.training.template_curves) for r in (COMPACT, PAPER))
    assert contraction(heart).argmax() / 60 == pytest.approx(0.2, abs=0.03)
    assert contraction(slices).argmax() / 60 == pytest.approx(3 / 7, abs=0.03), "where the two phases average pi"


@pytest.mark.parametrize(
    ("name", "stage"), [("expert_masks", "motion"), ("model_label_weight", "motion"), ("template_curves", "phase")]
)
def test_a_setting_outdates_its_own_stage_alone(run, name, stage):
    stages = ("segmenter", "phase", "prior", "vae", "motion")
    assert [one for one in stages if inputs_of(run, one) != inputs_of(as_published(run, name), one)] == [stage]


def beat(es, frames=30):
    return 100 - 50 * np.interp(np.arange(frames), [0, es, frames], [0, 1, 0])


def test_each_group_gets_its_own_timing_and_an_unseen_group_everybodys():
    examples = np.array([example_phases(beat(es), CLOSED) for es in (9, 9, 15)])
    es_times = contraction(fit_templates(examples, np.array([0, 0, 1]), CLOSED).phases).argmax(1) / 60
    assert es_times[:2] == pytest.approx([0.3, 0.5], abs=0.02)
    assert 0.3 <= es_times[2] < 0.5


def test_a_slice_with_almost_no_lv_takes_the_hearts_phase():
    areas = np.stack([beat(10), np.zeros(30), np.arange(30) % 2])
    phases = slice_phases(areas, 10, CLOSED)
    assert phases[1] == pytest.approx(phases[2])
    assert phases[1] == pytest.approx(phases[0], abs=0.1)


def test_key_frames_hold_ed_and_es_and_invent_nothing_for_a_pair():
    config = COMPACT.model.view
    assert key_frames(closed_phase(beat(9), 9), 9, config)[0].tolist() == [0, 3, 6, 9, 16, 23]
    frames, phases = key_frames(np.array([0, np.pi]), 1, config)
    assert frames.tolist() == [0, -1, -1, 1, -1, -1]
    assert phases == pytest.approx(np.arange(6) * np.pi / 3)
