"""The one training loop: Fabric, progress, TensorBoard, and checkpoints that survive a kill."""

import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from lightning_fabric import Fabric
from numpy.random import Generator
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, default_collate
from torch.utils.tensorboard import SummaryWriter

from PhaseFlowCore.training.muon import Muon
from PhaseFlowCore.training.progress import tracked
from PhaseFlowCore.training.settings import Schedule

CHECKPOINT_INTERVAL_S = 30.0
_LOG_INTERVAL_STEPS = 20
_GRADIENT_NORM_LIMIT = 5.0


class Samples(Protocol):
    def __len__(self) -> int: ...

    def draw(self, random: Generator) -> dict[str, Tensor]: ...


class _Batches(Dataset[dict[str, Tensor]]):
    """Each sample follows from the seed, its step and its place, so a resumed or shared-out run sees the same ones."""

    def __init__(self, samples: Samples, seed: int, places: range) -> None:
        self._samples, self._seed, self._places = samples, seed, places

    def __getitem__(self, step: int) -> dict[str, Tensor]:
        return default_collate(
            [self._samples.draw(np.random.default_rng([self._seed, step, at])) for at in self._places]
        )


def learning_rate(schedule: Schedule, step: int, steps: int) -> float:
    rise = min(1.0, (step + 1) / max(1.0, schedule.warmup * steps))
    return schedule.learning_rate * rise * (1 + math.cos(math.pi * step / steps)) / 2


def fit(
    fabric: Fabric, objective: nn.Module, samples: Samples, schedule: Schedule, seed: int, checkpoint: Path
) -> None:
    """Minimise the sum of the named losses that `objective` returns for a batch, going on from `checkpoint`."""
    kind = Muon if schedule.optimizer == "muon" else torch.optim.AdamW
    trainable = [parameter for parameter in objective.parameters() if parameter.requires_grad]
    optimizer = kind(trainable, lr=schedule.learning_rate, weight_decay=schedule.weight_decay)
    model, stepper = fabric.setup(objective.train(), optimizer)
    steps, first, stage = schedule.step_count(len(samples)), 0, checkpoint.parent.name
    if checkpoint.exists():
        state = torch.load(checkpoint, map_location="cpu", weights_only=True)
        objective.load_state_dict(state["objective"])
        optimizer.load_state_dict(state["optimizer"])
        first = state["step"]

    log = SummaryWriter(checkpoint.parent, purge_step=first, flush_secs=30) if fabric.is_global_zero else None
    saved_at = time.monotonic()
    batches = _batches(fabric, samples, schedule, seed, range(first, steps))
    for step, batch in enumerate(tracked(batches, stage, steps, first, show=fabric.is_global_zero), start=first):
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(schedule, step, steps)
        losses = model(fabric.to_device(batch))
        total = sum(losses.values())
        fabric.backward(total)
        fabric.clip_gradients(model, stepper, max_norm=_GRADIENT_NORM_LIMIT, error_if_nonfinite=False)
        if not total.isfinite():
            raise FloatingPointError(f"The {stage} loss is not finite at step {step}; lower its learning rate.")
        stepper.step()
        stepper.zero_grad()
        if log and (step % _LOG_INTERVAL_STEPS == 0 or step == steps - 1):
            for name, loss in (losses | {"total": total}).items():
                log.add_scalar(f"{stage}/{name}", loss.item(), step)
        if log and time.monotonic() - saved_at > CHECKPOINT_INTERVAL_S:
            state = {"objective": objective.state_dict(), "optimizer": optimizer.state_dict(), "step": step + 1}
            torch.save(state, partial := checkpoint.with_suffix(".partial"))
            partial.replace(checkpoint)
            saved_at = time.monotonic()
    if log:
        log.close()
    objective.eval()


def _batches(
    fabric: Fabric, samples: Samples, schedule: Schedule, seed: int, steps: range
) -> Iterator[dict[str, Tensor]]:
    places = range(fabric.global_rank, max(schedule.batch_size, fabric.world_size), fabric.world_size)
    workers = 4 if fabric.device.type == "cuda" else 0  # on a CPU they would only take cores from the network
    return iter(DataLoader(_Batches(samples, seed, places), batch_size=None, sampler=steps, num_workers=workers))
