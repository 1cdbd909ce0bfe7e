import pytest
import torch
import yaml

from PhaseFlowCore.experiment.entries import load_plan
from PhaseFlowCore.experiment.methods import make_network, make_objective
from PhaseFlowCore.model.latent_flow import condition_count, make_vae
from PhaseFlowCore.training.muon import Muon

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
    """The paper's list, shrunk."""
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(SMALL))
    torch.manual_seed(0)
    return {entry.name: entry.design for entry in load_plan("paper", tmp_path / "small.yaml").entries}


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
    return network, make_objective(design, network, make_vae(design.recipe.model).requires_grad_(False))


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
    optimizer, steps = Muon(network.parameters(), 0.02, 0), 150 if name == "diffusion" else 60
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
