"""The shape of the labels, their agreement over time, and what each part of the segmenter adds."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from PhaseFlowCore.anatomy import segmentation
from PhaseFlowCore.anatomy.anatomy import Pose
from PhaseFlowCore.anatomy.segmentation import Evidence, in_one_piece, main_parts, with_gradual_base
from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.imaging.reading import read_stack
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.pipeline.table import read_study
from PhaseFlowCore.study.labels import dice
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV
from Testing.anatomy.artefacts import cropped, padded

FRAMES, ES = 20, 8


@pytest.fixture(scope="module")
def phantom():
    return make_phantom_cine(frames=FRAMES, size=(80, 72, 6), spacing=(2, 2, 15))


@pytest.fixture
def study(phantom):
    """The phantom with its true labels, which a test may write to."""
    study = read_study({"input": phantom.cine})
    evidence = np.zeros((*study.record.shape, Evidence.SIZE), np.float32)
    return replace(study, labels=study.layout.to_table(phantom.labels.copy()), evidence=evidence)


def base_of(study):
    return int(study.layout.numbers.argmin())


def smoothed(study):
    return with_gradual_base(replace(study), Pose.of(study.labels[:, 0], study.layout.grid))


def ring(gap_degrees=0):
    y, x = np.mgrid[-32:32, -32:32]
    radius, is_open = np.hypot(x, y), np.abs(np.degrees(np.arctan2(y, x))) < gap_degrees / 2
    return np.select([radius < 10, (radius < 15) & ~is_open, np.hypot(x + 16, y) < 12], [LV, MYOCARDIUM, RV]).astype(
        "u1"
    )


def test_any_labels_become_one_piece_with_no_holes():
    random = np.random.default_rng(0)
    specks = ndimage.gaussian_filter(random.normal(size=(40, 64, 64)), (0, 1.5, 1.5)) > 0.2
    noisy = np.where(specks, random.integers(4, size=(40, 8, 8)).repeat(8, 1).repeat(8, 2), ring()).astype("u1")
    for plane in in_one_piece(noisy):
        for region in (plane == LV, plane >= MYOCARDIUM, plane == RV):
            assert ndimage.label(region)[1] == 1
            assert (ndimage.binary_fill_holes(region) == region).all()


def test_tidy_labels_stay_as_they_are():
    assert (in_one_piece(ring()[None])[0] == ring()).all()


@pytest.mark.parametrize(("gap_degrees", "is_closed"), [(40, True), (140, False)])
def test_a_thin_wall_is_closed_and_an_outflow_tract_is_not(gap_degrees, is_closed):
    plane = in_one_piece(ring(gap_degrees)[None])[0]
    assert ((plane == LV) == (ring() == LV)).all()
    assert ndimage.binary_fill_holes(plane == MYOCARDIUM)[32, 32] == is_closed


def test_an_island_goes_and_the_part_beyond_a_blank_slice_stays():
    labels = np.pad(np.stack([ring()] * 6), ((0, 0), (0, 0), (0, 30)))
    labels[3] = 0
    with_island = labels.copy()
    with_island[:2, 5:15, 75:85] = LV
    assert (main_parts(with_island) == labels).all()


def test_a_base_that_vanishes_for_one_frame_is_restored_and_doubted(study):
    base, true = base_of(study), study.areas[LV].copy()
    study.labels[base, ES] = 0
    after = smoothed(study)
    assert after.areas[LV, base, ES] == pytest.approx(true[base, ES], rel=0.2)
    assert after.evidence[..., Evidence.DISAGREEMENT.start].max(0).argmax() == ES
    assert (np.delete(after.areas[LV], base, 0) == np.delete(true, base, 0)).all()


@pytest.mark.parametrize("cavity", [LV, RV])
def test_the_base_leaves_a_slice_gradually_wherever_the_cine_starts(study, cavity):
    base = base_of(study)
    study.labels[base, 3:14] = 0
    rolled = study.rearranged(np.tile((np.arange(FRAMES) + 3) % FRAMES, (len(study.labels), 1)))
    assert np.abs(np.diff(study.areas[cavity, base])).max() > 0.6 * study.areas[cavity, base].max()
    areas = smoothed(study).areas[cavity, base]
    assert np.abs(np.diff(areas)).max() < 0.45 * areas.max()
    assert areas[ES] == 0
    assert np.roll(smoothed(rolled).areas[cavity, base], 3) == pytest.approx(areas, abs=0.03 * areas.max())


def test_a_missing_image_neither_stops_the_smoothing_nor_gets_labels(study):
    base, lost = base_of(study), np.zeros(study.record.shape, bool)
    lost[base, 15] = True
    study.labels[base, [ES, 15]] = 0
    areas = smoothed(replace(study, record=study.record.updated(lost, origin="missing"))).areas[LV, base]
    assert np.flatnonzero(areas == 0).tolist() == [15]


def test_a_smooth_base_and_frames_out_of_order_are_left_alone(study):
    shuffled = study.rearranged(np.tile(np.random.default_rng(0).permutation(FRAMES), (len(study.labels), 1)))
    for own in (study, shuffled):
        before = own.labels.copy()
        assert (smoothed(own).labels == before).all()


def test_averaging_over_time_steadies_the_labels_of_a_noisy_cine(engine, study, monkeypatch):
    middle = slice(2, 4)
    noise = np.random.default_rng(0).normal(0, 45, study.images.shape)
    has_image = np.isin(np.arange(6), range(6)[middle])[:, None]
    noisy = replace(
        study, images=np.abs(study.images + noise), record=study.record.updated(~has_image, origin="missing")
    )

    def flicker():
        labels = engine.model.segmenter.label(noisy, Pose.of(study.labels[:, 0], study.layout.grid)).labels[middle]
        assert dice(labels == LV, study.labels[middle] == LV) > 0.85
        return np.count_nonzero((labels[:, 1:-1] != labels[:, 2:]) & (labels[:, 1:-1] != labels[:, :-2]))

    averaged = flicker()
    monkeypatch.setattr(segmentation, "_FEWEST_SMOOTHED", FRAMES + 1)
    assert averaged < 0.7 * flicker()


def test_neighbouring_slices_show_the_heart_where_a_slice_hides_it(engine, real_pair, monkeypatch):
    stack, truth = real_pair.stacks[0], real_pair.labels[..., 0]
    index = int(np.median(np.argwhere(truth == LV)[:, 2]))
    voxels = stack.voxels.copy()
    voxels[..., index] = ndimage.gaussian_filter(voxels[..., index], 6)
    study = read_study({"input": replace(stack, voxels=voxels)})
    pose = Pose.of(study.layout.to_slices(truth), study.layout.grid)

    def score():
        labels = study.layout.to_voxels(engine.model.segmenter.label(study, pose).labels)[:, :, index, 0]
        return np.mean([dice(labels == label, truth[..., index] == label) for label in (RV, MYOCARDIUM, LV)])

    with_neighbours = score()
    monkeypatch.setattr(segmentation, "_neighbours", lambda count, _: np.c_[np.arange(count), np.full((count, 2), -1)])
    assert with_neighbours > score() + 0.03


def test_a_heart_of_half_the_size_gets_the_same_labels(analysed, real_pair):
    stack = real_pair.stacks[0]
    large, small = (analysed(replace(stack, affine=stack.affine * [*[scale] * 3, 1])).study for scale in (1, 0.45))
    assert min(dice(large.labels == label, small.labels == label) for label in (RV, MYOCARDIUM, LV)) > 0.93


def test_a_real_cine_cropped_padded_and_rolled_keeps_its_efs(engine, real_data):
    cine = read_stack(real_data / "acdc" / "patient090" / "patient090_4d.nii.gz")
    changed = padded(cropped(replace(cine, voxels=np.roll(cine.voxels, 5, 3))))
    first, second = (engine.analyse("measure", Inputs(one), Options()).study for one in (cine, changed))
    assert second.ejection_fraction(LV) == pytest.approx(first.ejection_fraction(LV), abs=1)
    assert second.ejection_fraction(RV) == pytest.approx(first.ejection_fraction(RV), abs=3)
