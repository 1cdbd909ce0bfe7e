"""The ventricles' volumes over the beat, and the measurements of their function."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from PhaseFlowCore.study.labels import ejection_fraction

MYOCARDIUM_G_ML = 1.05

# Fewer frames than this miss the peaks of flow.
_FEWEST_FOR_RATES = 12
# Atrial contraction fills the ventricle within this last fraction of diastole.
_ATRIAL_PART = 0.35
# Early and atrial filling are told apart only if the flow between them falls below this fraction of the lesser peak.
_TROUGH = 0.8

INDEXED = {
    **{f"{side}{name}_ml_m2": f"{side}{name}_ml" for side in ("", "rv_") for name in ("edv", "esv", "stroke_volume")},
    "lv_mass_g_m2": "lv_mass_g",
    "cardiac_index_l_min_m2": "cardiac_output_l_min",
}
"""The measurements that are indexed to body surface, and the plain one of each."""
MEASUREMENTS = (
    *(f"{side}{name}" for side in ("", "rv_") for name in ("ef_percent", "edv_ml", "esv_ml", "stroke_volume_ml")),
    *("lv_mass_g", "global_circumferential_strain_percent", "global_radial_strain_percent", "cardiac_output_l_min"),
    *(f"{name}_rate_ml_s" for name in ("peak_ejection", "peak_filling", "early_peak_filling", "atrial_peak_filling")),
    *INDEXED,
    *("ed_area_cm2", "es_area_cm2"),
)
"""The keys of a summary's measurements. The two areas are for a single slice alone."""


@dataclass(frozen=True, eq=False)
class Curves:
    """One value for each frame, (t,). Sizes are voxel counts of the labels, in `unit`."""

    unit: str
    """It is "ml", or "cm2" for a single slice, which has areas and no volumes."""
    time_s: np.ndarray
    phase: np.ndarray
    """Radians: 0 at ED and pi at ES."""
    lv: np.ndarray
    rv: np.ndarray
    myocardium: np.ndarray
    lv_band: np.ndarray | None = None
    """The (2, t) lower and upper LV curves that the 90% EF interval implies, if there is one."""
    measured_lv: np.ndarray | None = None
    """A cine input's own LV curve, aligned at ED and resampled to these frames."""
    is_timed: bool = True
    """It is false for a measured ED and ES alone, whose `time_s` only puts them in order."""


def body_surface_m2(height_cm: float | None, weight_kg: float | None) -> float | None:
    """Return the body surface area by Mosteller's formula, if both are known."""
    return round(float(np.sqrt(height_cm * weight_kg / 3600)), 3) if height_cm and weight_kg else None


def volume_measurements(lv: Sequence[float], rv: Sequence[float], myocardium: float, unit: str) -> dict[str, float]:
    """Return volumes, EFs and mass, from each cavity's size at its ED and ES, and the myocardium's at ED."""
    values = (
        {"lv_mass_g": MYOCARDIUM_G_ML * myocardium} if unit == "ml" else {"ed_area_cm2": lv[0], "es_area_cm2": lv[1]}
    )
    for side, (at_ed, at_es) in (("", lv), ("rv_", rv)):
        if not side or at_ed > 0:
            values[f"{side}ef_percent"] = ejection_fraction(at_ed, at_es)
            volumes = {"edv": at_ed, "esv": at_es, "stroke_volume": at_ed - at_es} if unit == "ml" else {}
            values |= {f"{side}{name}_ml": volume for name, volume in volumes.items()}
    return values


def flow_measurements(lv_ml: np.ndarray, time_s: np.ndarray, cycle_s: float, ed: int, es: int) -> dict[str, float]:
    """Return the LV's peak rates of ejection and filling in mL/s, as far as its (t,) curve shows them.

    Early (E) and atrial (A) filling are given apart only where a trough separates them; at high rates they fuse.
    """
    if len(lv_ml) < _FEWEST_FOR_RATES:
        return {}
    step = time_s[1] - time_s[0]
    is_closed = time_s[-1] + 1.5 * step > cycle_s
    flow = (np.roll(lv_ml, -1) - np.roll(lv_ml, 1)) / (2 * step) if is_closed else np.gradient(lv_ml, time_s)
    values = {"peak_ejection_rate_ml_s": -flow.min()}
    # From 0 at ES to 1 at the next ED.
    diastole = (time_s - time_s[es]) % cycle_s / ((time_s[ed] - time_s[es]) % cycle_s or cycle_s)
    frames = np.argsort(diastole)[: np.count_nonzero(diastole <= 1)]
    filling, is_early = flow[frames], diastole[frames] < 1 - _ATRIAL_PART
    if is_closed or diastole[frames[:-1]].max(initial=0) > 0.5:
        values["peak_filling_rate_ml_s"] = flow.max()
    if is_closed and is_early.any() and not is_early.all():
        early, atrial = (int(np.where(part, filling, -np.inf).argmax()) for part in (is_early, ~is_early))
        if filling[early : atrial + 1].min() < _TROUGH * min(filling[early], filling[atrial]):
            values |= {"early_peak_filling_rate_ml_s": filling[early], "atrial_peak_filling_rate_ml_s": filling[atrial]}
    return values


def with_indexed(values: Mapping[str, float], surface_m2: float | None) -> dict[str, float]:
    """Add the measurements that are indexed to body surface, and round all."""
    indexed = {name: values[plain] / surface_m2 for name, plain in INDEXED.items() if surface_m2 and plain in values}
    return {name: round(float(value), 3) for name, value in {**values, **indexed}.items() if np.isfinite(value)}
