"""The stages that train a spatial model."""

from PhaseFlowCore.training.calibration import train_calibration
from PhaseFlowCore.training.priors import PRIOR_STAGES
from PhaseFlowCore.training.run import SEGMENTERS, Run, Stage
from PhaseFlowCore.training.segmentation import SEGMENTER_STAGES
from PhaseFlowCore.training.spatial.appearance import train_appearance
from PhaseFlowCore.training.spatial.motion import train_spatial
from PhaseFlowCore.training.spatial.settings import SpatialRecipe


def _motion_settings(run: Run) -> tuple[object, ...]:
    recipe = run.recipe_as(SpatialRecipe)
    return recipe.model.spatial, recipe.training.motion, recipe.training.losses


def _appearance_settings(run: Run) -> tuple[object, ...]:
    recipe = run.recipe_as(SpatialRecipe)
    return recipe.model.appearance, recipe.training.appearance


SPATIAL_STAGES = {
    **SEGMENTER_STAGES,
    **PRIOR_STAGES,
    "motion": Stage(train_spatial, lambda run: run.network_patients, _motion_settings, SEGMENTERS),
    "appearance": Stage(
        train_appearance, lambda run: run.segmenter_patients, _appearance_settings, (*SEGMENTERS, "motion")
    ),
    "calibration": Stage(train_calibration, lambda run: run.development_patients, needs=(*SEGMENTERS, "motion")),
}
