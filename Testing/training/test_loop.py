import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from lightning_fabric import Fabric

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


def test_two_processes_learn_what_one_does(tmp_path):
    subprocess.run([sys.executable, "-m", "Testing.training.toy", tmp_path / "two"], check=True, timeout=300)
    alone = fitted(tmp_path / "one")
    assert (alone["layer.weight"] - Regression().layer.weight).abs().max() > 0.05
    torch.testing.assert_close(torch.load(tmp_path / "two" / "weights.pt"), alone, atol=1e-4, rtol=0)


def test_a_time_budget_takes_the_place_of_steps():
    schedule = replace(SCHEDULE, minutes=2)
    assert schedule.share_done(10**6, 30, slices=10) == 0.25
    assert replace(SCHEDULE, steps=None, epochs=4).share_done(5, 0, slices=20) == 0.5


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "checkpoint.pt").write_bytes(b"PK\x03\x04 cut short")
    with pytest.raises(InputError, match=r"checkpoint\.pt is damaged"):
        loop.fit(Fabric(accelerator="cpu"), Regression(), Samples(), SCHEDULE, 0, tmp_path / "checkpoint.pt")
