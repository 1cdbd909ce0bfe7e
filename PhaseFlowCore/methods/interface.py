"""What the pipeline asks of a method: a plan of the beat from its priors, and then motion."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from PhaseFlowCore.anatomy.anatomy import LabelledStack
from PhaseFlowCore.anatomy.wall import Wall
from PhaseFlowCore.geometry.fields import Field, StackGrid
from PhaseFlowCore.geometry.warper import Axes, Warper
from PhaseFlowCore.methods.config import PhaseConfig
from PhaseFlowCore.methods.control import EfControl
from PhaseFlowCore.methods.groups import GroupPrior, Templates
from PhaseFlowCore.metrics.phase import contraction, phase_at
from PhaseFlowCore.options import ASSUMED_HEART_RATE, Options, Region
from PhaseFlowCore.study.study import Study
from PhaseFlowCore.vocabulary import Progress


@dataclass(frozen=True, eq=False)
class BeatPlan:
    """The beat to synthesize: its strength, its timing, and whatever is to be wrong with it."""

    probabilities: np.ndarray
    """(groups,): the guess from the anatomy, or all on the group that the user gave."""
    lv_ef: float
    rv_ef: float
    """Both are in percent."""
    ef_source: str
    """It is "predicted", "sampled" or "user"."""
    ef_interval: tuple[float, float] | None
    template: np.ndarray
    """Phases in radians at evenly spaced times."""
    input_time: float = 0.0
    """When the given stack lies, as a fraction of the cycle after ED."""
    seed: int | None = None
    """The seed of the flow's noise. None leaves the noise at its mean."""
    weak: Sequence[Region] = ()
    late: Sequence[Region] = ()
    """Their amounts are fractions of the cycle."""

    def through_es(self, es_time: float) -> "BeatPlan":
        """Return the plan with ES at this fraction of the cycle."""
        times, own = np.arange(len(self.template)) / len(self.template), contraction(self.template).argmax()
        return replace(self, template=phase_at(self.template, np.interp(times, [0, es_time, 1], [0, times[own], 1])))

    def schedule(self, count: int) -> tuple[np.ndarray, int]:
        """Return the phases of `count` frames, and the frame that the given stack is.

        The frames nearest to ES and to the stack's phase are put right on them, so that neither depends on `count`.
        """
        phases = phase_at(self.template, np.arange(count) / count)
        es = 1 + int(np.abs(phases[1:] - np.pi).argmin())
        own = phase_at(self.template, np.array(self.input_time))
        input_frame = round(self.input_time * count) % count
        if contraction(own) > 0.98:
            input_frame = es
        elif input_frame == 0 and contraction(own) > 0.1:
            input_frame = 1 if self.input_time < 0.5 else count - 1
        phases[input_frame] = own
        phases[[0, es]] = 0, np.pi
        return phases, input_frame


class Priors(ABC):
    """What a model expects of a heart before any motion is seen."""

    groups: GroupPrior
    templates: Templates
    phase: PhaseConfig
    group_sets_motion: ClassVar[bool]
    """Whether the guessed group has any bearing on the beat."""

    @property
    def usual_heart_rate(self) -> float:
        """Return the beats a minute of a heart whose rate is unknown."""
        return ASSUMED_HEART_RATE

    @abstractmethod
    def plan(self, measures: np.ndarray, options: Options) -> BeatPlan:
        """Plan the beat of a heart with these anatomy measures. The options hold what the input states, too."""

    @abstractmethod
    def emptying(
        self, seen_at: np.ndarray, emptied: np.ndarray, times: np.ndarray, heart_rate: float | None, ef: float
    ) -> np.ndarray:
        """Return the fraction of the LV's ED volume that has left at `times`, on a curve through what was seen.

        All times are fractions of the cycle after ED. `ef`, in percent, is what was expected before anything was seen.
        """

    @abstractmethod
    def strangeness(self, measures: np.ndarray) -> float:
        """Return how far a heart lies from those that the priors were fitted to, in standard deviations."""


@dataclass(frozen=True, eq=False)
class Motion:
    """The motion of a whole beat, with a field for each frame."""

    from_ed: Field
    """The pull-backs that are saved: frame(x) = ED(x + u(x))."""
    velocities: Field
    """The difference between two frames' velocities leads from the one to the other."""
    emptied: np.ndarray
    """(t,): the fraction of the LV's ED volume that has left."""
    phases: np.ndarray | None = None
    """(t,) radians, if the beat was planned and not tracked."""
    from_input: Field | None = None
    """For a beat that is predicted from one stack: the pull-backs from that stack."""
    input_frame: int = 0
    painted: tuple[np.ndarray, np.ndarray] | None = None
    """The (slices, t, rows, columns) images and labels of an experiment's rival that paints them without a field."""


class Predictor(ABC):
    """Predict the motion of one labelled stack. It keeps whatever does not depend on the options."""

    grid: StackGrid
    """The grid of its fields, which has the input's axes and slices."""
    has_long_axis_prior = False
    """Whether the LV's descent and twist in its fields come from a prior."""

    def __init__(self, stack: LabelledStack, wall: Wall, device: torch.device) -> None:
        self.stack, self.wall, self.device = stack, wall, device

    @cached_property
    def warper(self) -> Warper:
        """Return the stack, ready to be warped by this predictor's fields."""
        return self.warper_of(self.stack.planes)

    def warper_of(self, planes: Tensor) -> Warper:
        """Return a warper of other (slices, 1, rows, columns) planes, with the stack's labels."""
        anatomy, (x, y, _) = self.stack.anatomy, self.wall.inferior @ self.stack.layout.affine[:3, :3]
        return Warper(
            planes, anatomy.labels, anatomy.grid, self.grid.plane, self.device, Axes(anatomy.apex_direction, (x, y))
        )

    @cached_property
    def ef_control(self) -> EfControl:
        """Return what scales this predictor's velocities to meet the EFs."""
        return EfControl(self.stack.anatomy, self.warper, self.grid)

    @abstractmethod
    def predict(self, plan: BeatPlan, count: int) -> Motion:
        """Return the motion of `count` frames of the planned beat."""

    def track(self, study: Study, emptied: np.ndarray, progress: Progress) -> Motion:
        """Return the motion of a study whose ED is this stack: tracked where it has images, and predicted between.

        `emptied`, (t,), is the fraction of the LV's ED volume that has left, or is expected to. Only a method that
        `tracks` has this.
        """
        raise NotImplementedError


class Method(ABC):
    """The part of a model that makes motion."""

    priors: Priors
    tracks: ClassVar[bool]
    """Whether it follows acquired frames and moves the heart from any phase. If not, it only predicts from ED."""

    @abstractmethod
    def predictor(self, stack: LabelledStack, wall: Wall) -> Predictor:
        """Prepare to move one stack."""
