"""Evaluate a model on a split of each cohort."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from PhaseFlowCore.cohorts.data import read_data
from PhaseFlowCore.cohorts.seen_patients import count_seen
from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.evaluation.comparison import Comparison, Evaluation
from PhaseFlowCore.evaluation.findings import examine
from PhaseFlowCore.evaluation.held_out import held_out, held_out_curves
from PhaseFlowCore.evaluation.perceptual import NOT_ASKED, Backbones
from PhaseFlowCore.evaluation.protocols import PROBES, PROTOCOLS
from PhaseFlowCore.evaluation.subjects import Contestant
from PhaseFlowCore.evaluation.timing import score_timing
from PhaseFlowCore.evaluation.trials.catalogue import TRIALS
from PhaseFlowCore.evaluation.trials.trial import Outcomes
from PhaseFlowCore.model.folder import ModelFolder, ModelPath
from PhaseFlowCore.training.settings import stored_recipe

FIGURES = ("beat", "protocols", *PROBES, *TRIALS)
"""The groups of figures. The first, from the ED image alone and beside the baselines, is always computed."""


def evaluate(
    engine: Engine,
    model: ModelPath,
    roots: Sequence[Path],
    split: str,
    backbones: Backbones | str = NOT_ASKED,
    figures: Collection[str] = FIGURES,
) -> Evaluation:
    """`model` is the folder that `engine` runs. Text in place of `backbones` says why there are none."""
    folder = ModelFolder.whole(model).path
    training, models = stored_recipe(folder).training, _contestants(engine, figures)
    trials = [trial for name in TRIALS if name in figures and engine.model.config.spatial for trial in TRIALS[name]]
    reason, loaded = (backbones, None) if isinstance(backbones, str) else (None, backbones)
    data, comparisons = read_data(roots, training.seed), []
    curves = held_out_curves(data, split)
    for part in held_out(data, split, engine.model) if data.cohorts or not curves else ():
        outcomes = [Outcomes(trial, engine) for trial in trials]
        methods = models + part.baselines
        real, found = examine(part.patients, methods, engine.model, loaded, training.score_size, outcomes)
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
            trials=[one for one in outcomes if one.scores],
        )
        comparisons.append(comparison)
    timings = [score_timing(engine, name, split, members) for name, members in curves.items()]
    return Evaluation(engine.model, split, comparisons, timings)


def _contestants(engine: Engine, figures: Collection[str]) -> list[Contestant]:
    (name, first), *others = PROTOCOLS.items()
    probes = [probe for group, probe in PROBES.items() if group in figures]
    rows = [Contestant(name, first.title, partial(first.predict, engine, probes=probes))]
    return rows + [
        Contestant(name, one.title, partial(one.predict, engine)) for name, one in others if "protocols" in figures
    ]
