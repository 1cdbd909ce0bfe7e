"""What a training stage is, and what every stage of one run shares: its recipe, its patients and its folders."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from lightning_fabric import Fabric
from torch import nn
from torch.utils.data import default_collate

from PhaseFlowCore.anatomy.segmentation import HeartSegmenter
from PhaseFlowCore.cohorts.cache import CachedArrays
from PhaseFlowCore.cohorts.data import Cohort, Data, diagnosed
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.cohorts.splits import DEVELOPMENT
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.methods.config import STAGE_FILES
from PhaseFlowCore.methods.folder import SHIPPED_MODEL, GroupSource, ModelFolder
from PhaseFlowCore.model.weights import Network, load_weights
from PhaseFlowCore.storage.files import fingerprint_of
from PhaseFlowCore.storage.folders import Checkpointed
from PhaseFlowCore.training.loop import ADAM_BETAS, Collate, Samples, fit
from PhaseFlowCore.training.progress import tracked
from PhaseFlowCore.training.settings import Recipe, Schedule

WORK = "training"
"""The subfolder of a model folder that holds the logs, checkpoints and records."""
SEGMENTERS = ("locator", "segmenter")
PARTLY_LABELLED = (*SEGMENTERS, "appearance")
"""The stages that also learn from partly labelled patients."""

# It rises whenever the way in which patients are read or prepared changes.
_CACHE_FORMAT = 3
# With fewer diagnosed patients than this, a site is better served by the groups of the model that it fine-tunes.
_LEAST_TO_REPLACE_GROUPS = 50

Prepare = Callable[[Patient], dict[str, np.ndarray]]
MethodRecipe = TypeVar("MethodRecipe", bound=Recipe)


@dataclass(frozen=True)
class Run:
    """One recipe, trained on some data into one model folder."""

    recipe: Recipe
    data: Data
    folder: Path
    cache: Path
    fabric: Fabric
    source: Path | None = None
    """The model that is being fine-tuned."""

    def recipe_as(self, kind: type[MethodRecipe]) -> MethodRecipe:
        """Return the recipe to a stage of the method that it belongs to."""
        assert isinstance(self.recipe, kind)
        return self.recipe

    @property
    def stages(self) -> dict[str, str]:
        """Return the file that each stage leaves, by the stage's name."""
        return self.recipe.model.stage_files

    @cached_property
    def fully_labelled(self) -> Data:
        """Return the data without its partly labelled patients, who teach only the stages in PARTLY_LABELLED."""
        cohorts = []
        for cohort in self.data.cohorts:
            splits = {name: [one for one in split if one.is_fully_labelled] for name, split in cohort.splits.items()}
            cohorts.append(replace(cohort, splits=splits))
        return replace(self.data, cohorts=tuple(cohorts))

    @property
    def segmenter_patients(self) -> list[Patient]:
        """Return the patients of the networks' splits, with the partly labelled ones."""
        return self.data.patients(*self.recipe.training.network_splits)

    @property
    def network_patients(self) -> list[Patient]:
        """Return the fully labelled patients of the networks' splits."""
        return self.fully_labelled.patients(*self.recipe.training.network_splits)

    @property
    def development_patients(self) -> list[Patient]:
        """Return the fully labelled patients of train and val."""
        return self.fully_labelled.patients(*DEVELOPMENT)

    @property
    def reference_patients(self) -> list[Patient]:
        """Return those of them whose labels are experts', and so can serve as truth."""
        return [patient for patient in self.development_patients if not patient.model_labelled]

    @cached_property
    def group_cohort(self) -> Cohort | None:
        """Return the cohort that the groups are learned from. It is None if none has any, or the source's stay."""
        cohort = self.fully_labelled.group_cohort
        return None if cohort and self.source and len(diagnosed(cohort)) < _LEAST_TO_REPLACE_GROUPS else cohort

    @property
    def group_source(self) -> GroupSource:
        """Return whose names for diseases the new model's groups are."""
        if self.group_cohort:
            return GroupSource(self.group_cohort.name, self.group_cohort.has_groups)
        return ModelFolder.read(self.source).groups if self.source else GroupSource(all_five=False)

    @cached_property
    def _diagnosed(self) -> set[Path]:
        return {patient.folder for patient in diagnosed(self.group_cohort)} if self.group_cohort else set()

    def group_of(self, patient: Patient) -> str | None:
        """Return a patient's group in the new model, if that is known."""
        if patient.folder in self._diagnosed:
            return patient.disease
        return patient.group if self.source and not self.group_cohort and self.group_source.all_five else None

    @cached_property
    def segmenter(self) -> HeartSegmenter:
        """Return the run's own locator and segmenter, which must have been trained."""
        config = self.recipe.model
        return HeartSegmenter.load(self.folder, config.locator, config.segmenter, self.fabric.device)

    def cached(self, kind: str, patients: list[Patient], prepare: Prepare) -> list[CachedArrays]:
        """Prepare each patient's arrays once. `kind` must change whenever what `prepare` gives a patient would."""
        folder, label = self.cache / f"{kind}-v{_CACHE_FORMAT}", f"preparing {kind.split('-')[0]}"
        with self.fabric.rank_zero_first():
            listed = tracked(patients, label, len(patients), show=self.fabric.is_global_zero)
            return [CachedArrays(folder / patient.digest, partial(prepare, patient)) for patient in listed]

    def segmented_kind(self, name: str, *settings: object) -> str:
        """Return a `kind` for `cached` arrays that depend on the run's segmenter, and on further `settings`."""
        config, files = self.recipe.model, (self.folder / STAGE_FILES[stage] for stage in SEGMENTERS)
        key = fingerprint_of(repr((config.locator, config.segmenter, settings)), *map(Path.read_bytes, files))
        return f"{name}-{key[:12]}"

    def work(self, stage: str) -> Checkpointed:
        """Return a stage's records and checkpoint."""
        return Checkpointed(self.folder / WORK, stage)

    def checkpoint(self, stage: str) -> Path:
        """Return where an unfinished stage saves its state."""
        return self.work(stage).checkpoint

    def seeded(self, make: Callable[[], Network]) -> Network:
        """Build a network whose initial weights follow from the run's seed."""
        torch.manual_seed(self.recipe.training.seed)
        return make()

    def initial(self, make: Callable[[], Network], stage: str) -> Network:
        """Build the network that a stage starts from: the source's if it has one, and else a seeded one."""
        network = self.seeded(make)
        if not (self.source and self.inherited(stage)) or self.checkpoint(stage).exists():
            return network
        try:
            return load_weights(network, self.source / STAGE_FILES[stage]).requires_grad_()
        except InputError as error:
            raise InputError(
                f"The {stage} network of {self.source} is damaged, or has other sizes than this run's; "
                "fine-tune an intact model with its own sizes, into a new folder."
            ) from error

    def inherited(self, stage: str) -> bytes | None:
        """Return the stage's file in the model that is being fine-tuned, if it has one."""
        source = ModelFolder.read(self.source) if self.source else None
        return source.file(stage).read_bytes() if source and source.has(stage) else None

    def fallback(self, stage: str) -> Path:
        """Return the file that serves where the data is too small for a stage: the source's, or the shipped one."""
        return (self.source if self.source and self.inherited(stage) else SHIPPED_MODEL) / STAGE_FILES[stage]

    def trained(self, network: Network, stage: str) -> Network:
        """Load the weights of a finished stage into `network`."""
        return load_weights(network, self.folder / STAGE_FILES[stage])

    def fit(
        self,
        stage: str,
        objective: nn.Module,
        samples: Samples,
        schedule: Schedule | None = None,
        collate: Collate = default_collate,
        phase: int = 0,
        betas: tuple[float, float] = ADAM_BETAS,
    ) -> int:
        """Optimise `objective` by the stage's schedule, from its checkpoint on. Return the steps taken in all."""
        training = self.recipe.training
        schedule = schedule or getattr(training, stage)
        return fit(
            self.fabric, objective, samples, schedule, training.seed, self.checkpoint(stage), collate, phase, betas
        )


@dataclass(frozen=True)
class Stage:
    """One step of training, with all that its result depends on."""

    train: Callable[[Run], bytes]
    """Return the content of the stage's file."""
    patients: Callable[[Run], list[Patient]]
    settings: tuple[str, ...] = ()
    """The dotted names of those in the recipe. Their order is part of the stored records."""
    needs: tuple[str, ...] = ()
    """The stages whose files it reads."""
    uses_groups: bool = False
    uses_curves: bool = False
    check: Callable[[Run], None] = lambda _: None
    """Refuse data that the stage cannot learn from, before any stage runs."""
