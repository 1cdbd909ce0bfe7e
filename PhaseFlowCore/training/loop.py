"""The one training loop: starting Fabric, progress, TensorBoard, and checkpoints that survive a kill."""

import io
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, Protocol

import numpy as np
import torch
from lightning_fabric import Fabric
from numpy.random import Generator
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, default_collate
from torch.utils.tensorboard import SummaryWriter

from PhaseFlowCore.errors import InputError, is_out_of_memory
from PhaseFlowCore.model.device import choose_device, cpu_has_bfloat16
from PhaseFlowCore.storage.files import write_whole
from PhaseFlowCore.training.muon import Muon
from PhaseFlowCore.training.progress import progress
from PhaseFlowCore.training.settings import Schedule

CHECKPOINT_INTERVAL_S = 30.0
ADAM_BETAS = (0.9, 0.999)
_LOG_INTERVAL_STEPS = 20
_GRADIENT_NORM_LIMIT = 5.0
_MOST_WORKERS = 14


Collate = Callable[[list[dict[str, Tensor]]], dict[str, Tensor]]


class Samples(Protocol):
    """A training set. Its length is the number of samples in an epoch."""

    def __len__(self) -> int: ...

    def draw(self, random: Generator) -> dict[str, Tensor]:
        """Return one sample, which depends on nothing but `random`."""


class _Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any], /) -> Any: ...


class _Batches(Dataset[dict[str, Tensor]]):
    """Each sample follows from the seed, its step and its place, so a resumed or parallel run sees the same ones."""

    def __init__(self, samples: Samples, seed: int, places: range, collate: Collate) -> None:
        self._samples, self._seed, self._places, self._collate = samples, seed, places, collate

    def __getitem__(self, step: int) -> dict[str, Tensor]:
        return self._collate([self._samples.draw(np.random.default_rng([self._seed, step, at])) for at in self._places])


class _ExactBatch(nn.Module):
    """It takes the batch behind a function, as Fabric would round any tensor that it sees, targets too, to 16 bits."""

    def __init__(self, objective: nn.Module) -> None:
        super().__init__()
        self.objective = objective

    def forward(self, batch: Callable[[], dict[str, Tensor]]) -> dict[str, Tensor]:
        return self.objective(batch())


def start_fabric(device: str, precision: str, *, devices: int = 1, nodes: int = 1) -> Fabric:
    """Launch Lightning Fabric on the chosen device, with `devices` processes on each of `nodes` machines."""
    if device != "cpu" and torch.cuda.is_available():
        with suppress(RuntimeError):  # choose_device says what is wrong with it
            torch.cuda.set_device(_local_rank() % torch.cuda.device_count())
    accelerator, reason = choose_device(device)
    precision = _fastest_precision(accelerator) if precision == "auto" else precision
    fabric = Fabric(accelerator=accelerator, devices=devices, num_nodes=nodes, precision=precision)  # type: ignore[arg-type]
    fabric.launch()
    fabric.print(f"Training on {accelerator} in {precision}. {reason}", flush=True)
    return fabric


def _local_rank() -> int:
    """Return the rank on this machine before the launch, lest it probe the first GPU and keep memory there."""
    return int(os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID") or 0)


def _fastest_precision(accelerator: str) -> str:
    if accelerator == "cuda":
        return "bf16-mixed" if torch.cuda.get_device_capability()[0] >= 8 else "16-mixed"
    return "bf16-mixed" if cpu_has_bfloat16() else "32-true"


def learning_rate(schedule: Schedule, fraction: float) -> float:
    """Return the rate at a `fraction` of the training: a linear rise, then a cosine decay."""
    rise = min(1.0, 0.01 + fraction / schedule.warmup) if schedule.warmup else 1.0
    return schedule.learning_rate * rise * (1 + math.cos(math.pi * fraction)) / 2


def fit(
    fabric: Fabric,
    objective: nn.Module,
    samples: Samples,
    schedule: Schedule,
    seed: int,
    checkpoint: Path,
    collate: Collate = default_collate,
    phase: int = 0,
    betas: tuple[float, float] = ADAM_BETAS,
) -> int:
    """Minimise the sum of the named losses that `objective` returns for a batch, resuming from `checkpoint`.

    It returns the number of steps taken in all. A stage may call it for one `phase` after another, which share the
    checkpoint. A phase that the checkpoint is past takes no step.
    """
    kind = Muon if schedule.optimizer == "muon" else partial(torch.optim.AdamW, betas=betas)
    trainable = [parameter for parameter in objective.parameters() if parameter.requires_grad]
    optimizer = kind(trainable, lr=schedule.learning_rate, weight_decay=schedule.weight_decay)
    model, stepper = fabric.setup(_ExactBatch(objective).train(), optimizer)
    parts: dict[str, _Stateful] = {"objective": objective, "optimizer": optimizer, "scaler": fabric.strategy.precision}
    if not (resumed := _resume(checkpoint, parts, phase)):
        return 0
    step, seconds = resumed
    stage, fraction = checkpoint.parent.name, schedule.fraction_done(step, seconds, len(samples))

    logs = checkpoint.parent / f"phase-{phase + 1}" if phase else checkpoint.parent
    log = SummaryWriter(logs, purge_step=step, flush_secs=30) if fabric.is_global_zero else None
    batches = _batches(fabric, samples, schedule, seed, step, collate)
    saved_at = time.monotonic()
    began = saved_at - seconds
    with _denormals_flushed(), progress(stage, fraction, show=fabric.is_global_zero) as report:
        while fraction < 1:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate(schedule, fraction)
            torch.manual_seed(hash((seed, step, fabric.global_rank)))
            # The batch is drawn out here, as inside the model autocast would round the points of resampling.
            losses = model(fabric.to_device(next(batches)).copy)
            if not (total := torch.stack(list(losses.values())).sum()).isfinite():
                raise InputError(f"The {stage} loss is not finite at step {step}; lower that stage's learning rate.")
            fabric.backward(total)
            fabric.clip_gradients(model, stepper, max_norm=_GRADIENT_NORM_LIMIT, error_if_nonfinite=False)
            stepper.step()
            stepper.zero_grad()

            step, seconds = step + 1, time.monotonic() - began
            fraction = schedule.fraction_done(step, fabric.broadcast(seconds) if schedule.minutes else 0, len(samples))
            report(fraction)
            if log and (step % _LOG_INTERVAL_STEPS == 1 or fraction >= 1):
                for name, loss in (losses | {"total": total}).items():
                    log.add_scalar(f"{stage}/{name}", loss.item(), step - 1)
            if log and time.monotonic() - saved_at > CHECKPOINT_INTERVAL_S:
                _save_checkpoint(checkpoint, parts, step=step, seconds=seconds, phase=phase)
                saved_at = time.monotonic()
    if log:
        log.close()
    objective.eval()
    return step


def _save_checkpoint(path: Path, parts: Mapping[str, _Stateful], **progress: float) -> None:
    state = {name: part.state_dict() for name, part in parts.items()}
    torch.save(state | progress, buffer := io.BytesIO())
    write_whole(path, buffer.getvalue())


def _resume(path: Path, parts: Mapping[str, _Stateful], phase: int) -> tuple[int, float] | None:
    """Restore `parts`, and return the steps and the seconds already trained in a phase, or None if it is over."""
    if not path.exists():
        return 0, 0.0
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        if (saved := state.get("phase", 0)) != phase:
            return None if saved > phase else (0, 0.0)
        for name, part in parts.items():
            # Only float16 has a gradient scaler, and a run may resume in another precision.
            if name != "scaler" or state.get(name):
                part.load_state_dict(state[name])
        return state["step"], state["seconds"]
    except (OSError, RuntimeError, EOFError, LookupError, ValueError, UnpicklingError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(f"{path} is damaged; delete it to start that stage again.") from error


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
    # On a CPU, workers would only take cores from the network.
    workers = min(_MOST_WORKERS, torch.get_num_threads()) if fabric.device.type == "cuda" else 0
    batches, steps = _Batches(samples, seed, places, collate), range(first, sys.maxsize)
    return iter(DataLoader(batches, batch_size=None, sampler=steps, num_workers=workers, pin_memory=workers > 0))
