"""Run a job for its figures and its warnings."""

from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.inputs import Inputs
from PhaseFlowCore.options import Options


def result_of(engine, image, job="synthesize", mask=None, es=None, **options):
    """`mask` is an array on the image's grid."""
    if mask is not None:
        mask = (Cine if mask.ndim == 4 else Stack)(mask, image.affine)
    options = {"frames": 2} | options if job == "synthesize" else options
    return engine.run(job, Inputs(image, mask, es), Options(**options))


def summary_of(*given, **named):
    return result_of(*given, **named).summary


def codes_for(*given, **named):
    return summary_of(*given, **named)["warning_codes"]
