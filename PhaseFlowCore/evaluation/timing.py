"""Score the shape of the LV's curve against timed curves that have no images, with the heart rate given."""

from dataclasses import replace
from functools import cache

import numpy as np

from PhaseFlowCore.cohorts.curves import TimedCurve
from PhaseFlowCore.errors import NoHeartError
from PhaseFlowCore.evaluation.scoring import Scores, curve_metrics
from PhaseFlowCore.evaluation.sheets import CaseScores, MethodScores, Sheet
from PhaseFlowCore.evaluation.subjects import Runner
from PhaseFlowCore.imaging.phantom import make_phantom
from PhaseFlowCore.methods.pooled import USUAL_EF
from PhaseFlowCore.metrics.phase import contraction, phase_at
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.training.progress import tracked

# Rates are rounded to this many beats a minute, so that one synthesis serves several curves.
_RATE_STEP = 2
_TITLES = {
    "synthesized": "Counted on a synthesis, rate given",
    "synthesized_untimed": "The same, with no rate",
    "rhythm": "The prior's own curve, rate given",
}
_METRICS = ("curve_correlation", "filling_ratio_median", "true_filling_ratio_median", "filling_ratio_over_true")


def score_timing(engine: Engine, cohort: str, split: str, curves: list[TimedCurve]) -> Sheet:
    """Compare each curve with that of the phantom, synthesized at the curve's heart rate."""
    phantom, priors = make_phantom(), engine.model.method.priors
    runner = Runner(engine, Inputs(phantom.stack))
    try:
        measures = runner.analysis.stack.measures
    except NoHeartError:  # the timing does not depend on the segmenter
        runner = Runner(engine, Inputs(phantom.stack, replace(phantom.stack, voxels=phantom.labels)))
        measures = runner.analysis.stack.measures

    @cache
    def synthesized(count: int, rate: int | None) -> np.ndarray:
        return runner.run("synthesize", frames=count, heart_rate=rate, appearance="warp").curves.lv

    methods = {name: MethodScores(title) for name, title in _TITLES.items()}
    for curve in tracked(curves, "evaluating the timing", len(curves)):
        count, rate = len(curve.volumes), _RATE_STEP * round(curve.heart_rate / _RATE_STEP)
        template = priors.plan(measures, Options(heart_rate=curve.heart_rate, ef=USUAL_EF)).template
        planned = 100 - USUAL_EF * contraction(phase_at(template, np.arange(count) / count))
        shapes = synthesized(count, rate), synthesized(count, None), planned
        for method, sizes in zip(methods.values(), shapes, strict=True):
            method.cases.append(CaseScores(curve.name, "", score_shape(sizes, curve.volumes)))
    note = (
        f"Against {len(curves)} model-labelled LV curves (split: {split}). The synthesis is of the phantom, at the "
        f"curve's heart rate to the nearest {_RATE_STEP} beats a minute. Peak filling over peak ejection is a median."
    )
    if split != "test":
        note += " Warning: a model that was trained with these curves has learned its timing from train and val."
    return Sheet("timing", f"Timed curves: {cohort}", note, _METRICS, methods)


def score_shape(volumes: np.ndarray, real: np.ndarray) -> Scores:
    """Compare two (t,) curves over one cycle, whatever their scales."""
    return {
        "curve_correlation": curve_metrics(volumes, real)["curve_correlation"],
        "filling_ratio": _filling_ratio(volumes),
        "true_filling_ratio": _filling_ratio(real),
    }


def _filling_ratio(volumes: np.ndarray) -> float:
    """Return peak filling over peak ejection, from one frame to the next."""
    steps = np.diff(volumes, append=volumes[0])
    return float(steps.max() / -steps.min()) if steps.any() else np.nan
