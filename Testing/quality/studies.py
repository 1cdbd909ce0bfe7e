"""Cines whose labels and timing are known."""

from dataclasses import replace

import numpy as np

from PhaseFlowCore.pipeline.table import read_study


def labelled_study(phantom):
    """The study of a phantom's cine, with its true labels in place of the model's."""
    study = read_study({"input": phantom.cine})
    return replace(study, labels=study.layout.to_table(phantom.labels), record=study.record.updated(labels="model"))


def free_running_frames(slices, period, *, beats, rate_spread=0.0, seed):
    """(slices, t): the frame of a gated cine of `period` frames that each image of a scan without an ECG shows.

    Each slice starts anywhere, at a rate that differs from the gated one by up to the fraction `rate_spread`.
    """
    random = np.random.default_rng(seed)
    starts, rates = random.integers(period, size=(slices, 1)), 1 + rate_spread * random.uniform(-1, 1, (slices, 1))
    return np.rint(starts + rates * np.arange(round(beats * period))).astype(int) % period
