"""The stages that train a spatial model."""

from PhaseFlowCore.training.calibration import train_calibration
from PhaseFlowCore.training.priors import PRIOR_STAGES
from PhaseFlowCore.training.run import SEGMENTERS, Run, Stage
from PhaseFlowCore.training.segmentation import SEGMENTER_STAGES
from PhaseFlowCore.training.spatial.motion import train_spatial
from PhaseFlowCore.training.spatial.settings import SpatialRecipe


def _motion_settings(run: Run) -> tuple[object, ...]:
    recipe = run.recipe_as(SpatialRecipe)
    return recipe.model.spatial, recipe.training.motion, recipe.training.losses


SPATIAL_STAGES = {
    **SEGMENTER_STAGES,
    **PRIOR_STAGES,
    "motion": Stage(train_spatial, lambda run: run.network_patients, _motion_settings, SEGMENTERS),
    "calibration": Stage(train_calibration, lambda run: run.development_patients, needs=(*SEGMENTERS, "motion")),
}
