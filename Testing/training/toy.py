"""A regression that trains in a moment. Run as a module, it trains over two processes."""

import sys
from pathlib import Path

import torch

from PhaseFlowCore.training.loop import fit, start_fabric
from PhaseFlowCore.training.settings import Schedule

SCHEDULE = Schedule("muon", 0.05, 0.01, batch_size=8, steps=20, epochs=None, warmup=0.1, augment=False)


class Regression(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(8, 8)

    def forward(self, batch):
        return {"error": (self.layer(batch["x"]) - batch["x"].flip(1)).square().mean()}


class Samples:
    def __len__(self):
        return 100

    def draw(self, random):
        return {"x": torch.tensor(random.normal(size=8), dtype=torch.float32)}


def fitted(folder, samples=None, devices=1):
    fabric, model = start_fabric("cpu", "32-true", devices=devices), Regression()
    fit(fabric, model, samples or Samples(), SCHEDULE, 0, folder / "checkpoint.pt")
    if fabric.is_global_zero:
        torch.save(model.state_dict(), folder / "weights.pt")
    return model.state_dict()


if __name__ == "__main__":
    fitted(Path(sys.argv[1]), devices=2)
