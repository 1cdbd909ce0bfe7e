"""Evaluate one model on a split of each cohort."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from PhaseFlowCore.cohorts.data import read_data
from PhaseFlowCore.cohorts.splits import count_seen
from PhaseFlowCore.evaluation.backbones import NOT_ASKED, Backbones
from PhaseFlowCore.evaluation.comparison import Comparison, Evaluation, score_patients
from PhaseFlowCore.evaluation.protocols import PROBES, PROTOCOLS, plain_baselines
from PhaseFlowCore.evaluation.subjects import Contestant, held_out, held_out_curves
from PhaseFlowCore.evaluation.timing import score_timing
from PhaseFlowCore.evaluation.trials import appearance, cines, measurements, stacks
from PhaseFlowCore.evaluation.trials.trial import TrialScores
from PhaseFlowCore.methods.folder import ModelFolder, ModelPath
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.training.recipes import stored_recipe

TRIALS = {
    "stacks": (stacks.ED_AND_ES, stacks.ES_ALONE),
    "gaps": (
        cines.EVERY_FOURTH,
        cines.AROUND_ES,
        cines.LAST_QUARTER,
        cines.SCATTERED,
        cines.TWO_SLICES,
        cines.LOST_SLICE,
    ),
    "spoiled": (cines.ARRHYTHMIA, cines.SHIFT, cines.CLEAN),
    "measure": (measurements.MEASURE,),
    "simulation": (measurements.SIMULATED, measurements.WEAKENED),
    "appearance": (appearance.APPEARANCE,),
}
"""By the group of scores that each belongs to. All need a method that tracks."""
FIGURES = ("beat", "protocols", *PROBES, *TRIALS)
"""The groups that --figures takes. The first, from the ED image alone and beside the baselines, is always scored."""


def evaluate(
    engine: Engine,
    model: ModelPath,
    roots: Sequence[Path],
    split: str,
    backbones: Backbones | str = NOT_ASKED,
    figures: Collection[str] = FIGURES,
) -> Evaluation:
    """Score `engine`, which runs the folder `model`. Text in place of `backbones` says why there are none."""
    folder, method = ModelFolder.whole(model).path, engine.model.method
    training, models = stored_recipe(folder).training, _contestants(engine, figures)
    chosen = [trial for name in TRIALS if name in figures and method.tracks for trial in TRIALS[name]]
    data, comparisons = read_data(roots, training.seed), []
    curves = held_out_curves(data, split)
    for part in held_out(data, split, engine.model) if data.cohorts or not curves else ():
        trials = [TrialScores(trial, engine, backbones) for trial in chosen]
        methods = models + plain_baselines(part.others, method.priors)
        real, scored = score_patients(part, methods, engine.model, backbones, training.score_size, trials)
        comparison = Comparison(
            part=part,
            split=split,
            seen=count_seen(folder, part.patients),
            model=engine.model,
            real=real,
            models=scored[: len(models)],
            baselines=scored[len(models) :],
            pairs=[(other.name, scored[0].name) for other in scored[1:]],
            backbones=backbones,
            details={"score_size": training.score_size},
            trials=[trial for trial in trials if trial.scores],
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
