"""Measure and Complete, and the map of images."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PhaseFlowSlicerLib.Display.Captions import MARKS_OF_TAGS
from PhaseFlowSlicerLib.Output.ReadingBack import beatOf
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel.Canvas import Words
from PhaseFlowSlicerLib.Panel.ImageMap import Cell
from PhaseFlowSlicerLib.Selection import Selection
from PySide6.QtCore import QCoreApplication, QEvent, QPoint, QPointF, Qt
from PySide6.QtGui import QMouseEvent

from PhaseFlowCore import read_stack
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.study.record import Record
from PhaseFlowCore.vocabulary import NOTICES, SYNTHETIC_MARK
from Testing.slicer_extension import scenes
from Testing.slicer_extension.harness.pythonqt import unwrap
from Testing.slicer_extension.scenes import FRAMES, click_on, phantom_cine, texts_in

RIGHT, NO_IMAGE = Qt.MouseButton.RightButton, MARKS_OF_TAGS["NO IMAGE"]


def with_a_blank_image():
    """Slice 3 of frame 4."""
    voxels = phantom_cine().voxels.copy()
    voxels[:, :, 3, 4] = 0
    return replace(phantom_cine(), voxels=voxels, heart_rate=60.0)


def offered_jobs(app):
    return [job for job in ("measure", "complete", "synthesize") if getattr(app.ui, f"{job}Button").visible]


def test_the_panel_offers_what_fits_the_image(app):
    scenes.choose(app, name="ES")
    scenes.choose(app, phantom_cine(), name="Cine")
    assert offered_jobs(app) == ["measure", "complete", "synthesize"]
    assert not (app.ui.esSelector.visible or app.ui.efSlider.visible)
    scenes.choose(app, name="ED")
    assert offered_jobs(app) == ["synthesize"] and scenes.offered(app.ui.esSelector) == ["None", "ES", "Load a file…"]
    scenes.pick(app.ui.esSelector, "ES")
    assert offered_jobs(app) == ["measure", "synthesize"]
    assert not (app.ui.efSlider.visible or app.ui.phaseSelector.enabled)
    scenes.choose(app, name="Next patient")
    assert offered_jobs(app) == ["synthesize"] and app.ui.esSelector.currentText == "None"


def test_a_completion_is_marked_image_by_image_and_a_click_discards_one_even_after_saving(app, tmp_path):
    cine, ui, images = with_a_blank_image(), app.ui, app.panel.map.canvas
    scenes.choose(app, cine, frames=2 * FRAMES)
    ui.edFrameSpinBox.value = 0
    result = scenes.run(app, "complete")
    assert ui.noticeLabel.text == NOTICES["complete"] and not ui.efSlider.visible and not ui.weakenRow.visible
    assert "59&nbsp;acquired" in ui.mapLabel.text and "Slice 3, frame 4: blank." in ui.mapLabel.text
    made = f"\n{result.summary['appearance']}"
    for cell, red, green in (
        (Cell(3, 8), SYNTHETIC_MARK, "Real image"),
        (Cell(4, 8), "Real image", "Real image"),
        (Cell(4, 7), SYNTHETIC_MARK, NO_IMAGE),
    ):
        click_on(app, images, cell)
        assert texts_in(app, "Red") == [
            f"Mid\nslice {cell.slice}\nframe {cell.frame}{made * (red == SYNTHETIC_MARK)}",
            red,
        ]
        assert texts_in(app, "Green")[-1] == green
    click_on(app, images, Cell(4, 8))
    assert texts_in(app, "3D") == [f"PARTLY {SYNTHETIC_MARK}"]
    unwrap(app.ui.scrollArea).ensureWidgetVisible(unwrap(images))
    # QTest.mouseMove would move the screen's own pointer, whose event may come late or go to another window.
    point, none = QPointF(*images.centreOf(Cell(3, 8))), Qt.MouseButton.NoButton
    move = QMouseEvent(QEvent.Type.MouseMove, point, point, none, none, Qt.KeyboardModifier.NoModifier)
    QCoreApplication.sendEvent(unwrap(images), move)
    assert app.dialogs.tip == "Slice 3, frame 8: excluded, then filled: blank"
    click_on(app, images, Cell(4, 7), RIGHT)
    assert app.logic.choices().discard is None, "a filled image has nothing to discard"

    # Saving reverses this left-handed cine's slices, but not their numbers.
    scenes.reopen(app, tmp_path / "scene.mrb")
    result = app.logic.result()
    unwrap(app.ui.scrollArea).ensureWidgetVisible(unwrap(images))
    place = unwrap(images).mapToGlobal(QPoint())
    click_on(app, images, Cell(6, 0), RIGHT, wait=False)
    app.until_started()
    assert unwrap(images).mapToGlobal(QPoint()) == place and "Updating" in ui.mapLabel.text
    app.settle()
    assert unwrap(images).mapToGlobal(QPoint()) == place and ui.errorLabel.text == ""
    assert Result.all() == [result] and texts_in(app, "Red")[-1] == SYNTHETIC_MARK
    rows = scenes.rows(ui.measurementsLabel.text)
    assert {"EF", "EDV"} <= set(rows["LV ◐ partly predicted"]) and set(rows.get("LV ● measured", ())) <= {"ESV"}

    folder = scenes.export(app, tmp_path)
    is_kept = (read_stack(folder / "cine.nii.gz").voxels[..., ::2] == cine.voxels).all(axis=(0, 1))
    assert folder.name == "completed-cine" and np.argwhere(~is_kept).tolist() == [[3, 4], [6, 0]]
    summary = json.loads((folder / "summary.json").read_text())
    assert {"slice": 6, "frames": [0], "reason": "named"} in summary["discarded"]

    click_on(app, images, Cell(6, 0), RIGHT)
    assert [6, 0] not in result.summary["filled"] and "EDV" in scenes.rows(ui.measurementsLabel.text)["LV ● measured"]


def test_a_measurement_is_real_but_for_its_gaps_and_is_saved_exported_and_reported(app, tmp_path):
    cine, ui = with_a_blank_image(), app.ui
    scenes.choose(app, replace(cine, voxels=np.roll(cine.voxels, 1, axis=3)))
    result = scenes.run(app, "measure")
    summary, before = result.summary, beatOf(result)
    assert list(scenes.rows(ui.measurementsLabel.text)) == ["LV ● measured", "RV ● measured"]
    assert not any("synthetic" in node.GetName().lower() for node in result.nodes())
    np.testing.assert_allclose(np.unique(scenes.plotted(result)["Measured LV"]), np.unique(before.curves.lv[:5]))
    app.click("edButton")
    assert result.browser.GetSelectedItemNumber() == summary["ed_frame"] != 5
    assert [texts_in(app, name)[-1] for name in ("Red", "3D")] == ["Real image", "From the real image"]
    assert ui.maskSelector.nodeCount() == 0

    scenes.reopen(app, tmp_path / "scene.mrb")
    click_on(app, app.panel.map.canvas, Cell(3, 5))
    assert texts_in(app, "Red")[-1] == NO_IMAGE
    click_on(app, app.panel.wall.canvas, 9)
    low = f"{before.segments.expected_low_percent[8]:.0f}".replace("-", "\N{MINUS SIGN}")
    assert f"normally {low} to" in ui.segmentLabel.text and "never a diagnosis" in ui.segmentLabel.text

    folder = scenes.export(app, tmp_path)
    saved = json.loads((folder / "summary.json").read_text())
    assert folder.name == "measured-heart" and not (folder / "cine.nii.gz").exists() and not saved["synthetic"]
    np.testing.assert_array_equal(read_stack(folder / "labels.nii.gz").voxels, before.labels)
    app.click("reportButton")
    [page] = map(Path, app.dialogs.pages)
    assert page.read_bytes() == (folder / "report.html").read_bytes() and app.logic._worker.folder in page.parents
    app.dialogs.has_browser = False
    app.click("reportButton")
    assert "No web browser" in ui.errorLabel.text


@pytest.mark.parametrize(
    ("before", "click", "after"),
    [
        (None, (3, 2), "3:1"),
        ("3:1", (3, 2), None),
        ("3:0; 5", (3, 2), "3:0-1; 5"),
        ("3:1", (3, None), "3"),
        ("3,4", (3, None), "4"),
        ("3", (3, 2), "3:0, 2"),
        ("3", (3, 1), "3"),
    ],
)
def test_a_click_names_the_inputs_frame(before, click, after):
    record = Record.from_fields({"origin": np.full((6, 6), "acquired"), "input_frame": [0, -1, 1, -1, 2, -1]})
    assert Selection(before, record).toggled(*click) == after


def test_a_click_in_a_slice_that_was_rolled_or_sorted_names_that_slices_own_frame():
    record = Record.from_fields({"origin": np.full((2, 3), "resorted"), "input_frame": [[0, 1, 2], [7, 5, 6]]})
    assert Selection(None, record).toggled(1, 0) == "1:7"
    assert Selection("1:7; 0", record).table().tolist() == [[True] * 3, [True, False, False]]


def with_a_shifted_slice():
    """Slice 5, by 19 mm."""
    voxels = phantom_cine().voxels.copy()
    voxels[:, :, 5] = np.roll(voxels[:, :, 5], 11, axis=0)
    return replace(phantom_cine(), voxels=voxels)


def test_a_suspect_slice_is_kept_and_listed_until_its_repair_is_accepted_or_rejected(app, tmp_path):
    cine, ui = with_a_shifted_slice(), app.ui
    scenes.choose(app, cine)
    result = scenes.run(app, "complete")
    np.testing.assert_array_equal(beatOf(result).cine, cine.voxels)
    assert "Slice 5, frames 0-5: shifted" in ui.suspectsLabel.text and "6&nbsp;suspect" in ui.mapLabel.text
    assert "Review before use" in ui.warningsLabel.text and "off to one side" in ui.warningsLabel.text
    assert "--" not in ui.warningsLabel.text
    assert [part.text for part in app.panel.map.canvas.parts() if isinstance(part, Words)].count("?") == FRAMES
    scenes.follow(app, "show/5/shifted")
    assert texts_in(app, "Red")[0].endswith("slice 5\nframe 0\nsuspect") and texts_in(app, "Red")[1] == "Real image"

    scenes.follow(app, "repair/5/shifted")
    assert Result.all() == [result] and result.summary["options"]["repair"] == "5:0-5"
    assert np.flatnonzero((beatOf(result).cine != cine.voxels).any((0, 1, 3))).tolist() == [5]
    assert [texts_in(app, name)[-1] for name in ("Red", "Green")] == [MARKS_OF_TAGS["REPAIRED"], "Real image"]
    assert "LV ● measured" not in scenes.rows(ui.measurementsLabel.text)

    scenes.reopen(app, tmp_path / "scene.mrb")
    result = app.logic.result()
    assert "Slice 5, frames 0-5: repair accepted" in ui.suspectsLabel.text and not app.logic.isBehind()
    click_on(app, app.panel.map.canvas, Cell(5, 1))
    assert texts_in(app, "Red")[-1] == MARKS_OF_TAGS["REPAIRED"]
    scenes.follow(app, "undo/repair/5")
    scenes.follow(app, "keep/5/shifted")
    np.testing.assert_array_equal(beatOf(result).cine, cine.voxels)
    assert result.summary["suspect"] == [] and "off to one side" not in ui.warningsLabel.text

    # A measurement repairs nothing, and takes over the decision to keep.
    measurement = scenes.run(app, "measure")
    assert "kept as acquired" in ui.suspectsLabel.text
    scenes.follow(app, "undo/keep/5")
    assert "repair/" not in ui.suspectsLabel.text
    scenes.follow(app, "discard/5/shifted")
    assert measurement.summary["discarded"] == [{"slice": 5, "frames": list(range(FRAMES)), "reason": "named"}]


def test_the_es_frame_and_the_papillary_muscles_reach_a_measurement_and_notes_call_for_no_review(app):
    ui = app.ui
    scenes.choose(app, replace(phantom_cine(), notices=(Notice("series_chosen", "Used series 5."),)))
    ui.esFrameSpinBox.value, ui.papillaryComboBox.currentIndex = 3, 1
    summary = scenes.run(app, "measure").summary
    assert (summary["es_frame"], summary["options"]["papillary"]) == (3, "wall")
    assert "Note: Used series 5." in ui.notesLabel.text and "series 5" not in ui.warningsLabel.text
    assert ui.warningsLabel.visible == summary["needs_review"]
