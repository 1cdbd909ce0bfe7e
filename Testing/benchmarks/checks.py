"""Count the warnings on clean and on spoiled images of ACDC's and M&Ms' patients. --fit refits two of the checks."""

import argparse
import os
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import optimize

from PhaseFlowCore import InputError, read_stack
from PhaseFlowCore.anatomy.anatomy import LabelledStack
from PhaseFlowCore.cohorts.data import read_data
from PhaseFlowCore.cohorts.splits import DEVELOPMENT, SPLITS
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.analysis import segment
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.pipeline.planning import plan_beat
from PhaseFlowCore.pipeline.table import read_study
from PhaseFlowCore.quality.heart import HeartCrop, phase_features
from PhaseFlowCore.quality.slices import base_features, open_ends
from PhaseFlowCore.vocabulary import LV, quietly
from Testing.quality.spoilers import OF_CONTRAST, OF_REAL_HEARTS, OF_SCALE, OF_SLICES
from Testing.quality.spoiling import spoil

FOLDS, RIDGE = 5, 0.3
# A heart that has emptied less than this cannot be told from one at ED, and would only blur the fit.
LEAST_EMPTIED = 0.3


def review_codes(engine, *inputs):
    """The codes of a synthesis's calls for review, without predicting its motion."""
    try:
        analysis = engine.analyse("synthesize", Inputs(*inputs), Options())
        notices = [*analysis.notices, *plan_beat(analysis, Options())[1]]
    except InputError:
        return ["refused"]
    return [notice.code for notice in notices if notice.severity == "review"]


def image_codes(engine, cine):
    """The codes that doubt a cine's images or re-sort it. ACDC's cines are cropped, so the other codes mean little."""
    try:
        codes = [notice.code for notice in engine.analyse("complete", Inputs(cine), Options()).notices]
    except InputError:
        return ["refused"]
    return [code for code in codes if code.startswith("images_") or code in ("free_running", "several_beats")]


def mid_systole(patient):
    """Two thirds of the way in time from ED to ES. None without a cine."""
    if (recording := patient.recording()) is None:
        return None
    frame = round(2 / 3 * ((patient.es - patient.ed) % recording[0].shape[3]))
    return replace(patient.image(patient.ed), voxels=recording[0][..., frame])


def clean_stack(patient):
    yield "clean ED", (patient.image(patient.ed),)


def clean_inputs(patient):
    ed = patient.image(patient.ed)
    yield "clean ED, with the experts' mask", (ed, patient.labels(patient.ed))
    yield "clean ED and ES", (ed, None, patient.image(patient.es))


def mistaken_inputs(patient):
    yield "ES as ED", (patient.image(patient.es),)
    if stack := mid_systole(patient):
        yield "mid-systole as ED", (stack,)
    yield "ED, with the mask of ES", (patient.image(patient.ed), patient.labels(patient.es))


def spoiled_inputs(patient):
    ed, labels, random = patient.image(patient.ed), patient.labels(patient.ed).voxels, np.random.default_rng(0)
    for damage in (*OF_SLICES, *OF_REAL_HEARTS, *OF_SCALE, *OF_CONTRAST):
        yield damage.__name__.replace("_", " "), (damage(ed, labels, random),)


def clean_cine(patient):
    if patient.cine:
        yield "clean cine", (read_stack(patient.cine),)


def spoiled_cines(patient):
    for _, (cine,) in clean_cine(patient):
        table = cine.voxels.transpose(2, 3, 0, 1)
        for kind in ("out_of_step", "shifted", "frozen", "ghosted"):
            images = spoil(table, kind, [len(table) // 2], cine.spacing[:2], seed=int(patient.digest[:4], 16)).images
            yield f"cine, middle slice {kind.replace('_', ' ')}", (replace(cine, voxels=images.transpose(2, 3, 0, 1)),)


def some(patients, count):
    """They are spread over the list, which is sorted by disease."""
    return patients[:: max(1, len(patients) // count)][:count] if count else patients


def tabulate(engine, patients, inputs_of, codes_of=review_codes):
    rows = {}
    for patient in patients:
        for name, inputs in inputs_of(patient):
            rows.setdefault(name, []).append(codes_of(engine, *inputs))
    for name, outcomes in rows.items():
        codes = Counter(code for one in outcomes for code in set(one)).most_common()
        listed = ", ".join(f"{code} {count}" for code, count in codes)
        print(f"| {name} | {sum(map(bool, outcomes))} of {len(outcomes)} | {listed} |", flush=True)


def crops(model, stack, cuts=(0,)):
    """The heart of one stack, with each number of basal slices taken away."""
    whole = LabelledStack.of(segment(read_study({"input": stack}), model, None, quietly).study, 0)
    anatomy = whole.anatomy
    for cut in cuts:
        first = anatomy.lv_slices[cut]
        kept = slice(None) if not cut else slice(first, None) if anatomy.apex_direction > 0 else slice(first + 1)
        yield HeartCrop.of(
            LabelledStack(whole.layout, whole.planes[kept], replace(anatomy, labels=anatomy.labels[kept]))
        )


def regression(features, is_bad):
    """Logistic, with both classes weighted alike. The last feature is 1, for the bias."""
    mean, spread = features[:, :-1].mean(0), features[:, :-1].std(0)
    scaled = np.column_stack([(features[:, :-1] - mean) / spread, features[:, -1]])
    balance = np.where(is_bad, (~is_bad).sum() / is_bad.sum(), 1)

    def loss(weights):
        return balance @ np.logaddexp(0, (1 - 2 * is_bad) * (scaled @ weights)) + RIDGE * weights[:-1] @ weights[:-1]

    *weights, bias = optimize.minimize(loss, np.zeros(scaled.shape[1])).x
    return np.array([*(weights / spread), bias - weights @ (mean / spread)])


def report_fit(name, samples):
    """`samples` are (patient's number, kind, features); the kind "clean" is the good class."""
    numbers, kinds, features = map(np.array, zip(*samples, strict=True))
    is_bad, held_out = kinds != "clean", np.zeros(len(kinds))
    for fold in range(FOLDS):
        held = numbers % FOLDS == fold
        held_out[held] = features[held] @ regression(features[~held], is_bad[~held])
    print(name, regression(features, is_bad).round(2).tolist())
    for limit in np.arange(-2, 4.1, 0.5):
        rates = ", ".join(f"{kind} {np.mean(held_out[kinds == kind] > limit):.0%}" for kind in dict.fromkeys(kinds))
        print(f"  cross-validated, over {limit:.1f}: {rates}")


def fit(engine, patients):
    base, phase = [], []
    for number, patient in enumerate(patients):
        hearts = list(crops(engine.model, patient.image(patient.ed), (0, 2, 3)))
        kinds = ("clean", "two missing", "three missing")
        for kind, heart in zip(kinds, hearts, strict=True):
            if open_ends(heart, np.ones(len(heart.anatomy.labels), bool))[0]:
                base.append((number, kind, base_features(heart)))
        phase.append((number, "clean", phase_features(hearts[0])))
        for kind, stack in (("ES", patient.image(patient.es)), ("mid-systole", mid_systole(patient))):
            with suppress(InputError):
                for heart in crops(engine.model, stack) if stack else ():
                    if heart.areas[LV].sum() < (1 - LEAST_EMPTIED) * hearts[0].areas[LV].sum():
                        phase.append((number, kind, phase_features(heart)))
    report_fit("_BASE_WEIGHTS", base)
    report_fit("_SYSTOLE_WEIGHTS", phase)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--patients", type=int, help="at most this many in each row")
    parser.add_argument("--fit", action="store_true", help="print the regressions' weights, from train and val")
    parser.add_argument("--clean", nargs="+", default=SPLITS, help="the splits whose clean stacks are counted")
    arguments, folder = parser.parse_args(), Path(os.environ["PHASEFLOW_DATA"])
    engine = Engine(arguments.model)
    data = read_data([folder / "acdc", folder / "mnms"], 42)
    if arguments.fit:
        fit(engine, some(data.patients(*DEVELOPMENT), arguments.patients))
    else:
        clean, validation = (some(data.patients(*splits), arguments.patients) for splits in (arguments.clean, ["val"]))
        print("| Input | Called for review or refused | Codes |\n| --- | --- | --- |")
        tabulate(engine, clean, clean_stack)
        for inputs_of in (clean_inputs, mistaken_inputs, spoiled_inputs):
            tabulate(engine, validation, inputs_of)
        tabulate(engine, clean, clean_cine, image_codes)
        tabulate(engine, validation, spoiled_cines, image_codes)
