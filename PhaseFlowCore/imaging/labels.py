"""Decide which of a mask's labels is which: from where each lies, or from the names of Slicer's segments.

A frame here is a (slices, rows, columns) uint8 array in which the labels are numbered from 1 in order of their values.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.stack import Stack
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

MOST_LABELS = 6

_RIGHT = re.compile(r"\brv|right\W*ventric|ventricle\W*right")
_LEFT = re.compile(r"\blv|left\W*ventric|ventricle\W*left|\bendo")
_OTHER = re.compile(r"atri|aort|pulmon|papil|pericard|\b([lr]a|[lr]vot)\b")
_WALL = re.compile(r"myo|epi|wall|\b[lr]vm\b")
_PARTS = {
    "scar": re.compile(r"scar|infarct|fibros|o?edema|\b(lge|mvo)\b|no.?reflow"),
    "papillary": re.compile(r"papil|trabec"),
}

# The background makes up under 10% of the LV cavity's outline, and 25% or more of the myocardium's.
_OPEN_AT_MOST, _ENCLOSED = 0.4, 0.15
_BESIDE_PIXELS = 5
_SECTORS = 24
_IN_PLANE = (1e6, 1, 1)
_BULK_PIXELS, _NEAR_BULK_PIXELS = (1, 3, 3), (1, 5, 5)
# Experts' masks stay far below this `_speckling`.
_SPECKLED = 0.03
_VALUES = {"cavity": LV, "papillary": LV, "wall": MYOCARDIUM, "scar": MYOCARDIUM, "rv": RV, "other": 0, "rim": 0}
_NOTICES = {
    "papillary": Notice(
        "mask_papillary",
        "A label of the mask lies inside the LV cavity, as papillary muscle does, and was counted as cavity.",
    ),
    "scar": Notice(
        "mask_scar", "A label of the mask lies inside the wall, as scar does, and was counted as myocardium."
    ),
    "other": Notice(
        "mask_label_left_out", "A label of the mask lies away from the LV, so it is no RV and was left out."
    ),
}
_NO_RING = "The mask shows no LV cavity inside a ring of myocardium; correct it, or leave it out."


def interpret_labels(frames: dict[int, np.ndarray]) -> tuple[dict[int, np.ndarray], list[Notice]]:
    """Return the frames with the values RV, MYOCARDIUM, LV and 0, and notices on labels that were joined or left out.

    A label means the same in every frame. Raises InputError if no frame shows a cavity inside a ring, or if further
    labels have no clear meaning.
    """
    contacts = {index: _contacts(frame) for index, frame in frames.items()}
    present = {index: set(np.flatnonzero(own.any(axis=1)).tolist()) - {0} for index, own in contacts.items()}
    # The frame with the longest enclosed outlines has the most complete myocardium.
    order = sorted(frames, key=lambda index: -contacts[index][_enclosed(contacts[index])].sum())
    best = frames[order[0]]
    roles = _roles_by_bulk(best)
    ring = {label for label, role in roles.items() if role in ("cavity", "wall")}
    for index in order:
        for label in present[index] - roles.keys():
            # A label in a frame that has no ring is judged by where it lies in the best frame.
            frame = frames[index] if ring <= present[index] else np.where(frames[index] == label, label, best)
            try:
                roles[label] = _roles_by_bulk(frame.astype(np.uint8))[label]
            except InputError:
                roles[label] = "other"
    found = list(roles.values())
    if any(found.count(role) > 1 for role in ("cavity", "wall", "rv")) or ("other" in found and len(found) > 3):
        raise too_many_labels(len(found))

    table = np.array([_VALUES[roles.get(label, "other")] for label in range(MOST_LABELS + 1)], np.uint8)
    if "rim" in found or _speckling(best, roles) > _SPECKLED:
        frames = {index: _despeckled(frame, table) for index, frame in frames.items()}
    notices = []
    for role in filter(found.__contains__, _NOTICES):
        labels = [label for label in roles if roles[label] == role]
        where = np.array([np.isin(frame, labels).any(axis=(1, 2)) for frame in frames.values()])
        concerned = tuple(index for index, slices in zip(frames, where, strict=True) if slices.any())
        notices.append(replace(_NOTICES[role], slices=tuple(np.flatnonzero(where.any(axis=0))), frames=concerned))
    return {index: table[frame] for index, frame in frames.items()}, notices


def _roles_by_bulk(frame: np.ndarray) -> dict[int, str]:
    """Return each label's role, without regard to the specks that interpolation leaves at the edges of others."""
    specks = _specks(frame)
    # A label that has no bulk, such as a thin scar, is judged as it is.
    specks &= np.isin(frame, frame[_bulk(frame)])
    bulk = _filled(frame, specks)
    # A thin wall looks like specks too, and the cavity lies open without it.
    roles = _roles(bulk if _enclosed(_contacts(bulk)) else frame)
    cavity = frame == next(label for label in roles if roles[label] == "cavity")
    further = [label for label in roles if roles[label] in ("scar", "rv", "other")]
    return roles | {label: "rim" for label in further if _is_rim(frame, label, cavity)}


def _is_rim(frame: np.ndarray, label: int, cavity: np.ndarray) -> bool:
    """Return whether a label is nothing but the specks that interpolation leaves all around the epicardium."""
    region, contacts, has_cavity = frame == label, _contacts(frame)[label], cavity.any(axis=(1, 2))
    if _bulk(frame)[region].any() or contacts[0] < 0.25 * contacts.sum() or _specks(frame)[region].mean() < 0.9:
        return False
    return _fraction_of_circle(region[has_cavity], cavity[has_cavity]) > 0.75


def _roles(frame: np.ndarray) -> dict[int, str]:
    """Return for each label in the frame a key of `_VALUES`."""
    contacts = _contacts(frame)
    fractions = contacts / np.maximum(contacts.sum(axis=1, keepdims=True), 1)
    if not (enclosed := _enclosed(contacts, _OPEN_AT_MOST)):
        raise InputError(_NO_RING)
    frame = np.pad(frame, [(0, 0), (1, 1), (1, 1)])
    # Scar and papillary muscle may be enclosed too, but are thinner.
    cavity = max(enclosed, key=lambda label: ndimage.distance_transform_edt(frame == label, _IN_PLANE).sum())
    labels = [label for label in range(1, MOST_LABELS + 1) if contacts[label].any() and label != cavity]
    slices = frame[(frame == cavity).any(axis=(1, 2))]

    hull = np.array([_hull(image == cavity) for image in slices])
    inner = [label for label in labels if 2 * hull[slices == label].sum() > (slices == label).sum()]
    if not (rest := [label for label in labels if label not in inner]):
        raise InputError(_NO_RING)
    around = {label: _fraction_of_circle(slices == label, slices == cavity) for label in rest}
    rings = [label for label in rest if around[label] > 0.75 or fractions[cavity, label] > 0.1]
    wall = max(rings or rest, key=lambda label: (around[label] > 0.75 * max(around.values()), contacts[label, 0]))

    depth = ndimage.distance_transform_edt(~np.isin(slices, [cavity, *inner]), _IN_PLANE)
    roles = {cavity: "cavity", wall: "wall"} | dict.fromkeys(inner, "papillary")
    for label in set(rest) - {wall}:
        roles[label] = _further_role(slices == label, slices == wall, depth, fractions[label, cavity])
    return roles


def _enclosed(contacts: np.ndarray, open_at_most: float = _ENCLOSED) -> list[int]:
    """Return the labels that hardly touch the background, or else the one that does so least, within the limit."""
    outlines = contacts.sum(axis=1)
    openness = {label: contacts[label, 0] / outlines[label] for label in range(1, MOST_LABELS + 1) if outlines[label]}
    limit = np.clip(min(openness.values()), _ENCLOSED, open_at_most)
    return [label for label, fraction in openness.items() if fraction <= limit]


def _bulk(frame: np.ndarray) -> np.ndarray:
    """Return the voxels whose eight neighbours in the slice all have the same label."""
    return (ndimage.minimum_filter(frame, _BULK_PIXELS) == ndimage.maximum_filter(frame, _BULK_PIXELS)) & (frame > 0)


def _specks(frame: np.ndarray) -> np.ndarray:
    """Return the voxels that lie between a lower and a higher value, away from the bulk of their own label.

    Linear interpolation leaves these, because it passes through every value between those of two regions.
    """
    lowest, highest = ndimage.minimum_filter(frame, _NEAR_BULK_PIXELS), ndimage.maximum_filter(frame, _NEAR_BULK_PIXELS)
    specks, bulk = (lowest < frame) & (frame < highest), _bulk(frame)
    for label in np.unique(frame[specks]):
        specks &= (frame != label) | ~ndimage.maximum_filter(bulk & (frame == label), _NEAR_BULK_PIXELS)
    return specks


def _speckling(frame: np.ndarray, roles: dict[int, str]) -> float:
    """Return the number of specks that no drawn outline has, as a fraction of the LV cavity's outline."""
    labels = {role: label for label, role in roles.items()}
    cavity, rv = frame == labels["cavity"], frame == labels.get("rv", -1)
    suspect = cavity.copy()
    if rv.any():
        # The RV's own tips are as thin as specks, but never lie on the far side of the LV.
        centre = np.argwhere(cavity).mean(axis=0)[1:]
        towards_rv = np.argwhere(rv).mean(axis=0)[1:] - centre
        suspect |= rv & ((np.moveaxis(np.indices(frame.shape[1:]), 0, -1) - centre) @ towards_rv < 0)
    return float((_specks(frame) & suspect).sum() / _contacts(frame)[labels["cavity"]].sum())


def _despeckled(frame: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Return the frame with its specks filled in. Myocardium beside the LV cavity stays, however thin it is."""
    values, specks = table[frame], _specks(frame)
    beside_cavity = ndimage.maximum_filter((values == LV) & ~specks, _NEAR_BULK_PIXELS)
    has_wall = (values[_bulk(frame)] == MYOCARDIUM).any()
    return _filled(frame, specks & ~((values == MYOCARDIUM) & beside_cavity & has_wall))


def _filled(frame: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """Return the frame with each voxel of `holes` taken from the nearest other voxel in its slice."""
    return frame[tuple(ndimage.distance_transform_edt(holes, _IN_PLANE, return_distances=False, return_indices=True))]


def too_many_labels(count: int) -> InputError:
    """Return the error for a mask whose `count` labels cannot be matched to the three structures."""
    return InputError(
        f"The mask must have one label each for the LV cavity, the myocardium and optionally the RV, but it has "
        f"{count}; correct it, or leave it out."
    )


def _further_role(inside: np.ndarray, wall: np.ndarray, depth: np.ndarray, fraction_on_cavity: float) -> str:
    """Return the role of a label beside cavity and wall. `depth` is the distance from the cavity in each slice."""
    if not inside.any():
        return "other"
    thickness = np.array(
        [np.percentile(own[ring], 95) if ring.any() else np.inf for own, ring in zip(depth, wall, strict=True)]
    )
    beyond = (depth > thickness[:, None, None] + 1)[inside].mean()
    is_wrapped = np.array([_hull(ring) for ring in wall])[inside].mean() > 0.6
    if beyond < 0.1 or is_wrapped or (fraction_on_cavity > 0.15 and beyond < 0.3):
        return "scar"
    return "rv" if ndimage.distance_transform_edt(~wall, _IN_PLANE)[inside].min() <= _BESIDE_PIXELS else "other"


def _contacts(frame: np.ndarray) -> np.ndarray:
    """Return for each pair of labels, including 0, how many pixel edges they have in common within the slices."""
    contacts, padded = np.zeros((MOST_LABELS + 1, MOST_LABELS + 1)), np.pad(frame, [(0, 0), (1, 1), (1, 1)])
    for along in (padded, padded.swapaxes(1, 2)):
        edge = along[:, :-1] != along[:, 1:]
        np.add.at(contacts, (along[:, :-1][edge], along[:, 1:][edge]), 1)
    return contacts + contacts.T


def _hull(region: np.ndarray) -> np.ndarray:
    """Return the convex hull of a 2D region, as a polygon of `_SECTORS` sides."""
    angles = np.arange(_SECTORS) * 2 * np.pi / _SECTORS
    reach = np.moveaxis(np.indices(region.shape), 0, -1) @ [np.cos(angles), np.sin(angles)]
    return (reach <= reach[region].max(axis=0, initial=-np.inf) + 1e-6).all(axis=-1)


def _fraction_of_circle(region: np.ndarray, cavity: np.ndarray) -> float:
    """Return the fraction of the directions from the cavity's centre in which the region is met, in any slice."""
    slices, rows, columns = np.nonzero(region)
    centres = np.array([np.argwhere(image).mean(axis=0) for image in cavity])[slices]
    turns = np.arctan2(rows - centres[:, 0], columns - centres[:, 1]) / (2 * np.pi) % 1
    return len(np.unique((turns * _SECTORS).astype(int))) / _SECTORS


@dataclass(frozen=True, eq=False)
class Segmentation(Stack):
    """A label map that may cover only the box around its segments, as Slicer saves them."""


def merge_segments(segments: Iterable[tuple[str, np.ndarray]], grid: Stack) -> Segmentation:
    """Merge segments, which may overlap, into one label map. Each is a name and (x, y, z) bool on `grid`."""
    whole, parts = [], []
    for name, inside in ((name.lower().replace("_", " "), inside) for name, inside in segments if inside.any()):
        role = None if _RIGHT.search(name) else next((role for role in _PARTS if _PARTS[role].search(name)), None)
        if role:
            parts.append((role, inside))
        elif not _OTHER.search(name):
            whole.append((label_named(name), inside))

    named, labels = [(label, inside) for label, inside in whole if label], np.zeros(grid.voxels.shape, np.uint8)
    if {LV, MYOCARDIUM} <= {label for label, _ in named} and (len(whole) > 3 or len(named) == len(whole)):
        named += [(_VALUES[role], inside) for role, inside in parts]
        # Cavities go last, because an epicardial segment holds the cavity too.
        for label, inside in sorted(named, key=lambda one: one[0] != MYOCARDIUM):
            labels[inside] = label
        return Segmentation(labels, grid.affine, notices=tuple(dict.fromkeys(_NOTICES[role] for role, _ in parts)))

    # Their anatomy tells these apart. A segment inside another goes after it.
    regions = sorted((inside for _, inside in (*whole, *parts)), key=np.sum, reverse=True)
    for number, inside in enumerate(regions[:MOST_LABELS], start=1):
        labels[inside] = number
    if len(regions) > 3 and (len(regions) > MOST_LABELS or not _is_unambiguous(labels, grid.slice_axis)):
        raise InputError(f"it has {len(regions)} segments; name the ones to use LV, myocardium and RV.")
    return Segmentation(labels, grid.affine)


def _is_unambiguous(labels: np.ndarray, slice_axis: int) -> bool:
    try:
        interpret_labels({0: np.moveaxis(labels, slice_axis, 0)})
    except InputError:
        return False
    return True


def label_named(name: str) -> int:
    """Return the label that a segment's name stands for, or 0."""
    name = name.lower().replace("_", " ")
    if _OTHER.search(name):
        return 0
    if _RIGHT.search(name):
        return 0 if _WALL.search(name) else RV
    if _WALL.search(name):
        return MYOCARDIUM
    return LV if _LEFT.search(name) else 0
