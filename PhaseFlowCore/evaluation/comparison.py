"""Several methods' findings on the same patients of one cohort, all cohorts' together, and their summaries."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from PhaseFlowCore.evaluation.findings import Findings
from PhaseFlowCore.evaluation.statistics import paired_tests, summarise_scores
from PhaseFlowCore.evaluation.timing import Timing
from PhaseFlowCore.evaluation.trials.trial import Outcomes
from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.version import __version__
from PhaseFlowCore.vocabulary import SYNTHETIC_NOTICE


@dataclass(frozen=True, eq=False)
class Comparison:
    cohort: str
    has_groups: bool
    """The cohort's names for diseases are those of the model's groups."""
    split: str
    seen: int
    """How many of the patients the model was fitted to."""
    model: Model
    """Its segmenter, templates and VAE describe the real cycles."""
    real: Findings
    models: list[Findings]
    """The first is the main one."""
    baselines: list[Findings]
    pairs: list[tuple[str, str]]
    """Each method to be tested, and the one to test it against."""
    no_perceptual: str | None
    """Why LPIPS and FID were not computed."""
    details: dict[str, Any]
    """More entries for the summary."""
    trials: Sequence[Outcomes] = ()

    @property
    def methods(self) -> dict[str, Findings]:
        return {found.name: found for found in self.models + self.baselines if found.cases}

    @property
    def warning(self) -> str:
        seen = f"{self.seen} of these {len(self.real.cases)} patients"
        return f"Warning: the model was fitted to {seen}, so the figures flatter it." if self.seen else ""

    @cached_property
    def summary(self) -> dict[str, Any]:
        methods = self.methods
        scores = {name: {case.name: case.scores for case in found.cases} for name, found in methods.items()}
        figures = {name: summarise_scores(list(cases.values())) for name, cases in scores.items()}
        for name, found in methods.items():
            if found.fid is not None:
                figures[name]["fid"] = {"value": found.fid, "interval": None, "patients": len(found.cases)}
        return {
            **_facts(self.model, self.split),
            "cohort": self.cohort,
            "patients": len(self.real.cases),
            "seen_in_training": self.seen,
            **self.details,
            "perceptual": f"LPIPS and FID: not computed. {self.no_perceptual}" if self.no_perceptual else "computed",
            "labelled_by_segmenting": [name for name, found in methods.items() if found.segmented],
            "methods": figures,
            "real": summarise_scores([case.scores for case in self.real.cases]),
            "tests": [
                {"method": name, "against": other, "metrics": paired_tests(scores[name], scores[other])}
                for name, other in self.pairs
                if name in scores and other in scores
            ],
            "trials": {outcomes.trial.name: outcomes.summary for outcomes in self.trials},
        }


@dataclass(frozen=True, eq=False)
class Evaluation:
    model: Model
    split: str
    comparisons: Sequence[Comparison]
    timings: Sequence[Timing] = ()

    @cached_property
    def summary(self) -> dict[str, Any]:
        """No figure is pooled over cohorts: they differ in their hearts and in their experts."""
        cohorts = {comparison.cohort: comparison.summary for comparison in self.comparisons}
        timed = {"timed_curves": {timing.cohort: timing.summary for timing in self.timings}} if self.timings else {}
        if len(cohorts) == 1:
            return self.comparisons[0].summary | timed
        perceptual = {"perceptual": self.comparisons[0].summary["perceptual"]} if cohorts else {}
        return _facts(self.model, self.split) | perceptual | {"cohorts": cohorts} | timed


def _facts(model: Model, split: str) -> dict[str, Any]:
    return {
        "synthetic": True,
        "notice": SYNTHETIC_NOTICE,
        "split": split,
        "model": {"name": model.config.name, "fingerprint": model.fingerprint},
        "version": __version__,
        "device": model.device,
    }
