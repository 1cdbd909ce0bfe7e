"""The one training loop: Fabric, progress, TensorBoard, and checkpoints that survive a kill."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from lightning_fabric import Fabric
from numpy.random import Generator
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, default_collate
from torch.utils.tensorboard import SummaryWriter

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.training.checkpoints import Stateful, resume, save_checkpoint
from PhaseFlowCore.training.muon import Muon
from PhaseFlowCore.training.progress import progress
from PhaseFlowCore.training.settings import Schedule

CHECKPOINT_INTERVAL_S = 30.0
_LOG_INTERVAL_STEPS = 20
_GRADIENT_NORM_LIMIT = 5.0


Collate = Callable[[list[dict[str, Tensor]]], dict[str, Tensor]]


class Samples(Protocol):
    def __len__(self) -> int: ...

    def draw(self, random: Generator) -> dict[str, Tensor]: ...


class _Batches(Dataset[dict[str, Tensor]]):
    """Each sample follows from the seed, its step and its place, so a resumed or shared-out run sees the same ones."""

    def __init__(self, samples: Samples, seed: int, places: range, collate: Collate) -> None:
        self._samples, self._seed, self._places, self._collate = samples, seed, places, collate

    def __getitem__(self, step: int) -> dict[str, Tensor]:
        return self._collate([self._samples.draw(np.random.default_rng([self._seed, step, at])) for at in self._places])


class _ExactBatch(nn.Module):
    """Takes the batch behind a function. Fabric would round any tensor that it sees, targets too, to 16 bits."""

    def __init__(self, objective: nn.Module) -> None:
        super().__init__()
        self.objective = objective

    def forward(self, batch: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        return self.objective(batch())


def learning_rate(schedule: Schedule, share: float) -> float:
    """At `share` of the training: a linear rise, then a cosine decay."""
    rise = min(1.0, 0.01 + share / schedule.warmup) if schedule.warmup else 1.0
    return schedule.learning_rate * rise * (1 + math.cos(math.pi * share)) / 2


def fit(
    fabric: Fabric,
    objective: nn.Module,
    samples: Samples,
    schedule: Schedule,
    seed: int,
    checkpoint: Path,
    collate: Collate = default_collate,
) -> int:
    """Minimise the sum of the named losses that `objective` returns for a batch, going on from `checkpoint`.

    Returns the number of steps taken in all.
    """
    kind = Muon if schedule.optimizer == "muon" else torch.optim.AdamW
    trainable = [parameter for parameter in objective.parameters() if parameter.requires_grad]
    optimizer = kind(trainable, lr=schedule.learning_rate, weight_decay=schedule.weight_decay)
    model, stepper = fabric.setup(_ExactBatch(objective).train(), optimizer)
    parts: dict[str, Stateful] = {"objective": objective, "optimizer": optimizer, "scaler": fabric.strategy.precision}
    step, seconds = resume(checkpoint, parts)
    stage, share = checkpoint.parent.name, schedule.share_done(step, seconds, len(samples))

    log = SummaryWriter(checkpoint.parent, purge_step=step, flush_secs=30) if fabric.is_global_zero else None
    batches = _batches(fabric, samples, schedule, seed, step, collate)
    saved_at = time.monotonic()
    began = saved_at - seconds
    with _denormals_flushed(), progress(stage, share, show=fabric.is_global_zero) as report:
        while share < 1:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate(schedule, share)
            torch.manual_seed(hash((seed, step, fabric.global_rank)))
            # Drawn out here: inside the model, autocast would round the positions that images are resampled at.
            losses = model(fabric.to_device(next(batches)).copy)
            if not (total := torch.stack(list(losses.values())).sum()).isfinite():
                raise InputError(f"The {stage} loss is not finite at step {step}; lower that stage's learning rate.")
            fabric.backward(total)
            fabric.clip_gradients(model, stepper, max_norm=_GRADIENT_NORM_LIMIT, error_if_nonfinite=False)
            stepper.step()
            stepper.zero_grad()

            step, seconds = step + 1, time.monotonic() - began
            share = schedule.share_done(step, fabric.broadcast(seconds) if schedule.minutes else 0, len(samples))
            report(share)
            if log and (step % _LOG_INTERVAL_STEPS == 1 or share >= 1):
                for name, loss in (losses | {"total": total}).items():
                    log.add_scalar(f"{stage}/{name}", loss.item(), step - 1)
            if log and time.monotonic() - saved_at > CHECKPOINT_INTERVAL_S:
                save_checkpoint(checkpoint, parts, step, seconds)
                saved_at = time.monotonic()
    if log:
        log.close()
    objective.eval()
    return step


@contextmanager
def _denormals_flushed() -> Iterator[None]:
    """Vanishing gradients would slow a CPU down. The setting holds for the whole thread, so it is undone."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _batches(
    fabric: Fabric, samples: Samples, schedule: Schedule, seed: int, first: int, collate: Collate
) -> Iterator[dict[str, Tensor]]:
    places = range(fabric.global_rank, max(schedule.batch_size, fabric.world_size), fabric.world_size)
    workers = 4 if fabric.device.type == "cuda" else 0  # on a CPU they would only take cores from the network
    steps = range(first, sys.maxsize)
    return iter(
        DataLoader(_Batches(samples, seed, places, collate), batch_size=None, sampler=steps, num_workers=workers)
    )
