"""Run the engine on held-out patients, in each of the ways that are reported apart."""

from dataclasses import dataclass

import numpy as np

from PhaseFlowCore.errors import NoHeartError
from PhaseFlowCore.evaluation.baselines import EfBaselines, score_ed_repeated
from PhaseFlowCore.evaluation.scoring import Scores, score_synthesis
from PhaseFlowCore.synthesis.engine import Engine
from PhaseFlowCore.synthesis.options import Options
from PhaseFlowCore.training.cohort import Patient
from PhaseFlowCore.training.cycles import observe_cycle
from PhaseFlowCore.vocabulary import GROUPS


@dataclass(frozen=True)
class Protocol:
    expert_mask: bool
    true_group: bool


PROTOCOLS = {
    "image_alone": Protocol(expert_mask=False, true_group=False),
    "group_given": Protocol(expert_mask=False, true_group=True),
    "expert_mask": Protocol(expert_mask=True, true_group=False),
    "expert_mask_group_given": Protocol(expert_mask=True, true_group=True),
}


def score_patient(engine: Engine, patient: Patient, baselines: EfBaselines | None) -> dict[str, Scores]:
    """The scores of each protocol and baseline. A heart that the engine does not find counts as `refused`."""
    model, cycle = engine.model, observe_cycle(patient, engine.model.segmenter)
    image, mask = patient.image(patient.ed), patient.labels(patient.ed)
    frames = cycle.images.shape[1] if cycle.whole.any() else None
    scores = {}
    for name, protocol in PROTOCOLS.items():
        options = Options(pathology=patient.group if protocol.true_group else "auto", frames=frames)
        try:
            result = engine.synthesize(image, options, mask=mask if protocol.expert_mask else None)
            scores[name] = {"refused": 0.0} | score_synthesis(cycle, patient.group, result)
        except NoHeartError:
            scores[name] = {"refused": 1.0}
    scores["ed_repeated"] = score_ed_repeated(cycle)
    if baselines:
        scores |= baselines.score(patient, cycle, model.templates.expected(np.ones(len(GROUPS)), model.config.phase))
    return scores
