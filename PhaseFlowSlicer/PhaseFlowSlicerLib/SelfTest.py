"""The main scenario, through the panel's own buttons. It runs inside Slicer, and in the test harness."""

import time
import unittest
from typing import Any

import numpy as np
import slicer
import vtk

from PhaseFlowSlicerLib import Application, Arrays
from PhaseFlowSlicerLib.Output.Result import Result
from PhaseFlowSlicerLib.Panel.Panel import Panel
from PhaseFlowSlicerLib.Tasks import POLL_INTERVAL_S


def playScenario(test: unittest.TestCase, panel: Panel) -> None:
    ui = panel.ui
    ui.loadPhantomButton.click()
    _finish(test, panel)
    ed = slicer.util.arrayFromVolume(ui.inputSelector.currentNode())

    ui.synthesizeButton.click()
    _finish(test, panel)
    [result] = Result.all()
    test.assertTrue(result.browser.GetPlaybackActive(), "the heart should be beating")
    result.browser.SetPlaybackActive(False)

    cavitySizes = []
    for frame in range(result.browser.GetNumberOfItems()):
        result.browser.SetSelectedItemNumber(frame)
        shown = slicer.util.arrayFromVolume(result.proxy("cine"))
        if frame == 0:
            test.assertTrue(np.array_equal(shown, ed), "frame 0 should be the input")
        cavity = slicer.util.arrayFromSegmentBinaryLabelmap(result.proxy("segmentation"), "LV", result.proxy("cine"))
        cavitySizes.append(np.count_nonzero(cavity))
    test.assertAlmostEqual(100 * (1 - min(cavitySizes) / cavitySizes[0]), result.summary["ef_percent"], delta=0.1)

    result.browser.SetSelectedItemNumber(result.summary["es_frame"])
    es = Arrays.voxelsOf(result.proxy("cine").GetImageData()).astype(float)
    first = result.node("cine").GetNthDataNode(0)
    error = np.abs(resampled(first, result.proxy("displacement")) - es).sum()
    test.assertLess(error, 0.25 * np.abs(Arrays.voxelsOf(first.GetImageData()) - es).sum(), "ED, moved, should be ES")

    ui.efSlider.value = 35
    _finish(test, panel)
    test.assertEqual(Result.all(), [result], "the EF slider should change the result in place")
    test.assertAlmostEqual(result.summary["ef_percent"], 35, delta=1)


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
    test.assertEqual(panel.ui.errorLabel.text, "")
