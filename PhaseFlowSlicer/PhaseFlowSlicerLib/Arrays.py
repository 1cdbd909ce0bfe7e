"""Between numpy's (x, y, z) arrays with an affine and Slicer's images."""

from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support


def voxelsOf(imageData: Any) -> np.ndarray:
    """A view, (x, y, z), with a last axis of components if there are several."""
    values = numpy_support.vtk_to_numpy(imageData.GetPointData().GetScalars())
    return values.reshape(*imageData.GetDimensions()[::-1], *values.shape[1:]).swapaxes(0, 2)


def fillImage(imageData: Any, voxels: np.ndarray) -> Any:
    """Copy (x, y, z) or (x, y, z, components) into a vtkImageData, and return that."""
    if voxels.dtype.kind in "iu" and voxels.dtype.itemsize == 8:  # Slicer cannot draw 64-bit integers
        voxels = voxels.astype(np.float64)
    imageData.SetDimensions(*voxels.shape[:3])
    imageData.AllocateScalars(numpy_support.get_vtk_array_type(voxels.dtype), (*voxels.shape, 1)[3])
    voxelsOf(imageData)[...] = voxels
    return imageData


def affineOf(volume: Any) -> np.ndarray:
    """(4, 4), from the index of `voxelsOf` to the volume's own RAS millimetres."""
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return shifted(slicer.util.arrayFromVTKMatrix(matrix), volume.GetImageData().GetExtent()[::2])


def shifted(affine: np.ndarray, corner: Any) -> np.ndarray:
    """The affine of the grid whose first voxel is the index `corner`."""
    result = affine.copy()
    result[:, 3] = affine @ [*corner, 1]
    return result


def wasReversed(volume: Any, axes: np.ndarray) -> bool:
    """Return whether saving has reversed the third axis of a volume that had these (3, 3) axes.

    Slicer does that to every left-handed volume. A hardened rotation, by contrast, keeps the handedness.
    """
    now = affineOf(volume)[:3, :3]
    return bool(np.linalg.det(axes) < 0 < np.linalg.det(now))


def makeVolume(voxels: np.ndarray, affine: np.ndarray) -> Any:
    """A scalar volume node outside any scene."""
    volume = slicer.vtkMRMLScalarVolumeNode()
    volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(affine))
    volume.SetAndObserveImageData(fillImage(vtk.vtkImageData(), voxels))
    return volume


def makeLabelmap(labels: np.ndarray, affine: np.ndarray) -> Any:
    """Return (x, y, z) labels as a vtkOrientedImageData."""
    labelmap = fillImage(slicer.vtkOrientedImageData(), labels)
    labelmap.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(affine))
    return labelmap
