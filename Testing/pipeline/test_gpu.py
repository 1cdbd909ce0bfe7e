"""The GPU's path, on a pretended GPU and, where there is one, on a real one."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

from PhaseFlowCore import InputError
from PhaseFlowCore.cli import check_gpu
from PhaseFlowCore.cli.main import main
from PhaseFlowCore.geometry import grids, warper
from PhaseFlowCore.model import device as device_module
from PhaseFlowCore.model.device import choose_device, in_batches
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.engine import Cache, Engine
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.study.labels import dice
from Testing.pipeline.motions import synthesized
from Testing.pipeline.pretended_gpu import GPU, HOST, pretended_gpu
from Testing.rendering.ring import filled, ring

RELEASED_WEIGHTS = Path(__file__).parents[1] / "released" / "0.1" / "weights"


@pytest.fixture
def gpu():
    with pretended_gpu() as gpu:
        yield gpu
    for kept in (grids._gaussian, grids.slope, warper._upsampling):
        kept.cache_clear()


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


@pytest.mark.parametrize(("appearance", "most"), [("warp", 30), ("generated", 45)])
def test_a_synthesis_makes_few_transfers_or_waits(heart, beat_with, gpu, appearance, most):
    engine = Engine(device="cuda")
    gpu.crossings.clear()
    result = synthesized(engine, heart.stack, Options(appearance=appearance))
    assert result.summary["device"] == "cuda" and 5 < len(gpu.crossings) <= most, gpu.crossings
    assert_same_beat(result, beat_with(appearance=appearance))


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


def test_the_papers_method_runs_there_too(small_cine, gpu):
    engines = (Engine(RELEASED_WEIGHTS, device) for device in ("cuda", "cpu"))
    assert_same_beat(*(synthesized(engine, small_cine.cine.frame(0), Options(frames=3, seed=1)) for engine in engines))


def test_a_small_gpu_takes_smaller_batches(heart, beating, gpu):
    engine, gpu.most_elements = Engine(device="cuda"), 3_000_000
    gpu.crossings.clear()
    assert_same_beat(synthesized(engine, heart.stack, Options()), beating)
    assert gpu.crossings.count("cpu in draw") > 1


@pytest.mark.parametrize("when", ["loading", "analysing", "running"])
def test_a_gpu_without_room_gives_way_to_the_cpu_if_it_was_not_asked_for(heart, gpu, when):
    def run(device):
        gpu.most_elements = 10 if when == "loading" else np.inf
        engine, inputs, options = Engine(device=device), Inputs(heart.stack), Options(frames=2)
        cache = Cache()
        if when == "running":
            engine.analyse("synthesize", inputs, options, cache=cache)
        gpu.most_elements = 10
        return engine.run("synthesize", inputs, options, cache=cache).summary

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
    monkeypatch.setattr("PhaseFlowCore.model.device.cpu_has_bfloat16", lambda: False)
    plain = synthesized(engine, stack, Options(frames=2))
    monkeypatch.setattr(torch, "autocast", lambda *given, **options: autocast("cpu", torch.bfloat16, len(given) > 1))
    mixed = synthesized(engine, stack, Options(frames=2))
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


@pytest.mark.parametrize(
    ("name", "gives_nan", "uses_float16"),
    [("GeForce RTX 3060", False, True), ("GeForce GTX 1660 Ti", False, False), ("T600", True, False)],
)
def test_a_gpu_whose_float16_gives_nan_goes_on_in_float32(monkeypatch, name, gives_nan, uses_float16):
    def convolve(planes, weights):
        result = real_convolve(planes.float(), weights.float())
        return result * np.nan if gives_nan and planes.dtype == torch.float16 else result

    real_convolve, types = torch.nn.functional.conv2d, []
    monkeypatch.setattr(torch.nn.functional, "conv2d", convolve)
    monkeypatch.setattr(torch.Tensor, "cuda", lambda tensor: tensor)
    probe = device_module.gpu_has_float16.__wrapped__
    with monkeypatch.context() as patched:
        patched.setattr(torch.cuda, "get_device_name", lambda: name)
        verdict = probe()
    with pretended_gpu(), monkeypatch.context() as patched:
        patched.setattr(device_module, "gpu_has_float16", lambda: verdict)
        patched.setattr(torch, "autocast", lambda kind, _, enabled: types.append((kind, enabled)) or nullcontext())
        in_batches(torch.neg, 1, torch.ones(2).to("cuda"))
    assert ("cuda", uses_float16) in types


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_a_real_gpu_agrees_with_the_cpu():
    assert main(["check-gpu"]) == 0
