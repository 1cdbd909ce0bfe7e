"""Real beside synthetic ES in every slice, for the worst patients and for typical ones."""

import numpy as np
from matplotlib.figure import Figure

from PhaseFlowCore.evaluation.comparison import Comparison
from PhaseFlowCore.evaluation.findings import Finding
from PhaseFlowCore.evaluation.report.canvas import WIDTH_INCHES, add_mark
from PhaseFlowCore.evaluation.report.charts import having
from PhaseFlowCore.evaluation.report.strips import MOST_PATIENTS, show_tiles
from PhaseFlowCore.evaluation.report.tables import by_group

_WORST_OF_EACH = 2
_FEWEST_COLUMNS = 8
_TITLE_INCHES = 0.4


def _es_dice(case: Finding) -> float:
    return float(np.mean([case.scores[f"es_dice_{name}"] for name in ("rv", "myocardium", "lv")]))


def worst_cases(comparison: Comparison) -> list[Finding]:
    """By EF error, and then, of the others, by ES Dice."""
    cases = sorted(having(comparison.models[0].cases, "es_stack"), key=lambda case: -case.scores["ef_error"])
    return cases[:_WORST_OF_EACH] + sorted(cases[_WORST_OF_EACH:], key=_es_dice)[:_WORST_OF_EACH]


def worst(comparison: Comparison) -> Figure | None:
    return _stacks(comparison, worst_cases(comparison))


def typical(comparison: Comparison) -> Figure | None:
    groups = by_group(having(comparison.models[0].cases, "es_stack")).values()
    return _stacks(comparison, [sorted(cases, key=_es_dice)[len(cases) // 2] for cases in groups][:MOST_PATIENTS])


def _stacks(comparison: Comparison, cases: list[Finding]) -> Figure | None:
    if not cases:
        return None
    real = {case.name: case.trace for case in comparison.real.cases}
    heights = [3 * WIDTH_INCHES / max(len(case.trace["es_stack"]), _FEWEST_COLUMNS) for case in cases]
    figure = Figure((WIDTH_INCHES, sum(heights) + _TITLE_INCHES * (1 + len(cases))), layout="constrained")
    axes = figure.subplots(len(cases), squeeze=False, height_ratios=heights)[:, 0]
    for panel, case in zip(axes, cases, strict=True):
        stacks, scores = (real[case.name]["ed_stack"], real[case.name]["es_stack"], case.trace["es_stack"]), case.scores
        places = [{len(stacks[0]) - 1: "Apex", 0: "Base"}.get(index, "") for index in range(len(stacks[0]))]
        show_tiles(panel, [list(stack / 255) for stack in stacks], ["Real ED", "Real ES", "Synthetic"], places)
        panel.set_title(
            f"{case.name} ({case.disease}): EF {scores['ef']:.0f}, true {scores['true_ef']:.0f}; "
            f"mean ES Dice {_es_dice(case):.2f}"
        )
    add_mark(figure)
    return figure
