"""Measure and Complete, and the map of images."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PhaseFlowSlicerLib.Discards import Discards
from PhaseFlowSlicerLib.Display.Captions import STAND_IN_MARK
from PhaseFlowSlicerLib.Output.ReadingBack import beatOf
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel.ImageMap import Cell
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtTest import QTest

from PhaseFlowCore import read_stack
from PhaseFlowCore.vocabulary import NOTICES, SYNTHETIC_MARK
from Testing.slicer_extension import scenes
from Testing.slicer_extension.harness.pythonqt import unwrap
from Testing.slicer_extension.scenes import FRAMES, click_on, phantom_cine, texts_in

RIGHT = Qt.MouseButton.RightButton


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
    assert offered_jobs(app) == ["measure", "complete", "synthesize"] and not app.ui.esSelector.visible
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
    result = scenes.run(app, "complete")
    assert ui.noticeLabel.text == NOTICES["complete"] and not ui.efSlider.visible and not ui.weakenRow.visible
    assert "59&nbsp;acquired" in ui.mapLabel.text and "Slice 3, frame 4: blank." in ui.mapLabel.text
    for cell, red, green in (
        (Cell(3, 8), SYNTHETIC_MARK, "Real image"),
        (Cell(4, 8), "Real image", "Real image"),
        (Cell(4, 7), SYNTHETIC_MARK, STAND_IN_MARK),
    ):
        click_on(app, images, cell, RIGHT)
        assert texts_in(app, "Red") == [f"Mid\nslice {cell.slice}\nframe {cell.frame}", red]
        assert texts_in(app, "Green")[-1] == green
    click_on(app, images, Cell(4, 8), RIGHT)
    assert texts_in(app, "3D") == [f"PARTLY {SYNTHETIC_MARK}"]
    app.window.ensureWidgetVisible(unwrap(images))
    QTest.mouseMove(unwrap(images), QPointF(*images.centreOf(Cell(3, 8))).toPoint())
    assert app.dialogs.tip == "Slice 3, frame 8: discarded, then filled: blank"
    click_on(app, images, Cell(4, 7))
    assert app.logic.choices().discard is None, "a filled image has nothing to discard"

    # Saving reverses this left-handed cine's slices, but not their numbers.
    scenes.reopen(app, tmp_path / "scene.mrb")
    result = app.logic.result()
    app.window.ensureWidgetVisible(unwrap(images))
    place = unwrap(images).mapToGlobal(QPoint())
    click_on(app, images, Cell(6, 0), wait=False)
    app.until_started()
    assert unwrap(images).mapToGlobal(QPoint()) == place and "Updating" in ui.mapLabel.text
    app.settle()
    assert unwrap(images).mapToGlobal(QPoint()) == place and ui.errorLabel.text == ""
    assert Result.all() == [result] and texts_in(app, "Red")[-1] == SYNTHETIC_MARK
    rows = scenes.figures(ui.figuresLabel.text)
    assert {"EF", "EDV"} <= set(rows["LV ◐ partly predicted"]) and set(rows.get("LV ● measured", ())) <= {"ESV"}

    folder = scenes.export(app, tmp_path)
    is_kept = (read_stack(folder / "cine.nii.gz").voxels[..., ::2] == cine.voxels).all(axis=(0, 1))
    assert folder.name == "completed-cine" and np.argwhere(~is_kept).tolist() == [[3, 4], [6, 0]]
    summary = json.loads((folder / "summary.json").read_text())
    assert {"slice": 6, "frames": [0], "reason": "named"} in summary["discarded"]

    click_on(app, images, Cell(6, 0))
    assert [6, 0] not in result.summary["filled"] and "EDV" in scenes.figures(ui.figuresLabel.text)["LV ● measured"]


def test_a_measurement_is_real_but_for_its_gaps_and_is_saved_exported_and_reported(app, tmp_path):
    cine, ui = with_a_blank_image(), app.ui
    scenes.choose(app, replace(cine, voxels=np.roll(cine.voxels, 1, axis=3)))
    result = scenes.run(app, "measure")
    summary, before = result.summary, beatOf(result)
    assert list(scenes.figures(ui.figuresLabel.text)) == ["LV ● measured", "RV ● measured"]
    assert not any("synthetic" in node.GetName().lower() for node in result.nodes())
    np.testing.assert_allclose(np.unique(scenes.plotted(result)["Measured"]), np.unique(before.curves.lv[:5]))
    app.click("edButton")
    assert result.browser.GetSelectedItemNumber() == summary["ed_frame"] != 5
    assert [texts_in(app, name)[-1] for name in ("Red", "3D")] == ["Real image", "From the real image"]
    assert ui.maskSelector.nodeCount() == 0

    scenes.reopen(app, tmp_path / "scene.mrb")
    click_on(app, app.panel.map.canvas, Cell(3, 5), RIGHT)
    assert texts_in(app, "Red")[-1] == STAND_IN_MARK
    click_on(app, app.panel.wall.canvas, 9)
    low, high = (f"{end:.0f}".replace("-", "\N{MINUS SIGN}") for end in before.expected[:, 8])
    assert f"expected {low} to {high}" in ui.segmentLabel.text and "never a diagnosis" in ui.segmentLabel.text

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
    assert Discards(before, [0, None, 1, None, 2, None]).toggled(*click) == after


def test_a_cine_that_was_sorted_anew_loses_only_whole_slices():
    discards = Discards("1", [None] * 3)
    assert discards.table(2).tolist() == [[False] * 3, [True] * 3]
    assert (discards.toggled(0, 1), discards.toggled(0, None)) == ("1", "0; 1")
