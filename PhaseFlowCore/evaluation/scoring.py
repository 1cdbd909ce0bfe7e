"""Score one predicted heartbeat against one real cycle. Cines and labels are (slices, t, rows, columns)."""

import numpy as np
import torch
from torch.nn import functional

from PhaseFlowCore.evaluation.metrics import curve_metrics, fine_detail, psnr, ssim
from PhaseFlowCore.geometry.grids import Grid
from PhaseFlowCore.geometry.masks import dice
from PhaseFlowCore.heart.study import Study
from PhaseFlowCore.heart.volumes import curve_ejection_fraction
from PhaseFlowCore.results.result import Result
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

Scores = dict[str, float]
_STRUCTURES = {"rv": RV, "myocardium": MYOCARDIUM, "lv": LV}
_BOX_MARGIN_MM = 10


def score_synthesis(cycle: Study, group: str | None, result: Result) -> Scores:
    """`result` has the cycle's frame count if there is a cine; `group` is the true one."""
    cine, labels = (cycle.layout.to_table(array) for array in (result.cine, result.labels))
    summary = result.summary
    scores = score_frames(cycle, cine, labels)
    if summary["pathology_source"] == "predicted" and group:
        scores["group_right"] = float(summary["pathology"] == group)
    if summary["ef_interval"]:
        low, high = summary["ef_interval"]
        scores |= {"interval_covers": float(low <= scores["true_ef"] <= high), "interval_width": high - low}
    return scores


def score_frames(cycle: Study, cine: np.ndarray, labels: np.ndarray) -> Scores:
    sizes = {name: np.count_nonzero(labels == label, axis=(2, 3)) for name, label in _STRUCTURES.items()}
    lv, rv, myocardium = (sizes[name].sum(0) for name in ("lv", "rv", "myocardium"))
    es = int(lv.argmin())
    scores = score_ef(cycle, curve_ejection_fraction(lv)) | {
        "rv_ef_error": abs(curve_ejection_fraction(rv[[0, es]]) - cycle.ejection_fraction(RV)),
        "myocardium_drift_percent": 100 * np.abs(myocardium / max(1, myocardium[0]) - 1).max(),
        **_score_es_image(cycle, cine[:, es]),
        "frame_0_exact": float(np.array_equal(cine[:, 0].astype(np.float32), cycle.images[:, 0])),
    }
    for moment, ours, theirs in (("ed", 0, 0), ("es", es, cycle.es)):
        scores |= score_dice(moment, labels[:, ours], cycle.labels[:, theirs])
    if cycle.whole.any():
        scores |= score_curve(cycle, sizes["lv"][cycle.whole].sum(0))
    return scores


def score_dice(moment: str, labels: np.ndarray, truth: np.ndarray) -> Scores:
    return {f"{moment}_dice_{name}": dice(labels == label, truth == label) for name, label in _STRUCTURES.items()}


def score_ef(cycle: Study, ef: float) -> Scores:
    true_ef = cycle.ejection_fraction(LV)
    return {"true_ef": true_ef, "ef": ef, "ef_error": abs(ef - true_ef), "ef_bias": ef - true_ef}


def score_curve(cycle: Study, lv_pixels: np.ndarray) -> Scores:
    """`lv_pixels` (t,) are summed over the slices in which the real LV was observed whole."""
    return curve_metrics(lv_pixels, cycle.areas.sum(0)) | {"curve_slices": float(cycle.whole.sum())}


def observed_sequences(cycle: Study, cine: np.ndarray, size: int | None = None) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each recorded slice, predicted and real (t, rows, columns) frames after ED, within what was observed.

    Both are scaled so that the real sequence spans [0, 1]. With `size`, the whole field is first resized to that.
    """
    sequences = []
    for predicted, real, observed in zip(cine[:, 1:], cycle.images[:, 1:], cycle.observed[:, 1:], strict=True):
        if size:
            predicted, real, observed = (
                _resized(predicted, size),
                _resized(real, size),
                _resized(observed, size) > 0.999,
            )
        frames = np.flatnonzero(observed.any((1, 2)))
        if len(frames) > 1 and observed[frames].all(0).any():
            box = np.ix_(frames, *(np.flatnonzero(observed[frames].all(0).any(axis)) for axis in (1, 0)))
            low, span = real[box].min(), max(np.ptp(real[box]), 1e-9)
            sequences.append((((predicted[box] - low) / span).clip(0, 1), (real[box] - low) / span))
    return sequences


def _resized(frames: np.ndarray, size: int) -> np.ndarray:
    return functional.interpolate(torch.from_numpy(frames.astype(np.float32))[None], size, mode="bilinear")[0].numpy()


def score_images(sequences: list[tuple[np.ndarray, np.ndarray]]) -> Scores:
    """Of `observed_sequences`."""
    return {
        "psnr_db": float(np.mean([psnr(*frames) for pair in sequences for frames in zip(*pair, strict=True)])),
        "ssim": float(np.mean([ssim(*pair) for pair in sequences])),
    }


def heart_box(labels: np.ndarray, grid: Grid, margin_mm: float = _BOX_MARGIN_MM) -> tuple[slice, ...]:
    """The slices that hold (slices, rows, columns) `labels`, and the rows and columns within `margin_mm` of them."""
    heart, margin = np.argwhere(labels), np.rint([0, *(margin_mm / grid.spacing[::-1])]).astype(int)
    return tuple(map(slice, (heart.min(0) - margin).clip(0).tolist(), (heart.max(0) + margin + 1).tolist()))


def _score_es_image(cycle: Study, predicted: np.ndarray) -> Scores:
    """Around the experts' ED labels: how much closer than ED it is to the real ES, and its share of that detail."""
    box = heart_box(cycle.labels[:, 0], cycle.layout.grid)
    ed, real = cycle.images[:, 0][box], cycle.images[:, cycle.es][box]
    span = np.ptp(real)
    return {
        "es_gain_db": psnr(predicted[box] / span, real / span) - psnr(ed / span, real / span),
        "es_detail": fine_detail(predicted[box]) / fine_detail(real),
    }
