"""The timing of a beat: each group's phase over the cycle."""

from dataclasses import dataclass

import numpy as np

from PhaseFlowCore.model.config import PhaseConfig
from PhaseFlowCore.model.phase import closed_phase, contraction, linear_phase
from PhaseFlowCore.model.rhythm import Rhythm
from PhaseFlowCore.vocabulary import GROUPS

TEMPLATE_FRAMES = 60
_NARROWING_POWERS = np.linspace(1, 2, 201)


@dataclass(frozen=True, eq=False)
class Templates:
    """All curves are (TEMPLATE_FRAMES,) phases in radians at evenly spaced times from ED on."""

    phases: np.ndarray
    """(groups, t), in the order of GROUPS."""
    examples: np.ndarray
    """(n, t): single hearts' curves, which sampling draws from."""
    example_groups: np.ndarray
    """(n,) indices into GROUPS, or -1 for none."""

    def __post_init__(self) -> None:
        expected = (len(GROUPS), TEMPLATE_FRAMES), (len(self.example_groups), TEMPLATE_FRAMES)
        if (self.phases.shape, self.examples.shape) != expected:
            raise ValueError("the curves have the wrong shape")

    @classmethod
    def of(cls, rhythm: Rhythm, efs: np.ndarray) -> "Templates":
        """At the population's heart rate, for the (groups,) usual `efs`."""
        phases = np.array([rhythm.phases(TEMPLATE_FRAMES, None, ef) for ef in efs])
        return cls(phases, phases, np.arange(len(efs)))

    def expected(self, probabilities: np.ndarray, config: PhaseConfig) -> np.ndarray:
        return mean_phase(self.phases, probabilities, config)

    def sample(self, group: int, config: PhaseConfig, random: np.random.Generator) -> np.ndarray:
        """A blend of two hearts of the group and its template, which evens out one segmentation's flaws."""
        alike = self.examples[self.example_groups == group]
        drawn = random.choice(alike if len(alike) else self.examples, 2)
        return mean_phase(np.vstack([drawn, self.phases[group]]), random.dirichlet([3, 1, 1]), config)


def mean_phase(phases: np.ndarray, weights: np.ndarray, config: PhaseConfig) -> np.ndarray:
    """The (t,) mean of (n, t) `phases`."""
    if config.kind == "linear":
        return linear_phase(phases.shape[1])
    if config.template == "mean_phase":
        return np.average(phases, axis=0, weights=weights)
    curve = np.average(contraction(phases), axis=0, weights=weights)
    # Peaks at different times average to a low, broad one. Raised to full height it is narrowed to keep its area.
    candidates = (curve.clip(0) / curve.max()) ** _NARROWING_POWERS[:, None]
    return closed_phase(-candidates[np.abs(candidates.sum(1) - curve.sum()).argmin()], int(curve.argmax()))
