"""Each job, through the panel's own buttons. It runs inside Slicer, and in the test harness."""

import time
import unittest
from functools import partial
from typing import Any

import numpy as np
import slicer
import vtk

from PhaseFlowCore.imaging.stack import Cine
from PhaseFlowCore.study.record import REASONS
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV, SYNTHETIC_MARK
from PhaseFlowSlicerLib import Application, Arrays, Nodes
from PhaseFlowSlicerLib.Display import Captions
from PhaseFlowSlicerLib.Display.SliceLines import linesIn
from PhaseFlowSlicerLib.Input import Samples
from PhaseFlowSlicerLib.Input.Loading import addImage
from PhaseFlowSlicerLib.Output.ReadingBack import labelsAt
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel.ImageMap import Cell
from PhaseFlowSlicerLib.Panel.Panel import Panel
from PhaseFlowSlicerLib.Tasks import POLL_INTERVAL_S, wait

_SEGMENT, _ES_FRAME, _FRAMES, _SLICE = 11, 5, 8, 5


def playScenario(test: unittest.TestCase, panel: Panel) -> None:
    """Run every job on the phantom, and leave a synthetic beat playing."""
    synthesis = _playWithAStack(test, panel)
    _playWithACine(test, panel, synthesis)
    _playWithAnEsStack(test, panel)
    panel.logic.show(synthesis)


def _playWithAStack(test: unittest.TestCase, panel: Panel) -> Result:
    ui, click = panel.ui, partial(_click, test, panel)
    click(ui.loadPhantomButton)
    panel.logic.choose(frames=_FRAMES)
    ed = slicer.util.arrayFromVolume(panel.logic.choices().input)
    click(ui.synthesizeButton)
    [result] = Result.all()
    test.assertTrue(result.browser.GetPlaybackActive(), "the heart should be beating")
    click(ui.edButton)
    test.assertTrue(np.array_equal(slicer.util.arrayFromVolume(result.proxy("cine")), ed), "ED should be the input")
    edVolumes = _checkFrame(test, result, Captions.REAL_MARK)
    click(ui.esButton)
    for before, after in zip(edVolumes, _checkFrame(test, result, SYNTHETIC_MARK), strict=True):
        test.assertAlmostEqual(100 * (1 - after / before), result.summary["ef_percent"], delta=3)
    first, es = result.node("cine").GetNthDataNode(0), Arrays.voxelsOf(result.proxy("cine").GetImageData()) / 1
    # Not the end slices, into which tissue may move from outside the stack.
    error, change = (
        np.abs(image - es)[:, :, 2:-2].sum()
        for image in (resampled(first, result.proxy("displacement")), Arrays.voxelsOf(first.GetImageData()))
    )
    test.assertLess(error, 0.5 * change, "ED, moved, should be ES")

    click(ui.playButton)
    appearance = result.summary["appearance"]
    ui.efSlider.value = 35
    _finish(test, panel)
    test.assertEqual(result.summary["appearance"], appearance, "at rest, the pictures should be as they were chosen")
    test.assertEqual(Result.all(), [result], "the EF slider should change the result in place")
    test.assertAlmostEqual(result.summary["ef_percent"], 35, delta=1.5)

    strain = _strain(result, _SEGMENT)
    panel.wall.canvas.clickAt(panel.wall.canvas.centreOf(_SEGMENT))
    ui.weakenSlider.value = 100
    _finish(test, panel)
    test.assertLess(abs(_strain(result, _SEGMENT)), 0.8 * abs(strain), "the picked segment should be weaker")
    return result


def _playWithACine(test: unittest.TestCase, panel: Panel, earlier: Result) -> None:
    ui, click, images = panel.ui, partial(_click, test, panel), panel.map.canvas
    panel.logic.choose(frames=None)
    click(ui.loadCineButton)
    test.assertIsNone(panel.logic.result(), "the next image should have no result yet")
    test.assertFalse(earlier.display("endocardium").GetVisibility(), "nor should it show the last one's contours")
    click(ui.measureButton)
    measurement = Result.all()[-1]
    test.assertEqual(measurement.summary["sources"]["ef_percent"], "measured")
    test.assertNotIn("predicted", ui.measurementsLabel.text)
    test.assertIn("blank", ui.warningsLabel.text, "the checks of the input should be heard")
    click(ui.esButton)
    _checkFrame(test, measurement, Captions.REAL_MARK)
    _correct(test, panel, measurement)
    _lookAround(test, panel, measurement)

    click(ui.completeButton)
    completion, red = Result.all()[-1], _view("Red")
    [blank, *_others], good = completion.summary["filled"], Cell(5, 1)
    for cell, mark in ((Cell(*blank), SYNTHETIC_MARK), (Cell(blank[0] + 1, blank[1]), Captions.REAL_MARK)):
        images.clickAt(images.centreOf(cell))
        test.assertEqual(Captions.markOfSliceView(red), mark, "each image should have its own mark")
    images.clickAt(images.centreOf(good), isLeft=False)
    _finish(test, panel)
    test.assertIn(list(good), completion.summary["filled"], "a right click in the map should exclude that image")
    test.assertEqual(Captions.markOfSliceView(red), SYNTHETIC_MARK)
    report = wait(panel.logic.writeReport(completion, "Phantom Pat")).read_text(encoding="utf-8")
    test.assertTrue(REASONS["named"] in report and "Phantom Pat" in report, "the report should be this result's")
    click(ui.removeButton)
    test.assertEqual(Result.all(), [earlier, measurement], "each image and job should keep its own result")


def _correct(test: unittest.TestCase, panel: Panel, result: Result) -> None:
    """Erase some of the cavity at ES in Segment Editor, use each one-click action, and take it all back."""
    ui, click, before = panel.ui, partial(_click, test, panel), result.summary
    es, labels = before["es_frame"], labelsAt(result, before["es_frame"])
    click(ui.correctButton)
    draft, cavity = result.node("draft"), labels == LV
    erased = np.zeros_like(cavity)
    erased[..., _SLICE] = cavity[..., _SLICE] & ~np.roll(cavity[..., _SLICE], 2, axis=0)
    kept = Arrays.makeLabelmap((cavity & ~erased).astype(np.uint8), result.outline.ed.affine)
    slicer.vtkSlicerSegmentationsModuleLogic.SetBinaryLabelmapToSegment(kept, draft, "LV")
    click(panel.banner.ui.editEdButton)
    click(panel.banner.ui.doneButton)
    isKept = np.array_equal(labelsAt(result, es), np.where(erased, MYOCARDIUM, labels))
    test.assertTrue(isKept, "the cavity's erased edge should have become wall, and outlast a change of frame")
    test.assertLess(result.summary["esv_ml"], before["esv_ml"])
    test.assertIn("1 image", ui.editsLabel.text)

    panel.map.canvas.clickAt(panel.map.canvas.centreOf(Cell(_SLICE, es + 1)))
    click(ui.rvCheckBox)
    test.assertFalse((labelsAt(result, es + 1)[..., _SLICE] == RV).any(), "the RV should have been excluded")
    click(ui.makeEsButton)
    test.assertEqual(result.summary["es_frame"], es + 1)
    ui.undoButton.click()
    ui.undoButton.click()
    ui.esFrameSpinBox.value = ui.esFrameSpinBox.minimum
    _finish(test, panel)
    test.assertEqual(result.summary, before, "Undo should bring the first result back")


def _lookAround(test: unittest.TestCase, panel: Panel, result: Result) -> None:
    """Open the mosaic, chart the strain, and play a long-axis cine in step."""
    logic, cine = panel.logic, Samples.cine()
    _click(test, panel, panel.ui.mosaicButton)
    test.assertEqual(panel.mosaic.ui.picturesLabel.text.count("<img"), 2 * cine.voxels.shape[2])
    panel.mosaic.close()
    logic.showChart(result, "strain")
    test.assertIn("strain", result.node("chart").GetYAxisTitle())

    row = int(np.argwhere(labelsAt(result, 0) == LV)[:, 1].mean())
    affine = Arrays.shifted(cine.affine, (0, row, 0))[:, [0, 2, 1, 3]]
    cut = addImage(Cine(cine.voxels[:, row, :, None], affine), "Phantom long axis")
    logic.showLongAxis(result, Nodes.holderOf(cut).GetName())
    logic.goTo(result, _ES_FRAME)
    shown = Arrays.voxelsOf(result.proxy("longAxis").GetImageData())[..., 0]
    test.assertTrue(np.array_equal(shown, cine.voxels[:, row, :, _ES_FRAME]), "the long axis should be in step")
    test.assertEqual(len(linesIn(_view("Yellow"))), cine.voxels.shape[2], "each slice should be drawn on it")
    _finish(test, panel)


def _playWithAnEsStack(test: unittest.TestCase, panel: Panel) -> None:
    """Alone, and then beside its ED."""
    ui, click, logic, cine = panel.ui, partial(_click, test, panel), panel.logic, Samples.cine()
    ed, es = addImage(cine.frame(0), "Phantom ED"), addImage(cine.frame(_ES_FRAME), "Phantom ES")
    logic.choose(input=es, frames=4)
    logic.choose(phase="es")
    panel.refresher.now()
    click(ui.synthesizeButton)
    test.assertEqual(Result.all()[-1].summary["sources"]["edv_ml"], "predicted")
    click(ui.removeButton)

    logic.choose(input=ed)
    logic.choose(es=es)
    click(ui.synthesizeButton)
    result = Result.all()[-1]
    test.assertEqual(result.summary["sources"]["ef_percent"], "measured")
    click(ui.esButton)
    _checkFrame(test, result, Captions.REAL_MARK)

    folder = wait(logic.export(result, logic.scratchFolder(), []))
    loaded = wait(logic.loadFile(str(folder / "cine.nii.gz")))
    Nodes.browserOfProxy(loaded).SetSelectedItemNumber(1)
    test.assertEqual(Captions.markOfSliceView(_view("Red")), SYNTHETIC_MARK, "an export should keep its mark")
    result.remove()
    logic.choose(frames=None)


def _view(name: str) -> Any:
    return Application.scene().GetSingletonNode(name, "vtkMRMLSliceNode")


def _strain(result: Result, segment: int) -> float:
    segments = result.outline.segments
    return float(segments.circumferential_strain_percent[segment - 1]) if segments else np.nan


def _checkFrame(test: unittest.TestCase, result: Result, mark: str) -> tuple[float, float]:
    """Returns the LV's size by its labels and by its surface."""
    for view in Nodes.nodesOfClass("vtkMRMLSliceNode"):
        if result.proxy("cine") in Nodes.volumesIn(view):
            test.assertEqual(Captions.markOfSliceView(view), mark)
    cavity = slicer.util.arrayFromSegmentBinaryLabelmap(result.proxy("segmentation"), "LV", result.proxy("cine"))
    surface = vtk.vtkMassProperties()
    surface.SetInputData(result.proxy("endocardium").GetPolyData())
    return float(np.count_nonzero(cavity)), surface.GetVolume()


def resampled(volume: Any, transformNode: Any) -> np.ndarray:
    """(x, y, z): the volume as Slicer draws it under the transform, on the volume's own grid."""
    affine, fromWorld = Arrays.affineOf(volume), vtk.vtkGeneralTransform()
    transformNode.GetTransformFromWorld(fromWorld)
    indexToIndex = vtk.vtkGeneralTransform()
    indexToIndex.PostMultiply()
    indexToIndex.Concatenate(slicer.util.vtkMatrixFromArray(affine))
    indexToIndex.Concatenate(fromWorld)
    indexToIndex.Concatenate(slicer.util.vtkMatrixFromArray(np.linalg.inv(affine)))
    reslice = vtk.vtkImageReslice()
    reslice.SetInputData(volume.GetImageData())
    reslice.SetResliceTransform(indexToIndex)
    reslice.SetInterpolationModeToLinear()
    reslice.Update()
    return Arrays.voxelsOf(reslice.GetOutput()).astype(float)


def _click(test: unittest.TestCase, panel: Panel, button: Any) -> None:
    test.assertTrue(button.enabled and not button.isHidden(), f"{button.objectName} should be offered")
    button.click()
    _finish(test, panel)


def _finish(test: unittest.TestCase, panel: Panel) -> None:
    for _turn in range(3):  # an edit reaches the runner by way of the event loop
        Application.processEvents()
        while panel.runner.busy:
            Application.processEvents()
            time.sleep(POLL_INTERVAL_S)
    test.assertEqual(panel.ui.errorLabel.text, "")
