import subprocess
import sys
from dataclasses import replace
from unittest.mock import Mock

import pytest
import torch
from lightning_fabric import Fabric
from lightning_fabric.plugins import MixedPrecision

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.training import loop
from Testing.training.toy import SCHEDULE, Regression, Samples, fitted


def test_a_resumed_run_ends_exactly_where_an_unbroken_one_does(tmp_path, monkeypatch):
    class Killed(Samples):
        draws = 0

        def draw(self, random):
            self.draws += 1
            if self.draws > 50:
                raise KeyboardInterrupt
            return super().draw(random)

    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", 0)
    with pytest.raises(KeyboardInterrupt):
        fitted(tmp_path / "broken", samples=Killed())
    counted = Killed()
    counted.draws = -1000
    resumed = fitted(tmp_path / "broken", samples=counted)
    assert counted.draws + 1000 == (SCHEDULE.steps - 6) * SCHEDULE.batch_size
    torch.testing.assert_close(resumed, fitted(tmp_path / "unbroken"), atol=0, rtol=0)


def test_a_stage_resumes_in_the_phase_that_it_had_reached(tmp_path, monkeypatch):
    def steps_drawn(phase):
        samples = Mock(wraps=Samples(), __len__=lambda _: 8)
        loop.fit(Fabric(accelerator="cpu"), Regression(), samples, SCHEDULE, 0, tmp_path / "checkpoint.pt", phase=phase)
        return samples.draw.call_count // SCHEDULE.batch_size

    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", -1)
    assert [steps_drawn(phase) for phase in (0, 1, 0, 1)] == [SCHEDULE.steps, SCHEDULE.steps, 0, 0]


def test_two_processes_learn_what_one_does(tmp_path):
    subprocess.run([sys.executable, "-m", "Testing.training.toy", tmp_path / "two"], check=True, timeout=300)
    alone = fitted(tmp_path / "one")
    assert (alone["layer.weight"] - Regression().layer.weight).abs().max() > 0.05
    torch.testing.assert_close(torch.load(tmp_path / "two" / "weights.pt"), alone, atol=1e-4, rtol=0)


def test_a_time_budget_takes_the_place_of_steps():
    schedule = replace(SCHEDULE, minutes=2)
    assert schedule.fraction_done(10**6, 30, samples=10) == 0.25
    assert replace(SCHEDULE, steps=None, epochs=4).fraction_done(5, 0, samples=20) == 0.5


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "checkpoint.pt").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(InputError, match=r"checkpoint\.pt is damaged"):
        loop.fit(Fabric(accelerator="cpu"), Regression(), Samples(), SCHEDULE, 0, tmp_path / "checkpoint.pt")


def test_batches_are_drawn_in_full_precision_and_learned_from_in_mixed(tmp_path):
    types = set()

    class Watched(Samples):
        def draw(self, random):
            types.add(("drawn", (torch.eye(2) @ torch.eye(2)).dtype))
            return super().draw(random)

    model = Regression()
    model.layer.register_forward_hook(lambda layer, given, made: types.add((given[0].dtype, made.dtype)))
    loop.fit(
        Fabric(accelerator="cpu", precision="bf16-mixed"), model, Watched(), SCHEDULE, 0, tmp_path / "checkpoint.pt"
    )
    assert types == {("drawn", torch.float32), (torch.float32, torch.bfloat16)}


def test_the_gradient_scaler_resumes_where_it_stopped(tmp_path, monkeypatch):
    def scale_after(steps):
        scaler = torch.amp.GradScaler("cpu", init_scale=1, growth_interval=1)
        fabric = Fabric(accelerator="cpu", plugins=MixedPrecision("16-mixed", "cpu", scaler))
        loop.fit(fabric, Regression(), Samples(), replace(SCHEDULE, steps=steps), 0, tmp_path / "checkpoint.pt")
        return scaler.get_scale()

    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL_S", -1)
    assert [scale_after(3), scale_after(5)] == [2**3, 2**5]


@pytest.mark.parametrize(("variable", "visible", "own"), [("LOCAL_RANK", 4, 2), ("SLURM_LOCALID", 1, 0)])
def test_each_process_probes_its_own_gpu(monkeypatch, variable, visible, own):
    current, probed = [0], []
    monkeypatch.setenv(variable, "2")
    for name, replacement in (
        ("is_available", lambda: True),
        ("device_count", lambda: visible),
        ("set_device", current.append),
    ):
        monkeypatch.setattr(torch.cuda, name, replacement)
    monkeypatch.setattr(loop, "choose_device", lambda device: probed.append(current[-1]) or ("cpu", ""))
    monkeypatch.setattr(loop, "Fabric", Mock())
    loop.start_fabric("auto", "32-true", devices=4)
    assert probed == [own]


def test_a_checkpoint_that_does_not_fit_in_memory_is_not_called_damaged(tmp_path, monkeypatch):
    (tmp_path / "checkpoint.pt").touch()
    monkeypatch.setattr(torch, "load", Mock(side_effect=torch.cuda.OutOfMemoryError("CUDA out of memory.")))
    with pytest.raises(torch.cuda.OutOfMemoryError):
        fitted(tmp_path)
