"""The ways of running a model on a held-out patient, which are reported apart."""

from dataclasses import dataclass

import numpy as np

from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.evaluation.scoring import score_synthesis
from PhaseFlowCore.evaluation.subjects import Prediction, Subject
from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.options import Options
from PhaseFlowCore.vocabulary import GROUPS, LV


@dataclass(frozen=True)
class Protocol:
    title: str
    expert_mask: bool
    true_group: bool

    def options(self, subject: Subject) -> Options | None:
        """None for a patient whose disease is not one of the groups that can be given."""
        group, cycle = subject.patient.group, subject.cycle
        if self.true_group and group not in GROUPS:
            return None
        frames = cycle.images.shape[1] if cycle.whole.any() else None
        return Options(pathology=group if self.true_group else "auto", frames=frames)

    def mask(self, subject: Subject) -> Stack | None:
        return subject.mask if self.expert_mask else None

    def predict(self, engine: Engine, subject: Subject) -> Prediction | None:
        if (options := self.options(subject)) is None:
            return None
        cycle, result = subject.cycle, engine.synthesize(subject.image, options, mask=self.mask(subject))
        cine, labels = (cycle.layout.to_table(array) for array in (result.cine, result.labels))
        lv_pixels = np.count_nonzero(labels[cycle.whole] == LV, axis=(0, 2, 3))
        return Prediction(score_synthesis(cycle, subject.patient.group, result), cine, lv_pixels, result.displacement)


PROTOCOLS = {
    "image_alone": Protocol("ED image alone", expert_mask=False, true_group=False),
    "group_given": Protocol("ED image and true group", expert_mask=False, true_group=True),
    "expert_mask": Protocol("Expert ED mask", expert_mask=True, true_group=False),
    "expert_mask_group_given": Protocol("Expert ED mask and true group", expert_mask=True, true_group=True),
}
