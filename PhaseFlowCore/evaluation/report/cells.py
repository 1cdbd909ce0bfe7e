"""How each metric is shown, and a table of such cells as Markdown or plain text."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from PhaseFlowCore.evaluation.statistics import Estimate


class Cell(NamedTuple):
    """One cell of a table."""

    text: str
    detail: str = ""
    """An interval or a p value, which is shown smaller."""
    strong: bool = False


class Column(NamedTuple):
    """How a metric is titled and shown."""

    title: str
    decimals: int
    scale: float = 1


COLUMNS = {
    "ef_error": Column("EF error", 1),
    "volume_mae": Column("Volume MAE", 3),
    "curve_correlation": Column("Correlation", 3),
    "curve_r2": Column("Mean R2", 2),
    "curve_r2_median": Column("Median R2", 2),
    "curve_ef_error": Column("Curve EF error", 1),
    "es_dice_lv": Column("ES Dice LV", 3),
    "es_dice_myocardium": Column("ES Dice myocardium", 3),
    "es_dice_rv": Column("ES Dice RV", 3),
    "psnr_db": Column("PSNR", 2),
    "ssim": Column("SSIM", 3),
    "lpips": Column("LPIPS", 3),
    "fid": Column("FID", 1),
    "lpips_ratio": Column("LPIPS over the warp's", 2),
    "fid_ratio": Column("FID over the warp's", 2),
    "kid": Column("KID x 1000", 1, 1000),
    "probe_accuracy": Column("Probe right, %", 0, 100),
    "streaks": Column("Streaks", 2),
    "remeasured_ef_error": Column("Measured EF's error", 1),
    "remeasured_ef_bias": Column("Its bias", 1),
    "es_gain_db": Column("ES gain, dB", 2),
    "ef_bias": Column("EF bias", 1),
    "rv_ef_error": Column("RV EF error", 1),
    "myocardium_drift_percent": Column("Myocardium drift, %", 1),
    "folded_fraction": Column("Folded, %", 4, 100),
    "group_right": Column("Group right, %", 0, 100),
    "interval_covers": Column("Interval covers, %", 0, 100),
    "interval_width": Column("Interval width", 1),
    "refused": Column("Refused, %", 0, 100),
    "jacobian_mean": Column("Mean", 3),
    "jacobian_sd": Column("Standard deviation", 3),
    "jacobian_least": Column("Least", 2),
    "template_phase_rmse": Column("Group's template", 1),
    "linear_phase_rmse": Column("Linear phase", 1),
    "ef": Column("EF", 1),
    "true_ef": Column("True EF", 1),
    "ed_dice_lv": Column("ED Dice LV", 3),
    "ed_dice_myocardium": Column("ED Dice myocardium", 3),
    "ed_dice_rv": Column("ED Dice RV", 3),
    "es_detail": Column("Fine detail at ES", 2),
    "frame_0_exact": Column("Frame 0 exact, %", 0, 100),
    "asked_ef_miss": Column("EF missed by", 2),
    "asked_ef_drag": Column("RV dragged by", 2),
    "asked_rv_ef_miss": Column("RV EF missed by", 2),
    "asked_rv_ef_drag": Column("LV dragged by", 2),
    **{f"asked_{name}_{how}_worst": Column("At worst", 2) for name in ("ef", "rv_ef") for how in ("miss", "drag")},
    "seeds_span": Column("Span the truth, %", 0, 100),
    "seeds_sd": Column("Their spread", 3),
    "sector_error": Column("Plain beat's error", 3),
    "seeds_crps_ratio": Column("CRPS over that", 2),
    "seeds_plain_crps_ratio": Column("By the plain estimator", 2),
    "filling_ratio_median": Column("Filling over ejection", 2),
    "true_filling_ratio_median": Column("In the real curves", 2),
    "filling_ratio_over_true": Column("The one over the other", 2),
    "carried_ef_error": Column("Warped labels' EF error", 1),
    "gain_db": Column("Over the cross-fade, dB", 2),
    "detail": Column("Fine detail", 2),
    "edv_error_percent": Column("EDV error, %", 1),
    "edv_bias_percent": Column("EDV bias, %", 1),
    "mass_error_percent": Column("Mass error, %", 1),
    "found": Column("Found, %", 0, 100),
    "good_discarded": Column("Good images altered, %", 2, 100),
    "unchanged": Column("Cines unchanged, %", 0, 100),
    "any_suspect": Column("Cines with a suspect image, %", 0, 100),
    "good_suspect": Column("Images suspect, %", 2, 100),
    "needs_review": Column("Call for review, %", 0, 100),
    "review_when_wrong": Column("Review when wrong, %", 0, 100),
    "review_when_right": Column("Review when right, %", 0, 100),
    "akinetic_marked": Column("Akinetic segments marked, %", 0, 100),
    "thickening_correlation": Column("Thickening, correlation", 3),
    "strain_in_normal": Column("Strain in normal, %", 1),
    "marked_share_in_normal": Column("Marked in normal, %", 0, 100),
    "marked_in_infarcted": Column("Marked in infarcted, of 16", 1),
    "infarct_auc": Column("AUC", 2),
    "strain_error": Column("Strain error", 1),
    "strain_bias": Column("Strain bias", 1),
    "normal_ef": Column("EF before", 1),
    "weakened_ef": Column("EF after", 1),
    "lateral_motion_kept": Column("Lateral motion kept, %", 0, 100),
    "septum_motion_kept": Column("Septal motion kept, %", 0, 100),
    "lateral_marked": Column("Lateral segments marked, %", 0, 100),
    "others_marked": Column("Others marked, %", 0, 100),
    "steps": Column("Steps", 0),
    "parameters": Column("Parameters", 0),
}


def cells_of(estimates: dict[str, Estimate]) -> dict[str, Cell]:
    """Format one row's estimates. Each says how many patients it rests on, where they are fewer than the row's."""
    cells, count = {}, most_patients(estimates)
    for metric, one in ((metric, one) for metric, one in estimates.items() if metric in COLUMNS):
        _, decimals, scale = COLUMNS[metric]
        value, *bounds = (f"{scale * number:z.{decimals}f}" for number in (one["value"], *(one["interval"] or ())))
        details = [" to ".join(bounds)] * (len(set(bounds)) > 1) + [f"n = {one['patients']}"] * (
            one["patients"] < count
        )
        cells[metric] = Cell(value, ", ".join(details))
    return cells


def most_patients(estimates: dict[str, Estimate]) -> int:
    """Return how many patients a row of estimates rests on."""
    return max((estimate["patients"] for estimate in estimates.values()), default=0)


@dataclass(frozen=True)
class Table:
    """A table of scores. The page renders it as HTML."""

    title: str
    note: str
    header: list[str]
    rows: list[list[Cell]]

    def markdown(self) -> str:
        """Return the table as Markdown."""

        def content(cell: Cell) -> str:
            text = f"**{literal(cell.text)}**" if cell.strong else literal(cell.text)
            return f"{text} ({literal(cell.detail)})" if cell.detail else text

        rows = [self.header, ["---"] * len(self.header), *(list(map(content, row)) for row in self.rows)]
        lines = (f"| {' | '.join(row)} |" for row in rows)
        return "\n".join([f"## {literal(self.title)}", "", literal(self.note), "", *lines, ""])

    def text(self) -> str:
        """Return the table without its details, to fit a terminal."""
        rows = [self.header, *([cell.text for cell in row] for row in self.rows)]
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows)


def literal(text: str) -> str:
    """Return Markdown that shows the text unchanged."""
    return re.sub(r"([\\`*|<\[])", r"\\\1", " ".join(text.split()))
