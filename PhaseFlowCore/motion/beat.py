"""Which beat to make: its group, its strength and its timing."""

from dataclasses import dataclass

import numpy as np

from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.options import Options
from PhaseFlowCore.vocabulary import GROUPS

_PUBLISHED_SEED = 42


@dataclass(frozen=True, eq=False)
class Beat:
    probabilities: np.ndarray
    """(groups,): the guess from the anatomy, or all on the group that the user gave."""
    lv_ef: float
    rv_ef: float
    ef_source: str
    ef_interval: tuple[float, float] | None
    template: np.ndarray
    """Phases at evenly spaced times."""
    noise_seed: int | None
    """For the flow's anchor noise. None leaves the noise at its mean, zero."""


def choose_beat(model: Model, measures: np.ndarray, options: Options) -> Beat:
    given = None if options.pathology == "auto" else GROUPS.index(options.pathology)
    prior, phase = model.prior, model.config.phase
    forecast = prior.forecast(measures, given)
    if options.seed is None:
        lv_ef, source = forecast.mean, "predicted"
        rv_ef = float(forecast.probabilities @ prior.rv_ef_means)
        template = model.templates.expected(forecast.probabilities, phase)
    else:
        random = np.random.default_rng(options.seed)
        group = int(random.choice(len(GROUPS), p=forecast.probabilities))
        lv_ef, source = forecast.sample(group, random), "sampled"
        rv_ef = random.normal(prior.rv_ef_means[group], prior.ef_spreads[group])
        template = model.templates.sample(group, phase, random)
    interval = forecast.interval(prior.interval_tails[int(given is not None)]) if model.config.ef_control else None
    if options.ef is not None:
        lv_ef, source, interval = options.ef, "user", None
    noise_seed = _PUBLISHED_SEED if options.seed is None and model.config.flow.noise_at_inference else options.seed
    return Beat(forecast.probabilities, lv_ef, rv_ef, source, interval, template, noise_seed)
