"""The scores of how real a picture looks, on known cases, and the pretrained networks behind them."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from huggingface_hub import constants, hf_hub_download
from safetensors.torch import load_file
from scipy import linalg, ndimage

from PhaseFlowCore.cli.evaluate import chosen_backbones
from PhaseFlowCore.cli.main import build_parser, main
from PhaseFlowCore.evaluation.backbones import REPOSITORIES, TORCH_HUB_FILES, load_backbones
from PhaseFlowCore.evaluation.perceptual import Crops, PerceptualTally, es_crops, score_crops, streaks
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM
from Testing.cohorts import ES, write_phantom_cohort
from Testing.evaluation.phantoms import plain_backbones, summary_of, true_cycle

Y, X = np.indices((64, 64))
RADIUS, ANGLE = np.hypot(X - 32, Y - 32), np.arctan2(Y - 32, X - 32)
RING = np.select([RADIUS < 12, RADIUS < 26], [LV, MYOCARDIUM])[None]
PICTURES = np.stack([0.2 + 0.6 * (RADIUS < 20), 0.5 + 0.4 * np.sin(X / 3) * np.cos(Y / 5)])


def noise(seed, count=1, spread=0.05):
    return np.random.default_rng(seed).normal(0.5, spread, (count, 64, 64))


def test_spokes_are_streaks_and_rings_other_noise_and_what_lies_outside_the_wall_are_not():
    def of(made):
        return streaks(Crops(made, noise(0), RING))

    spokes = 0.1 * np.sin(24 * ANGLE)
    assert of(noise(0) + spokes) > 1.3 and of(noise(0) + 0.1 * np.sin(1.3 * RADIUS)) < 0.75
    assert of(3 * noise(1)) == pytest.approx(1, abs=0.1)
    assert of(noise(0) + spokes * (RADIUS < 7)) == pytest.approx(1, abs=0.01)
    assert np.isnan(streaks(Crops(noise(0), noise(0), RING, 0 * RING)))


def test_the_real_es_alone_sets_the_crop_and_its_window():
    cycle = true_cycle()
    image, labels = cycle.images[:, ES], cycle.labels[:, ES]
    same, darker = es_crops(cycle, image, labels), es_crops(cycle, image / 2, np.roll(labels, 9, 2))
    assert same.real.shape == ((labels == LV).any((1, 2)).sum(), 36, 36)
    assert np.sum(same.labels == LV) == np.sum(labels == LV)
    assert np.array_equal(same.made, same.real) and np.array_equal(darker.real, same.real)
    assert darker.made.mean() < 0.51 * same.made.mean() and streaks(same) == 1


def test_lpips_of_frames_is_a_mean_over_slices():
    near, far = (np.full((2, 9, 9), 0.2), np.zeros((2, 9, 9))), (np.ones((5, 9, 9)), np.full((5, 9, 9), 0.4))
    assert PerceptualTally(plain_backbones()).add_frames([near, far]) == pytest.approx((0.2 + 0.6) / 2)


def test_only_so_many_evenly_spaced_frames_are_seen_as_were_asked_for(monkeypatch):
    monkeypatch.setattr("PhaseFlowCore.evaluation.backbones.load_backbones", lambda *_: plain_backbones())
    arguments = build_parser().parse_args(["evaluate", "a", "-o", "b", "--perceptual-frames", "3"])
    backbones = chosen_backbones(arguments, "cpu")
    frames, tally = np.arange(9)[:, None, None] * np.ones((9, 9)), PerceptualTally(backbones)
    tally.add_frames([(frames, frames), (frames[:2], frames[:2])])
    assert [features[:, 0].round().tolist() for features in tally.real] == [[1, 4, 7], [0, 1]]
    assert "at most 3 evenly spaced frames" in backbones.description


def tally_of(made, real):
    """Each patient's images are their own features."""
    tally = PerceptualTally(replace(plain_backbones(), features=lambda images: images[:, 0]))
    for pair in zip(made, real, strict=True):
        tally.add(*(features[:, None] for features in pair))
    return tally


def test_fid_is_the_frechet_distance_over_all_patients_whatever_the_rank():
    random = np.random.default_rng(0)
    made, real = random.normal(1, 1, (2, 20, 4)) @ random.random((4, 4)), random.normal(0, 2, (2, 20, 4))
    first, second = (np.cov(one.reshape(-1, 4).T) for one in (made, real))
    gap = np.sum((made.mean((0, 1)) - real.mean((0, 1))) ** 2)
    expected = gap + np.trace(first + second - 2 * linalg.sqrtm(first @ second).real)
    assert tally_of(made, real).fid() == pytest.approx(expected)
    rotation = linalg.orth(random.normal(size=(200, 4))).T
    assert tally_of(made @ rotation, real @ rotation).fid() == pytest.approx(expected)
    assert tally_of([], []).fid() is None


def test_the_probe_and_kid_find_a_shared_fault_and_none_that_differs_from_patient_to_patient():
    random = np.random.default_rng(0)
    real = random.normal(0, 1, (40, 1, 100)) + random.normal(0, 0.1, (40, 4, 100))
    own = tally_of(random.normal(0, 1, (40, 1, 100)) + random.normal(0, 0.1, real.shape), real).pooled()
    shared = tally_of(real + 1, real).pooled()
    assert own["probe_accuracy"] == pytest.approx(0.5, abs=0.15) and own["kid"] == pytest.approx(0, abs=0.05)
    assert shared["probe_accuracy"] > 0.95 and shared["kid"] > 1


def test_a_list_of_crops_is_scored_with_or_without_backbones():
    patients = [Crops(noise(seed, 3) + 0.1, noise(seed, 3), RING.repeat(3, 0)) for seed in range(3)]
    assert score_crops(patients) == pytest.approx({"streaks": 1})
    scores = score_crops(patients, plain_backbones())
    assert (scores["lpips"], scores["fid"], scores["probe_accuracy"]) == pytest.approx((0.1, 0.01, 1))


@pytest.fixture(scope="module")
def pretrained():
    if isinstance(backbones := load_backbones(None, "cpu"), str):
        pytest.skip(backbones)
    return backbones


@pytest.fixture
def float32(monkeypatch):
    monkeypatch.setattr("PhaseFlowCore.model.device.cpu_has_bfloat16", lambda: False)


def test_the_pretrained_networks_give_the_values_of_torchmetrics_and_torchvision(pretrained, float32):
    """Those two computed these values from the same weights."""
    assert pretrained.distances(PICTURES, PICTURES**2) == pytest.approx([0.1194, 0.0460], abs=2e-4)
    features = pretrained.features(PICTURES)
    assert features.shape == (2, 2048) and features.mean(1) == pytest.approx([0.24782, 0.25827], abs=1e-4)
    assert features[0, :3] == pytest.approx([0.29467, 0.00115, 0.07228], abs=1e-3)
    assert all(name in pretrained.description for name in REPOSITORIES)


def test_in_the_precision_that_this_cpu_prefers_they_stay_close(pretrained):
    assert pretrained.distances(PICTURES, PICTURES**2) == pytest.approx([0.1194, 0.0460], abs=3e-3)
    assert pretrained.features(PICTURES[:1]).mean() == pytest.approx(0.24782, rel=0.03)


def test_more_blur_costs_more_lpips(pretrained):
    real = noise(0) + 0.3 * (RADIUS < 12)
    blurred = np.concatenate([ndimage.gaussian_filter(real, (0, sigma, sigma)) for sigma in (0, 0.5, 2)])
    same, little, much = pretrained.distances(blurred, real.repeat(3, 0))
    assert same < 1e-6 < little < much / 2


@pytest.fixture
def offline(monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def files(pretrained):
    return [hf_hub_download(name, "model.safetensors") for name in REPOSITORIES]


def test_a_folder_serves_without_a_network(pretrained, files, offline, tmp_path):
    for name, file in zip(("vgg16.tv_in1k", "inception_v3.tv_in1k"), files, strict=True):
        assert f"has no {name}/model.safetensors" in load_backbones(tmp_path, "cpu")
        (tmp_path / name).mkdir()
        (tmp_path / name / "model.safetensors").symlink_to(file)
    copied = load_backbones(tmp_path, "cpu")
    assert copied.distances(PICTURES, PICTURES**2) == pytest.approx(pretrained.distances(PICTURES, PICTURES**2))


def test_torchs_hub_folder_serves_too_and_a_damaged_file_is_reported(files, offline, float32, tmp_path):
    (tmp_path / "checkpoints").mkdir()
    for name in TORCH_HUB_FILES:
        assert name in load_backbones(tmp_path, "cpu")
        (tmp_path / name).write_text("damaged")
    assert "could not be read" in load_backbones(tmp_path, "cpu")
    shapes = {0: (64, 3, 11), 3: (192, 64, 5), 6: (384, 192, 3), 8: (256, 384, 3), 10: (256, 256, 3)}
    layers = {f"{number}": torch.nn.Conv2d(before, after, side) for number, (after, before, side) in shapes.items()}
    torch.save(torch.nn.ModuleDict(layers).state_dict(prefix="features."), tmp_path / TORCH_HUB_FILES[0])
    torch.save(load_file(files[1]), tmp_path / TORCH_HUB_FILES[1])
    backbones = load_backbones(tmp_path, "cpu")
    assert "AlexNet, and FID the original" in backbones.description
    assert (backbones.distances(PICTURES, PICTURES**2) > 0).all()
    # pytorch-fid's network gives this value from the same weights.
    assert backbones.features(PICTURES[:1]).mean() == pytest.approx(0.24212, abs=1e-4)


def test_without_the_client_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert "[perceptual]" in load_backbones(None, "cpu")


def test_without_a_network_an_evaluation_finishes_and_says_what_it_left_out(offline, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("PhaseFlowCore.evaluation.report.page._pictures", lambda _: [])
    cohort, out = write_phantom_cohort(tmp_path / "cohort", 1), tmp_path / "out"
    assert main(["evaluate", str(cohort), "-o", str(out), "--perceptual", "--figures", "appearance"]) == 0
    assert "will not be computed. The backbones could not be downloaded" in capsys.readouterr().out
    scores = summary_of(out)["trials"]["appearance"]["phaseflow"]
    assert "streaks" in scores and not {"lpips", "fid", "fid_ratio"} & set(scores)
    assert "both rows. LPIPS and FID: not computed." in (out / "tables.md").read_text()
