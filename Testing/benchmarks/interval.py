"""Cross-validate the 90% interval of the predicted EF, in each cohort and disease.

Each of the hearts that the prior has learned from is forecast from all the others. It needs PHASEFLOW_DATA.
"""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from PhaseFlowCore.cohorts.data import read_cohort
from PhaseFlowCore.cohorts.splits import DEVELOPMENT
from PhaseFlowCore.methods.folder import ModelFolder
from PhaseFlowCore.methods.pooled import Strength
from PhaseFlowCore.model.weights import load_statistics
from PhaseFlowCore.study.labels import ejection_fraction
from PhaseFlowCore.vocabulary import LV


def main():
    strength = load_statistics(Strength, ModelFolder.whole(None).file("strength"))
    outcomes = defaultdict(list)
    for cohort in ("acdc", "mnms"):
        for patient in read_cohort(Path(os.environ["PHASEFLOW_DATA"], cohort), 0).patients(*DEVELOPMENT):
            ef = ejection_fraction(*(np.sum(patient.labels(frame).voxels == LV) for frame in (patient.ed, patient.es)))
            # The prior keeps no names, so a heart is recognised by its EF.
            is_own = np.arange(len(strength.efs)) == np.abs(strength.efs[:, 0] - ef).argmin()
            others = replace(strength, measures=strength.measures[~is_own], efs=strength.efs[~is_own])
            low, high = others.forecast(strength.measures[is_own][0, 0]).interval(float(strength.interval_tail[0]))
            for group in ("all", patient.disease or "other"):
                outcomes[cohort, group].append((low <= ef <= high, high - low))
    for (cohort, group), rows in sorted(outcomes.items()):
        covered, widths = np.array(rows).T
        print(
            f"{cohort:5} {group:6} covers {covered.sum():2.0f} of {len(rows):2} ({covered.mean():4.0%}); "
            f"width {widths.mean():.0f} points, from {widths.min():.0f} to {widths.max():.0f}"
        )


if __name__ == "__main__":
    main()
