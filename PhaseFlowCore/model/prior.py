"""How much a heart will contract, from its measures at ED: a Gaussian for each group, and each group's EF."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, softmax

from PhaseFlowCore.vocabulary import GROUPS

MID_LV_MEASURES = ("lv_area_mm2", "rv_area_mm2", "myocardium_area_mm2", "thickest_wall_mm", "thinnest_wall_mm")
MEASURES = (*MID_LV_MEASURES, "lv_ml", "rv_ml", "myocardium_ml")
_EF_GRID = np.linspace(-50, 150, 801)
PLAUSIBLE_EF = (5.0, 90.0)
# Mahalanobis distances over which a heart comes to resemble no group.
_UNLIKE_ANY, _LEAST_DOUBT = (2.5, 6.0), 0.15


@dataclass(frozen=True, eq=False)
class EfForecast:
    """A mixture of normal distributions of the LV's EF in percent, one for each group."""

    probabilities: np.ndarray
    means: np.ndarray
    spreads: np.ndarray

    @property
    def mean(self) -> float:
        return float(np.clip(self.probabilities @ self.means, *PLAUSIBLE_EF))

    def share_below(self, ef: np.ndarray) -> np.ndarray:
        return ndtr((ef[..., None] - self.means) / self.spreads) @ self.probabilities

    def interval(self, tail: float) -> tuple[float, float]:
        """Leaves out `tail` on either side, and always holds the mean."""
        low, high = np.interp([tail, 1 - tail], self.share_below(_EF_GRID), _EF_GRID).clip(1, 99)
        return min(float(low), self.mean), max(float(high), self.mean)

    def sample(self, group: int, random: np.random.Generator) -> float:
        return float(np.clip(random.normal(self.means[group], self.spreads[group]), *PLAUSIBLE_EF))


@dataclass(frozen=True, eq=False)
class Prior:
    """`measures` are what `measure` returns, NaN where unknown; the first axis of the tables follows GROUPS."""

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
        groups, measures = len(GROUPS), len(MEASURES)
        tables = [(groups, measures), (measures, measures)]
        if [array.shape for array in vars(self).values()] != [
            *tables * 2,
            (groups,),
            (groups,),
            (measures,),
            (groups,),
            (2,),
        ]:
            raise ValueError("the tables have the wrong shape")

    def group_probabilities(self, measures: np.ndarray) -> np.ndarray:
        return softmax(_log_densities(measures, self.ed_means, self.ed_covariance))

    def resemblance(self, measures: np.ndarray, contraction: float) -> np.ndarray:
        """(groups,) for a frame between ED (0) and ES (1). Many hearts are of none of the five, so it is never sure."""
        means = self.ed_means + contraction * (self.es_means - self.ed_means)
        covariance = self.ed_covariance + contraction * (self.es_covariance - self.ed_covariance)
        distance = _squared_distances(measures, means, covariance).min() ** 0.5
        of_none = np.interp(distance, _UNLIKE_ANY, (_LEAST_DOUBT, 0.9))
        return (1 - of_none) * softmax(_log_densities(measures, means, covariance)) + of_none / len(GROUPS)

    def forecast(self, measures: np.ndarray, group: int | None) -> EfForecast:
        """`group` is an index into GROUPS, or None to guess it."""
        probabilities = self.group_probabilities(measures) if group is None else np.eye(len(GROUPS))[group]
        # Bounded, since a given group may be far from what the anatomy suggests.
        shifts = (np.nan_to_num(measures - self.ed_means) @ self.ef_slopes).clip(-self.ef_spreads, self.ef_spreads)
        return EfForecast(probabilities, self.ef_means + shifts, self.ef_spreads)

    def strangeness(self, measures: np.ndarray) -> float:
        """The Mahalanobis distance to the nearest group."""
        return float(_squared_distances(measures, self.ed_means, self.ed_covariance).min() ** 0.5)


def _squared_distances(measures: np.ndarray, means: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    known = np.isfinite(measures)
    offsets = (measures - means)[:, known]
    return (offsets * np.linalg.solve(covariance[np.ix_(known, known)], offsets.T).T).sum(1)


def _log_densities(measures: np.ndarray, means: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    known = np.isfinite(measures)
    spread = np.linalg.slogdet(covariance[np.ix_(known, known)])[1]
    return -(_squared_distances(measures, means, covariance) + spread) / 2
