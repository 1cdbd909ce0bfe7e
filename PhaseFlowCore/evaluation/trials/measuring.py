"""`measure` on a real ED and ES, against the experts' labels."""

import numpy as np

from PhaseFlowCore.engine.engine import Engine
from PhaseFlowCore.evaluation.pooled import of_segments
from PhaseFlowCore.evaluation.scoring import Scores
from PhaseFlowCore.evaluation.subjects import Subject
from PhaseFlowCore.evaluation.trials.trial import OURS, Rows, Trial
from PhaseFlowCore.figures.segments import Segments
from PhaseFlowCore.figures.thickness import cast_rays, thickening_percent
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

# ACDC's name for an infarcted heart, and M&Ms'.
_NORMAL, _INFARCTED = "NOR", ("MINF", "IHD")


def _measured(engine: Engine, subject: Subject) -> Rows:
    cycle, result = subject.cycle, subject.given(engine, es=True).run("measure")
    summary, segments, wall = result.summary, result.segments, result.wall
    assert segments and wall
    scores: Scores = {}
    for name, ef, label in (("ef", summary["ef_percent"], LV), ("rv_ef", summary["rv_ef_percent"] or 0, RV)):
        error = ef - cycle.ejection_fraction(label)
        scores |= {f"{name}_error": abs(error), f"{name}_bias": error}
    for name, label in (("mass", MYOCARDIUM), ("edv", LV)):
        if true_size := np.count_nonzero(cycle.labels[:, 0] == label):
            error = 100 * (np.count_nonzero(result.labels[..., summary["ed_frame"]] == label) / true_size - 1)
            scores |= {f"{name}_error_percent": abs(error), f"{name}_bias_percent": error}
    at_ed, at_es = (cast_rays(cycle.labels[:, frame].T, cycle.layout.affine, wall) for frame in (0, cycle.es))
    thickenings = {"thickening": segments.thickening_percent, "true_thickening": thickening_percent(at_ed, at_es, wall)}
    scores |= _by_disease(subject.patient.disease, segments)
    for name, values in thickenings.items():
        scores |= dict(zip(of_segments(name), values.tolist(), strict=True))
    return {OURS: scores}


def _by_disease(disease: str, segments: Segments) -> Scores:
    strains, marks = segments.circumferential_strain_percent, segments.outside_expected
    if not (shown := np.isfinite(strains)).any():
        return {}
    scores = {"strain_in_normal": strains[shown].mean()} if disease == _NORMAL else {}
    if marks is not None and disease == _NORMAL:
        scores |= {"marked_in_normal": marks.sum(), "marked_share_in_normal": marks[shown].mean()}
    elif marks is not None and disease in _INFARCTED:
        scores["marked_in_infarcted"] = marks.sum()
    return {name: float(value) for name, value in scores.items()}


MEASURE = Trial(
    "measure",
    "Measuring ED and ES",
    "By measure, against the experts' labels. Their thickening is taken along the same rays and in the same segments, "
    "and the correlation pools all patients' segments. The AUC is that of the number of marked segments, for infarcted "
    "(MINF or IHD) against normal (NOR) patients.",
    {OURS: "PhaseFlow"},
    (
        *("ef_error", "rv_ef_error", "mass_error_percent", "edv_error_percent", "thickening_correlation"),
        *("strain_in_normal", "marked_share_in_normal", "marked_in_infarcted", "infarct_auc", "refused"),
    ),
    _measured,
)
