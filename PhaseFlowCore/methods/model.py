"""A model folder, loaded."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from PhaseFlowCore.anatomy.segmentation import HeartSegmenter
from PhaseFlowCore.methods.config import STAGE_FILES, ModelConfig
from PhaseFlowCore.methods.folder import SHIPPED_MODEL, GroupSource, ModelFolder, ModelPath
from PhaseFlowCore.methods.interface import Method
from PhaseFlowCore.methods.paper.method import PaperMethod
from PhaseFlowCore.methods.spatial.config import SpatialConfig
from PhaseFlowCore.methods.spatial.method import SpatialMethod
from PhaseFlowCore.metrics.segments import NormalRanges
from PhaseFlowCore.model.weights import load_statistics, load_weights
from PhaseFlowCore.networks.appearance import AppearanceFlow
from PhaseFlowCore.quality.contours import QualityModel

_METHODS: dict[str, Callable[[ModelFolder, str], Method]] = {"spatial": SpatialMethod.load, "paper": PaperMethod.load}


@dataclass(frozen=True, eq=False)
class Calibration:
    """The content of calibration.json: the fields of a QualityModel, and those of the NormalRanges."""

    weights: np.ndarray
    limits: np.ndarray
    strain: np.ndarray
    thickening: np.ndarray

    def __post_init__(self) -> None:
        _ = self.quality, self.normal  # each checks its own shapes

    @property
    def quality(self) -> QualityModel:
        """Return the estimate of contour quality."""
        return QualityModel(self.weights, self.limits)

    @property
    def normal(self) -> NormalRanges:
        """Return the normal ranges of the segments."""
        return NormalRanges(self.strain, self.thickening)


@dataclass(frozen=True, eq=False)
class Model:
    """Everything that the pipeline needs of a model, on one device."""

    config: ModelConfig
    fingerprint: str
    device: str
    groups: GroupSource
    segmenter: HeartSegmenter
    method: Method
    appearance: AppearanceFlow | None
    calibration: Calibration

    @classmethod
    def load(cls, path: ModelPath, device: str) -> "Model":
        """Load a whole model folder, or the shipped model for None, after verifying its files."""
        folder = ModelFolder.whole(path)
        folder.verify()
        return cls.of(folder, device)

    @classmethod
    def of(cls, folder: ModelFolder, device: str, method: Method | None = None) -> "Model":
        """Load what a folder holds so far. Its motion must be trained, unless another `method` takes its place."""
        config = folder.config
        calibration = (folder.path if folder.has("calibration") else SHIPPED_MODEL) / STAGE_FILES["calibration"]
        return cls(
            config=config,
            fingerprint=folder.fingerprint,
            device=device,
            groups=folder.groups,
            segmenter=HeartSegmenter.load(folder.path, config.locator, config.segmenter, device),
            method=method or _METHODS[config.method](folder, device),
            appearance=_appearance(folder, device) if folder.has("appearance") else None,
            calibration=load_statistics(Calibration, calibration),
        )


def _appearance(folder: ModelFolder, device: str) -> AppearanceFlow:
    config = folder.config
    assert isinstance(config, SpatialConfig) and config.appearance
    return load_weights(AppearanceFlow(config.appearance.widths), folder.file("appearance")).to(device)
