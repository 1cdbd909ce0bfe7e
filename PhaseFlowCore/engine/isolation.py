"""Keep the caller's torch settings out of a run, and the run's out of the caller's."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def isolated() -> Iterator[None]:
    """Float32 by default, no autocast, no gradients, and the global random generator left as it was."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with (
            torch.random.fork_rng(devices=[]),  # making a network draws its initial weights
            torch.autocast("cpu", enabled=False),
            torch.autocast("cuda", enabled=False),
            torch.inference_mode(),
        ):
            yield
    finally:
        torch.set_default_dtype(dtype)
