"""Accuracy away from ACDC: degraded copies of the validation patients, and the Sunnybrook studies."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from PhaseFlowCore import NoHeartError, read_stack
from PhaseFlowCore.cohorts.cohort import read_cohort
from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.evaluation.metrics import curve_metrics
from PhaseFlowCore.heart.segmenting import HeartSegmenter
from PhaseFlowCore.options import Options
from PhaseFlowCore.training.cycles import observe_cycle
from PhaseFlowCore.vocabulary import LV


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


DEGRADATIONS = {"as published": lambda stack, labels: stack} | {
    degrade.__name__.replace("_", " "): degrade
    for degrade in (thin_slices, saturated_8_bit, cropped, other_scanner, everything)
}


def whole_heart_curve(cycle):
    """No whole cine exists here: the observed slices give the curve's shape, and the experts its EDV and EF."""
    change = cycle.areas.sum(0)[0] - cycle.areas.sum(0)
    return 1 - cycle.ejection_fraction(LV) / 100 * change / change.max()


def degraded_validation(engine, data):
    rows = {name: [] for name in DEGRADATIONS}
    for patient in read_cohort(data / "acdc", 42).patients("val"):
        stack, labels = patient.image(patient.ed), patient.labels(patient.ed).voxels
        cycle, edv = (
            observe_cycle(patient, HeartSegmenter.of(engine.model)),
            (labels == LV).sum() * stack.voxel_volume_ml,
        )
        real = edv * whole_heart_curve(cycle)
        for name, degrade in DEGRADATIONS.items():
            try:
                result = engine.synthesize(degrade(stack, labels), Options(frames=len(real)))
            except NoHeartError:
                continue
            curve, summary = curve_metrics(result.curves.lv, real), result.summary
            errors = abs(summary["ef_percent"] - cycle.ejection_fraction(LV)), 100 * abs(summary["edv_ml"] / edv - 1)
            rows[name].append([curve["curve_correlation"], curve["volume_mae"], *errors])
    print("| Validation patients | Found | Correlation | Volume MAE | EF error | EDV error, % |\n" + "| --- " * 6 + "|")
    for name, scores in rows.items():
        print("| {} | {} | {:.3f} | {:.3f} | {:.1f} | {:.1f} |".format(name, len(scores), *np.mean(scores, 0)))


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
        result = engine.synthesize(read_stack(study / "dicom"), Options())
        curve, summary = curve_metrics(result.curves.lv, result.curves.measured_lv), result.summary
        print(
            f"| {study.name} | {curve['curve_correlation']:.3f} | {curve['volume_mae']:.3f} "
            f"| {summary['ef_percent']:.1f} {summary['ef_interval']} | {summary['measured_ef_percent']:.1f} "
            f"| {contour_ef(study):.1f} |"
        )


if __name__ == "__main__":
    shipped, folder = Engine(), Path(os.environ["PHASEFLOW_DATA"])
    degraded_validation(shipped, folder)
    sunnybrook(shipped, folder)
