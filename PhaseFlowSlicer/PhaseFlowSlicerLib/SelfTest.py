"""The main scenario, through the panel's own buttons. It runs inside Slicer, and in the test harness."""

import time
import unittest
from typing import Any

import numpy as np
import slicer
import vtk

from PhaseFlowCore.vocabulary import SYNTHETIC_MARK
from PhaseFlowSlicerLib import Application, Arrays, Nodes
from PhaseFlowSlicerLib.Display import Captions
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel.Panel import Panel
from PhaseFlowSlicerLib.Tasks import POLL_INTERVAL_S


def playScenario(test: unittest.TestCase, panel: Panel) -> None:
    def click(button: Any) -> None:
        test.assertTrue(button.enabled, f"{button.objectName} should be enabled")
        button.click()
        _finish(test, panel)

    ui = panel.ui
    click(ui.loadPhantomButton)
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

    click(ui.correctMaskButton)
    click(panel.banner.ui.useMaskButton)
    test.assertTrue(result.recipe.masked and result.browser.GetPlaybackActive(), "the mask should have been used")
    ui.efSlider.value = 35
    _finish(test, panel)
    test.assertEqual(Result.all(), [result], "the EF slider should change the result in place")
    test.assertAlmostEqual(result.summary["ef_percent"], 35, delta=1.5)

    click(ui.loadPhantomButton)
    test.assertIsNone(panel.logic.result(), "the next image should have no result yet")
    test.assertFalse(result.display("endocardium").GetVisibility(), "nor should it show the last one's contours")
    click(ui.synthesizeButton)
    click(ui.removeButton)
    test.assertEqual(Result.all(), [result], "each image should keep its own result")
    panel.logic.show(result)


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


def _finish(test: unittest.TestCase, panel: Panel) -> None:
    while panel.runner.busy:
        Application.processEvents()
        time.sleep(POLL_INTERVAL_S)
    Application.processEvents()
    test.assertEqual(panel.ui.errorLabel.text, "")
