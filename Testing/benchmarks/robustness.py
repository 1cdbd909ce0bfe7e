"""Accuracy away from ACDC: degraded and shrunken copies of the validation patients, and the Sunnybrook studies."""

import argparse
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from PhaseFlowCore import InputError, read_stack
from PhaseFlowCore.cohorts.data import read_cohort
from PhaseFlowCore.evaluation.scoring import curve_metrics
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.training.cycles import observe_cycle
from PhaseFlowCore.vocabulary import LV, RV


def thin_slices(stack, labels):
    zoom = np.array([1, 1, stack.spacing[2] / 6])
    voxels = ndimage.zoom(stack.voxels.astype(np.float32), zoom, order=1, grid_mode=True, mode="nearest")
    return replace(stack, voxels=voxels, affine=stack.affine * [1, 1, stack.voxels.shape[2] / voxels.shape[2], 1])


def saturated_8_bit(stack, labels):
    """Half of the blood pool is white."""
    return replace(
        stack, voxels=(255 * (stack.voxels / np.median(stack.voxels[labels == LV])).clip(0, 1)).astype("uint8")
    )


def cropped(stack, labels):
    heart, margin = np.argwhere(labels.any(2)), round(8 / stack.spacing[0])
    return replace(
        stack, voxels=stack.voxels[tuple(map(slice, (heart.min(0) - margin).clip(0), heart.max(0) + margin))]
    )


def other_scanner(stack, labels):
    """Coarser, noisier, shaded by a coil, and with another contrast."""
    voxels = ndimage.gaussian_filter(stack.voxels / np.median(stack.voxels[labels == LV]), (0.8, 0.8, 0)) ** 0.75
    shading = np.exp(np.linspace(-0.7, 0.7, len(voxels)))[:, None, None]
    return replace(stack, voxels=np.abs(voxels * shading + np.random.default_rng(0).normal(0, 0.06, voxels.shape)))


def everything(stack, labels):
    return thin_slices(cropped(saturated_8_bit(other_scanner(stack, labels), labels), labels), labels)


def half_size_by_header(stack, labels):
    """A child's heart, imaged as finely for its size as an adult's."""
    return replace(stack, affine=stack.affine * [0.5, 0.5, 0.5, 1])


def half_size_in_fewer_pixels(stack, labels):
    """A child's heart in an adult's pixels, with slices half as thick."""
    blurred = ndimage.gaussian_filter(stack.voxels.astype(np.float32), (0.7, 0.7, 0))
    return replace(stack, voxels=blurred[::2, ::2], affine=stack.affine * [1, 1, 0.5, 1])


SHRINKINGS = (half_size_by_header, half_size_in_fewer_pixels)
DEGRADATIONS = {"as published": lambda stack, labels: stack} | {
    degrade.__name__.replace("_", " "): degrade
    for degrade in (thin_slices, saturated_8_bit, cropped, other_scanner, everything, *SHRINKINGS)
}


def whole_heart_curve(cycle):
    """These cines are boxes: the observed slices give the curve's shape, and the experts its EDV and EF."""
    change = cycle.areas.sum(0)[0] - cycle.areas.sum(0)
    return 1 - cycle.ejection_fraction(LV) / 100 * change / change.max()


def errors_of(result, cycle, edv):
    summary, ef = result.summary, cycle.ejection_fraction(LV)
    curve, (low, high) = curve_metrics(result.curves.lv, edv * whole_heart_curve(cycle)), summary["ef_interval"]
    return [
        curve["curve_correlation"],
        curve["volume_mae"],
        abs(summary["ef_percent"] - ef),
        100 * (low <= ef <= high),
        abs((summary["rv_ef_percent"] or 0) - cycle.ejection_fraction(RV)),
        100 * abs(summary["edv_ml"] / edv - 1),
    ]


def degraded_validation(engine, patients):
    rows = {name: [] for name in DEGRADATIONS}
    for patient in patients:
        stack, labels = patient.image(patient.ed), patient.labels(patient.ed).voxels
        cycle = observe_cycle(patient, engine.model.segmenter)
        for name, degrade in DEGRADATIONS.items():
            edv = (labels == LV).sum() * stack.voxel_volume_ml / (8 if degrade in SHRINKINGS else 1)
            with suppress(InputError):
                result = engine.run("synthesize", Inputs(degrade(stack, labels)), Options(frames=cycle.frame_count))
                rows[name].append(errors_of(result, cycle, edv))
    titles = "Found | Correlation | Volume MAE | EF error | Interval covers, % | RV EF error | EDV error, %"
    print(f"| {len(patients)} validation patients | {titles} |\n" + "| --- " * 8 + "|")
    for name, scores in rows.items():
        means = np.mean(scores, 0) if scores else [np.nan] * 6
        print("| {} | {} | {:.3f} | {:.3f} | {:.1f} | {:.0f} | {:.1f} | {:.1f} |".format(name, len(scores), *means))


def contour_ef(study):
    """From the experts' LV contours, on the slices that have both ED and ES."""
    areas = {}
    for path in study.glob("endocardium/*"):
        slice_index = (int(re.search(r"IM-\d+-(\d+)", path.name)[1]) - 1) // 20
        x, y = np.loadtxt(path).T
        areas.setdefault(slice_index, []).append(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)
    at_es, at_ed = np.sum([sorted(pair) for pair in areas.values() if len(pair) == 2], axis=0)
    return 100 * (1 - at_es / at_ed)


def sunnybrook(engine, data):
    print(
        "\n| Sunnybrook | Correlation | Volume MAE | Predicted EF | Measured EF | Contours' EF |\n" + "| --- " * 6 + "|"
    )
    for study in sorted((data / "sunnybrook").iterdir()):
        result = engine.run("synthesize", Inputs(read_stack(study / "dicom")), Options())
        curve, summary = curve_metrics(result.curves.lv, result.curves.measured_lv), result.summary
        print(
            f"| {study.name} | {curve['curve_correlation']:.3f} | {curve['volume_mae']:.3f} "
            f"| {summary['ef_percent']:.1f} {summary['ef_interval']} | {summary['measured_ef_percent']:.1f} "
            f"| {contour_ef(study):.1f} |"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, help="at most this many")
    parser.add_argument("--model")
    arguments, folder = parser.parse_args(), Path(os.environ["PHASEFLOW_DATA"])
    engine = Engine(arguments.model)
    degraded_validation(engine, read_cohort(folder / "acdc", 42).patients("val")[: arguments.patients])
    sunnybrook(engine, folder)
