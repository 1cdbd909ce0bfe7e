"""One way of giving a patient to the engine, and its scores."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.evaluation.scoring import Scores
from PhaseFlowCore.evaluation.statistics import summarise_scores
from PhaseFlowCore.evaluation.subjects import Subject

OURS = "phaseflow"
Rows = dict[str, Scores]
"""By method."""


@dataclass(frozen=True)
class Trial:
    name: str
    title: str
    note: str
    methods: dict[str, str]
    """Their titles, by name. The first is ours."""
    metrics: tuple[str, ...]
    """Those that its table shows."""
    run: Callable[[Engine, Subject], Rows]
    """It gives nothing for a patient who lacks what it needs."""


@dataclass(eq=False)
class Outcomes:
    """Of one trial in one cohort."""

    trial: Trial
    engine: Engine
    scores: dict[str, dict[str, Scores]] = field(default_factory=dict)
    """By method, and then by patient."""

    def add(self, subject: Subject) -> None:
        """A patient whom the engine refuses counts as `refused`, and has no other score, for any method."""
        first = next(iter(self.trial.methods))
        try:
            rows = self.trial.run(self.engine, subject)
        except InputError:
            rows = {first: {"refused": 1.0}}
        for method, scores in rows.items():
            accepted = {"refused": 0.0} if method == first else {}
            self.scores.setdefault(method, {})[subject.patient.name] = accepted | scores

    @cached_property
    def summary(self) -> dict[str, Any]:
        methods = (method for method in self.trial.methods if method in self.scores)
        return {method: summarise_scores(list(self.scores[method].values())) for method in methods}
