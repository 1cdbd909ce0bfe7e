"""Tracking from ED to ES beside Elastix: the Dice of the experts' ED labels warped to ES, and the time, in one run.

It needs `pip install itk-elastix`, which the package does not, and PHASEFLOW_DATA.
"""

import argparse
import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import itk
import numpy as np
import torch

from PhaseFlowCore.cohorts.data import read_cohort
from PhaseFlowCore.evaluation.scoring import heart_box
from PhaseFlowCore.evaluation.subjects import Runner
from PhaseFlowCore.evaluation.trials.stacks import es_field, score_propagated
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.training.cycles import observe_cycle

MARGIN_MM = 25
# Changes to Elastix's own B-spline map, for thick slices of one contrast. On two val patients, a finer grid, mutual
# information and a bending penalty each gave about the same Dice, and the penalty took three times as long.
SETTINGS = {
    "Registration": ["MultiResolutionRegistration"],
    "Metric": ["AdvancedNormalizedCorrelation"],
    "FinalGridSpacingInPhysicalUnits": [16, 16, 20],
    "ImagePyramidSchedule": [4, 4, 1, 2, 2, 1, 1, 1, 1],
    "MaximumNumberOfIterations": [500],
    "WriteResultImage": ["false"],
}


def elastix_field(cycle):
    """Return a field as `es_field` does. Elastix is told where the heart is, by the experts' ED labels."""
    layout = cycle.layout
    box = slice(None), *heart_box(cycle.labels[:, 0], layout.grid, MARGIN_MM)[1:]
    spacing = np.array([*layout.grid.spacing, layout.gap_mm])
    moving, fixed = (itk.image_from_array(np.ascontiguousarray(cycle.images[:, frame][box])) for frame in (0, cycle.es))
    for image in (moving, fixed):
        image.SetSpacing(spacing.tolist())
    parameters = itk.ParameterObject.New()
    parameters.AddParameterMap(parameters.GetDefaultParameterMap("bspline", 3))
    for name, values in SETTINGS.items():
        parameters.SetParameter(0, name, list(map(str, values)))
    _, transform = itk.elastix_registration_method(fixed, moving, parameter_object=parameters, log_to_console=False)
    with tempfile.TemporaryDirectory() as scratch:
        vectors = itk.array_from_image(itk.transformix_deformation_field(moving, transform, output_directory=scratch))
    field = np.zeros((3, *layout.shape))
    field[:, *box] = np.moveaxis(vectors / spacing, 3, 0)[::-1]
    return field


def timed(work):
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def compare(engine, patient):
    """Return each method's Dice of the RV, the myocardium and the LV, the warped labels' EF error and the seconds."""
    cycle = observe_cycle(replace(patient, cine=None), engine.model.segmenter)
    runner = Runner(engine, Inputs(patient.image(patient.ed), es=patient.image(patient.es)))
    result, whole_s = timed(lambda: runner.run("synthesize", frames=2, appearance="warp"))
    _, tracking_s = timed(lambda: runner.run("synthesize", frames=2, appearance="warp"))
    ours, (theirs, elastix_s) = es_field(result, cycle), timed(lambda: elastix_field(cycle))
    fields = {
        "PhaseFlow, with its segmentation of both stacks": (ours, whole_s),
        "PhaseFlow, once they are segmented": (ours, tracking_s),
        "Elastix, B-spline": (theirs, elastix_s),
        "No motion": (0 * ours, 0),
    }
    return {name: [*score_propagated(cycle, field).values(), seconds] for name, (field, seconds) in fields.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", default="test")
    parser.add_argument("--patients", type=int, help="at most this many of each cohort")
    parser.add_argument("--model")
    arguments, threads = parser.parse_args(), torch.get_num_threads()
    engine = Engine(arguments.model, "cpu")
    itk.MultiThreaderBase.SetGlobalDefaultNumberOfThreads(threads)
    print(f"Both on the CPU, with {threads} threads.")
    for name in ("acdc", "mnms"):
        cohort = read_cohort(Path(os.environ["PHASEFLOW_DATA"]) / name, 42)
        patients = cohort.patients(arguments.split)[: arguments.patients]
        if name == "acdc":
            compare(engine, patients[0])  # both load code on first use
        rows = [compare(engine, patient) for patient in patients]
        means = {method: np.mean([row[method] for row in rows], 0) for method in rows[0]}
        print(f"\n| {name}, {len(rows)} patients | ES Dice RV / myocardium / LV | EF error | Seconds | Of Elastix's |")
        print("| --- " * 5 + "|")
        for method, values in means.items():
            fraction = values[-1] / means["Elastix, B-spline"][-1]
            print("| {} | {:.3f} / {:.3f} / {:.3f} | {:.1f} | {:.2f} | {:.3f} |".format(method, *values, fraction))


if __name__ == "__main__":
    main()
