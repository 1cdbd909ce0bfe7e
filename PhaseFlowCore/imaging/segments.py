"""Slicer's .seg.nrrd: named segments, which may overlap in layers, become one label map."""

import re
from dataclasses import dataclass
from itertools import count, takewhile

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.nrrd_reading import Header
from PhaseFlowCore.imaging.stack import Cine, Stack
from PhaseFlowCore.vocabulary import LV, MYOCARDIUM, RV

_RIGHT = re.compile(r"\brv|right\W*ventric|ventricle\W*right")
_LEFT = re.compile(r"\blv|left\W*ventric|ventricle\W*left|\bendo")
_OTHER = re.compile(r"atri|aort|pulmon|papil|pericard|\b([lr]a|[lr]vot)\b", re.IGNORECASE)
_WALL = re.compile(r"myo|epi|wall|\b[lr]vm\b")


@dataclass(frozen=True, eq=False)
class Segmentation(Stack):
    """A label map that may cover only the box around its segments, as Slicer saves them."""


def merge_segments(layers: Stack | Cine, header: Header) -> Segmentation:
    """`layers` has the segmentation's layers where a cine has its frames."""
    voxels = layers.voxels.reshape(*layers.voxels.shape[:3], -1)
    segments = []
    for index in takewhile(lambda index: f"Segment{index}_ID" in header, count()):
        # Before Slicer 4.11 each segment had a layer to itself and neither field.
        layer = voxels[..., int(header.get(f"Segment{index}_Layer", index))]
        inside = layer == int(header.get(f"Segment{index}_LabelValue", 1))
        name = header.get(f"Segment{index}_Name", "").replace("_", " ")
        if inside.any() and not _OTHER.search(name):
            segments.append((label_named(name), inside))

    named = [(label, inside) for label, inside in segments if label]
    if {LV, MYOCARDIUM} <= {label for label, _ in named} and (len(segments) > 3 or len(named) == len(segments)):
        # Cavities go last, because an epicardial segment holds the cavity too.
        segments = sorted(named, key=lambda segment: segment[0] != MYOCARDIUM)
    elif len(segments) > 3:
        raise InputError(f"it has {len(segments)} segments; name the ones to use LV, myocardium and RV.")
    else:
        # fit_mask tells these apart by their anatomy. A segment inside another goes after it.
        segments = list(enumerate(sorted((inside for _, inside in segments), key=np.sum, reverse=True), start=1))

    labels = np.zeros(voxels.shape[:3], np.uint8)
    for label, inside in segments:
        labels[inside] = label
    return Segmentation(labels, layers.affine)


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
