"""The table of patients, which a click on a heading sorts."""

import math

from PhaseFlowCore.evaluation.comparison import Comparison
from PhaseFlowCore.evaluation.report.columns import COLUMNS, figure_cell
from PhaseFlowCore.evaluation.report.table import Cell, Table

_METRICS = (
    *("true_ef", "ef", "ef_error", "rv_ef_error", "ed_dice_lv", "es_dice_rv", "es_dice_myocardium", "es_dice_lv"),
    *("es_gain_db", "es_detail", "curve_correlation", "seeds_span"),
)
# Names sort as text and scores as numbers. A missing score goes last, whichever way they run.
SORTING = """
for (const button of document.querySelectorAll("th button")) button.onclick = () => {
  const heading = button.parentNode, column = heading.cellIndex, body = heading.closest("table").tBodies[0];
  const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  body.append(...[...body.rows].sort((...rows) => {
    const [a, b] = rows.map(row => row.cells[column].textContent);
    return column < 2 ? sign * a.localeCompare(b, "en", {numeric: true}) : isNaN(a) - isNaN(b) || sign * (a - b) || 0;
  }));
};
"""


def patient_table(comparison: Comparison) -> Table:
    main, rows = comparison.models[0], []
    metrics = [m for m in _METRICS if any(math.isfinite(case.scores.get(m, math.nan)) for case in main.cases)]
    for case in main.cases:
        figures = {m: {"value": v, "interval": None, "patients": 1} for m, v in case.scores.items() if math.isfinite(v)}
        rows.append([Cell(case.name), Cell(case.disease), *(figure_cell(figures.get(m), m) for m in metrics)])
    header = ["Patient", "Group", *(COLUMNS[metric].title for metric in metrics)]
    return Table("Patients", f"{main.title}. Click a heading to sort by it.", header, rows)
