"""The stages that train a spatial model."""

from PhaseFlowCore.training.calibration import train_calibration
from PhaseFlowCore.training.priors import PRIOR_STAGES
from PhaseFlowCore.training.run import SEGMENTERS, Stage
from PhaseFlowCore.training.segmentation import SEGMENTER_STAGES
from PhaseFlowCore.training.spatial.appearance import train_appearance
from PhaseFlowCore.training.spatial.motion import train_spatial

_MOTION = "model.spatial", "training.motion", "training.losses"
_APPEARANCE = "model.appearance", "training.appearance"

SPATIAL_STAGES = {
    **SEGMENTER_STAGES,
    **PRIOR_STAGES,
    "motion": Stage(train_spatial, lambda run: run.network_patients, _MOTION, SEGMENTERS),
    "appearance": Stage(train_appearance, lambda run: run.segmenter_patients, _APPEARANCE, (*SEGMENTERS, "motion")),
    "calibration": Stage(train_calibration, lambda run: run.development_patients, needs=(*SEGMENTERS, "motion")),
}
