"""What every stage of one training run shares."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import nn
from torch.utils.data import default_collate

from PhaseFlowCore.cohorts.cache import CachedArrays
from PhaseFlowCore.cohorts.cohort import Cohort
from PhaseFlowCore.cohorts.data import Data, diagnosed
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.cohorts.splits import DEVELOPMENT
from PhaseFlowCore.model.folder import STAGE_FILES, GroupSource, ModelFolder, stage_files
from PhaseFlowCore.model.weight_files import Network, load_weights
from PhaseFlowCore.training.folder import WORK
from PhaseFlowCore.training.loop import Collate, Samples, fit
from PhaseFlowCore.training.progress import tracked
from PhaseFlowCore.training.settings import Recipe, Schedule

# It rises whenever the way in which patients are read or prepared changes.
_CACHE_FORMAT = 2
# With fewer diagnosed patients than this, a site is better served by the prior of the model that it fine-tunes.
_LEAST_TO_REPLACE_PRIOR = 50


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    data: Data
    folder: Path
    cache: Path
    fabric: Fabric
    source: Path | None = None
    """The model that is being fine-tuned."""

    @property
    def stages(self) -> dict[str, str]:
        """Their files, by name."""
        return stage_files(self.recipe.model)

    @property
    def network_patients(self) -> list[Patient]:
        return self.data.patients(*self.recipe.training.network_splits)

    @property
    def development_patients(self) -> list[Patient]:
        return self.data.patients(*DEVELOPMENT)

    @cached_property
    def group_cohort(self) -> Cohort | None:
        """The one that the groups are learned from. None where none has any, or where they stay the source's."""
        cohort = self.data.group_cohort
        return None if cohort and self.source and len(diagnosed(cohort)) < _LEAST_TO_REPLACE_PRIOR else cohort

    @property
    def group_source(self) -> GroupSource:
        if self.group_cohort:
            return GroupSource(self.group_cohort.name, self.group_cohort.has_groups)
        return ModelFolder.read(self.source).groups if self.source else GroupSource(all_five=False)

    @cached_property
    def _diagnosed(self) -> set[Path]:
        return {patient.folder for patient in diagnosed(self.group_cohort)} if self.group_cohort else set()

    def group_of(self, patient: Patient) -> str | None:
        """Its group in the model that is being trained, where that is known."""
        if patient.folder in self._diagnosed:
            return patient.disease
        return patient.group if self.source and not self.group_cohort and self.group_source.all_five else None

    @property
    def prior_patients(self) -> list[Patient]:
        """Those of the groups; everybody where no cohort has any; nobody where the source's prior stays."""
        if self.group_cohort:
            return diagnosed(self.group_cohort)
        return [] if self.source else self.development_patients

    @property
    def template_patients(self) -> list[Patient]:
        """Those of the groups, unless they have no cine or a model is being adapted to all of a site's."""
        patients = self.data.patients(*self.recipe.training.template_splits)
        grouped = [patient for patient in patients if self.group_of(patient)]
        return grouped if not self.source and any(patient.cine for patient in grouped) else patients

    @property
    def strength_patients(self) -> list[Patient]:
        return [patient for patient in self.development_patients if not patient.model_labelled]

    @property
    def fitted_patients(self) -> list[Patient]:
        others = self.strength_patients if self.recipe.model.pooled_priors else self.template_patients
        return self.network_patients + others + self.prior_patients

    def checkpoint(self, stage: str) -> Path:
        return self.folder / WORK / stage / "checkpoint.pt"

    def cached(
        self, kind: str, patients: list[Patient], prepare: Callable[[Patient], dict[str, np.ndarray]]
    ) -> list[CachedArrays]:
        """`kind` must change whenever what `prepare` gives would, for a patient of the same content."""
        folder = self.cache / f"{kind}-v{_CACHE_FORMAT}"
        with self.fabric.rank_zero_first():
            listed = tracked(
                patients, f"preparing {kind.split('-')[0]}", len(patients), show=self.fabric.is_global_zero
            )
            return [CachedArrays(folder / patient.digest, partial(prepare, patient)) for patient in listed]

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

    def fit(
        self,
        stage: str,
        objective: nn.Module,
        samples: Samples,
        schedule: Schedule | None = None,
        collate: Collate = default_collate,
    ) -> int:
        training = self.recipe.training
        schedule = schedule or getattr(training, stage)
        return fit(self.fabric, objective, samples, schedule, training.seed, self.checkpoint(stage), collate)
