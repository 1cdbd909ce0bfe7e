"""The smooth surfaces, which are the contours too."""

import numpy as np
import pytest
import vtk
from PhaseFlowSlicerLib.Output.Surfaces import SURFACES, makeSurfaces
from scipy import ndimage
from vtk.util.numpy_support import vtk_to_numpy

from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.vocabulary import LV
from Testing.slicer_extension import scenes
from Testing.slicer_extension.scenes import FRAMES, phantom


def volume_ml(model):
    """Negative if the triangles face inward."""
    mesh = model.GetPolyData()
    corners = vtk_to_numpy(mesh.GetPoints().GetData())[vtk_to_numpy(mesh.GetPolys().GetConnectivityArray())]
    return np.linalg.det(corners.reshape(-1, 3, 3).astype(float)).sum() / 6000


def cut(model, affine, level):
    """(n, 3) voxel indices of its contour in one slice."""
    plane, cutter = vtk.vtkPlane(), vtk.vtkCutter()
    plane.SetOrigin((affine @ [0, 0, level, 1])[:3])
    plane.SetNormal(np.cross(affine[:3, 0], affine[:3, 1]))
    cutter.SetCutFunction(plane)
    cutter.SetInputData(model.GetPolyData())
    cutter.Update()
    if not cutter.GetOutput().GetNumberOfPoints():
        return np.empty((0, 3))
    return np.linalg.solve(affine[:3, :3], (vtk_to_numpy(cutter.GetOutput().GetPoints().GetData()) - affine[:3, 3]).T).T


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0)], ids=["left-handed", "slices first"])
def test_in_each_slice_a_surface_runs_along_its_labels(axes):
    labels, stack = phantom().labels, phantom().stack
    models = makeSurfaces(Stack(labels.transpose(axes), stack.affine[:, [*axes, 3]]))
    for role, surface in SURFACES.items():
        inside = np.isin(labels, surface.labels)
        assert volume_ml(models[role]) == pytest.approx(inside.sum() * stack.voxel_volume_ml, rel=0.08)
        for level, mask in enumerate(np.moveaxis(inside, 2, 0)):
            points = cut(models[role], stack.affine, level)
            assert len(points) == 0 if not mask.any() else len(points) > 0 or mask.sum() < 30
            if len(points):
                depth = ndimage.distance_transform_edt(mask) + ndimage.distance_transform_edt(~mask)
                assert ndimage.map_coordinates(depth, points[:, :2].T, order=1).mean() < 1.2


def test_a_round_cavity_has_no_pixel_steps_and_an_absent_rv_no_surface():
    disc = np.hypot(*np.ogrid[-15:16, -15:16]) < 10.3
    affine = np.diag([2.0, 2, 10, 1])
    models = makeSurfaces(Stack(np.dstack([disc * LV] * 3).astype("u1"), affine))
    radii = np.hypot(*(cut(models["endocardium"], affine, 1)[:, :2] - 15).T)
    assert np.ptp(radii) < 0.45 and radii.mean() == pytest.approx(np.sqrt(disc.sum() / np.pi), abs=0.15)
    assert models["rightVentricle"].GetPolyData().GetNumberOfPoints() == 0


def test_the_surface_beats_in_3d_also_in_a_reopened_scene(app, tmp_path):
    scenes.choose(app)
    scenes.synthesize(app)
    scenes.reopen(app, tmp_path / "scene.mrb")
    result, blue = app.logic.result(), []
    for frame in range(FRAMES):
        result.browser.SetSelectedItemNumber(frame)
        assert volume_ml(result.proxy("endocardium")) == pytest.approx(
            scenes.plotted(result)["Synthetic LV"][frame], rel=0.1
        )
        red, _, blues = np.moveaxis(app.view("3D").picture().astype(int), 2, 0)
        blue.append(np.count_nonzero(blues > red + 60))
    assert 1000 < blue[result.summary["es_frame"]] < blue[0]
