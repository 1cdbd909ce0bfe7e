import numpy as np
import pytest

from PhaseFlowCore.metrics.ventricles import body_surface_m2, flow_measurements, volume_measurements, with_indexed


def test_the_volumes_of_a_known_beat_plain_and_indexed():
    plain = {"edv_ml": 150, "esv_ml": 60, "stroke_volume_ml": 90, "lv_mass_g": 105}
    plain |= {"rv_edv_ml": 160, "rv_esv_ml": 80, "rv_stroke_volume_ml": 80}
    expected = (
        plain | {f"{name}_m2": value / 2 for name, value in plain.items()} | {"ef_percent": 60, "rv_ef_percent": 50}
    )
    values = with_indexed(volume_measurements([150, 60], [160, 80], 100, "ml"), body_surface_m2(180, 80))
    assert values == pytest.approx(expected)


def test_what_cannot_be_had_is_left_out():
    assert not any(name.startswith("rv") for name in volume_measurements([150, 60], [0, 0], 100, "ml"))
    areas = with_indexed(volume_measurements([15, 6], [16, 8], 10, "cm2"), 2)
    assert areas.keys() == {"ef_percent", "rv_ef_percent", "ed_area_cm2", "es_area_cm2"}
    assert body_surface_m2(180, None) is None


def flows(times, volumes, frames=60, covers=1.0, start=0):
    """Of a curve that is linear between these fractions of a cycle of one second."""
    time_s = np.arange(round(frames * covers)) / frames
    lv = np.roll(np.interp(time_s, times, volumes), start)
    return flow_measurements(lv, time_s, 1.0, int(lv.argmax()), int(lv.argmin()))


TWO_WAVES = [0, 0.3, 0.5, 0.85, 1], [150, 60, 130, 130, 150]


@pytest.mark.parametrize("start", [0, 25])
def test_early_and_atrial_filling_are_told_apart_wherever_the_cine_starts(start):
    rates = {"peak_ejection": 300, "peak_filling": 350, "early_peak_filling": 350, "atrial_peak_filling": 400 / 3}
    assert flows(*TWO_WAVES, start=start) == pytest.approx({f"{name}_rate_ml_s": rate for name, rate in rates.items()})


def test_fused_or_unrecorded_waves_are_not_told_apart():
    both = {"peak_ejection_rate_ml_s", "peak_filling_rate_ml_s"}
    assert flows([0, 0.5, 1], [150, 60, 150]).keys() == flows(*TWO_WAVES, covers=0.8).keys() == both
    assert flows(*TWO_WAVES, covers=0.35).keys() == {"peak_ejection_rate_ml_s"}
    assert flows(*TWO_WAVES, frames=8) == {}
