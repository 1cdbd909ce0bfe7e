"""Train the segmenter on a few patients' ED alone, with and without synthetic frames, and score it on real ES.

The motion model has learned from other patients' ES, so synthesis brings in knowledge that the plain arms lack. The
learners come from the val split, so that at least it has not learned their own ES. It needs PHASEFLOW_DATA.
"""

import argparse
import os
import tempfile
import time
from dataclasses import replace
from itertools import chain, product, zip_longest
from pathlib import Path

import numpy as np
import torch

from PhaseFlowCore.anatomy.anatomy import Pose
from PhaseFlowCore.anatomy.segmentation import HeartSegmenter, make_segmenter
from PhaseFlowCore.cohorts.data import read_cohort
from PhaseFlowCore.evaluation.scoring import score_dice
from PhaseFlowCore.evaluation.statistics import bootstrap
from PhaseFlowCore.evaluation.subjects import Runner
from PhaseFlowCore.methods.folder import ModelFolder
from PhaseFlowCore.pipeline.engine import Engine
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.study.layout import Layout
from PhaseFlowCore.training.loop import fit, start_fabric
from PhaseFlowCore.training.recipes import load_recipe, stored_recipe
from PhaseFlowCore.training.segmentation import SegmentationObjective, SegmentationSamples, prepare_labelled_slices
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

RECIPE = load_recipe("standard")
SEEDS, FRAMES = 3, 4


def ed_slices(patient):
    case = prepare_labelled_slices(replace(patient, es=patient.ed), RECIPE.model.segmenter)
    return case | {name: case[name][:1] for name in ("images", "labels", "present", "drawn")}


def with_synthetic_frames(engine, patient, case):
    """Sample beats from the ED image and its expert labels. Each begins with that ED, so real images stay common."""
    runner = Runner(engine, Inputs(patient.image(patient.ed), patient.labels(patient.ed)))
    beats = [runner.run("synthesize", frames=FRAMES, seed=seed, noise="fresh") for seed in range(SEEDS)]
    layout = Layout.of(runner.inputs.image)
    images, labels = (
        np.concatenate([layout.to_table(getattr(beat, name)).swapaxes(0, 1) for beat in beats])
        for name in ("cine", "labels")
    )
    present = np.stack([(labels == label).any((2, 3)) for label in (RV, MYOCARDIUM, LV)], -1)
    return case | {"images": images.astype(np.float32), "labels": labels, "present": present, "drawn": present | True}


def trained(fabric, cases, augment, steps):
    torch.manual_seed(RECIPE.training.seed)
    network = make_segmenter(RECIPE.model.segmenter)
    samples = SegmentationSamples(cases, RECIPE.model.segmenter, whole_field=False, augment=augment)
    schedule = replace(RECIPE.training.segmenter, steps=steps)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, "segmenter")).mkdir()
        fit(fabric, SegmentationObjective(network), samples, schedule, RECIPE.training.seed, folder / "checkpoint.pt")
    return network.eval().requires_grad_(False)


@torch.no_grad()
def dice_scores(network, patient):
    """Return (2, 3) Dice at ED and ES. The experts' ED labels say where to look, as the locator has seen ES."""
    segmenter, layout = (
        HeartSegmenter((RECIPE.model.segmenter,) * 2, (network,) * 2),
        Layout.of(patient.image(patient.ed)),
    )
    pose, scores = Pose.of(layout.to_slices(patient.labels(patient.ed).voxels), layout.grid), []
    for frame in (patient.ed, patient.es):
        planes = layout.planes(patient.image(frame).voxels)
        labels = segmenter.label_stack(planes, layout, pose)
        scores.append(list(score_dice("", labels, layout.to_slices(patient.labels(frame).voxels)).values()))
    return scores


def in_turn(cohorts, split):
    return [one for one in chain(*zip_longest(*(cohort.patients(split) for cohort in cohorts))) if one]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", type=int, default=20)
    parser.add_argument("--steps", type=int, default=700, help="for each of the four arms")
    parser.add_argument("--split", default="test", help="the one that is scored")
    parser.add_argument("--patients", type=int, help="score at most this many")
    parser.add_argument("--model")
    arguments = parser.parse_args()
    cohorts = [read_cohort(Path(os.environ["PHASEFLOW_DATA"]) / name, 42) for name in ("acdc", "mnms")]
    learners = in_turn(cohorts, "val")[: arguments.learners]
    scored = [one for one in in_turn(cohorts, arguments.split) if one not in learners][: arguments.patients]
    engine, fabric = Engine(arguments.model), start_fabric("auto", RECIPE.training.precision)
    plain = [ed_slices(patient) for patient in learners]
    richer = [with_synthetic_frames(engine, *pair) for pair in zip(learners, plain, strict=True)]

    rows, without = [], None
    for augment, cases in product((False, True), (plain, richer)):
        began = time.process_time()
        network = trained(fabric, cases, augment, arguments.steps)
        minutes, scores = (time.process_time() - began) / 60, np.array([dice_scores(network, one) for one in scored])
        without = scores if cases is plain else without
        gain = bootstrap((scores - without)[:, 1].mean(1))
        rows.append(
            [
                "ED" + " and synthetic frames" * (cases is richer) + ", augmented" * augment,
                *(" / ".join(f"{dice:.3f}" for dice in moment) for moment in scores.mean(0)),
                "" if cases is plain else "{:+.3f} ({:+.3f} to {:+.3f})".format(gain["value"], *gain["interval"]),
                f"{minutes:.1f}",
            ]
        )
    header = "Trained on", "ED Dice RV / myocardium / LV", "ES Dice", "Mean ES gain from synthesis", "CPU minutes"
    print(*(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)), sep="\n")
    print(f"\n{len(learners)} learners, {arguments.steps} steps, one run an arm; {len(scored)} patients scored.")
    if "val" in stored_recipe(ModelFolder.whole(arguments.model).path).training.network_splits:
        print("This motion model has learned from the learners' own ES, which flatters synthesis.")
    else:
        print(
            "The motion model has learned from other patients' ES. The learners' own set only its EF prior and spread."
        )


if __name__ == "__main__":
    main()
