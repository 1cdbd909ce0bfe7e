"""The stages that train a model of the published method."""

from PhaseFlowCore.training.paper.motion import train_motion, train_vae
from PhaseFlowCore.training.paper.settings import PaperRecipe
from PhaseFlowCore.training.paper.templates import check_cines, template_patients, train_phase
from PhaseFlowCore.training.priors import PRIOR_STAGES
from PhaseFlowCore.training.run import SEGMENTERS, Run, Stage
from PhaseFlowCore.training.segmentation import SEGMENTER_STAGES


def _phase_settings(run: Run) -> tuple[object, ...]:
    recipe = run.recipe_as(PaperRecipe)
    return recipe.model.phase, recipe.training.template_curves


def _vae_settings(run: Run) -> tuple[object, ...]:
    recipe = run.recipe_as(PaperRecipe)
    return recipe.model.vae, recipe.model.view, recipe.training.vae, recipe.training.losses.kl


def _motion_settings(run: Run) -> tuple[object, ...]:
    recipe = run.recipe_as(PaperRecipe)
    model, training = recipe.model, recipe.training
    networks = model.view, model.phase, model.flow, model.decoder, model.anatomy_widths, model.ef_control
    labels = training.expert_masks, training.model_label_weight
    return *networks, *labels, training.motion, training.losses, training.image_loss_tau


PAPER_STAGES = {
    **SEGMENTER_STAGES,
    **PRIOR_STAGES,
    "phase": Stage(train_phase, template_patients, _phase_settings, SEGMENTERS, uses_groups=True, check=check_cines),
    "vae": Stage(train_vae, lambda run: run.network_patients, _vae_settings, SEGMENTERS),
    "motion": Stage(train_motion, lambda run: run.network_patients, _motion_settings, (*SEGMENTERS, "vae")),
}
