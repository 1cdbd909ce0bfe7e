"""The ways of running a model on a held-out patient, which are reported apart."""

from dataclasses import dataclass

import numpy as np

from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.evaluation.scoring import score_synthesis
from PhaseFlowCore.evaluation.subjects import Prediction, Subject
from PhaseFlowCore.options import Options
from PhaseFlowCore.vocabulary import LV


@dataclass(frozen=True)
class Protocol:
    title: str
    expert_mask: bool
    true_group: bool

    def predict(self, engine: Engine, subject: Subject) -> Prediction | None:
        """None where the true group is to be given, and the patient has none."""
        patient, cycle = subject.patient, subject.cycle
        if not (pathology := patient.group if self.true_group else "auto"):
            return None
        options = Options(pathology=pathology, frames=cycle.frame_count if cycle.whole.any() else None)
        mask = patient.labels(patient.ed) if self.expert_mask else None
        result = engine.synthesize(patient.image(patient.ed), options, mask=mask)
        cine, labels = (cycle.layout.to_table(array) for array in (result.cine, result.labels))
        lv_pixels = np.count_nonzero(labels[cycle.whole] == LV, axis=(0, 2, 3))
        field = result.displacement if result.displacement.vectors.size else None
        return Prediction(score_synthesis(cycle, patient.group, result), cine, lv_pixels, field)


PROTOCOLS = {
    "image_alone": Protocol("ED image alone", expert_mask=False, true_group=False),
    "group_given": Protocol("ED image and true group", expert_mask=False, true_group=True),
    "expert_mask": Protocol("Expert ED mask", expert_mask=True, true_group=False),
    "expert_mask_group_given": Protocol("Expert ED mask and true group", expert_mask=True, true_group=True),
}
