"""LPIPS and FID, from torchmetrics. Without their pretrained backbones they are not computed at all."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from pickle import UnpicklingError

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchmetrics.image.fid import FrechetInceptionDistance

from PhaseFlowCore.errors import missing_extra

BACKBONE_FILES = ("alexnet-owt-7be5be79.pth", "weights-inception-2015-12-05-6726825d.pth")
NOT_ASKED = "They were not asked for; add --perceptual or --backbones."
# The paper's size. AlexNet cannot take the smallest observed boxes as they are.
_SIZE = 128


@dataclass(frozen=True)
class Backbones:
    """The pretrained networks behind LPIPS and FID."""

    distance: Callable[[Tensor, Tensor], Tensor]
    """The mean LPIPS of two batches of (n, 3, rows, columns) images in [-1, 1]."""
    features: nn.Module
    """(n, 3, rows, columns) uint8 images to (n, features)."""
    device: str


def load_backbones(folder: Path | None, device: str) -> Backbones | str:
    """Return the backbones, or a sentence on why they are missing.

    `folder` is a copy of torch's hub folder, and then nothing is downloaded. None leaves the fetching to torch.
    """
    for name in BACKBONE_FILES:
        if folder and not (folder / "checkpoints" / name).is_file():
            return f"The backbones' folder has no checkpoints/{name}."
    for module in ("torchvision", "torch_fidelity"):
        try:
            import_module(module)
        except ImportError:
            return str(missing_extra(module))
        except RuntimeError as error:
            return f"The package {module} does not work with this build of PyTorch ({error})."
    from torchmetrics.image.lpip import LearnedPerceptualImagePatchSimilarity

    usual = torch.hub.get_dir()
    try:
        torch.hub.set_dir(str(folder or usual))
        lpips = LearnedPerceptualImagePatchSimilarity("alex").to(device)
        return Backbones(lpips, FrechetInceptionDistance().inception.to(device), device)
    except (OSError, RuntimeError, EOFError, UnpicklingError) as error:
        return f"The backbones could not be fetched or read ({type(error).__name__})."
    finally:
        torch.hub.set_dir(usual)


class PerceptualTally:
    """Collect one method's frames, patient by patient."""

    def __init__(self, backbones: Backbones) -> None:
        self._backbones = backbones
        self._fid: FrechetInceptionDistance | None = None

    @torch.no_grad()
    def add(self, sequences: list[tuple[np.ndarray, np.ndarray]]) -> float:
        """Add a patient's predicted and real (t, rows, columns) sequences in [0, 1], and return their mean LPIPS."""
        distances = []
        for pair in sequences:
            predicted, real = (self._images(frames) for frames in pair)
            distances.append(float(self._backbones.distance(2 * predicted - 1, 2 * real - 1)))
            for images, is_real in ((predicted, False), (real, True)):
                self._started().update((255 * images).round().byte(), real=is_real)
        return float(np.mean(distances))

    def fid(self) -> float | None:
        """Return the FID of all frames that were added, or None if there were none."""
        return None if self._fid is None else float(self._fid.compute())

    def _started(self) -> FrechetInceptionDistance:
        if self._fid is None:
            features, device = self._backbones.features, self._backbones.device
            self._fid = FrechetInceptionDistance(_OnDevice(features, device)).to(device)
        return self._fid

    def _images(self, frames: np.ndarray) -> Tensor:
        planes = torch.from_numpy(frames).float()[:, None].to(self._backbones.device)
        return functional.interpolate(planes, (_SIZE, _SIZE), mode="bilinear").clamp(0, 1).expand(-1, 3, -1, -1)


class _OnDevice(nn.Module):
    """torchmetrics sizes a network by feeding it an image that lies on the CPU."""

    def __init__(self, network: nn.Module, device: str) -> None:
        super().__init__()
        self.network, self._device = network, device

    def forward(self, images: Tensor) -> Tensor:
        """Run the network on its own device."""
        return self.network(images.to(self._device))
