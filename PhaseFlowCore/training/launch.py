"""Start Lightning Fabric on what the machine has."""

import torch
from lightning_fabric import Fabric

from PhaseFlowCore.model.device import choose_device


def start_fabric(device: str, precision: str, *, devices: int = 1, nodes: int = 1) -> Fabric:
    accelerator, reason = choose_device(device)
    precision = _fastest_precision(accelerator) if precision == "auto" else precision
    fabric = Fabric(accelerator=accelerator, devices=devices, num_nodes=nodes, precision=precision)  # type: ignore[arg-type]
    fabric.launch()
    fabric.print(f"Training on {accelerator} in {precision}. {reason}", flush=True)
    return fabric


def _fastest_precision(accelerator: str) -> str:
    if accelerator == "cuda":
        return "bf16-mixed" if torch.cuda.get_device_capability()[0] >= 8 else "16-mixed"
    # Without AMX tiles, a CPU's bfloat16 convolutions are slower than its float32 ones.
    return "bf16-mixed" if getattr(torch.cpu, "_is_amx_tile_supported", bool)() else "32-true"
