"""Choose where the networks run, and run them there within the memory that there is."""

from collections.abc import Callable

import torch
from torch import Tensor

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.options import DEVICES


def choose_device(requested: str) -> tuple[str, str]:
    """The device, and a sentence saying why."""
    if requested not in DEVICES:
        raise InputError(f"The device must be one of {', '.join(DEVICES)}, not {requested!r}.")
    if requested == "cpu":
        return "cpu", "The CPU was asked for."
    if (fault := _cuda_fault()) is None:
        return "cuda", f"The GPU ({torch.cuda.get_device_name()}) works."
    if requested == "cuda":
        raise InputError(f"{fault}; choose the device auto or cpu.")
    return "cpu", f"{fault}."


def _cuda_fault() -> str | None:
    if not torch.cuda.is_available():
        return "No CUDA GPU was found" if torch.version.cuda else "This build of PyTorch has no CUDA support"
    try:  # a GPU too old or too new for this build is visible, and fails at its first kernel
        probe = torch.ones(1, 1, 8, 8, device="cuda")
        torch.nn.functional.conv2d(probe, probe).item()
    except (RuntimeError, AssertionError) as error:
        return f"The GPU is visible but this build of PyTorch cannot use it ({str(error).strip().splitlines()[0]})"
    return None


def in_batches(network: Callable[..., Tensor], size: int, *inputs: Tensor) -> Tensor:
    """`network` over the first axis of `inputs`, in float32 out. On a GPU: mixed precision, and batches that fit."""
    on_gpu = inputs[0].is_cuda
    size = len(inputs[0]) if on_gpu else size
    while True:
        try:
            with torch.inference_mode(), torch.autocast("cuda", torch.float16, enabled=on_gpu):
                batches = zip(*(tensor.split(size) for tensor in inputs), strict=True)
                return torch.cat([network(*batch).float() for batch in batches])
        except torch.cuda.OutOfMemoryError:
            if size == 1:
                raise
            size //= 2
