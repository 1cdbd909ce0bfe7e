"""The ways of running a model on a held-out patient, which are reported apart."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.evaluation.controls import score_controls
from PhaseFlowCore.evaluation.scoring import Scores, score_synthesis
from PhaseFlowCore.evaluation.seeds import score_seeds
from PhaseFlowCore.evaluation.subjects import Given, Prediction, Subject
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.vocabulary import LV

Probe = Callable[[Given, Study, str], Scores]
"""More scores, from more runs on the same inputs and with the same pathology."""
PROBES: dict[str, Probe] = {"controls": score_controls, "seeds": score_seeds}


@dataclass(frozen=True)
class Protocol:
    title: str
    expert_mask: bool
    true_group: bool

    def predict(self, engine: Engine, subject: Subject, probes: Sequence[Probe] = ()) -> Prediction | None:
        """None where the true group is to be given, and the patient has none."""
        patient, cycle = subject.patient, subject.cycle
        if not (pathology := patient.group if self.true_group else "auto"):
            return None
        given = subject.given(engine, mask=self.expert_mask)
        result = given.run("synthesize", pathology=pathology, frames=cycle.frame_count if cycle.whole.any() else None)
        scores = score_synthesis(cycle, patient.group, result)
        for probe in probes:
            scores |= probe(given, cycle, pathology)
        cine, labels = (cycle.layout.to_table(array) for array in (result.cine, result.labels))
        lv_pixels = np.count_nonzero(labels[cycle.whole] == LV, axis=(0, 2, 3))
        field = result.displacement if result.displacement.vectors.size else None
        return Prediction(scores, cine, lv_pixels, field, result.summary["es_frame"])


PROTOCOLS = {
    "image_alone": Protocol("ED image alone", expert_mask=False, true_group=False),
    "group_given": Protocol("ED image and true group", expert_mask=False, true_group=True),
    "expert_mask": Protocol("Expert ED mask", expert_mask=True, true_group=False),
    "expert_mask_group_given": Protocol("Expert ED mask and true group", expert_mask=True, true_group=True),
}
