"""Start Lightning Fabric on what the machine has."""

import os
from contextlib import suppress

import torch
from lightning_fabric import Fabric

from PhaseFlowCore.model.device import choose_device, cpu_has_bfloat16


def start_fabric(device: str, precision: str, *, devices: int = 1, nodes: int = 1) -> Fabric:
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
    """Known before the launch. A process that probed the first GPU would hold memory there for the whole run."""
    return int(os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID") or 0)


def _fastest_precision(accelerator: str) -> str:
    if accelerator == "cuda":
        return "bf16-mixed" if torch.cuda.get_device_capability()[0] >= 8 else "16-mixed"
    return "bf16-mixed" if cpu_has_bfloat16() else "32-true"
