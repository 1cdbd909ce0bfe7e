"""Displacement fields as grid transforms, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import slicer
import vtk

from PhaseFlowCore.imaging.stack import DisplacementSequence
from PhaseFlowSlicerLib import Arrays


def makeTransform(vectors: np.ndarray, affine: np.ndarray) -> Any:
    """A node outside any scene, from one pull-back field (i, j, k, 3). A volume under it moves as the tissue does."""
    # VTK continues a grid's edge values for ever, so a still plane goes above and below the slices.
    grid = Arrays.fillImage(vtk.vtkImageData(), np.pad(vectors, ((0, 0), (0, 0), (1, 1), (0, 0))))
    affine = Arrays.shifted(affine, (0, 0, -1))
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    grid.SetOrigin(*affine[:3, 3])
    grid.SetSpacing(*spacing)
    directions = np.eye(4)
    directions[:3, :3] = affine[:3, :3] / spacing

    transform = slicer.vtkOrientedGridTransform()
    transform.SetDisplacementGridData(grid)
    transform.SetGridDirectionMatrix(slicer.util.vtkMatrixFromArray(directions))
    transform.SetInterpolationModeToLinear()
    # Not the grid subclass: a reopened scene has plain nodes, and a change of class would cost the proxy its display.
    node = slicer.vtkMRMLTransformNode()
    node.SetAndObserveTransformFromParent(transform)
    return node


def displacementOf(nodes: Sequence[Any]) -> DisplacementSequence:
    """Undo `makeTransform` for every frame."""
    transforms = [node.GetTransformFromParentAs("vtkOrientedGridTransform") for node in nodes]
    grids = [transform.GetDisplacementGrid() for transform in transforms]
    affine = slicer.util.arrayFromVTKMatrix(transforms[0].GetGridDirectionMatrix()) @ np.diag(
        [*grids[0].GetSpacing(), 1]
    )
    affine[:3, 3] = grids[0].GetOrigin()
    vectors = np.stack([Arrays.voxelsOf(grid)[:, :, 1:-1] for grid in grids], axis=3)
    return DisplacementSequence(vectors.astype(np.float32, copy=False), Arrays.shifted(affine, (0, 0, 1)))
