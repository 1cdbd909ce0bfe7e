"""Thickness and strain of a tube in an oblique grid, under motions whose strain is known."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from PhaseFlowCore.anatomy.wall import Wall
from PhaseFlowCore.geometry.points import transformed
from PhaseFlowCore.imaging.stack import DisplacementSequence
from PhaseFlowCore.metrics.segments import NormalRanges, measure_segments
from PhaseFlowCore.vocabulary import WALLS

INNER, OUTER = 25, 35
AXES = Rotation.from_rotvec([0.5, -0.3, 0.9]).as_matrix()
"""Its columns point to the septum, the inferior wall and the apex."""
AFFINE = np.vstack([np.column_stack([AXES * [0.8, 1, 10], AXES @ [-48, -45, 0]]), [0, 0, 0, 1]])
PLACES = transformed(AFFINE, np.moveaxis(np.indices((121, 91, 3)), 0, -1)) @ AXES
X_Y = PLACES[..., 0] + 1j * PLACES[..., 1]
WALL = Wall(np.outer([0, 10, 20], AXES[:, 2]), AXES[:, 0], AXES[:, 1], np.arange(3))
SEPTAL, LATERAL = (np.array(WALLS[name]) - 1 for name in ("SEPTAL", "LATERAL"))


def labels_at(places, outer=OUTER):
    return np.select([abs(places) < INNER, abs(places) < outer], [3, 2]).astype(np.uint8)


def measured(*sources, outer=OUTER):
    """Each of `sources` holds where a later frame's tissue lay at ED, in the plane as complex numbers. ES is first."""
    pulls = np.stack([X_Y, *sources], 3) - X_Y[..., None]
    displacement = DisplacementSequence(np.stack([pulls.real, pulls.imag], -1) @ AXES[:, :2].T, AFFINE)
    labels = labels_at(X_Y, outer), labels_at(sources[0], outer)
    times = 0.1 * np.arange(pulls.shape[3])
    return measure_segments(labels, AFFINE, WALL, displacement, 1, times, times >= 0)[0]


def squeezed(lost_mm2):
    """The wall keeps its area: r^2 becomes r^2 - lost."""
    return X_Y * np.sqrt(1 + lost_mm2 / np.maximum(abs(X_Y) ** 2, 100))


def test_an_incompressible_wall_has_its_exact_thickening_and_strains():
    segments = measured(squeezed(350), squeezed(100))
    inner, middle, outer = np.sqrt(np.array([INNER, 30, OUTER]) ** 2 - 350)
    assert segments.ed_thickness_mm == pytest.approx(10, abs=0.25)
    assert segments.circumferential_strain_percent == pytest.approx(100 * (middle / 30 - 1), abs=0.3)
    assert segments.radial_strain_percent == pytest.approx(10 * (outer - inner) - 100, abs=0.5)
    assert segments.thickening_percent == pytest.approx(10 * (outer - inner) - 100, abs=4)
    assert segments.time_to_peak_ms == pytest.approx(100)


def test_a_uniform_shrinking_is_the_same_strain_in_every_direction():
    segments = measured(X_Y / 0.8)
    assert segments.circumferential_strain_percent == pytest.approx(-20, abs=0.01)
    assert measured(X_Y / 1.1).radial_strain_percent == pytest.approx(10, abs=0.01)


def test_a_heart_that_only_turns_and_shifts_has_no_strain_and_no_peak():
    segments = measured((X_Y - 3 + 2j) * np.exp(0.1j))
    assert segments.circumferential_strain_percent == pytest.approx(0, abs=0.03)
    assert segments.radial_strain_percent == pytest.approx(0, abs=0.03)
    assert segments.thickening_percent == pytest.approx(0, abs=4)
    assert np.isnan(segments.time_to_peak_ms).all()


def test_each_wall_has_its_own_strain_and_time_and_is_marked_outside_its_range():
    septal = np.clip(0.5 + 4 * np.cos(np.angle(X_Y)), 0, 1)
    segments = measured(squeezed(350 * septal), squeezed(100))
    segments = segments.compared_with(NormalRanges(np.tile([[-30], [-15]], 16), np.full(16, 10)))
    assert segments.circumferential_strain_percent[SEPTAL] == pytest.approx(-21.8, abs=0.3)
    assert segments.circumferential_strain_percent[LATERAL] == pytest.approx(-5.7, abs=0.3)
    assert segments.time_to_peak_ms[SEPTAL] == pytest.approx(100)
    assert segments.time_to_peak_ms[LATERAL] == pytest.approx(200)
    assert segments.outside_expected[LATERAL].all() and not segments.outside_expected[SEPTAL].any()


def test_a_slice_with_an_open_ring_gives_no_segments_and_spoils_no_other():
    basal_inferior = (abs(np.angle(X_Y, deg=True) - 90) < 33) & (PLACES[..., 2] < 5)
    segments = measured(X_Y / 0.8, outer=np.where(basal_inferior, 0, OUTER))
    for values in (segments.ed_thickness_mm, segments.thickening_percent, segments.circumferential_strain_percent):
        assert np.flatnonzero(np.isnan(values)).tolist() == list(range(6))


def test_a_wall_that_shortens_but_does_not_thicken_is_marked():
    normal = NormalRanges(np.tile([[-30], [-15]], 16), np.full(16, 10))
    assert measured(X_Y / 0.8).compared_with(normal).outside_expected.all()
    assert not measured(squeezed(350)).compared_with(normal).outside_expected.any()


def test_the_wall_is_compared_at_es_with_the_same_tissue_in_the_slice_to_which_it_has_descended():
    walls = np.array([6, 12, 18])
    labels = labels_at(X_Y, INNER + walls), labels_at(X_Y, INNER + np.array([0, 6, 12]))
    pulls = np.stack([0 * PLACES, 0 * PLACES - 10 * AXES[:, 2]], 3)
    times = np.array([0, 0.3])
    segments, _ = measure_segments(labels, AFFINE, WALL, DisplacementSequence(pulls, AFFINE), 1, times, times >= 0)
    assert segments.thickening_percent[:12] == pytest.approx(0, abs=2)
