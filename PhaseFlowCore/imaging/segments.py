"""Slicer's .seg.nrrd: named segments, which may overlap in layers, become one label map."""

import re
from dataclasses import dataclass
from itertools import count, takewhile

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.meanings import JOINED_CAVITY, JOINED_WALL, MOST_LABELS, meanings
from PhaseFlowCore.imaging.nrrd_reading import Header
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.notices import Notice
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

_RIGHT = re.compile(r"\brv|right\W*ventric|ventricle\W*right")
_LEFT = re.compile(r"\blv|left\W*ventric|ventricle\W*left|\bendo")
_OTHER = re.compile(r"atri|aort|pulmon|papil|pericard|\b([lr]a|[lr]vot)\b", re.IGNORECASE)
_SCAR = re.compile(r"scar|infarct|fibros|o?edema|\b(lge|mvo)\b|no.?reflow", re.IGNORECASE)
_PAPILLARY = re.compile(r"papil|trabec", re.IGNORECASE)
_WALL = re.compile(r"myo|epi|wall|\b[lr]vm\b")


@dataclass(frozen=True, eq=False)
class Segmentation(Stack):
    """A label map that may cover only the box around its segments, as Slicer saves them."""


def merge_segments(layers: Stack | Cine, header: Header) -> Segmentation:
    """`layers` has the segmentation's layers where a cine has its frames."""
    voxels = layers.voxels.reshape(*layers.voxels.shape[:3], -1)
    segments, parts = [], []
    for index in takewhile(lambda index: f"Segment{index}_ID" in header, count()):
        # Before Slicer 4.11 each segment had a layer to itself and neither field.
        layer = voxels[..., int(header.get(f"Segment{index}_Layer", index))]
        inside = layer == int(header.get(f"Segment{index}_LabelValue", 1))
        name = header.get(f"Segment{index}_Name", "").replace("_", " ")
        if inside.any() and (joins := _joins(name)):
            parts.append((*joins, inside))
        elif inside.any() and not _OTHER.search(name):
            segments.append((label_named(name), inside))

    named = [(label, inside) for label, inside in segments if label]
    labels = np.zeros(voxels.shape[:3], np.uint8)
    if {LV, MYOCARDIUM} <= {label for label, _ in named} and (len(segments) > 3 or len(named) == len(segments)):
        # Cavities go last, because an epicardial segment holds the cavity too.
        for label, inside in sorted(
            named + [(label, inside) for label, _, inside in parts], key=lambda one: one[0] != MYOCARDIUM
        ):
            labels[inside] = label
        return Segmentation(labels, layers.affine, warnings=tuple(dict.fromkeys(notice for _, notice, _ in parts)))

    # Their anatomy tells these apart. A segment inside another goes after it.
    regions = sorted([inside for _, inside in segments] + [inside for *_, inside in parts], key=np.sum, reverse=True)
    for number, inside in enumerate(regions[:MOST_LABELS], start=1):
        labels[inside] = number
    if len(regions) > 3 and (len(regions) > MOST_LABELS or not _is_plain(labels, layers.slice_axis)):
        raise InputError(f"it has {len(regions)} segments; name the ones to use LV, myocardium and RV.")
    return Segmentation(labels, layers.affine)


def _joins(name: str) -> tuple[int, Notice] | None:
    """The label that a segment is a part of, by its name."""
    if _RIGHT.search(name.lower()):
        return None
    return (MYOCARDIUM, JOINED_WALL) if _SCAR.search(name) else (LV, JOINED_CAVITY) if _PAPILLARY.search(name) else None


def _is_plain(labels: np.ndarray, slice_axis: int) -> bool:
    try:
        meanings(labels, slice_axis)
    except InputError:
        return False
    return True


def label_named(name: str) -> int:
    """The label that a segment's name stands for, or 0."""
    name = name.lower().replace("_", " ")
    if _OTHER.search(name):
        return 0
    if _RIGHT.search(name):
        return 0 if _WALL.search(name) else RV
    if _WALL.search(name):
        return MYOCARDIUM
    return LV if _LEFT.search(name) else 0
