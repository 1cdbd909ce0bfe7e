"""Scores by method and by case. The beat, every trial and the timed curves are all kept in this form."""

import io
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from PhaseFlowCore.evaluation.scoring import Scores
from PhaseFlowCore.evaluation.statistics import Estimate, exact, summarise_scores
from PhaseFlowCore.storage.files import write_whole


@dataclass(frozen=True, eq=False)
class CaseScores:
    """How one method did on one patient or curve."""

    name: str
    disease: str
    scores: Scores
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    """What the report's pictures are drawn from."""


@dataclass(eq=False)
class MethodScores:
    """How one method did on a cohort."""

    title: str
    cases: list[CaseScores] = field(default_factory=list)
    pooled: Scores = field(default_factory=dict)
    """The scores of all cases' images together, such as FID."""

    @cached_property
    def estimates(self) -> dict[str, Estimate]:
        """Return each metric's estimate for the cohort."""
        pooled = {name: exact(value, len(self.cases)) for name, value in self.pooled.items()}
        return pooled | summarise_scores(case.scores for case in self.cases)

    def save(self, path: Path, key: str) -> None:
        """Write the scores, with a hash of all that they depend on."""
        cases = [[case.name, case.disease, case.scores, list(case.arrays)] for case in self.cases]
        arrays = {f"{name}_{index}": one for index, case in enumerate(self.cases) for name, one in case.arrays.items()}
        arrays["record"] = np.array(json.dumps({"key": key, "pooled": self.pooled, "cases": cases}, default=float))
        np.savez_compressed(buffer := io.BytesIO(), **arrays)  # type: ignore[arg-type]
        write_whole(path, buffer.getvalue())

    def load(self, path: Path, key: str) -> bool:
        """Take the scores that were saved under `key`, and return whether `path` held them."""
        with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile):
            arrays = np.load(io.BytesIO(path.read_bytes()))
            if (record := json.loads(str(arrays["record"])))["key"] == key:
                self.cases = [
                    CaseScores(case, group, scores, {name: arrays[f"{name}_{index}"] for name in names})
                    for index, (case, group, scores, names) in enumerate(record["cases"])
                ]
                self.pooled = record["pooled"]
                return True
        return False


@dataclass(frozen=True, eq=False)
class Sheet:
    """The scores of one trial or one folder of timed curves, with the words and the columns of their table."""

    name: str
    title: str
    note: str
    metrics: Sequence[str]
    methods: dict[str, MethodScores]

    @property
    def summary(self) -> dict[str, dict[str, Estimate]]:
        """Return each method's estimates."""
        return {name: method.estimates for name, method in self.methods.items()}
