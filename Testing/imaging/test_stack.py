from dataclasses import fields, replace

import numpy as np
import pytest

from PhaseFlowCore.imaging.stack import Cine, Stack, on_grid_of
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.pipeline.inputs import Inputs
from Testing.imaging.made_images import make_affine, numbered, reoriented

CINE = Cine(numbered((6, 5, 3, 4), "f4"), make_affine())
OTHER_VALUES = {
    "voxels": lambda image: image.voxels + 1,
    "affine": lambda image: make_affine(origin=(0, 0, 0)),
    "notices": lambda image: (Notice("stress", "It was acquired under stress."),),
    "triggers_ms": lambda image: np.full((3, 4), np.nan),
    "acquired": lambda image: np.eye(3, 4, dtype=bool),
}


@pytest.mark.parametrize("image", [CINE, CINE.frame(0)])
def test_images_that_differ_in_anything_but_their_paths_are_different_inputs(image):
    for name in {field.name for field in fields(image)} - {"dicom_source", "files"}:
        other, again = (replace(image, **{name: OTHER_VALUES.get(name, bool)(image)}) for _ in range(2))
        assert Inputs(image).digests != Inputs(other).digests == Inputs(again).digests, name
    assert Inputs(replace(image, files=("elsewhere",))).digests == Inputs(image).digests


@pytest.mark.parametrize(
    ("shape", "spacing", "axes"),
    [
        ((90, 80, 10), (1.4, 1.4, 10), [2]),
        ((90, 80, 100), (1.5, 1.5, 1.5), [1, 0, 2]),
        ((90, 90, 90), (1.5, 1.5, 1.5), [2, 1, 0]),
        ((10, 90, 80), (1, 1, 1), [0]),
        ((90, 80, 1), (1, 1, 1), [2]),
    ],
)
def test_only_an_isotropic_stack_has_several_candidate_slice_axes(shape, spacing, axes):
    stack = Stack(np.zeros(shape), make_affine(spacing))
    assert (stack.candidate_slice_axes, stack.slice_axis) == (axes, axes[0])


def test_a_chosen_slice_axis_holds_for_a_cine_s_frames():
    assert replace(CINE, chosen_slice_axis=0).frame(1).slice_axis == 0


def test_what_is_known_of_each_slice_follows_it_into_a_frame_and_onto_another_grid():
    known = {"acquired": ~np.eye(3, 4, dtype=bool), "triggers_ms": numbered((3, 4), float), "interpolated": (0,)}
    frame = replace(CINE, **known).frame(0)
    moved = on_grid_of(Stack(*reoriented(frame.voxels, frame.affine, (2, 0, 1), flips=(0,))), frame)
    assert (moved.acquired.tolist(), moved.triggers_ms.tolist()) == ([True, True, False], [8, 4, 0])
    assert (moved.slice_axis, moved.interpolated) == (0, (2,))
