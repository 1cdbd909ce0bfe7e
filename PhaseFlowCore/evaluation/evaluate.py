"""Evaluate one model on a split of each cohort."""

from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

from PhaseFlowCore.cohorts.data import read_data
from PhaseFlowCore.evaluation.backbones import NOT_ASKED, Backbones
from PhaseFlowCore.evaluation.comparison import Evaluation, compare
from PhaseFlowCore.evaluation.protocols import PROBES, PROTOCOLS
from PhaseFlowCore.evaluation.subjects import Contestant, held_out, held_out_curves
from PhaseFlowCore.evaluation.timing import score_timing
from PhaseFlowCore.evaluation.trials import appearance, cines, measurements, stacks
from PhaseFlowCore.evaluation.trials.trial import TrialScores
from PhaseFlowCore.methods.folder import ModelFolder, ModelPath
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.training.recipes import stored_recipe

TRIALS = {
    "stacks": (stacks.ED_AND_ES, stacks.ES_ALONE),
    "gaps": cines.GAPS,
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
    folder, tracks = ModelFolder.whole(model).path, engine.model.method.tracks
    (name, first), *others = PROTOCOLS.items()
    rows = [Contestant(name, first.title, partial(first.predict, engine, probes=figures))]
    rows += [
        Contestant(name, one.title, partial(one.predict, engine)) for name, one in others if "protocols" in figures
    ]
    chosen = [trial for group in TRIALS if group in figures and tracks for trial in TRIALS[group]]
    data = read_data(roots, stored_recipe(folder).training.seed)
    curves = held_out_curves(data, split)
    comparisons = [
        compare(part, engine.model, folder, rows, backbones, [TrialScores(one, engine, backbones) for one in chosen])
        for part in (held_out(data, split, engine.model) if data.cohorts or not curves else ())
    ]
    timings = {name: score_timing(engine, name, split, members) for name, members in curves.items()}
    return Evaluation(engine.model, split, comparisons, timings)
