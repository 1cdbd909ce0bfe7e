"""A held-out patient as every method gets it, and what a method gives back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.engine.preparation import Prepared
from PhaseFlowCore.evaluation.scoring import Scores
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.imaging.stack import DisplacementSequence
from PhaseFlowCore.inputs import Inputs
from PhaseFlowCore.options import Job, Options
from PhaseFlowCore.results.result import Result


@dataclass(frozen=True, eq=False)
class Given:
    """Inputs in the hands of an engine, prepared once for all their runs."""

    engine: Engine
    inputs: Inputs

    @cached_property
    def prepared(self) -> Prepared:
        return self.engine.prepare(self.inputs, Options())

    def run(self, job: Job, **options: Any) -> Result:
        return self.engine.run(job, self.inputs, Options(**options), prepared=self.prepared)


@dataclass(frozen=True, eq=False)
class Subject:
    patient: Patient
    cycle: Study
    _given: dict[tuple[Engine, bool, bool], Given] = field(default_factory=dict)

    def given(self, engine: Engine, *, mask: bool = False, es: bool = False) -> Given:
        """The ED image, and perhaps the experts' `mask` of it or the `es` image."""
        patient = self.patient
        if (key := (engine, mask, es)) not in self._given:
            extras = patient.labels(patient.ed) if mask else None, patient.image(patient.es) if es else None
            self._given[key] = Given(engine, Inputs(patient.image(patient.ed), *extras))
        return self._given[key]


@dataclass(frozen=True, eq=False)
class Prediction:
    scores: Scores
    cine: np.ndarray | None = None
    """(slices, t, rows, columns), laid out as the real cycle is."""
    lv_pixels: np.ndarray | None = None
    """(t,), over the slices in which the real LV was observed whole."""
    displacement: DisplacementSequence | None = None
    es: int | None = None
    """Its own ES frame."""


@dataclass(frozen=True)
class Contestant:
    """One row of the tables."""

    name: str
    title: str
    predict: Callable[[Subject], Prediction | None]
    """None where the method does not apply to the patient. It may raise NoHeartError."""
    segmented: bool = False
    """Its labels come from segmenting its frames, and not from warping a mask."""
