"""Find the heart in the whole field, then label it in a view around it."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from PhaseFlowCore.errors import NoHeartError
from PhaseFlowCore.geometry.grids import Grid, resample
from PhaseFlowCore.geometry.masks import to_labels
from PhaseFlowCore.heart.pose import USUAL_RADIUS_MM, Pose
from PhaseFlowCore.heart.windowing import Window, intensity_window, look, window_within
from PhaseFlowCore.model.config import ModelConfig, SegmenterConfig
from PhaseFlowCore.model.device import cpu_has_bfloat16, in_batches
from PhaseFlowCore.model.loaded import Model, load_segmenter
from PhaseFlowCore.networks.segmenter import Segmenter
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

NO_HEART = "No heart was found in the image; give a short-axis cardiac MRI stack that shows the left ventricle."
_BATCH_SLICES = 6
# A pose further than this from the locator's is outside what the segmenter mostly saw, and earns a second look.
_POSE_TOLERANCE_MM, _POSE_TOLERANCE_RADIANS = 14, 0.45
_SIZE_TOLERANCE = 0.15
# Where no heart is found surely, a child's is looked for, magnified.
_ZOOMS, _SURE = (1.0, 1.8), 0.88
_SCALE_RANGE = (0.35, 1.6)


class HeartSegmenter:
    """Planes are float32 (slices, 1, rows, columns) on `grid`, on the host, in any intensity units."""

    def __init__(self, config: ModelConfig, locator: Segmenter, segmenter: Segmenter) -> None:
        self._config, self._locator, self._segmenter = config, locator, segmenter

    @classmethod
    def load(cls, folder: Path, config: ModelConfig, device: str | torch.device) -> "HeartSegmenter":
        return cls(config, *(load_segmenter(folder, config, stage).to(device) for stage in ("locator", "segmenter")))

    @classmethod
    def of(cls, model: Model) -> "HeartSegmenter":
        return cls(model.config, model.locator, model.segmenter)

    def find(self, planes: Tensor, grid: Grid) -> tuple[np.ndarray, float]:
        """(slices, rows, columns) labels of one stack, and the segmenter's mean probability for the LV's pixels."""
        found = []
        for zoom in _ZOOMS if self._config.locator.any_size else _ZOOMS[:1]:
            with suppress(NoHeartError):
                found.append(self.around(planes, grid, self.locate(planes, grid, zoom)))
                if found[-1][1] >= _SURE:
                    break
        if not found:
            raise NoHeartError(NO_HEART)
        return max(found, key=lambda attempt: attempt[1])

    def around(self, planes: Tensor, grid: Grid, pose: Pose) -> tuple[np.ndarray, float]:
        """As `find`, starting from a guess of the pose."""
        any_size = self._config.segmenter.any_size
        for _ in range(3 if any_size else 2):
            labels, confidence = self.label(planes, grid, pose, self.window(planes, grid, pose), mirror=True)
            if not (labels == LV).any():
                raise NoHeartError(NO_HEART)
            found = Pose.of(labels, grid)
            turn = abs(np.angle(np.exp(1j * (found.angle - pose.angle))))
            is_near = np.linalg.norm(found.centre - pose.centre) < _POSE_TOLERANCE_MM * _scale(pose, any_size)
            is_as_large = abs(np.log(_scale(found, any_size) / _scale(pose, any_size))) < _SIZE_TOLERANCE
            if is_near and is_as_large and turn < _POSE_TOLERANCE_RADIANS:
                break
            pose = found
        return labels, confidence

    def locate(self, planes: Tensor, grid: Grid, zoom: float = 1.0) -> Pose:
        spacing = self._config.locator.spacing_mm / zoom
        columns, rows = np.ceil(grid.extent * grid.spacing / spacing).astype(int).tolist()
        field = Grid(grid.centre, spacing * np.eye(2), (rows, columns))
        window = intensity_window(planes.numpy())
        masks = self._masks(self._locator, look(planes, grid, field, window), mirror=False)
        labels = main_parts(to_labels(masks).cpu().numpy())
        if not (labels >= MYOCARDIUM).any():
            raise NoHeartError(NO_HEART)
        return Pose.of(labels, field)

    def window(self, planes: Tensor, grid: Grid, pose: Pose) -> Window:
        return window_within(planes, grid, self._view(pose))

    def label(
        self, planes: Tensor, grid: Grid, pose: Pose, window: Window, *, mirror: bool
    ) -> tuple[np.ndarray, float]:
        """As `find`, for a known pose. `mirror` averages with the mirror image: twice the time, and a little better."""
        view = self._view(pose)
        masks = self._masks(self._segmenter, look(planes, grid, view, window), mirror=mirror)
        rows, columns = grid.covering(view)
        masks = resample(masks, view, grid.window(rows, columns))
        labels = np.zeros((len(planes), *grid.shape), np.uint8)
        found, sureness = torch.stack([to_labels(masks).float(), masks[:, 1:].amax(1)]).cpu().numpy()
        labels[:, rows, columns] = inside = main_parts(found.astype(np.uint8))
        left = inside >= MYOCARDIUM
        return labels, float(sureness[left].mean()) if left.any() else 0.0

    def _view(self, pose: Pose) -> Grid:
        return segmenter_view(pose, self._config.segmenter)

    def _masks(self, network: Segmenter, images: Tensor, *, mirror: bool) -> Tensor:
        def probabilities(batch: Tensor) -> Tensor:
            upright = network(batch).float().softmax(1)
            return (upright + network(batch.flip(2)).float().softmax(1).flip(2)) / 2 if mirror else upright

        # Models of 0.1 keep float32, and so their labels to the pixel.
        with torch.autocast("cpu", torch.bfloat16, enabled=self._config.segmenter.any_size and cpu_has_bfloat16()):
            return in_batches(probabilities, _BATCH_SLICES, images.to(next(network.parameters()).device))[:, 1:]


def segmenter_view(pose: Pose, config: SegmenterConfig) -> Grid:
    return pose.view(config.spacing_mm * _scale(pose, config.any_size), config.size)


def _scale(pose: Pose, any_size: bool) -> float:
    return float(np.clip(pose.radius_mm / USUAL_RADIUS_MM, *_SCALE_RANGE)) if any_size else 1.0


def main_parts(labels: np.ndarray) -> np.ndarray:
    """(slices, rows, columns) labels without the stray islands that lie apart from each ventricle."""
    left = _main_part(labels >= MYOCARDIUM, weights=1 + 3 * (labels == LV))
    heart = _main_part(left | (labels == RV), weights=1 + 100 * left)
    return labels * (left | _main_part(heart & (labels == RV), weights=None))


def _main_part(mask: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """The heaviest connected part, and any sizeable one in line with it that a blank slice has cut off."""
    parts, count = ndimage.label(mask)
    if count < 2:
        return mask
    sizes = np.bincount(parts[mask], None if weights is None else weights[mask])
    in_line = np.zeros(count + 1, bool)
    in_line[parts[:, (parts == sizes.argmax()).any(0)]] = True
    return (in_line & (sizes > 0.15 * sizes.max()))[parts]
