"""The stages that train a model of the published method."""

from PhaseFlowCore.training.paper.motion import train_motion, train_vae
from PhaseFlowCore.training.paper.templates import check_cines, template_patients, train_phase
from PhaseFlowCore.training.priors import PRIOR_STAGES
from PhaseFlowCore.training.run import SEGMENTERS, Stage
from PhaseFlowCore.training.segmentation import SEGMENTER_STAGES

_PHASE = "model.phase", "training.template_curves"
_VAE = "model.vae", "model.view", "training.vae", "training.losses.kl"
_MOTION = (
    *(f"model.{name}" for name in ("view", "phase", "flow", "decoder", "anatomy_widths", "ef_control")),
    *(f"training.{name}" for name in ("expert_masks", "model_label_weight", "motion", "losses", "image_loss_tau")),
)

PAPER_STAGES = {
    **SEGMENTER_STAGES,
    **PRIOR_STAGES,
    "phase": Stage(train_phase, template_patients, _PHASE, SEGMENTERS, uses_groups=True, check=check_cines),
    "vae": Stage(train_vae, lambda run: run.network_patients, _VAE, SEGMENTERS),
    "motion": Stage(train_motion, lambda run: run.network_patients, _MOTION, (*SEGMENTERS, "vae")),
}
