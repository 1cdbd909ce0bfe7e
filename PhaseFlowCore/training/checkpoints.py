"""The state of one stage's training, on disk."""

import io
from collections.abc import Mapping
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, Protocol

import torch

from PhaseFlowCore.errors import InputError, is_out_of_memory
from PhaseFlowCore.whole_files import write_whole


class Stateful(Protocol):
    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any], /) -> Any: ...


def save_checkpoint(path: Path, parts: Mapping[str, Stateful], step: int, seconds: float) -> None:
    state = {name: part.state_dict() for name, part in parts.items()}
    torch.save(state | {"step": step, "seconds": seconds}, buffer := io.BytesIO())
    write_whole(path, buffer.getvalue())


def resume(path: Path, parts: Mapping[str, Stateful]) -> tuple[int, float]:
    """Puts `parts` back as they were. Returns the steps and the seconds already trained."""
    if not path.exists():
        return 0, 0.0
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
        for name, part in parts.items():
            # 0.1 saved no gradient scaler, and only float16 has one.
            if name != "scaler" or state.get(name):
                part.load_state_dict(state[name])
        return state["step"], state["seconds"]
    except (OSError, RuntimeError, EOFError, LookupError, ValueError, UnpicklingError) as error:
        if is_out_of_memory(error):
            raise
        raise InputError(f"{path} is damaged; delete it to start that stage again.") from error
