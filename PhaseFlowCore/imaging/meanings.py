"""Which of a mask's labels is which, by where each lies."""

import numpy as np
from scipy import ndimage

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

MOST_LABELS = 6
JOINED_WALL = Notice(
    "mask_scar", "A label of the mask lies inside the wall, as scar does, and was counted as myocardium."
)
JOINED_CAVITY = Notice(
    "mask_papillary",
    "A label of the mask lies inside the LV cavity, as papillary muscle does, and was counted as cavity.",
)
_LEFT_OUT = Notice("mask_label_left_out", "A label of the mask lies away from the LV, so it is no RV and was left out.")

# The background makes up under 10% of the LV cavity's outline, and 25% or more of the myocardium's.
_OPEN_AT_MOST, _ENCLOSED = 0.4, 0.15
_BESIDE_PIXELS = 5
_SECTORS = 24
_IN_PLANE = (1e6, 1, 1)


def meanings(numbered: np.ndarray, slice_axis: int) -> tuple[np.ndarray, list[Notice]]:
    """For a mask numbered from 1: a table from its numbers to RV, MYOCARDIUM, LV or 0, and notices."""
    count = int(numbered.max())
    slices = np.moveaxis(numbered, slice_axis, 0)
    slices = np.pad(slices[ndimage.find_objects((slices > 0).astype(np.uint8))[0]], [(0, 0), (1, 1), (1, 1)])
    contacts = _contacts(slices, count)
    shares = contacts / np.maximum(contacts.sum(axis=1, keepdims=True), 1)
    labels = [label for label in range(1, count + 1) if contacts[label].any()]
    if (least_open := shares[labels, 0].min()) > _OPEN_AT_MOST:
        raise InputError("The mask shows no LV cavity inside a ring of myocardium; mend it, or leave it out.")
    # Scar and papillary muscle may be enclosed too, but are thinner.
    enclosed = [label for label in labels if shares[label, 0] <= max(_ENCLOSED, least_open)]
    cavity = max(enclosed, key=lambda label: ndimage.distance_transform_edt(slices == label, _IN_PLANE).sum())
    slices = slices[(slices == cavity).any(axis=(1, 2))]

    table = np.zeros(count + 1, np.uint8)
    hull = np.array([_hull(image == cavity) for image in slices])
    inner = [label for label in labels if label != cavity and 2 * hull[slices == label].sum() > (slices == label).sum()]
    table[[cavity, *inner]] = LV
    if not (rest := [label for label in labels if not table[label]]):
        raise InputError("The mask shows no LV cavity inside a ring of myocardium; mend it, or leave it out.")
    around = {label: _share_of_circle(slices == label, slices == cavity) for label in rest}
    rings = [label for label in rest if around[label] > 0.75 or contacts[label, cavity] > 0.1 * contacts[cavity].sum()]
    wall = max(rings or rest, key=lambda label: (around[label] > 0.75 * max(around.values()), contacts[label, 0]))
    table[wall] = MYOCARDIUM

    depth = ndimage.distance_transform_edt(table[slices] != LV, _IN_PLANE)
    for label in set(rest) - {wall}:
        table[label] = _meaning(slices == label, slices == wall, depth, shares[label, cavity])
    left_out = any(not table[label] for label in labels)
    if (table == RV).sum() > 1 or (left_out and len(labels) > 3):
        raise too_many_labels(len(labels))
    notices = (
        [JOINED_CAVITY] * bool(inner) + [JOINED_WALL] * int((table == MYOCARDIUM).sum() > 1) + [_LEFT_OUT] * left_out
    )
    return table, notices


def too_many_labels(count: int) -> InputError:
    return InputError(
        f"The mask must have one label each for the LV cavity, the myocardium and optionally the RV, but it has "
        f"{count}; mend it, or leave it out."
    )


def _meaning(inside: np.ndarray, wall: np.ndarray, depth: np.ndarray, share_on_cavity: float) -> int:
    """Of a further label. `depth` is the distance from the cavity in each slice."""
    if not inside.any():
        return 0
    thickness = np.array(
        [np.percentile(own[ring], 95) if ring.any() else np.inf for own, ring in zip(depth, wall, strict=True)]
    )
    beyond = (depth > thickness[:, None, None] + 1)[inside].mean()
    is_wrapped = np.array([_hull(ring) for ring in wall])[inside].mean() > 0.6
    if beyond < 0.1 or is_wrapped or (share_on_cavity > 0.15 and beyond < 0.3):
        return MYOCARDIUM
    return RV if ndimage.distance_transform_edt(~wall, _IN_PLANE)[inside].min() <= _BESIDE_PIXELS else 0


def _contacts(slices: np.ndarray, count: int) -> np.ndarray:
    """How many pixel edges each pair of labels shares within the slices."""
    contacts = np.zeros((count + 1, count + 1))
    for along in (slices, slices.swapaxes(1, 2)):
        edge = along[:, :-1] != along[:, 1:]
        np.add.at(contacts, (along[:, :-1][edge], along[:, 1:][edge]), 1)
    return contacts + contacts.T


def _hull(region: np.ndarray) -> np.ndarray:
    """The convex hull of a 2D region, as a polygon of _SECTORS sides."""
    angles = np.arange(_SECTORS) * 2 * np.pi / _SECTORS
    reach = np.moveaxis(np.indices(region.shape), 0, -1) @ [np.cos(angles), np.sin(angles)]
    return (reach <= reach[region].max(axis=0, initial=-np.inf) + 1e-6).all(axis=-1)


def _share_of_circle(region: np.ndarray, cavity: np.ndarray) -> float:
    """In how many directions from the cavity's centre the region is met, in any slice."""
    slices, rows, columns = np.nonzero(region)
    centres = np.array([np.argwhere(image).mean(axis=0) for image in cavity])[slices]
    turns = np.arctan2(rows - centres[:, 0], columns - centres[:, 1]) / (2 * np.pi) % 1
    return len(np.unique((turns * _SECTORS).astype(int))) / _SECTORS
