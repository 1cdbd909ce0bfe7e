"""The shape of the LV's curve against timed curves that have no images, with the heart rate given."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from PhaseFlowCore.cohorts.curves import TimedCurve
from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.errors import NoHeartError
from PhaseFlowCore.evaluation.metrics import curve_metrics
from PhaseFlowCore.evaluation.scoring import Scores
from PhaseFlowCore.evaluation.statistics import summarise_scores
from PhaseFlowCore.evaluation.subjects import Given
from PhaseFlowCore.imaging.phantom import make_phantom
from PhaseFlowCore.inputs import Inputs
from PhaseFlowCore.model.phase import contraction
from PhaseFlowCore.model.rhythm import USUAL_EF
from PhaseFlowCore.training.progress import tracked

RATE_STEP = 2
"""Rates are rounded to this many beats a minute, so that one synthesis serves several curves."""
TITLES = {
    "synthesized": "Counted on a synthesis, rate given",
    "synthesized_untimed": "The same, with no rate",
    "rhythm": "The rhythm's own curve, rate given",
}


@dataclass(frozen=True, eq=False)
class Timing:
    cohort: str
    split: str
    scores: dict[str, dict[str, Scores]]
    """By method, and then by curve."""

    @cached_property
    def summary(self) -> dict[str, Any]:
        figures = {method: summarise_scores(list(curves.values())) for method, curves in self.scores.items()}
        return {"curves": len(self.scores["synthesized"]), "methods": figures}


def score_timing(engine: Engine, cohort: str, split: str, curves: list[TimedCurve]) -> Timing:
    """The curves have no images, so the phantom stands in for every heart."""
    phantom, rhythm = make_phantom(), engine.model.rhythm
    given = Given(engine, Inputs(phantom.stack))
    try:
        given.run("synthesize", frames=2)
    except NoHeartError:  # the timing is no less the model's for that
        given = Given(engine, Inputs(phantom.stack, replace(phantom.stack, voxels=phantom.labels)))

    @cache
    def synthesized(count: int, rate: int | None) -> np.ndarray:
        return given.run("synthesize", frames=count, heart_rate=rate).curves.lv

    scores: dict[str, dict[str, Scores]] = {}
    for curve in tracked(curves, "evaluating the timing", len(curves)):
        count, rate = len(curve.volumes), RATE_STEP * round(curve.heart_rate / RATE_STEP)
        made = {"synthesized": synthesized(count, rate), "synthesized_untimed": synthesized(count, None)}
        if rhythm:
            made["rhythm"] = 100 - USUAL_EF * contraction(rhythm.phases(count, curve.heart_rate, USUAL_EF))
        for method, volumes in made.items():
            scores.setdefault(method, {})[curve.name] = score_shape(volumes, curve.volumes)
    return Timing(cohort, split, scores)


def score_shape(volumes: np.ndarray, real: np.ndarray) -> Scores:
    """Of two (t,) curves over one cycle, whatever their sizes."""
    return {
        "curve_correlation": curve_metrics(volumes, real)["curve_correlation"],
        "filling_ratio": _filling_ratio(volumes),
        "true_filling_ratio": _filling_ratio(real),
    }


def _filling_ratio(volumes: np.ndarray) -> float:
    """Peak filling over peak ejection, from one frame to the next."""
    steps = np.diff(volumes, append=volumes[0])
    return float(steps.max() / -steps.min()) if steps.any() else np.nan
