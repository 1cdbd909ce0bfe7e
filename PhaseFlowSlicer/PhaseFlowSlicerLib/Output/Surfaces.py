"""Smooth surfaces of the ventricles. Cut by a slice view, they are also its contours."""

from typing import Any, NamedTuple

import numpy as np
import slicer
import vtk

from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV
from PhaseFlowSlicerLib import Arrays
from PhaseFlowSlicerLib.Output.Segments import STRUCTURES, Structure

_SMOOTHING_MM = 1.5
_MESH_MM = 2.6
_MARGIN = 3
_OFF_SLICE = 1e-3
"""In slices. A view that ran exactly through the mesh's points would cut it raggedly."""


class Surface(NamedTuple):
    """One of the three surfaces."""

    name: str
    labels: tuple[int, ...]
    """What it encloses."""
    structure: Structure
    """Whose colour it has."""
    opacity: float


SURFACES = {
    "endocardium": Surface("LV endocardium", (LV,), STRUCTURES[0], 1.0),
    "epicardium": Surface("LV epicardium", (LV, MYOCARDIUM), STRUCTURES[1], 0.3),
    "rightVentricle": Surface("RV endocardium", (RV,), STRUCTURES[2], 1.0),
}
"""By role in a result."""


def makeSurfaces(labels: Stack) -> dict[str, Any]:
    """Model nodes outside any scene, by role. In each slice they run along the edge of the labels."""
    axes = [*(axis for axis in range(3) if axis != labels.slice_axis), labels.slice_axis]
    voxels, affine = labels.voxels.transpose(axes), labels.affine[:, [*axes, 3]]
    models = {}
    for role, surface in SURFACES.items():
        inside = np.logical_or.reduce([voxels == label for label in surface.labels])
        models[role] = slicer.vtkMRMLModelNode()
        models[role].SetAndObservePolyData(_mesh(inside, affine) if inside.any() else vtk.vtkPolyData())
    return models


def _mesh(inside: np.ndarray, affine: np.ndarray) -> Any:
    from scipy import interpolate, ndimage  # slow to import, and Slicer's start waits

    [box], margins = ndimage.find_objects(inside.view(np.uint8)), np.array([_MARGIN, _MARGIN, 1])
    inside, spacing = np.pad(inside[box], margins[:, None]), np.linalg.norm(affine[:3, :3], axis=0)
    corner = np.array([part.start for part in box]) - margins + [0, 0, _OFF_SLICE]
    distances = ndimage.gaussian_filter(_distances(inside, spacing), (*(_SMOOTHING_MM / spacing[:2]), 0))

    # A whole number of steps from slice to slice, so that each slice is one of the mesh's planes.
    steps = np.array([*np.maximum(_MESH_MM / spacing[:2], 1), 1 / np.ceil(spacing[2] / _MESH_MM)])
    for axis, step in enumerate(steps):
        known = np.arange(distances.shape[axis])
        # Between slices the curve never overshoots, so no bulge is invented.
        kind = interpolate.PchipInterpolator if axis == 2 else interpolate.make_interp_spline
        distances = kind(known, distances, axis=axis)(np.arange(0, known[-1] + 1e-6, step))
    return _zeroLevel(distances, Arrays.shifted(affine, corner) @ np.diag([*steps, 1]))


def _distances(inside: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """(x, y, z) millimetres to the edge within each slice, negative inside. The surface closes in empty slices."""
    from scipy.ndimage import distance_transform_edt

    distances, filled = np.zeros(inside.shape), np.flatnonzero(inside.any(axis=(0, 1)))
    for index in filled:
        outward, inward = (distance_transform_edt(inside[..., index] == side, spacing[:2]) for side in (False, True))
        distances[..., index] = outward - inward + np.where(inside[..., index], 0.5, -0.5) * spacing[:2].min()
    for index in np.setdiff1d(np.arange(inside.shape[2]), filled):
        nearest = distances[..., filled[np.abs(filled - index).argmin()]]
        distances[..., index] = nearest - 1.5 * nearest.min()
    return distances


def _zeroLevel(values: np.ndarray, affine: np.ndarray) -> Any:
    edges = vtk.vtkFlyingEdges3D()
    edges.SetInputData(Arrays.fillImage(vtk.vtkImageData(), -values.astype(np.float32)))
    edges.SetValue(0, 0)
    edges.ComputeScalarsOff()
    edges.ComputeNormalsOn()
    toWorld = vtk.vtkTransform()
    toWorld.SetMatrix(affine.ravel())
    placed, turned = vtk.vtkTransformPolyDataFilter(), vtk.vtkReverseSense()
    placed.SetTransform(toWorld)
    placed.SetInputConnection(edges.GetOutputPort())
    turned.SetInputConnection(placed.GetOutputPort())
    turned.SetReverseCells(bool(np.linalg.det(affine) < 0))  # a mirrored grid turns the triangles inside out
    turned.Update()
    return turned.GetOutput()
