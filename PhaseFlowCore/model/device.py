"""Choose where the networks run, and run them there within the memory that there is."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import Tensor

from PhaseFlowCore.errors import InputError, is_out_of_memory
from PhaseFlowCore.options import DEVICES

Part = TypeVar("Part")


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


def in_parts(work: Callable[[slice], Part], count: int, size: int) -> list[Part]:
    """`work` on `count` items, `size` at a time, and on fewer whenever the memory runs out."""
    parts, start = [], 0
    while start < count:
        try:
            parts.append(work(slice(start, start + size)))
            start += size
        except RuntimeError as error:
            if size == 1 or not is_out_of_memory(error):
                raise
            size = max(1, min(size, count - start) // 2)
    return parts


def in_batches(network: Callable[..., Tensor], size: int, *inputs: Tensor) -> Tensor:
    """`network` over the first axis of `inputs`, in float32 out. On a GPU: mixed precision, and all that fits."""
    on_gpu, count = inputs[0].is_cuda, len(inputs[0])

    def run(part: slice) -> Tensor:
        return network(*(tensor[part] for tensor in inputs)).float()

    with torch.inference_mode(), torch.autocast("cuda", torch.float16, enabled=on_gpu):
        return torch.cat(in_parts(run, count, count if on_gpu else size))


def cpu_has_bfloat16() -> bool:
    """Whether the CPU multiplies bfloat16 itself. Emulated, its convolutions are slower than float32's."""
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())
