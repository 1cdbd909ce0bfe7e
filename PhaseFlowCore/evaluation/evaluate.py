"""Evaluate a model on a split of each cohort."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PhaseFlowCore.cohorts.seen_patients import count_seen
from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.evaluation.comparison import Comparison
from PhaseFlowCore.evaluation.findings import examine
from PhaseFlowCore.evaluation.held_out import held_out
from PhaseFlowCore.evaluation.perceptual import NOT_ASKED, Backbones
from PhaseFlowCore.evaluation.protocols import PROTOCOLS
from PhaseFlowCore.evaluation.subjects import Contestant
from PhaseFlowCore.model.folder import ModelFolder, ModelPath
from PhaseFlowCore.training.settings import stored_recipe


def evaluate(
    engine: Engine, model: ModelPath, roots: Sequence[Path], split: str, backbones: Backbones | str = NOT_ASKED
) -> list[Comparison]:
    """`model` is the folder that `engine` runs. Text in place of `backbones` says why there are none."""
    folder = ModelFolder.whole(model).path
    training = stored_recipe(folder).training
    models = [Contestant(name, one.title, partial(one.predict, engine)) for name, one in PROTOCOLS.items()]
    reason, loaded = (backbones, None) if isinstance(backbones, str) else (None, backbones)
    comparisons = []
    for part in held_out(roots, split, training.seed, engine.model):
        real, found = examine(part.patients, models + part.baselines, engine.model, loaded, training.score_size)
        comparison = Comparison(
            cohort=part.cohort,
            has_groups=part.has_groups,
            split=split,
            seen=count_seen(folder, part.patients),
            model=engine.model,
            real=real,
            models=found[: len(models)],
            baselines=found[len(models) :],
            pairs=[(other.name, found[0].name) for other in found[1:]],
            no_perceptual=reason,
            details={"score_size": training.score_size},
        )
        comparisons.append(comparison)
    return comparisons
