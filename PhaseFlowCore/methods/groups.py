"""Statistics of the five diagnostic groups: how much each one's hearts contract, and with what timing."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, softmax

from PhaseFlowCore.anatomy.anatomy import MEASURES
from PhaseFlowCore.methods.config import PhaseConfig
from PhaseFlowCore.metrics.phase import closed_phase, contraction, linear_phase
from PhaseFlowCore.vocabulary import GROUPS

_EF_GRID = np.linspace(-20, 120, 281)
_PLAUSIBLE_EF = (5.0, 90.0)
# Mahalanobis distances over which a heart comes to resemble no group.
_UNLIKE_ANY, _LEAST_DOUBT = (2.5, 6.0), 0.15

TEMPLATE_FRAMES = 60
_NARROWING_POWERS = np.linspace(1, 2, 201)


def require_shapes(statistics: object, *shapes: tuple[int, ...]) -> None:
    """Raise ValueError unless the arrays of a dataclass have these shapes, in order."""
    if tuple(array.shape for array in vars(statistics).values()) != shapes:
        raise ValueError("the tables have the wrong shape")


@dataclass(frozen=True, eq=False)
class EfForecast:
    """A mixture of normal distributions of both EFs in percent, with a component for each group or each known heart."""

    weights: np.ndarray
    """(n,), which sum to 1."""
    efs: np.ndarray
    """(n, 2): the means of the LV's and the RV's EF."""
    spreads: np.ndarray
    """(n,) standard deviations."""
    by_median: bool = False
    """Its likeliest EFs are the medians, which have the least absolute error, and not the means."""

    def fraction_below(self, ef: np.ndarray, ventricle: int = 0) -> np.ndarray:
        """Return the cumulative probability at each `ef`, of the LV (0) or the RV (1)."""
        return ndtr((ef[..., None] - self.efs[:, ventricle]) / self.spreads) @ self.weights

    @property
    def likeliest(self) -> tuple[float, float]:
        """Return the LV's and the RV's EF."""
        medians = (np.interp(0.5, self.fraction_below(_EF_GRID, ventricle), _EF_GRID) for ventricle in (0, 1))
        lv, rv = np.clip(list(medians) if self.by_median else self.weights @ self.efs, *_PLAUSIBLE_EF)
        return float(lv), float(rv)

    def interval(self, tail: float) -> tuple[float, float]:
        """Return the interval of the LV's EF that leaves out `tail` on either side. It always holds the likeliest."""
        low, high = np.interp([tail, 1 - tail], self.fraction_below(_EF_GRID), _EF_GRID).clip(1, 99)
        return min(float(low), likeliest := self.likeliest[0]), max(float(high), likeliest)

    def sample(self, random: np.random.Generator) -> tuple[int, float, float]:
        """Draw a component, and from it the LV's and the RV's EF."""
        index = int(random.choice(len(self.weights), p=self.weights))
        lv, rv = random.normal(self.efs[index], self.spreads[index]).clip(*_PLAUSIBLE_EF)
        return index, float(lv), float(rv)


@dataclass(frozen=True, eq=False)
class GroupPrior:
    """A Gaussian of each group's anatomy measures, and each group's EFs.

    Measures are NaN where they are unknown. The first axis of the tables follows GROUPS.
    """

    ed_means: np.ndarray
    ed_covariance: np.ndarray
    es_means: np.ndarray
    """The same measures at ES, by which a frame of another phase is given its group."""
    es_covariance: np.ndarray
    ef_means: np.ndarray
    ef_spreads: np.ndarray
    ef_slopes: np.ndarray
    """(measures,): how the EF varies within a group."""
    rv_ef_means: np.ndarray
    interval_tails: np.ndarray
    """The tails that gave 90% coverage of left-out patients: with the group guessed, and with it given."""

    def __post_init__(self) -> None:
        groups, measures = (len(GROUPS),), (len(MEASURES),)
        require_shapes(self, *(groups + measures, measures + measures) * 2, groups, groups, measures, groups, (2,))

    def group_probabilities(self, measures: np.ndarray, contraction: float = 0.0) -> np.ndarray:
        """Return the (groups,) probabilities of a frame between ED (0) and ES (1)."""
        return softmax(-self._squared_distances(measures, contraction) / 2)

    def resemblance(self, measures: np.ndarray, contraction: float) -> np.ndarray:
        """Return `group_probabilities`, with room for a heart of no group."""
        of_none = np.interp(self.strangeness(measures, contraction), _UNLIKE_ANY, (_LEAST_DOUBT, 0.9))
        return (1 - of_none) * self.group_probabilities(measures, contraction) + of_none / len(GROUPS)

    def forecast(self, measures: np.ndarray, group: int | None) -> EfForecast:
        """Forecast the EFs. `group` is an index into GROUPS, or None to guess it."""
        probabilities = self.group_probabilities(measures) if group is None else np.eye(len(GROUPS))[group]
        # Bounded, since a given group may be far from what the anatomy suggests.
        shifts = (np.nan_to_num(measures - self.ed_means) @ self.ef_slopes).clip(-self.ef_spreads, self.ef_spreads)
        return EfForecast(probabilities, np.stack([self.ef_means + shifts, self.rv_ef_means], 1), self.ef_spreads)

    def strangeness(self, measures: np.ndarray, contraction: float = 0.0) -> float:
        """Return the Mahalanobis distance to the nearest group."""
        return float(self._squared_distances(measures, contraction).min() ** 0.5)

    def _squared_distances(self, measures: np.ndarray, contraction: float) -> np.ndarray:
        means, known = self.ed_means + contraction * (self.es_means - self.ed_means), np.isfinite(measures)
        covariance = self.ed_covariance + contraction * (self.es_covariance - self.ed_covariance)
        offsets = (measures - means)[:, known]
        return (offsets * np.linalg.solve(covariance[np.ix_(known, known)], offsets.T).T).sum(1)


@dataclass(frozen=True, eq=False)
class Templates:
    """Each group's timing. All curves are (TEMPLATE_FRAMES,) phases in radians at evenly spaced times from ED on."""

    phases: np.ndarray
    """(groups, t), in the order of GROUPS."""
    examples: np.ndarray
    """(n, t): single hearts' curves, which sampling draws from."""
    example_groups: np.ndarray
    """(n,) indices into GROUPS, or -1 for none."""

    def __post_init__(self) -> None:
        hearts = len(self.example_groups)
        require_shapes(self, (len(GROUPS), TEMPLATE_FRAMES), (hearts, TEMPLATE_FRAMES), (hearts,))

    def expected(self, probabilities: np.ndarray, config: PhaseConfig) -> np.ndarray:
        """Return the template of a heart with these (groups,) probabilities."""
        return mean_phase(self.phases, probabilities, config)

    def sample(self, group: int, config: PhaseConfig, random: np.random.Generator) -> np.ndarray:
        """Blend two hearts of the group with its template, which evens out one segmentation's flaws."""
        alike = self.examples[self.example_groups == group]
        drawn = random.choice(alike if len(alike) else self.examples, 2)
        return mean_phase(np.vstack([drawn, self.phases[group]]), random.dirichlet([3, 1, 1]), config)


def mean_phase(phases: np.ndarray, weights: np.ndarray, config: PhaseConfig) -> np.ndarray:
    """Return the (t,) weighted mean of (n, t) `phases`."""
    if config.kind == "linear":
        return linear_phase(phases.shape[1])
    if config.template == "mean_phase":
        return np.average(phases, axis=0, weights=weights)
    curve = np.average(contraction(phases), axis=0, weights=weights)
    # Peaks at different times average to a low, broad one. Raised to full height it is narrowed to keep its area.
    candidates = (curve.clip(0) / curve.max()) ** _NARROWING_POWERS[:, None]
    return closed_phase(-candidates[np.abs(candidates.sum(1) - curve.sum()).argmin()], int(curve.argmax()))
