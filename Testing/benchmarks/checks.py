"""How often the checks speak, on clean and on spoiled stacks of ACDC's and M&Ms' patients. --fit refits two of them."""

import argparse
import os
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import optimize

from PhaseFlowCore import InputError
from PhaseFlowCore.cohorts.data import read_data
from PhaseFlowCore.cohorts.splits import DEVELOPMENT, SPLITS
from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.engine.request import resolve
from PhaseFlowCore.heart.checks.closeup import Closeup
from PhaseFlowCore.heart.checks.coverage import base_features, open_ends
from PhaseFlowCore.heart.checks.phase import phase_features
from PhaseFlowCore.heart.checks.presence import find_heart
from PhaseFlowCore.heart.layout import Layout
from PhaseFlowCore.heart.segmenting import HeartSegmenter
from PhaseFlowCore.inputs import Inputs
from PhaseFlowCore.notices import codes_of
from PhaseFlowCore.options import Options
from PhaseFlowCore.vocabulary import LV
from Testing.heart.spoilers import OF_CONTRAST, OF_REAL_HEARTS, OF_SCALE, OF_SLICES

FOLDS, RIDGE = 5, 0.3
# A heart that has emptied less than this cannot be told from one at ED, and would only blur the fit.
LEAST_EMPTIED = 0.3


def verdict(engine, *inputs):
    """The codes of a synthesis's warnings, without making its motion."""
    try:
        prepared = engine.prepare(Inputs(*inputs), Options())
    except InputError:
        return ["refused"]
    return codes_of(
        [*prepared.warnings, *resolve(engine.model, prepared, Options()).warnings, *prepared.orientation.warnings]
    )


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
    for spoil in (*OF_SLICES, *OF_REAL_HEARTS, *OF_SCALE, *OF_CONTRAST):
        yield spoil.__name__.replace("_", " "), (spoil(ed, labels, random),)


def tabulate(engine, patients, inputs_of):
    rows = {}
    for patient in patients:
        for name, inputs in inputs_of(patient):
            rows.setdefault(name, []).append(verdict(engine, *inputs))
    for name, verdicts in rows.items():
        codes = Counter(code for one in verdicts for code in set(one)).most_common()
        listed = ", ".join(f"{code} {count}" for code, count in codes)
        print(f"| {name} | {sum(map(bool, verdicts))} of {len(verdicts)} | {listed} |", flush=True)


def closeups(segmenter, stack, cuts=(0,)):
    """With each number of basal slices taken away."""
    layout = Layout.of(stack)
    planes = layout.planes(stack.voxels)
    anatomy = find_heart(segmenter, planes, layout).anatomy
    for cut in cuts:
        first = anatomy.lv_slices[cut]
        kept = slice(None) if not cut else slice(first, None) if anatomy.apex_direction > 0 else slice(first + 1)
        yield Closeup.of(replace(anatomy, labels=anatomy.labels[kept]), planes[kept, 0].numpy())


def regression(features, is_bad):
    """Logistic, with both classes weighted alike. The last feature is 1, for the bias."""
    mean, spread = features[:, :-1].mean(0), features[:, :-1].std(0)
    scaled = np.column_stack([(features[:, :-1] - mean) / spread, features[:, -1]])
    shares = np.where(is_bad, (~is_bad).sum() / is_bad.sum(), 1)

    def loss(weights):
        return shares @ np.logaddexp(0, (1 - 2 * is_bad) * (scaled @ weights)) + RIDGE * weights[:-1] @ weights[:-1]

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
        shares = ", ".join(f"{kind} {np.mean(held_out[kinds == kind] > limit):.0%}" for kind in dict.fromkeys(kinds))
        print(f"  cross-validated, over {limit:.1f}: {shares}")


def fit(engine, patients):
    segmenter, base, phase = HeartSegmenter.of(engine.model), [], []
    for number, patient in enumerate(patients):
        hearts = list(closeups(segmenter, patient.image(patient.ed), (0, 2, 3)))
        kinds = ("clean", "two missing", "three missing")
        for kind, heart in zip(kinds, hearts, strict=True):
            if open_ends(heart, np.ones(len(heart.anatomy.labels), bool))[0]:
                base.append((number, kind, base_features(heart)))
        phase.append((number, "clean", phase_features(hearts[0])))
        for kind, stack in (("ES", patient.image(patient.es)), ("mid-systole", mid_systole(patient))):
            with suppress(InputError):
                for heart in closeups(segmenter, stack) if stack else ():
                    if heart.areas[LV].sum() < (1 - LEAST_EMPTIED) * hearts[0].areas[LV].sum():
                        phase.append((number, kind, phase_features(heart)))
    report_fit("_BASE_WEIGHTS", base)
    report_fit("_SYSTOLE_WEIGHTS", phase)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model")
    parser.add_argument("--fit", action="store_true", help="print the regressions' weights, from train and val")
    parser.add_argument("--clean", nargs="+", default=SPLITS, help="the splits whose clean stacks are counted")
    arguments, folder = parser.parse_args(), Path(os.environ["PHASEFLOW_DATA"])
    engine = Engine(arguments.model, method=lambda model, anchor: None)
    data = read_data([folder / "acdc", folder / "mnms"], 42)
    if arguments.fit:
        fit(engine, data.patients(*DEVELOPMENT))
    else:
        print("| Input | Warned or refused | Codes |\n| --- | --- | --- |")
        tabulate(engine, data.patients(*arguments.clean), clean_stack)
        for inputs_of in (clean_inputs, mistaken_inputs, spoiled_inputs):
            tabulate(engine, data.patients("val"), inputs_of)
