"""The rivals' networks, and how those that paint are scored."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml

from PhaseFlowCore.cohorts.layouts import read_patient
from PhaseFlowCore.evaluation.protocols import PROTOCOLS
from PhaseFlowCore.evaluation.subjects import Subject
from PhaseFlowCore.experiment.plan import load_plan
from PhaseFlowCore.experiment.rivals.designs import make_network, make_objective
from PhaseFlowCore.experiment.rivals.diffusion import SIGNAL
from PhaseFlowCore.experiment.rivals.painting import PaintingMethod, blended_labels
from PhaseFlowCore.geometry.grids import resample
from PhaseFlowCore.methods.model import Model
from PhaseFlowCore.methods.paper.conditions import motion_view, motion_windows
from PhaseFlowCore.methods.paper.networks import Vae, condition_count
from PhaseFlowCore.metrics.phase import contraction, linear_phase
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.training.muon import Muon
from Testing.cohorts import ES, phantom_patient, write_phantom_cohort
from Testing.evaluation.phantoms import true_cycle
from Testing.released.samples import WEIGHTS

SMALL = {
    "rival_widths": [24, 16, 16],
    "model": {
        "view": {"size": 16, "frames": 4},
        "vae": {"widths": [8, 8, 8], "blocks": 1},
        "flow": {"widths": [8, 8], "blocks": 1, "heads": 1},
        "decoder": {"widths": [8, 8, 8]},
    },
}
PAINTERS = ["convlstm", "cvae", "diffusion"]


@pytest.fixture
def designs(tmp_path):
    """The paper's list, shrunk, and the other diffusion."""
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(SMALL))
    torch.manual_seed(0)
    listed = {entry.name: entry.design for entry in load_plan("paper", tmp_path / "small.yaml").entries}
    return listed | {"diffusion": replace(listed["ddpm"], method="diffusion")}


def darkening_batch(design, count=4):
    """A square that darkens towards ES and recovers."""
    images = torch.zeros(count, 4, 1, 16, 16)
    images[..., 4:12, 4:12] = torch.tensor([0.8, 0.7, 0.5, 0.7]).view(4, 1, 1, 1)
    return {
        "images": images,
        "observed": torch.ones_like(images),
        "masks": (images > 0).float() * torch.tensor([0.0, 0, 1]).view(3, 1, 1),
        "labelled": torch.ones(count, 4),
        "phases": (torch.arange(4) * torch.pi / 2).expand(count, -1),
        "scene": images[:, 0].repeat(1, 12, 1, 1),
        "conditions": torch.zeros(count, condition_count(design.recipe.model)),
        "fade": torch.ones(count, 1, 16, 16),
        "lv_pixels": torch.full((count,), 64.0),
    }


def objective_of(design):
    network = make_network(design)
    return network, make_objective(design, network, Vae(design.recipe.model.vae).requires_grad_(False))


def test_every_entry_of_the_papers_list_has_a_gradient_in_mixed_precision(designs):
    for name, design in designs.items():
        network, objective = objective_of(design)
        with torch.autocast("cpu", torch.bfloat16):
            total = sum(objective(darkening_batch(design, 2)).values())
        total.backward()
        norm = torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
        assert 0 < norm < torch.inf, name


@pytest.mark.parametrize("name", PAINTERS)
def test_a_painter_learns_a_beat_and_repeats_it_exactly(designs, name):
    (network, objective), batch = objective_of(designs[name]), darkening_batch(designs[name])
    optimizer, steps = Muon(network.parameters(), 0.02, 0), 60 if name == "cvae" else 150
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        sum(objective(batch).values()).backward()
        optimizer.step()
        decay.step()
    with torch.no_grad():
        first, second = (network(None, batch["phases"], batch["scene"], batch["conditions"]) for _ in range(2))
    assert first[..., 4:12, 4:12].mean((0, 2, 3, 4)).tolist() == pytest.approx([-0.1, -0.3, -0.1], abs=0.05)
    assert torch.equal(first, second)


@pytest.mark.parametrize("name", PAINTERS)
def test_a_painter_is_blind_to_what_was_not_observed_and_to_anatomy_that_is_switched_off(designs, name):
    (_, objective), batch = objective_of(designs[name]), darkening_batch(designs[name])
    batch["observed"][:, 1, :, :8] = 0

    def loss():
        torch.manual_seed(0)
        return sum(objective(batch).values()).item()

    before = loss()
    batch["images"][:, 1, :, :8] = batch["scene"][:, 1:] = 1
    assert loss() == before
    batch["images"][:, 1, :, 8:] = 1
    assert loss() != before


def test_the_diffusion_sampler_draws_from_the_distribution_that_its_denoiser_knows(designs):
    network, batch = make_network(designs["diffusion"]), darkening_batch(designs["diffusion"], 1)
    network.denoised = lambda noisy, sigma, *_: 2 + (noisy - 2) / (1 + sigma**2)  # exact for N(2, 1)
    changes = network(None, batch["phases"], batch["scene"], batch["conditions"])
    assert changes.mean().item() == pytest.approx(0.2, abs=0.015)
    assert 0.07 < changes.std() < 0.11  # few Euler steps fall short of the full spread


def test_the_ddpm_paints_a_beat_where_the_labels_say_and_never_sees_the_image(designs):
    (network, objective), batch = objective_of(designs["ddpm"]), darkening_batch(designs["ddpm"], 8)
    for name in ("images", "scene"):
        batch[name] = torch.cat([batch[name][:4].roll(-4, -1), batch[name][4:].roll(4, -1)])
    optimizer = Muon(network.parameters(), 0.02, 0)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 250)
    for _ in range(250):
        optimizer.zero_grad()
        objective(batch)["denoising"].backward()
        optimizer.step()
        decay.step()
    scene = batch["scene"][[0, 4]]
    blind = torch.zeros_like(scene)
    blind[:, 1:4] = scene[:, 1:4]
    with torch.no_grad():
        frames, same = (network(None, None, given, None) + given[:, None, :1] for given in (scene, blind))
    torch.testing.assert_close(frames, same)
    left, right = (frames[..., 4:12, half].mean((2, 3, 4)) for half in (slice(8), slice(8, 16)))
    assert [*left[0], *right[1]] == pytest.approx([0.7, 0.5, 0.7] * 2, abs=0.1)
    assert max(*left[1], *right[0]) < 0.1


def test_the_ddpm_sampler_draws_from_the_distribution_that_its_network_knows(designs):
    def exact(noisy, steps, masks):  # for N(0.3, 0.2 ** 2)
        signal = SIGNAL[steps[0]]
        return (1 - signal).sqrt() * (noisy - 0.3 * signal.sqrt()) / (1 - signal + 0.04 * signal)

    network = make_network(designs["ddpm"])
    network.noise_in = exact
    clip = network.sample(torch.zeros(1, 3, 32, 32))
    assert clip.mean().item() == pytest.approx(0.3, abs=0.01) and 0.15 < clip.std() < 0.21


@pytest.fixture(scope="module")
def model():
    return Model.load(WEIGHTS, "cpu")


@pytest.fixture(scope="module")
def subject(tmp_path_factory):
    patient = read_patient(write_phantom_cohort(tmp_path_factory.mktemp("cohort"), 1, first=5) / "patient001")
    return Subject(patient, true_cycle(5))


@pytest.fixture(scope="module")
def oracle(model, subject):
    """It paints the real ES."""
    images, anatomy, view = torch.from_numpy(subject.cycle.images), subject.cycle.anatomy, model.config.view
    change = resample(images[:, [ES]] - images[:, :1], anatomy.grid, motion_view(anatomy, view))
    change /= np.ptp(motion_windows(images[:, :1], anatomy, view)[0])
    strengths = torch.tensor(contraction(linear_phase(view.frames))[1:]).float().view(-1, 1, 1, 1)
    inner = replace(model.method, network=lambda *_: change[:, None] * strengths)
    return PaintingMethod(inner, model.segmenter, inner.priors)


def test_a_painter_of_the_real_es_gets_the_real_ef_and_the_same_when_it_is_relabelled(model, subject, oracle):
    engine = Engine(replace(model, method=oracle))
    ways = oracle.with_segmented_ed, oracle.labels_of
    own, again = (PROTOCOLS["expert_mask"].predict(engine, subject, relabel=how) for how in ways)
    scores = own.scores
    assert scores["true_ef"] > 50 and scores["ef_error"] < 10
    assert scores["es_gain_db"] > 6 and scores["frame_0_exact"] == 1 and own.displacement is None
    assert again.scores["ef"] == pytest.approx(scores["ef"], abs=0.5)


def test_a_relabelled_warp_keeps_its_images_and_loses_its_labels(model, subject, oracle):
    engine = Engine(model)
    own, segmented = (
        PROTOCOLS["expert_mask"].predict(engine, subject, relabel=how) for how in (None, oracle.labels_of)
    )
    assert np.array_equal(own.cine, segmented.cine) and own.displacement and not segmented.displacement
    assert own.scores["ed_dice_myocardium"] == 1 > segmented.scores["ed_dice_myocardium"]
    assert 0 < abs(own.scores["ef"] - segmented.scores["ef"]) < 10


@pytest.mark.parametrize("fraction", [0, 0.3, 1])
def test_between_key_frames_every_area_changes_linearly(fraction):
    first, second = (phantom_patient(0)[1].labels[:, :, 3, frame] for frame in (0, ES))
    areas = [np.bincount(labels.ravel()) for labels in (first, second, blended_labels(first, second, fraction))]
    assert (
        areas[2] == pytest.approx(areas[0] + fraction * (areas[1] - areas[0]), abs=2) and areas[1][3] < areas[0][3] - 50
    )
