import numpy as np
import pytest

from PhaseFlowCore.figures.curves import Curves
from PhaseFlowCore.figures.function import body_surface_m2, function_of, sources_of


def curves(frames=60, unit="ml", rv_ml=160):
    """At 75 beats a minute. The LV loses 90 of its 150 in the first third of the cycle, and the RV half."""
    times = np.arange(frames) / frames
    emptied = (1 - np.cos(phase := np.interp(times, [0, 1 / 3, 1], [0, np.pi, 2 * np.pi]))) / 2
    return Curves(unit, 0.8 * times, phase, 150 - 90 * emptied, rv_ml * (1 - emptied / 2), 100 + emptied, None, None)


def test_every_figure_of_a_known_beat():
    plain = {"edv_ml": 150, "esv_ml": 60, "stroke_volume_ml": 90, "lv_mass_g": 105}
    plain |= {"rv_edv_ml": 160, "rv_esv_ml": 80, "rv_stroke_volume_ml": 80}
    expected = plain | {f"{name}_m2": value / 2 for name, value in plain.items()}
    expected |= {"ef_percent": 60, "rv_ef_percent": 50, "cardiac_output_l_min": 6.75, "cardiac_index_l_min_m2": 3.375}
    expected |= {"peak_ejection_rate_ml_s": 45 * np.pi / (0.8 / 3), "peak_filling_rate_ml_s": 45 * np.pi / (1.6 / 3)}
    assert function_of(curves(), 0, 20, 75, body_surface_m2(180, 80)) == pytest.approx(expected, rel=0.005)


def known(figures):
    return {name for name, value in figures.items() if value is not None}


def test_what_cannot_be_had_is_left_empty():
    everything, rates = (
        known(function_of(curves(), 0, 20, 75, None)),
        {"peak_ejection_rate_ml_s", "peak_filling_rate_ml_s"},
    )
    assert everything - known(function_of(curves(6), 0, 2, 75, None)) == rates
    assert everything - known(function_of(curves(), 0, 20, None, None)) == {*rates, "cardiac_output_l_min"}
    assert known(function_of(curves(rv_ml=0), 0, 20, 75, None)) == {name for name in everything if name[:2] != "rv"}
    assert known(function_of(curves(unit="cm2"), 0, 20, 75, 2)) == {
        *("ef_percent", "rv_ef_percent", "ed_area_cm2", "es_area_cm2")
    }
    assert body_surface_m2(180, None) is None


@pytest.mark.parametrize(
    ("missing", "expected"),
    [
        (np.s_[:0], "measured, measured, measured, measured"),
        (np.s_[:, 1:], "measured, predicted, predicted, predicted"),
        (np.s_[:, np.r_[1:20, 21:60]], "measured, measured, measured, predicted"),
        (np.s_[2, 20], "measured, partly predicted, partly predicted, partly predicted"),
        (np.s_[:, :20], "predicted, measured, predicted, partly predicted"),
    ],
)
def test_a_figure_is_measured_only_if_every_image_under_it_is_real(missing, expected):
    (acquired := np.ones((5, 60), bool))[missing] = False
    sources = sources_of(function_of(curves(), 0, 20, 75, 2), acquired, 0, 20)
    alike = [
        ("edv_ml", "rv_edv_ml_m2", "lv_mass_g"),
        ("esv_ml", "rv_esv_ml"),
        ("ef_percent", "stroke_volume_ml_m2", "cardiac_index_l_min_m2"),
        ("peak_filling_rate_ml_s",),
    ]
    assert [{sources[name] for name in names} for names in alike] == [{source} for source in expected.split(", ")]
