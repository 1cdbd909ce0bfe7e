"""The pretrained networks behind LPIPS and FID, run straight from their weights, so that no torchvision is needed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from PhaseFlowCore.errors import missing_extra
from PhaseFlowCore.model.device import in_batches

REPOSITORIES = ("timm/vgg16.tv_in1k", "timm/inception_v3.tv_in1k")
TORCH_HUB_FILES = ("checkpoints/alexnet-owt-7be5be79.pth", "checkpoints/weights-inception-2015-12-05-6726825d.pth")
NOT_ASKED = "They were not asked for; add --perceptual or --backbones."

_Weights = dict[str, Tensor]
_FILE = "model.safetensors"
_BATCH, _REMEMBERED = 8, 64
# The numbers of the convolutions in each stage whose output LPIPS compares.
_STAGES = {"vgg": ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)), "alex": ((0,), (3,), (6,), (8,), (10,))}
_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
# Inception v3's blocks, with the branches that each joins. A branch is the layers whose names begin alike.
_BLOCKS = {
    **dict.fromkeys(("5b", "5c", "5d"), ("1x1", "5x5", "3x3dbl")),
    "6a": ("3x3", "3x3dbl"),
    **dict.fromkeys(("6b", "6c", "6d", "6e"), ("1x1", "7x7", "7x7dbl")),
    "7a": ("3x3", "7x7x3"),
    **dict.fromkeys(("7b", "7c"), ("1x1", "3x3", "3x3dbl")),
}


@dataclass(frozen=True)
class Backbones:
    """The two networks. Both take (n, rows, columns) grey images in [0, 1]."""

    distances: Callable[[np.ndarray, np.ndarray], np.ndarray]
    """The (n,) LPIPS between two sets of images, at their own size."""
    features: Callable[[np.ndarray], np.ndarray]
    """The (n, 2048) features that FID compares, of the images resized to 299 x 299."""
    description: str
    """A sentence that names the weights."""
    frames: int | None = None
    """How many evenly spaced frames of each slice's cine they are shown. None stands for all."""


def described(backbones: Backbones | str) -> str:
    """Return the weights behind LPIPS and FID, or why they were not computed."""
    return f"LPIPS and FID: not computed. {backbones}" if isinstance(backbones, str) else backbones.description


def load_backbones(folder: Path | None, device: str) -> Backbones | str:
    """Return the backbones, or a sentence on why they are missing.

    Without a `folder` they come from Hugging Face, or from its cache. A folder holds a copy of each of REPOSITORIES
    under the last part of its name, or else TORCH_HUB_FILES, and then nothing is downloaded.
    """
    is_torch_hub = bool(folder and (folder / "checkpoints").is_dir())
    names = TORCH_HUB_FILES if is_torch_hub else [f"{Path(name).name}/{_FILE}" for name in REPOSITORIES]
    if folder and (absent := [name for name in names if not (folder / name).is_file()]):
        return f"The backbones' folder has no {absent[0]}."
    try:
        paths = [folder / name for name in names] if folder else _downloaded()
    except ImportError:
        return str(missing_extra("huggingface_hub"))
    except Exception as error:  # the client's errors depend on its version and on its HTTP library
        return f"The backbones could not be downloaded ({type(error).__name__}); give a copy with --backbones."
    read = partial(torch.load, map_location=device, weights_only=True)
    net = "alex" if is_torch_hub else "vgg"

    @lru_cache(maxsize=_REMEMBERED)  # every method is compared with the same real images
    def features(content: bytes, shape: tuple[int, ...]) -> np.ndarray:
        images = np.frombuffer(content, np.float32).reshape(shape)
        return _batched(partial(_inception, inception, is_torch_hub), device, images)

    try:
        plain, inception = (read(path) if is_torch_hub else load_file(path, device) for path in paths)
        plain = {name: weight for name, weight in plain.items() if name.startswith("features.")}
        linear = read(str(files("torchmetrics") / f"functional/image/lpips_models/{net}.pth"))
        backbones = Backbones(
            partial(_batched, partial(_lpips, plain | linear, net), device),
            lambda images: features(images.astype(np.float32).tobytes(), images.shape),
            f"LPIPS uses AlexNet, and FID the original Inception, from {' and '.join(names)}."
            if is_torch_hub
            else "LPIPS is its VGG variant, on the weights {}, and does not compare with LPIPS on AlexNet. FID uses {} "
            "in place of the original Inception weights, and does not compare with published FIDs.".format(
                *REPOSITORIES
            ),
        )
        backbones.distances(blank := np.zeros((1, 32, 32)), blank), backbones.features(blank)
    except Exception as error:  # a damaged or foreign file can raise nearly anything
        return f"The backbones' files could not be read ({type(error).__name__}); replace them."
    return backbones


def _downloaded() -> list[Path]:
    from huggingface_hub import hf_hub_download

    return [Path(hf_hub_download(name, _FILE)) for name in REPOSITORIES]


def _batched(network: Callable[..., Tensor], device: str, *images: np.ndarray) -> np.ndarray:
    tensors = (torch.tensor(one, dtype=torch.float32, device=device)[:, None] for one in images)
    return in_batches(network, _BATCH, *tensors, bfloat16=True).cpu().numpy()


def _lpips(weights: _Weights, net: str, first: Tensor, second: Tensor) -> Tensor:
    mean, deviation = first.new_tensor(_IMAGENET)[..., None, None]
    x = ((torch.cat([first, second]) - mean) / deviation).contiguous(memory_format=torch.channels_last)
    total = first.new_zeros(len(first))
    for stage, numbers in enumerate(_STAGES[net]):
        if stage and (net == "vgg" or stage < 3):
            x = functional.max_pool2d(x, 2 if net == "vgg" else 3, 2)
        for number in numbers:
            kernel, bias = (weights[f"features.{number}.{part}"] for part in ("weight", "bias"))
            stride, padding = (4, 2) if kernel.shape[-1] == 11 else (1, kernel.shape[-1] // 2)
            x = functional.conv2d(x, kernel, bias, stride, padding).relu_()
        ours, theirs = functional.normalize(x.float(), eps=1e-10).chunk(2)
        total += ((ours - theirs).square().mean((2, 3)) * weights[f"lin{stage}.model.1.weight"].flatten()).sum(1)
    return total


def _inception(weights: _Weights, is_original: bool, images: Tensor) -> Tensor:
    """The original network of FID differs from torchvision's in how its blocks pool."""

    def layer(x: Tensor, name: str, stride: int = 1, pads: bool = True) -> Tensor:
        kernel = weights[f"{name}.conv.weight"]
        x = functional.conv2d(x, kernel, None, stride, [side // 2 * pads for side in kernel.shape[2:]])
        norm = (weights[f"{name}.bn.{part}"] for part in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(x, *norm, eps=1e-3).relu_()  # type: ignore[misc, arg-type]

    def branch(x: Tensor, name: str, halves: bool) -> Iterator[Tensor]:
        steps = [step for step in ("", "_1", "_2", "_3", "_4", "_5") if f"{name}{step}.conv.weight" in weights]
        for step in steps:
            x = layer(x, name + step, 2, False) if halves and step == steps[-1] else layer(x, name + step)
        fork = f"{name}_{len(steps) + 1}"
        yield from (layer(x, fork + side) for side in "ab") if f"{fork}a.conv.weight" in weights else [x]

    x = functional.interpolate(2 * images - 1, (299, 299), mode="bilinear").expand(-1, 3, -1, -1)
    x = layer(x.contiguous(memory_format=torch.channels_last), "Conv2d_1a_3x3", 2, False)
    x = functional.max_pool2d(layer(layer(x, "Conv2d_2a_3x3", 1, False), "Conv2d_2b_3x3"), 3, 2)
    x = functional.max_pool2d(layer(layer(x, "Conv2d_3b_1x1"), "Conv2d_4a_3x3", 1, False), 3, 2)
    for block, names in _BLOCKS.items():
        halves = block.endswith("a")
        parts = [part for name in names for part in branch(x, f"Mixed_{block}.branch{name}", halves)]
        if halves:
            pooled = functional.max_pool2d(x, 3, 2)
        elif is_original and block == "7c":
            pooled = functional.max_pool2d(x, 3, 1, 1)
        else:
            pooled = functional.avg_pool2d(x, 3, 1, 1, count_include_pad=not is_original)
        x = torch.cat([*parts, pooled if halves else layer(pooled, f"Mixed_{block}.branch_pool")], 1)
    return x.float().mean((2, 3))
