"""A held-out patient as every method gets it, and what a method gives back."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.evaluation.scoring import Scores
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.imaging.stack import DisplacementSequence


@dataclass(frozen=True, eq=False)
class Subject:
    patient: Patient
    cycle: Study


@dataclass(frozen=True, eq=False)
class Prediction:
    scores: Scores
    cine: np.ndarray | None = None
    """(slices, t, rows, columns), laid out as the real cycle is."""
    lv_pixels: np.ndarray | None = None
    """(t,), over the slices in which the real LV was observed whole."""
    displacement: DisplacementSequence | None = None


@dataclass(frozen=True)
class Contestant:
    """One row of the tables."""

    name: str
    title: str
    predict: Callable[[Subject], Prediction | None]
    """None where the method does not apply to the patient. It may raise NoHeartError."""
    segmented: bool = False
    """Its labels come from segmenting its frames, and not from warping a mask."""
