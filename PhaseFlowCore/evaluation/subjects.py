"""The held-out patients of each cohort, as every method gets them, and what a method gives back."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from PhaseFlowCore.cohorts.curves import TimedCurve
from PhaseFlowCore.cohorts.data import Data, leaks, verify
from PhaseFlowCore.cohorts.patient import Patient
from PhaseFlowCore.cohorts.splits import DEVELOPMENT, SPLITS
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.evaluation.scoring import Scores
from PhaseFlowCore.imaging.stack import DisplacementSequence
from PhaseFlowCore.methods.model import Model
from PhaseFlowCore.options import Job, Options
from PhaseFlowCore.pipeline.analysis import Analysis
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.pipeline.preparation import Cache
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.training.cycles import Cycle
from PhaseFlowCore.vocabulary import MYOCARDIUM, RV

# The names of the metrics that need the experts' labels of a structure. The LV's cavity is always drawn.
_NEEDS = {
    RV: re.compile(r"(^|_)rv(_|$)"),
    MYOCARDIUM: re.compile(r"myocardium|^mass_|^true_thickening|^akinetic|^streaks"),
}


@dataclass(frozen=True, eq=False)
class Runner:
    """Run an engine repeatedly on the same inputs, and segment them only once."""

    engine: Engine
    inputs: Inputs
    cache: Cache = field(default_factory=Cache)

    @cached_property
    def analysis(self) -> Analysis:
        """Return what `synthesize` knows of the inputs before it predicts any motion."""
        return self.engine.analyse("synthesize", self.inputs, Options(), cache=self.cache)

    def run(self, job: Job, **options: Any) -> Result:
        """Run a job with these keywords of Options."""
        return self.engine.run(job, self.inputs, Options(**options), cache=self.cache)


@dataclass(frozen=True, eq=False)
class Subject:
    """A held-out patient with the real cycle."""

    patient: Patient
    cycle: Cycle
    _runners: dict[tuple[Engine, bool, bool], Runner] = field(default_factory=dict)

    def runner(self, engine: Engine, *, mask: bool = False, es: bool = False) -> Runner:
        """Return a runner of the ED image, and perhaps of the experts' `mask` of it or the `es` image."""
        patient = self.patient
        if (key := (engine, mask, es)) not in self._runners:
            extras = patient.labels(patient.ed) if mask else None, patient.image(patient.es) if es else None
            self._runners[key] = Runner(engine, Inputs(patient.image(patient.ed), *extras))
        return self._runners[key]

    def drawn_only(self, scores: Scores) -> Scores:
        """Drop the scores of structures that the experts did not draw."""
        undrawn = [pattern for label, pattern in _NEEDS.items() if not is_drawn(self.patient, label)]
        return {name: value for name, value in scores.items() if not any(one.search(name) for one in undrawn)}


def is_drawn(patient: Patient, label: int) -> bool:
    """Return whether a structure is labelled at both ED and ES."""
    return all(label in labels for labels in patient.drawn)


@dataclass(frozen=True, eq=False)
class Prediction:
    """What one method makes of one subject."""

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
    """A method under one protocol, or a baseline: one row of the tables."""

    name: str
    title: str
    predict: Callable[[Subject], Prediction | None]
    """It returns None where the method does not apply to the patient, and may raise NoHeartError."""
    segmented: bool = False
    """Its labels come from segmenting its frames, and not from warping a mask."""
    against: Sequence[str] = ()
    """The rows that it is tested against, besides the first."""
    file: Path | None = None
    """Where its scores are saved, to be reused for as long as its `key`, the patients and the scoring stay the same."""
    key: str = ""


@dataclass(frozen=True)
class HeldOut:
    """The patients of one cohort who are scored."""

    cohort: str
    split: str
    has_groups: bool
    """The cohort's names for diseases are those of the model's groups."""
    patients: list[Patient]
    others: list[Patient]
    """The rest of its train and val splits, to whom the baselines are fitted."""


def held_out(data: Data, split: str, model: Model) -> list[HeldOut]:
    """Return the patients in `split`, for each cohort that has any. It warns of whoever is left out."""
    scored = _splits(split)
    verify(data, data.patients(*scored, *DEVELOPMENT))
    if not data.patients(*scored):
        raise InputError(f"The data has no patient in its {split} split; choose another with --split.")
    for leak in leaks(data) if "test" in scored else ():
        warn(leak)
    parts = []
    for cohort in data.cohorts:
        cohort = cohort if model.groups.all_five else cohort.without_groups()
        if patients := cohort.patients(*scored):
            others = cohort.patients(*(name for name in DEVELOPMENT if name not in scored))
            parts.append(HeldOut(cohort.name, split, cohort.has_groups, patients, others))
        else:
            warn(f"leaving out {cohort.name}, which has no patient in its {split} split")
    return parts


def held_out_curves(data: Data, split: str) -> dict[str, list[TimedCurve]]:
    """Return the timed curves in `split`, by the name of each folder that has any."""
    curves = {cohort.name: cohort.curves(*_splits(split)) for cohort in data.curve_cohorts}
    for name in (name for name, members in curves.items() if not members):
        warn(f"leaving out {name}, which has no curve in its {split} split")
    return {name: members for name, members in curves.items() if members}


def _splits(split: str) -> tuple[str, ...]:
    return SPLITS if split == "all" else (split,)


def warn(clause: str) -> None:
    """Print a warning to standard error."""
    print(f"Warning: {clause}.", file=sys.stderr)
