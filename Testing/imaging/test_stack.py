from dataclasses import fields, replace

import numpy as np
import pytest

from PhaseFlowCore.imaging.stack import Cine, Stack, same_image
from Testing.imaging.made_images import make_affine, numbered

CINE = Cine(numbered((6, 5, 3, 4), "f4"), make_affine())
OTHER_VALUES = {
    "voxels": lambda image: image.voxels + 1,
    "affine": lambda image: make_affine(origin=(0, 0, 0)),
    "warnings": lambda image: ("Mind.",),
    "acquired": lambda image: np.eye(3, 4, dtype=bool),
}


@pytest.mark.parametrize("image", [CINE, CINE.frame(0)])
def test_images_that_differ_in_any_field_are_not_the_same(image):
    for field in fields(image):
        other, again = (replace(image, **{field.name: OTHER_VALUES.get(field.name, bool)(image)}) for _ in range(2))
        assert not same_image(image, other) and not same_image(other, image), field.name
        assert same_image(other, again)
    assert not same_image(image, None)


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
