"""The ventricles' function, from their curves."""

from typing import Any

import numpy as np

from PhaseFlowCore.figures.curves import Curves
from PhaseFlowCore.figures.summary import FIGURE_NAMES, Figures, Source
from PhaseFlowCore.heart.volumes import ejection_fraction

MYOCARDIUM_G_ML = 1.05
# Fewer frames than this miss the peaks of flow.
_FEWEST_FOR_RATES = 12
_INDEXED = {
    **{f"{side}{name}_ml_m2": f"{side}{name}_ml" for side in ("", "rv_") for name in ("edv", "esv", "stroke_volume")},
    "lv_mass_g_m2": "lv_mass_g",
    "cardiac_index_l_min_m2": "cardiac_output_l_min",
}


def body_surface_m2(height_cm: float | None, weight_kg: float | None) -> float | None:
    """By Mosteller's formula."""
    return round(float(np.sqrt(height_cm * weight_kg / 3600)), 3) if height_cm and weight_kg else None


def function_of(curves: Curves, ed: int, es: int, heart_rate: float | None, surface_m2: float | None) -> Figures:
    """Both ventricles are taken at the LV's `ed` and `es` frames. A `heart_rate` that is only assumed is None here."""
    values: dict[str, Any] = dict.fromkeys(name for name in FIGURE_NAMES if not name.endswith("cm2"))
    for side, sizes in (("", curves.lv), ("rv_", curves.rv)):
        if not side or sizes[ed] > 0:
            values[f"{side}ef_percent"] = ejection_fraction(sizes[ed], sizes[es])
            if curves.unit == "ml":
                volumes = {"edv": sizes[ed], "esv": sizes[es], "stroke_volume": sizes[ed] - sizes[es]}
                values |= {f"{side}{name}_ml": volume for name, volume in volumes.items()}
    if curves.unit != "ml":
        values |= {"ed_area_cm2": curves.lv[ed], "es_area_cm2": curves.lv[es]}
    else:
        values["lv_mass_g"] = MYOCARDIUM_G_ML * curves.myocardium[ed]
        if heart_rate:
            values["cardiac_output_l_min"] = values["stroke_volume_ml"] * heart_rate / 1000
        if heart_rate and len(curves.lv) >= _FEWEST_FOR_RATES:
            flow = np.gradient(curves.lv, curves.time_s)
            values |= {"peak_ejection_rate_ml_s": -flow.min(), "peak_filling_rate_ml_s": flow.max()}
    if surface_m2:
        values |= {name: values[plain] / surface_m2 for name, plain in _INDEXED.items() if values[plain] is not None}
    rounded: Any = {name: None if value is None else round(float(value), 3) for name, value in values.items()}
    return rounded


def sources_of(figures: Figures, acquired: np.ndarray, ed: int, es: int) -> dict[str, Source]:
    """What each figure rests on, given the (slices, t) images that are real."""

    def source(name: str) -> Source:
        name = _INDEXED.get(name, name).removeprefix("rv_")
        if name.startswith("peak"):
            return "measured" if acquired.all() else "partly predicted" if acquired.any(0).sum() > 2 else "predicted"
        frames = [ed] if name.startswith(("ed", "lv_mass")) else [es] if name.startswith("es") else [ed, es]
        cells = acquired[:, frames]
        return "measured" if cells.all() else "partly predicted" if cells.any(0).all() else "predicted"

    return {name: source(name) for name, value in figures.items() if value is not None}
