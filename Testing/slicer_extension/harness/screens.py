"""Render windows off screen."""

import numpy as np
import vtk
from vtk.util import numpy_support

VIEW_SIZE = (480, 400)


def offscreen(window):
    window.SetOffScreenRendering(True)
    window.SetMultiSamples(0)
    window.SetSize(*VIEW_SIZE)
    return window


def pixels(window):
    """(rows, columns, 3) uint8, top row first."""
    window.Render()
    grabber = vtk.vtkWindowToImageFilter()
    grabber.SetInput(window)
    grabber.ReadFrontBufferOff()
    grabber.Update()
    values = numpy_support.vtk_to_numpy(grabber.GetOutput().GetPointData().GetScalars())
    return np.flipud(values.reshape(VIEW_SIZE[1], VIEW_SIZE[0], 3)).copy()
