"""The transform sequence, judged by Slicer's own resampling and glyph code."""

import numpy as np
import pytest
import slicer
import vtk
from PhaseFlowSlicerLib import Arrays
from PhaseFlowSlicerLib.Output.Displacement import displacementOf, makeTransform
from PhaseFlowSlicerLib.SelfTest import resampled
from scipy.spatial.transform import Rotation
from vtk.util.numpy_support import vtk_to_numpy

from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.vocabulary import LV
from Testing.slicer_extension import scenes
from Testing.slicer_extension.scenes import FRAMES, phantom


def test_ed_resampled_through_each_transform_is_that_frame_even_with_the_slices_first(app):
    stack, axes = phantom().stack, (2, 1, 0)
    assert np.linalg.det(stack.affine) < 0 and np.abs(stack.affine[:3, 2]).min() > 1
    volume = scenes.choose(app, Stack(stack.voxels.transpose(axes), stack.affine[:, [*axes, 3]]))
    app.ui.appearanceComboBox.currentIndex = 1
    result = scenes.synthesize(app)
    assert result.summary["appearance"] == "warp"
    for frame in range(1, FRAMES):
        result.browser.SetSelectedItemNumber(frame)
        shown = scenes.voxels(result.proxy("cine")).astype(float)
        # Slicer interpolates linearly, whatever the engine does, and knows no tissue beyond the end slices.
        error, change = (
            np.abs(image - shown).transpose(np.argsort(axes))[:, :, 2:-2].sum()
            for image in (resampled(volume, result.proxy("displacement")), scenes.voxels(volume))
        )
        assert error < 0.5 * change


@pytest.mark.parametrize("slices", [1, 4])
@pytest.mark.parametrize("seed", range(3))
def test_on_any_grid_the_field_is_exact_inside_and_nothing_moves_outside(app, seed, slices):
    random, affine = np.random.default_rng(seed), np.eye(4)
    affine[:3, :3] = Rotation.from_rotvec(random.normal(size=3)).as_matrix() * [1.3, 2.1, 9 * (-1) ** seed]
    affine[:3, 3] = random.uniform(-100, 100, 3)
    vectors = np.pad(random.normal(size=(5, 6, slices, 3)).astype("f4"), ((1, 1), (1, 1), (0, 0), (0, 0)))
    node = makeTransform(vectors, affine)

    def pulled(index):
        point = (affine @ [*index, 1])[:3]
        return node.GetTransformFromParent().TransformDoublePoint(point) - point

    np.testing.assert_allclose(pulled((2, 3, slices - 1)), vectors[2, 3, -1], atol=1e-5)
    for outside in ((-5, 3, 0), (2, 30, 0), (2, 3, -1), (2, 3, -20), (2, 3, slices), (2, 3, 50)):
        np.testing.assert_allclose(pulled(outside), 0, atol=1e-5)
    field = displacementOf([node])
    np.testing.assert_array_equal(field.vectors[:, :, :, 0], vectors)
    np.testing.assert_allclose(field.affine, affine, atol=1e-9)


def test_at_es_the_arrows_on_the_endocardium_point_into_the_cavity(app):
    volume = scenes.choose(app)
    result = scenes.synthesize(app)
    result.browser.SetSelectedItemNumber(result.summary["es_frame"])
    app.ui.motionComboBox.currentIndex = 1
    view, affine = app.view("Green").logic.GetSliceNode(), Arrays.affineOf(volume)
    level = round(np.linalg.solve(affine, slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:, 3])[2])
    cavity = np.argwhere(result.edLabels().voxels[:, :, level] == LV)
    centre = (affine @ [*cavity.mean(axis=0), level, 1])[:3]
    radius = np.sqrt(len(cavity) * phantom().stack.spacing[:2].prod() / np.pi)

    glyphs = vtk.vtkPolyData()
    assert slicer.vtkSlicerTransformLogic.GetVisualization2d(glyphs, result.display("displacement"), view)
    # An arrow is a shaft of two points, tail first, and a head of three.
    arrows = vtk_to_numpy(glyphs.GetPoints().GetData()).reshape(-1, 5, 3)
    tails, tips = (np.linalg.norm(arrows[:, end] - centre, axis=1) for end in (0, 1))
    np.testing.assert_allclose(arrows[:, 1], arrows[:, 3], atol=1e-3)
    on_the_wall = np.abs(tails - radius) < 4
    assert on_the_wall.sum() > 10 and np.mean((tails > tips)[on_the_wall]) > 0.9
