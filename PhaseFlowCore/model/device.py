"""Choose where the networks run, and run them there within the memory that there is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.errors import InputError, is_out_of_memory
from PhaseFlowCore.networks.blocks import channels_last
from PhaseFlowCore.options import DEVICES

_GPU_BATCH = 512

Part = TypeVar("Part")


def choose_device(requested: str) -> tuple[str, str]:
    """Return the device to use, and a sentence that says why."""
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
    """Run `work` on `count` items, `size` at a time, and on fewer whenever the memory runs out."""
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


def in_batches(network: Callable[..., Tensor], size: int, *inputs: Tensor, bfloat16: bool = False) -> Tensor:
    """Run `network` over the first axis of `inputs`, `size` at a time, and return float32.

    A GPU takes all that fits, in float16 if that works there. With `bfloat16`, so does a CPU that has that type.
    """
    on_gpu, count = inputs[0].is_cuda, len(inputs[0])

    def run(part: slice) -> Tensor:
        return network(*(tensor[part] for tensor in inputs)).float()

    with (
        torch.inference_mode(),
        torch.autocast("cuda", torch.float16, enabled=on_gpu and gpu_has_float16()),
        torch.autocast("cpu", torch.bfloat16, enabled=bfloat16 and not on_gpu and cpu_has_bfloat16()),
    ):
        return torch.cat(in_parts(run, count, min(count, _GPU_BATCH) if on_gpu else size))


@cache
def gpu_has_float16() -> bool:
    """Return whether float16 convolutions on the GPU agree with float32's. On GTX 16xx cards they give NaN."""
    if "GTX 16" in torch.cuda.get_device_name():  # their fault depends on the size, so a probe alone could miss it
        return False
    generator = torch.Generator().manual_seed(0)
    planes, weights = (torch.randn(shape, generator=generator).cuda() for shape in ((4, 64, 56, 56), (64, 64, 3, 3)))
    with torch.autocast("cuda", enabled=False):
        exact = functional.conv2d(planes, weights / 24)
        rounded = functional.conv2d(channels_last(planes.half()), weights.half() / 24)
    return bool((rounded - exact).abs().max() < 0.05)


def cpu_has_bfloat16() -> bool:
    """Return whether the CPU multiplies bfloat16 itself. Emulated, its convolutions are slower than float32's."""
    return bool(getattr(torch.cpu, "_is_avx512_bf16_supported", bool)())


@contextmanager
def isolated() -> Iterator[None]:
    """Keep the caller's torch settings out of a run, and the run's out of the caller's."""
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
