"""Run a job, or only its steps before the motion, for its measurements and its warnings."""

from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.inputs import Inputs


def _arguments(image, job="synthesize", mask=None, es=None, cache=None, **options):
    """`mask` is an array on the image's grid."""
    if mask is not None:
        mask = (Cine if mask.ndim == 4 else Stack)(mask, image.affine)
    options = {"frames": 2} | options if job == "synthesize" else options
    return {"job": job, "inputs": Inputs(image, mask, es), "options": Options(**options), "cache": cache}


def result_of(engine, *given, **named):
    return engine.run(**_arguments(*given, **named))


def summary_of(*given, **named):
    return result_of(*given, **named).summary


def analysis_of(engine, *given, **named):
    return engine.analyse(**_arguments(*given, **named))


def codes_for(*given, **named):
    """The codes of the checks that come before the motion."""
    return [notice.code for notice in analysis_of(*given, **named).notices]
