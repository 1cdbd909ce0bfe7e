"""Score the shape of the LV's curve against timed curves that have no images, with the heart rate given."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from PhaseFlowCore.cohorts.curves import TimedCurve
from PhaseFlowCore.errors import NoHeartError
from PhaseFlowCore.evaluation.scoring import Scores, curve_metrics
from PhaseFlowCore.evaluation.statistics import summarise_scores
from PhaseFlowCore.evaluation.subjects import Runner
from PhaseFlowCore.imaging.phantom import make_phantom
from PhaseFlowCore.methods.pooled import USUAL_EF
from PhaseFlowCore.metrics.phase import contraction, phase_at
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.training.progress import tracked

RATE_STEP = 2
"""Rates are rounded to this many beats a minute, so that one synthesis serves several curves."""
TIMING_TITLES = {
    "synthesized": "Counted on a synthesis, rate given",
    "synthesized_untimed": "The same, with no rate",
    "rhythm": "The prior's own curve, rate given",
}


@dataclass(frozen=True, eq=False)
class Timing:
    """The scores of one folder of timed curves."""

    cohort: str
    split: str
    scores: dict[str, dict[str, Scores]]
    """By method, and then by curve."""

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Return its part of summary.json."""
        methods = {method: summarise_scores(curves.values()) for method, curves in self.scores.items()}
        return {"curves": len(self.scores["synthesized"]), "methods": methods}


def score_timing(engine: Engine, cohort: str, split: str, curves: list[TimedCurve]) -> Timing:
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

    scores: dict[str, dict[str, Scores]] = {}
    for curve in tracked(curves, "evaluating the timing", len(curves)):
        count, rate = len(curve.volumes), RATE_STEP * round(curve.heart_rate / RATE_STEP)
        template = priors.plan(measures, Options(heart_rate=curve.heart_rate, ef=USUAL_EF)).template
        planned = 100 - USUAL_EF * contraction(phase_at(template, np.arange(count) / count))
        for method, sizes in zip(
            TIMING_TITLES, (synthesized(count, rate), synthesized(count, None), planned), strict=True
        ):
            scores.setdefault(method, {})[curve.name] = score_shape(sizes, curve.volumes)
    return Timing(cohort, split, scores)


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
