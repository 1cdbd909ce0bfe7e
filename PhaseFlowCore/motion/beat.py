"""Which beat to make: its strength, its timing, and whatever is to be wrong with it."""

from dataclasses import dataclass, field, replace

import numpy as np

from PhaseFlowCore.model.loaded import Model
from PhaseFlowCore.model.phase import contraction, phase_at
from PhaseFlowCore.model.prior import PLAUSIBLE_EF
from PhaseFlowCore.model.rhythm import USUAL_EF, Rhythm
from PhaseFlowCore.model.strength import Strength
from PhaseFlowCore.options import ASSUMED_HEART_RATE, Options
from PhaseFlowCore.selections import Region, delayed, weakened
from PhaseFlowCore.vocabulary import GROUPS

_PUBLISHED_SEED = 42
_TEMPLATE_POINTS = 600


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
    """For the flow's noise. None leaves the noise at its mean, zero."""
    input_time: float = 0.0
    """When the acquired stack lies, as a share of the cycle after ED."""
    weak: list[Region] = field(default_factory=list)
    late: list[Region] = field(default_factory=list)
    """Their amounts are shares of the cycle."""
    fresh_noise: bool = False


def choose_beat(model: Model, measures: np.ndarray, options: Options) -> Beat:
    """`options` hold what is known from the input too: its heart rate, its phase, an EF that was measured."""
    given = None if options.pathology == "auto" else GROUPS.index(options.pathology)
    random = None if options.seed is None else np.random.default_rng(options.seed)
    if model.strength and model.rhythm:
        beat = _from_all_hearts(model, model.strength, model.rhythm, measures, given, options, random)
    else:
        beat = _from_groups(model, measures, given, random)
    if isinstance(options.ef, float):
        beat = replace(beat, lv_ef=options.ef, ef_source="user", ef_interval=None)
    cycle_ms = 60_000 / (options.heart_rate or ASSUMED_HEART_RATE)
    is_noisy = options.seed is None and not model.config.spatial and model.config.flow.noise_at_inference
    return replace(
        beat,
        rv_ef=options.rv_ef or beat.rv_ef,
        ef_interval=beat.ef_interval if model.config.ef_control and not (options.weaken or options.delay) else None,
        noise_seed=_PUBLISHED_SEED if is_noisy else options.seed,
        weak=weakened(options.weaken) if options.weaken else [],
        late=[Region(segments, ms / cycle_ms) for segments, ms in delayed(options.delay)] if options.delay else [],
        fresh_noise=options.noise == "fresh",
    )


def _from_groups(model: Model, measures: np.ndarray, given: int | None, random: np.random.Generator | None) -> Beat:
    prior, phase = model.prior, model.config.phase
    forecast = prior.forecast(measures, given)
    if random is None:
        lv_ef, source = forecast.mean, "predicted"
        rv_ef = float(forecast.probabilities @ prior.rv_ef_means)
        template = model.templates.expected(forecast.probabilities, phase)
    else:
        group = int(random.choice(len(GROUPS), p=forecast.probabilities))
        lv_ef, source = forecast.sample(group, random), "sampled"
        rv_ef = random.normal(prior.rv_ef_means[group], prior.ef_spreads[group])
        template = model.templates.sample(group, phase, random)
    interval = forecast.interval(prior.interval_tails[int(given is not None)])
    return Beat(forecast.probabilities, lv_ef, rv_ef, source, interval, template, None)


def _from_all_hearts(
    model: Model,
    strength: Strength,
    rhythm: Rhythm,
    measures: np.ndarray,
    given: int | None,
    options: Options,
    random: np.random.Generator | None,
) -> Beat:
    """No group is assumed, unless the user gives one."""
    usual = rhythm.phases(_TEMPLATE_POINTS, options.heart_rate, USUAL_EF)
    own = float(contraction(phase_at(usual, np.array(_time_of(options.phase, usual)))))
    adult = strength.as_adult(measures, own)
    if given is None:
        forecast = strength.forecast(measures, own)
        (lv_ef, rv_ef), source = (forecast.sample(random), "sampled") if random else (forecast.likeliest, "predicted")
        interval = forecast.interval(float(strength.interval_tail[0]))
        beat = Beat(model.prior.resemblance(adult, own), lv_ef, rv_ef, source, interval, usual, None)
    else:
        beat = _from_groups(model, adult if own == 0 else np.full_like(adult, np.nan), given, random)
    # A stream of its own, so that the draw of the timing does not depend on which EFs the user gave.
    timing = None if options.seed is None else np.random.default_rng([options.seed, 1])
    ef = options.ef if isinstance(options.ef, float) else beat.lv_ef
    template = rhythm.phases(_TEMPLATE_POINTS, options.heart_rate, ef, timing)
    rv_ef = float(np.clip(beat.rv_ef, *PLAUSIBLE_EF))
    return replace(beat, rv_ef=rv_ef, template=template, input_time=_time_of(options.phase, template))


def _time_of(phase: float | str | None, template: np.ndarray) -> float:
    return float(contraction(template).argmax() / len(template)) if isinstance(phase, str) else (phase or 0.0) % 1
