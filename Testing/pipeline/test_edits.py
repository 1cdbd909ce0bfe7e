"""Corrections of single images, as Slicer makes them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from PhaseFlowCore.anatomy.segmentation import HeartSegmenter
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.phantom import make_phantom_cine
from PhaseFlowCore.methods.spatial.network import SpatialFlow
from PhaseFlowCore.options import Options
from PhaseFlowCore.pipeline.engine import Cache
from PhaseFlowCore.pipeline.inputs import Inputs
from PhaseFlowCore.study.edits import Edit, with_ventricle, without_erased_holes, without_ventricle
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

SLICE = 4


@pytest.fixture(scope="module")
def cine():
    return make_phantom_cine(frames=10, size=(80, 84, 10), spacing=(2.2, 2.2, 10)).cine


@pytest.fixture(scope="module")
def run(engine, cine):
    cache = Cache()

    def run(job, *edits, image=cine, es=None, **options):
        return engine.run(job, Inputs(image, es=es, edits=edits), Options(**options), cache=cache)

    return run


@pytest.fixture(scope="module")
def measured(run):
    return run("measure")


def grown(plane, label, into, pixels=2):
    return np.where(ndimage.binary_dilation(plane == label, iterations=pixels) & (plane == into), label, plane)


def forbid_segmenting(monkeypatch):
    monkeypatch.setattr(HeartSegmenter, "label", lambda *_: pytest.fail("it was segmented again"))


def test_an_edit_is_kept_sets_the_volume_and_spreads_to_nearby_frames_of_its_slice_alone(run, measured, monkeypatch):
    forbid_segmenting(monkeypatch)
    es, before = measured.summary["es_frame"], measured.labels
    drawn = grown(before[:, :, SLICE, es], LV, MYOCARDIUM, 3)
    drawn[2, 2] = RV
    result = run("measure", Edit(SLICE, es, drawn * 0, "input"), Edit(SLICE, es, drawn, "input", keys=("es",)))
    np.testing.assert_array_equal(result.labels[:, :, SLICE, es], drawn)
    changed = np.argwhere((result.labels != before).any((0, 1))).tolist()
    assert changed == [[SLICE, frame] for frame in (es - 1, es, es + 1)]
    assert result.record["labels"][SLICE, es - 2 : es + 2].tolist() == ["model", "propagated", "user", "propagated"]
    added = np.count_nonzero(drawn == LV) - np.count_nonzero(before[:, :, SLICE, es] == LV)
    summary = result.summary
    assert summary["esv_ml"] - measured.summary["esv_ml"] == pytest.approx(added * result.ed.voxel_volume_ml, abs=0.01)
    assert (summary["labels_source"], summary["sources"]["ef_percent"]) == ("user", "measured")
    assert result.fingerprint != measured.fingerprint
    assert not np.allclose(result.strain.radial[es, 0], measured.strain.radial[es, 0])


def test_an_edit_tracks_only_the_frames_that_it_changed_and_equals_a_cold_run(engine, cine, run, measured, monkeypatch):
    def expect(flow, scene, *others):
        tracked.append(len(scene))
        return own(flow, scene, *others)

    es, own, tracked = measured.summary["es_frame"], SpatialFlow.expect, []
    edit = Edit(SLICE, es, grown(measured.labels[:, :, SLICE, es], LV, MYOCARDIUM, 3), "input")
    run("measure")
    monkeypatch.setattr(SpatialFlow, "expect", expect)
    warm, slices = run("measure", edit), sum(tracked)
    cold = engine.run("measure", Inputs(cine, edits=(edit,)), Options())
    assert (sum(tracked) - slices) / slices == (cine.frame_count - 1) / 3
    assert np.array_equal(warm.labels, cold.labels)
    assert warm.displacement.vectors == pytest.approx(cold.displacement.vectors, abs=0.05)


def test_frames_that_were_edited_as_ed_and_es_stay_so_unless_others_are_asked_for(run, measured):
    ed, es = measured.summary["ed_frame"], measured.summary["es_frame"]
    edits = [
        Edit(index, frame, grown(measured.labels[:, :, index, frame], *labels), "input", keys=(key,))
        for frame, key, labels in ((ed, "ed", (MYOCARDIUM, LV)), (es, "es", (LV, MYOCARDIUM)))
        for index in range(10)
    ]
    result = run("measure", *edits)
    assert result.curves.lv.argmax() != ed and result.curves.lv.argmin() != es
    for name in ("ed_frame", "es_frame", "rv_ed_frame", "rv_es_frame", "rv_ef_percent"):
        assert result.summary[name] == measured.summary[name]
    assert run("measure", *edits, es_frame=es + 1).summary["es_frame"] == es + 1


def test_a_wall_that_was_drawn_with_its_papillary_muscles_is_kept_and_loses_them_as_cavity(run, measured):
    drawn = run("measure", papillary="wall").labels[:, :, SLICE, 0].copy()
    assert (drawn != measured.labels[:, :, SLICE, 0]).any()
    drawn[tuple(np.argwhere(drawn != measured.labels[:, :, SLICE, 0])[0])] = LV
    edit = Edit(SLICE, 0, drawn, "input", has_papillary_wall=True)
    np.testing.assert_array_equal(run("measure", edit, papillary="wall").labels[:, :, SLICE, 0], drawn)
    np.testing.assert_array_equal(run("measure", edit).labels, measured.labels)


def test_edits_that_leave_no_lv_or_are_of_another_image_are_refused(run, measured):
    empty = [Edit(index, 0, without_ventricle(measured.labels[:, :, index, 0], LV), "input") for index in range(10)]
    with pytest.raises(InputError, match="without any LV cavity"):
        run("measure", *empty)
    with pytest.raises(InputError, match="another size"):
        run("measure", Edit(SLICE, 0, np.zeros((5, 5), np.uint8), "input"))


def test_a_synthesis_keeps_edits_of_its_given_and_its_predicted_images(run, monkeypatch):
    first = run("synthesize", frames=4)
    forbid_segmenting(monkeypatch)
    ed, es = first.summary["ed_frame"], first.summary["es_frame"]
    at_ed, at_es = (grown(first.labels[:, :, SLICE, frame], MYOCARDIUM, LV) for frame in (0, es))
    result = run("synthesize", Edit(SLICE, ed, at_ed, "input", keys=("ed",)), Edit(SLICE, es, at_es), frames=4)
    np.testing.assert_array_equal(result.labels[:, :, SLICE, [0, es]], np.stack([at_ed, at_es], 2))
    assert np.argwhere(result.record.is_edited).tolist() == [[SLICE, 0], [SLICE, es]]
    assert result.summary["edv_ml"] < first.summary["edv_ml"] and result.summary["sources"]["esv_ml"] == "predicted"


def test_an_es_stack_is_corrected_without_changing_ed(run, cine, monkeypatch):
    pair = {"image": cine.frame(0), "es": cine.frame(4)}
    first = run("measure", **pair)
    forbid_segmenting(monkeypatch)
    result = run("measure", Edit(SLICE, 0, without_ventricle(first.labels[:, :, SLICE, 1], RV), "es"), **pair)
    assert np.argwhere((result.labels != first.labels).any((0, 1))).tolist() == [[SLICE, 1]]
    assert result.summary["rv_ef_percent"] > first.summary["rv_ef_percent"]


def test_an_edit_moves_with_its_image_when_that_is_repaired_and_rests_while_it_is_excluded(run, cine):
    voxels = cine.voxels.copy()
    voxels[:, :, SLICE] = np.roll(voxels[:, :, SLICE], 8, axis=0)
    image = replace(cine, voxels=voxels)
    drawn = grown(run("complete", image=image).labels[:, :, SLICE, 2], LV, MYOCARDIUM)
    result = run("complete", edit := Edit(SLICE, 2, drawn, "input"), image=image, repair=True)
    assert result.record["origin"][SLICE, 2] == "repaired"
    shift = np.rint(np.linalg.solve(cine.affine[:3, :3], result.record["shift_mm"][SLICE, 2])).astype(int)
    assert shift[0] < -5
    np.testing.assert_array_equal(result.labels[:, :, SLICE, 2], np.roll(drawn, shift[:2], (0, 1)))
    assert not run("complete", edit, image=image, discard=f"{SLICE}:2").record.is_edited.any()


def ring():
    radii = np.hypot(*(np.indices((21, 21)) - 10))
    return np.select([radii < 6, radii < 9], [LV, MYOCARDIUM]).astype(np.uint8)


@pytest.mark.parametrize("region", [np.s_[:8], np.s_[10, 10], np.s_[:]])
def test_cavity_that_is_erased_within_the_wall_becomes_wall(region):
    erased = np.zeros((21, 21), bool)
    erased[region] = True
    erased &= ring() == LV
    np.testing.assert_array_equal(without_erased_holes(ring() * ~erased, ring()), ring() - erased)


def test_the_walls_erased_inner_edge_becomes_cavity_and_its_outer_edge_nothing():
    wider = grown(ring(), LV, MYOCARDIUM, 1)
    np.testing.assert_array_equal(without_erased_holes(ring() * (wider == ring()), ring()), wider)
    thinner = grown(ring(), 0, MYOCARDIUM, 1)
    np.testing.assert_array_equal(without_erased_holes(thinner, ring()), thinner)


def test_a_cut_through_wall_and_cavity_stays_empty():
    drawn = ring()
    drawn[:8] = 0
    np.testing.assert_array_equal(without_erased_holes(drawn, ring()), drawn)


def test_an_included_ventricle_comes_from_the_nearest_frame_before_the_nearest_slice():
    table = np.zeros((2, 5, 21, 21), np.uint8)
    table[0, 4], table[0, 2], table[1, 0], table[0, 0, 0, 0] = ring(), np.roll(ring(), 1), np.roll(ring(), -1), RV
    included = with_ventricle(lambda *cell: table[cell], (2, 5), (0, 0), LV)
    np.testing.assert_array_equal(included, ring() + table[0, 0])
    with pytest.raises(InputError, match="draw it"):
        with_ventricle(lambda *_: ring(), (2, 5), (0, 0), RV)
