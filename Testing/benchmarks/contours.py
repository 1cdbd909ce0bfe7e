"""Score the contours of `measure`, its calls for review and its marks on segments, against the experts' labels."""

import argparse
import os
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from PhaseFlowCore.cohorts.data import read_cohort
from PhaseFlowCore.cohorts.splits import SPLITS
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.quality.contours import LARGE_EF_ERRORS
from PhaseFlowCore.study.labels import dice, ejection_fraction
from PhaseFlowCore.training.calibration import AKINETIC_PERCENT, NORMAL, degraded, expert_thickening
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV
from Testing.anatomy.artefacts import ARTEFACTS, Pair, cropped, late_enhancement, padded, resized

COHORTS = ("acdc", "mnms", "children", "sunnybrook_pairs")
CINES = (
    "sunnybrook/*/dicom",
    "dyskinesia/*/dicom",
    "acdc/patient090/patient090_4d.nii.gz",  # the one whole cine of the shared ACDC
)
LARGE = np.array(list(LARGE_EF_ERRORS.values()))


@dataclass
class Measured:
    """One analysed input. All is NaN or empty if it was refused."""

    efs: np.ndarray
    volumes: np.ndarray
    """The LV's EDV and ESV, and the RV's."""
    reviews: set[str]
    labels: np.ndarray | None = None


def analysed(engine, image, es=None):
    try:
        analysis = engine.analyse("measure", Inputs(image, es=es), Options())
    except InputError as error:
        return Measured(
            np.full(2, np.nan), np.full(4, np.nan), {"two hearts" if "two hearts" in str(error) else "refused"}
        )
    study = analysis.study
    return Measured(
        np.array([study.ejection_fraction(label) for label in (LV, RV)]),
        study.sizes[[LV, LV, RV, RV], list(study.keys[:4])],
        {notice.code for notice in analysis.notices if notice.severity == "review"},
        study.layout.to_voxels(study.labels),
    )


def expert_efs(pair):
    counts = [np.count_nonzero(pair.labels == label, axis=(0, 1, 2)) for label in (LV, RV)]
    return np.array([ejection_fraction(*count) if count[0] else np.nan for count in counts])


def rate(flags):
    return f"{np.sum(flags)} of {len(flags)}" + (f" ({np.mean(flags):.0%})" if len(flags) else "")


def table(*header):
    print("\n| " + " | ".join(header) + " |\n|" + " --- |" * len(header))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def mean_dice(cases, frame, label):
    scores = [dice(own.labels[..., frame] == label, pair.labels[..., frame] == label) for pair, own in cases]
    return f"{np.mean(scores):.3f}"


def accuracy(cohorts, clean):
    table(
        "Cohort", "Refused", "ED Dice: RV / wall / LV", "ES Dice", "LV EF error", "Its bias", "RV EF error", "Its bias"
    )
    for name, patients in cohorts.items():
        found = [clean[patient.name] for patient in patients if clean[patient.name][1].labels is not None]
        dices = [
            " / ".join(
                mean_dice(found, frame, label) if label in patients[0].drawn[1] else "-"
                for label in (RV, MYOCARDIUM, LV)
            )
            for frame in (0, 1)
        ]
        errors = np.array([own.efs - expert_efs(pair) for pair, own in found])
        numbers = [
            f"{value:.1f}".replace("nan", "-") for side in errors.T for value in (np.abs(side).mean(), side.mean())
        ]
        row(name, f"{len(patients) - len(found)} of {len(patients)}", *dices, *numbers)


def reviews(title, cases):
    """Print how often review is called for. A refusal counts as one."""
    is_large = np.array(
        [not (np.abs(own.efs - expert_efs(pair)) <= LARGE)[pair.has_label].all() for pair, own in cases]
    )
    is_flagged = np.array([bool(own.reviews) for _, own in cases])
    codes = Counter(code for _, own in cases for code in own.reviews)
    row(
        title,
        rate(is_flagged[is_large]),
        rate(is_flagged[~is_large]),
        ", ".join(f"{c} {n}" for c, n in codes.most_common()),
    )


def artefacts(engine, cases):
    table(
        "Artefact",
        "Within 10%: LV EDV",
        "LV EDV and ESV",
        "Both EDVs",
        "All four",
        "Of the rest: named",
        "Named in all",
        "Refused",
    )
    for form in ARTEFACTS:
        changes, is_named, refusals = [], [], Counter()
        for pair, clean in cases:
            own = analysed(engine, *form(pair).stacks)
            changes.append(np.abs(own.volumes / clean.volumes - 1))
            is_named.append(bool(own.reviews & {"artefact", "not_cine_contrast"}))
            refusals.update(own.reviews & {"refused", "two hearts"})
        holds, is_named = np.array(changes) <= 0.1, np.array(is_named)
        row(
            form.__name__,
            rate(holds[:, 0]),
            rate(holds[:, :2].all(1)),
            rate(holds[:, ::2].all(1)),
            rate(holds.all(1)),
            rate(is_named[~holds.all(1)]),
            rate(is_named),
            dict(refusals) or 0,
        )
    table("Mishandled", "Warned of, or refused")
    for form, code in ((late_enhancement, "not_cine_contrast"), (resized, "scale_doubtful")):
        row(
            form.__name__,
            rate(
                [
                    bool(analysed(engine, *form(pair).stacks).reviews & {code, "heart_too_large", "refused"})
                    for pair, _ in cases
                ]
            ),
        )


def invariance(engine, data, cases):
    table("Input", "Change", "Largest change of the LV's EF", "Of the RV's", "Within 1 and 3")

    def compared(name, change, pairs):
        changes = np.array([np.abs(first.efs - second.efs) for first, second in pairs])
        row(name, change, *changes.max(0).round(1), rate((changes <= [1, 3]).all(1)))

    def rolled(cine):
        return replace(cine, voxels=np.roll(cine.voxels, 7, 3), triggers_ms=None, acquired=None)

    cines = [read_stack(path) for pattern in CINES for path in sorted(data.glob(pattern))]
    plain = [analysed(engine, cine) for cine in cines]
    for change in (cropped, padded, rolled):
        compared(
            "Cines",
            change.__name__,
            [(own, analysed(engine, change(cine))) for cine, own in zip(cines, plain, strict=True)],
        )
    compared("ED and ES", "cropped", [(own, analysed(engine, *map(cropped, pair.stacks))) for pair, own in cases])


def marks(engine, patients, clean):
    flags = defaultdict(list)
    for patient in patients:
        pair, own = clean[patient.name]
        if own.labels is not None:
            result = engine.run("measure", Inputs(pair.stacks[0], es=pair.stacks[1]), Options())
            is_marked = result.segments.outside_expected
            truth = expert_thickening(result, tuple(np.moveaxis(pair.labels, 3, 0)), pair.stack.affine)
            flags["That thicken under 10% by the experts' labels"] += is_marked[truth < AKINETIC_PERCENT].tolist()
            if patient.disease == NORMAL:
                flags["Of normal patients"] += is_marked[np.isfinite(result.segments.thickening_percent)].tolist()
    table("Segments", "Marked")
    for name, own in flags.items():
        row(name, rate(own))


def main():
    parts = ("accuracy", "review", "marks", "artefacts", "invariance")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", choices=SPLITS, default="val")
    parser.add_argument("--model", type=Path, help="a model folder, in place of the shipped one")
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--every", type=int, default=2, help="spoil only every n-th patient with artefacts")
    arguments, data = parser.parse_args(), Path(os.environ["PHASEFLOW_DATA"])
    engine = Engine(arguments.model, "cpu")
    cohorts = {name: read_cohort(data / name, seed=0).patients(arguments.split) for name in COHORTS}
    pairs = {patient.name: Pair.of(patient) for patients in cohorts.values() for patient in patients}
    clean = {name: (pair, analysed(engine, *pair.stacks)) for name, pair in pairs.items()}
    adults = cohorts["acdc"] + cohorts["mnms"]
    cases = [clean[patient.name] for patient in adults]
    if "accuracy" in arguments.parts:
        accuracy(cohorts, clean)
    if "review" in arguments.parts:
        table("Review is called for", "Of large EF errors", "Of the rest", "Warnings")
        reviews("ACDC and M&Ms", cases)
        random = np.random.default_rng(0)
        copies = [(pair, degraded(*pair.stacks, pair.labels[..., 0] == LV, random)) for pair, _ in cases]
        reviews("Their degraded copies", [(pair, analysed(engine, *stacks)) for pair, stacks in copies])
        for name in COHORTS[2:]:
            reviews(name, [clean[patient.name] for patient in cohorts[name]])
    if "marks" in arguments.parts:
        marks(engine, adults, clean)
    if "artefacts" in arguments.parts:
        artefacts(engine, cases[:: arguments.every])
    if "invariance" in arguments.parts:
        invariance(engine, data, cases[:: arguments.every])


if __name__ == "__main__":
    main()
