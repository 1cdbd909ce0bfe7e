"""What every stage of one training run shares."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import nn

from PhaseFlowCore.cohorts.cache import CachedArrays
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.model.folder import STAGE_FILES
from PhaseFlowCore.model.weight_files import Network, load_weights
from PhaseFlowCore.training.loop import Samples, fit
from PhaseFlowCore.training.progress import tracked
from PhaseFlowCore.training.settings import Recipe
from PhaseFlowCore.vocabulary import GROUPS


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    cohort: dict[str, list[Patient]]
    folder: Path
    cache: Path
    fabric: Fabric
    source: Path | None = None
    """The model that is being fine-tuned."""

    @property
    def network_patients(self) -> list[Patient]:
        return [
            patient for split in dict.fromkeys(self.recipe.training.network_splits) for patient in self.cohort[split]
        ]

    @property
    def development_patients(self) -> list[Patient]:
        """Those whom the templates and the prior are fitted to."""
        return [patient for patient in self.cohort["train"] + self.cohort["val"] if patient.group in GROUPS]

    def checkpoint(self, stage: str) -> Path:
        return self.folder / "training" / stage / "checkpoint.pt"

    def cached(
        self, kind: str, patients: list[Patient], prepare: Callable[[Patient], dict[str, np.ndarray]]
    ) -> list[CachedArrays]:
        """`kind` must change whenever what `prepare` gives would."""
        with self.fabric.rank_zero_first():
            listed = tracked(
                patients, f"preparing {kind.split('-')[0]}", len(patients), show=self.fabric.is_global_zero
            )
            return [CachedArrays(self.cache / kind / patient.name, partial(prepare, patient)) for patient in listed]

    def seeded(self, make: Callable[[], Network]) -> Network:
        torch.manual_seed(self.recipe.training.seed)
        return make()

    def initial(self, make: Callable[[], Network], stage: str) -> Network:
        network = self.seeded(make)
        return load_weights(network, self.source / STAGE_FILES[stage]).requires_grad_() if self.source else network

    def inherited(self, stage: str) -> bytes | None:
        """The stage's file in the model that is being fine-tuned."""
        return (self.source / STAGE_FILES[stage]).read_bytes() if self.source else None

    def trained(self, network: Network, stage: str) -> Network:
        return load_weights(network, self.folder / STAGE_FILES[stage])

    def fit(self, stage: str, objective: nn.Module, samples: Samples) -> int:
        training = self.recipe.training
        return fit(self.fabric, objective, samples, getattr(training, stage), training.seed, self.checkpoint(stage))
