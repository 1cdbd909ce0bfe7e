"""The files of a model: a network's weights as safetensors, and fitted statistics as JSON. Nothing is unpickled."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn

from PhaseFlowCore.errors import InputError, is_out_of_memory

Network = TypeVar("Network", bound=nn.Module)
# Half a disk sector, so that any lost sector holds a whole run.
_BLANK_RUN = 64

Statistics = TypeVar("Statistics")


def weight_bytes(network: nn.Module) -> bytes:
    """Return the content of a network's weight file."""
    return save({name: tensor.detach().cpu().contiguous() for name, tensor in network.state_dict().items()})


def load_weights(network: Network, path: Path) -> Network:
    """Load `path` into a new `network`, and return it frozen for inference."""
    starts_at_zero = {name for name, tensor in network.state_dict().items() if not tensor.any()}
    try:
        weights = load(path.read_bytes())
        network.load_state_dict(weights)
    except (OSError, SafetensorError, RuntimeError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(f"{path} is missing, damaged or of another model; copy the model folder again.") from error
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise InputError(f"{path} is damaged, as some weights are not finite; copy the model folder again.")
    if any(_is_blanked(tensor, name in starts_at_zero) for name, tensor in weights.items()):
        raise InputError(f"{path} is damaged, as a stretch of its weights is zero; copy the model folder again.")
    return network.eval().requires_grad_(False)


def _is_blanked(tensor: Tensor, starts_at_zero: bool) -> bool:
    """Return whether a broken copy has zeroed a part. Training may only leave an output layer at its first zeros."""
    if not tensor.any():
        return not starts_at_zero
    values = (tensor[tensor.flatten(1).any(1)] if starts_at_zero and tensor.ndim > 1 else tensor).flatten()
    return not values[: len(values) // _BLANK_RUN * _BLANK_RUN].view(-1, _BLANK_RUN).any(1).all()


def statistics_bytes(statistics: Any) -> bytes:
    """Return a dataclass of arrays as the content of a JSON file."""
    lines = (f'"{name}": {json.dumps(np.round(array, 6).tolist())}' for name, array in asdict(statistics).items())
    return ("{\n" + ",\n".join(lines) + "\n}\n").encode()


def load_statistics(kind: type[Statistics], path: Path) -> Statistics:
    """Read a dataclass of arrays from a JSON file."""
    try:
        arrays = {name: np.array(values, float) for name, values in json.loads(path.read_bytes()).items()}
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("not finite")
        return kind(**arrays)
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is missing or damaged; copy the model folder again.") from error
