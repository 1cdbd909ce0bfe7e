"""The two kinds of priors, each of which plans a beat from a heart's anatomy."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from PhaseFlowCore.methods.config import PhaseConfig
from PhaseFlowCore.methods.folder import ModelFolder
from PhaseFlowCore.methods.groups import TEMPLATE_FRAMES, GroupPrior, Templates
from PhaseFlowCore.methods.interface import BeatPlan, Priors
from PhaseFlowCore.methods.pooled import USUAL_EF, Rhythm, Strength
from PhaseFlowCore.metrics.phase import contraction, phase_at
from PhaseFlowCore.model.weights import load_statistics
from PhaseFlowCore.options import Options
from PhaseFlowCore.vocabulary import GROUPS

_TEMPLATE_POINTS = 600


@dataclass(frozen=True, eq=False)
class GroupPriors(Priors):
    """The published priors: a heart beats as its diagnostic group does."""

    groups: GroupPrior
    templates: Templates
    phase: PhaseConfig
    group_sets_motion = True

    @classmethod
    def load(cls, folder: ModelFolder, phase: PhaseConfig) -> "GroupPriors":
        """Read them from a model folder."""
        return cls(
            load_statistics(GroupPrior, folder.file("prior")), load_statistics(Templates, folder.file("phase")), phase
        )

    def plan(self, measures: np.ndarray, options: Options) -> BeatPlan:
        """Plan the beat of the group that the user gave, or of a mixture of those that the heart resembles."""
        given = None if options.pathology == "auto" else GROUPS.index(options.pathology)
        forecast = self.groups.forecast(measures, given)
        if options.seed is None:
            (lv_ef, rv_ef), source = forecast.likeliest, "predicted"
            template = self.templates.expected(forecast.weights, self.phase)
        else:
            (group, lv_ef, rv_ef), source = forecast.sample(random := np.random.default_rng(options.seed)), "sampled"
            template = self.templates.sample(group, self.phase, random)
        interval = forecast.interval(self.groups.interval_tails[int(given is not None)])
        return BeatPlan(forecast.weights, lv_ef, rv_ef, source, interval, template)

    def emptying(
        self, seen_at: np.ndarray, emptied: np.ndarray, times: np.ndarray, heart_rate: float | None, ef: float
    ) -> np.ndarray:
        """Scale the groups' mean template to what was seen."""
        template = self.templates.expected(np.ones(len(GROUPS)), self.phase)
        seen = np.append(contraction(phase_at(template, seen_at)), 0.1)
        return contraction(phase_at(template, times)) * (seen @ np.append(emptied, 0.1 * ef / 100)) / (seen @ seen)

    def strangeness(self, measures: np.ndarray) -> float:
        """Return the distance to the nearest group."""
        return self.groups.strangeness(measures)


@dataclass(frozen=True, eq=False)
class PooledPriors(Priors):
    """The shipped priors: the EFs of the most similar hearts, and a timing that follows the heart rate."""

    groups: GroupPrior
    strength: Strength
    rhythm: Rhythm
    phase = PhaseConfig("closed", "mean_curve")
    group_sets_motion = False

    @classmethod
    def load(cls, folder: ModelFolder) -> "PooledPriors":
        """Read them from a model folder."""
        return cls(
            load_statistics(GroupPrior, folder.file("prior")),
            load_statistics(Strength, folder.file("strength")),
            load_statistics(Rhythm, folder.file("rhythm")),
        )

    @property
    def usual_heart_rate(self) -> float:
        """Return the rate of the population that the rhythm was fitted to."""
        return float(self.rhythm.usual_rate[0])

    @cached_property
    def templates(self) -> Templates:  # type: ignore[override]
        """Return the rhythm at the population's heart rate, for each group's usual EF."""
        phases = np.array([self.rhythm.phases(TEMPLATE_FRAMES, None, ef) for ef in self.groups.ef_means])
        return Templates(phases, phases, np.arange(len(GROUPS)))

    def plan(self, measures: np.ndarray, options: Options) -> BeatPlan:
        """Plan a beat that assumes no group, unless the user gives one."""
        usual = self.rhythm.phases(_TEMPLATE_POINTS, options.heart_rate, USUAL_EF)
        own = float(contraction(phase_at(usual, np.array(_time_of(options.phase, usual)))))
        adult = self.strength.as_adult(measures, own)
        if options.pathology == "auto":
            forecast = self.strength.forecast(measures, own)
            if options.seed is None:
                (lv_ef, rv_ef), source = forecast.likeliest, "predicted"
            else:
                (_, lv_ef, rv_ef), source = forecast.sample(np.random.default_rng(options.seed)), "sampled"
            interval = forecast.interval(float(self.strength.interval_tail[0]))
            plan = BeatPlan(self.groups.resemblance(adult, own), lv_ef, rv_ef, source, interval, usual)
        else:
            by_group = GroupPriors(self.groups, self.templates, self.phase)
            plan = by_group.plan(adult if own == 0 else np.full_like(adult, np.nan), options)
        # The timing has a random stream of its own, so that it does not depend on which EFs the user gave.
        timing = None if options.seed is None else np.random.default_rng([options.seed, 1])
        ef = options.ef if isinstance(options.ef, float) else plan.lv_ef
        template = self.rhythm.phases(_TEMPLATE_POINTS, options.heart_rate, ef, timing)
        return replace(plan, template=template, input_time=_time_of(options.phase, template))

    def emptying(
        self, seen_at: np.ndarray, emptied: np.ndarray, times: np.ndarray, heart_rate: float | None, ef: float
    ) -> np.ndarray:
        """Fit the rhythm's landmarks and the EF to what was seen."""
        return self.rhythm.through(seen_at, emptied, times, heart_rate, ef)

    def strangeness(self, measures: np.ndarray) -> float:
        """Return the distance to the nearest group, judging a small heart by its shape."""
        return self.groups.strangeness(self.strength.as_adult(measures))


def _time_of(phase: float | str | None, template: np.ndarray) -> float:
    return float(contraction(template).argmax() / len(template)) if isinstance(phase, str) else (phase or 0.0) % 1
