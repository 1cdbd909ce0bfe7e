"""A network's weights as a safetensors file."""

from pathlib import Path
from typing import TypeVar

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import nn

from PhaseFlowCore.errors import InputError

Network = TypeVar("Network", bound=nn.Module)


def weight_bytes(network: nn.Module) -> bytes:
    return save({name: tensor.detach().cpu().contiguous() for name, tensor in network.state_dict().items()})


def load_weights(network: Network, path: Path) -> Network:
    """`network` with the weights of `path`, frozen and ready for inference."""
    try:
        weights = load(path.read_bytes())
        network.load_state_dict(weights)
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(f"{path} is missing, damaged or of another model; copy the model folder again.") from error
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise InputError(f"{path} is damaged, as some weights are not finite; copy the model folder again.")
    return network.eval().requires_grad_(False)
