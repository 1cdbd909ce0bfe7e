"""The GPU's path, on a pretended GPU and, where there is one, on a real one."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from PhaseFlowCore import InputError
from PhaseFlowCore.cli import check_gpu
from PhaseFlowCore.cli.main import main
from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.geometry import smoothing
from PhaseFlowCore.geometry.masks import dice
from PhaseFlowCore.inputs import Inputs
from PhaseFlowCore.model.device import choose_device, in_batches
from PhaseFlowCore.options import Options
from Testing.engine.pretended_gpu import GPU, HOST, pretended_gpu
from Testing.motion.ring import filled, ring

RELEASED_WEIGHTS = Path(__file__).parents[1] / "released" / "0.1" / "weights"


@pytest.fixture
def gpu():
    with pretended_gpu() as gpu:
        yield gpu
    smoothing._gaussian.cache_clear()


def assert_same_beat(ours, theirs):
    assert ours.summary["ef_percent"] == pytest.approx(theirs.summary["ef_percent"], abs=0.3)
    assert dice(ours.labels == 3, theirs.labels == 3) > 0.995
    assert np.abs(ours.cine.astype(float) - theirs.cine).mean() < 0.001 * np.ptp(theirs.cine)


def test_the_pretence_counts_crossings_and_refuses_what_a_gpu_does(gpu):
    there = torch.ones(3).to("cuda")
    assert (there * 2).is_cuda and not there.cpu().is_cuda and there.sum().item() == 3
    assert there[[0]].is_cuda and there.new_tensor([1.0]).is_cuda and len(gpu.crossings) == 5
    for wrong in (there.numpy, lambda: there + torch.ones(3)):
        with pytest.raises((TypeError, RuntimeError)):
            wrong()


def test_a_synthesis_makes_twenty_transfers_or_waits_at_most(heart, beating, gpu):
    engine = Engine(device="cuda")
    gpu.crossings.clear()
    result = engine.synthesize(heart.stack, Options())
    assert result.summary["device"] == "cuda" and 5 < len(gpu.crossings) <= 20, gpu.crossings
    assert_same_beat(result, beating)


@pytest.mark.parametrize(
    ("job", "given", "options"),
    [
        ("synthesize", "ed", {"seed": 1, "weaken": "LAD", "delay": "LCX:100", "noise": "fresh", "ef": 40, "frames": 3}),
        ("synthesize", "mid", {"phase": 0.2, "frames": 4}),
        ("synthesize", "pair", {"noise": "fresh", "frames": 4}),
        ("complete", "cine", {"discard": "4:1-2;6"}),
        ("measure", "pair", {}),
    ],
)
def test_every_job_keeps_its_tensors_on_one_device(engine, small_cine, gpu, job, given, options):
    ed, mid, es = (small_cine.cine.frame(frame) for frame in (0, 1, 2))
    inputs = {"ed": Inputs(ed), "mid": Inputs(mid), "pair": Inputs(ed, es=es), "cine": Inputs(small_cine.cine)}[given]
    assert_same_beat(*(one.run(job, inputs, Options(**options)) for one in (Engine(device="cuda"), engine)))


@pytest.mark.parametrize(
    "missing",
    [np.s_[:, 4], np.s_[:, 3:12], np.s_[1, 3:12], np.s_[1, 1:], np.s_[1]],
    ids=["short gap", "long gap", "beside whole slices", "one image left", "lost slice"],
)
def test_every_kind_of_gap_is_filled_there_as_on_the_cpu(gpu, missing):
    there, here = (filled(ring(), missing, device=device) for device in (GPU, HOST))
    assert any(crossing.startswith("cpu in") for crossing in gpu.crossings)
    assert np.allclose(there.images, here.images, atol=0.1) and np.array_equal(there.labels, here.labels)


def test_a_model_of_the_first_release_runs_there_too(small_cine, gpu):
    engines = (Engine(RELEASED_WEIGHTS, device) for device in ("cuda", "cpu"))
    assert_same_beat(*(engine.synthesize(small_cine.cine.frame(0), Options(frames=3, seed=1)) for engine in engines))


def test_a_small_gpu_takes_smaller_batches(heart, beating, gpu):
    engine, gpu.most_elements = Engine(device="cuda"), 3_000_000
    gpu.crossings.clear()
    assert_same_beat(engine.synthesize(heart.stack, Options()), beating)
    assert gpu.crossings.count("cpu in draw") > 1


@pytest.mark.parametrize("when", ["loading", "preparing", "running"])
def test_a_gpu_without_room_gives_way_to_the_cpu_if_it_was_not_asked_for(heart, gpu, when):
    def run(device):
        gpu.most_elements = 10 if when == "loading" else np.inf
        engine, inputs, options = Engine(device=device), Inputs(heart.stack), Options(frames=2)
        prepared = engine.prepare(inputs, options) if when == "running" else None
        gpu.most_elements = 10
        return engine.run("synthesize", inputs, options, prepared=prepared).summary

    assert (run("auto")["device"], run("auto")["device_reason"]) == ("cpu", "The GPU ran out of memory.")
    with pytest.raises(torch.cuda.OutOfMemoryError):
        run("cuda")


def test_batches_shrink_when_memory_runs_out():
    def network(batch):
        if len(batch) > 2:
            raise RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED")
        return 2 * batch

    assert in_batches(network, 9, torch.arange(9.0)).tolist() == list(range(0, 18, 2))


def test_a_gpu_that_is_visible_but_unusable_gives_way_to_the_cpu(monkeypatch):
    def fail(*arguments, **options):
        raise RuntimeError("CUDA error: no kernel image is available\nmore")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", fail)
    device, reason = choose_device("auto")
    assert device == "cpu" and "no kernel image" in reason
    with pytest.raises(InputError, match="cannot use it"):
        choose_device("cuda")


def test_the_networks_in_mixed_precision_give_the_same_beat(small_cine, engine, monkeypatch):
    """In a coarser type than a GPU's."""
    stack, autocast = small_cine.cine.frame(0), torch.autocast
    monkeypatch.setattr("PhaseFlowCore.heart.segmenting.cpu_has_bfloat16", lambda: False)
    plain = engine.synthesize(stack, Options(frames=2))
    monkeypatch.setattr(torch, "autocast", lambda *given, **options: autocast("cpu", torch.bfloat16, len(given) > 1))
    mixed = engine.synthesize(stack, Options(frames=2))
    assert not np.array_equal(mixed.displacement.vectors, plain.displacement.vectors)
    assert mixed.summary["ef_percent"] == pytest.approx(plain.summary["ef_percent"], abs=1)
    assert dice(mixed.labels == 3, plain.labels == 3) > 0.98


@pytest.mark.parametrize("is_faulty", [False, True])
def test_check_gpu_tells_a_gpu_that_differs(gpu, monkeypatch, capsys, small_cine, is_faulty):
    def run(engine, job, inputs, options):
        result = real_run(engine, job, inputs, Options(frames=2))
        return replace(result, labels=np.roll(result.labels, 2, 0)) if is_faulty and engine.device == "cuda" else result

    real_run = Engine.run
    monkeypatch.setattr(Engine, "run", run)
    monkeypatch.setattr(check_gpu, "_trials", lambda **_: {"synthesize": Inputs(small_cine.cine.frame(0))})
    monkeypatch.setattr(check_gpu, "_REPEATS", 1)
    assert main(["check-gpu"]) == is_faulty
    assert ("DIFFER" in capsys.readouterr().out) == is_faulty


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_real_gpu_agrees_with_the_cpu():
    assert main(["check-gpu"]) == 0
