"""Refuse a job that is too large before any work is done."""

from math import prod

from PhaseFlowCore.imaging.limits import check_size
from PhaseFlowCore.imaging.memory import require_memory
from PhaseFlowCore.imaging.stack import Cine
from PhaseFlowCore.inputs import Inputs
from PhaseFlowCore.options import DEFAULT_FRAMES, Job, Options

# Bytes beside the images and labels themselves: for the networks, and for each voxel of one frame.
_WORK, _WORK_A_VOXEL = 150e6, 30


def check_job(job: Job, inputs: Inputs, options: Options) -> None:
    voxels = inputs.image.voxels
    given = inputs.image.frame_count if isinstance(inputs.image, Cine) else 0
    frames = options.frames or given or (2 if job == "measure" else DEFAULT_FRAMES)
    check_size((*voxels.shape[:3], frames))
    a_voxel = (frames + given) * (voxels.itemsize + 1) + _WORK_A_VOXEL
    mend = "close other programs, or crop the image to the heart" + ", or ask for fewer frames" * (
        frames > max(given, 2)
    )
    require_memory(_WORK + prod(voxels.shape[:3]) * a_voxel, "This job", mend)
