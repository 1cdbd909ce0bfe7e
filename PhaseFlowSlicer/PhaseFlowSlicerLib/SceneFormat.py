"""The attributes that PhaseFlow leaves in a saved scene. Changing one needs a new version, and a step in Migration."""

from typing import Any

VERSION = 3

VERSION_ATTRIBUTE = "PhaseFlow.FormatVersion"
"""On the parameter node and on each result's sequence browser."""

# On a result's browser.
SUMMARY_ATTRIBUTE = "PhaseFlow.Summary"
"""The content of summary.json."""
DETAILS_ATTRIBUTE = "PhaseFlow.Details"
"""The parts of the engine's result that no node holds: its record, grid, curves, wall, segments and strain."""
POINTER_ATTRIBUTE = "PhaseFlow.Pointer"
"""The AHA segments that the user has picked, and their outlines."""
RECIPE_ATTRIBUTE = "PhaseFlow.Recipe"
"""The choices that made it."""
MASK_ATTRIBUTE = "PhaseFlow.Mask"
"""The user's mask as the engine was given it, since its node may change or go."""
EDITS_ATTRIBUTE, SHOWN_EDITS_ATTRIBUTE = "PhaseFlow.Edits", "PhaseFlow.ShownEdits"
"""The history of the user's corrections, and those of them that the result was made with. See Edits."""
CHART_ATTRIBUTE = "PhaseFlow.Chart"
"""It is "strain" while the chart shows that in place of the volumes."""
AXIS_ATTRIBUTE = "PhaseFlow.LongAxis"
"""Where the LV's base and apex lie."""
SOURCE_UIDS_ATTRIBUTE = "PhaseFlow.SourceInstances"
"""The UIDs of the DICOM instances that it was made from, by the names in the record's field `input`."""
BARE_VIEW_ATTRIBUTE = "PhaseFlow.BareView"
"""The slice view that is kept free of overlays, for comparison with the real cine."""

# On sequences and on each of their frames, so that a copy of one is still known for what it is.
SYNTHETIC_ATTRIBUTE = "PhaseFlow.Synthetic"
"""Some or all of it was not acquired as it is."""
TAGS_ATTRIBUTE = "PhaseFlow.SliceTags"
"""On such a volume: the record's tag for each slice."""
COPY_ATTRIBUTE = "PhaseFlow.CopyOfInput"
"""A part of a result that repeats the real input."""

SOURCE_NAME_ATTRIBUTE = "PhaseFlow.SourceName"
"""On a result's long-axis sequence: the name of the cine that it copies."""

# On a volume or sequence loaded by the panel.
STATED_ATTRIBUTE = "PhaseFlow.Stated"
"""What the file stated beside its voxels, and the reader's warnings."""


def stamp(node: Any) -> None:
    """Mark a node as being of today's format."""
    node.SetAttribute(VERSION_ATTRIBUTE, str(VERSION))


def versionOf(node: Any) -> int:
    """Return a node's format. One that has no mark is new."""
    return int(node.GetAttribute(VERSION_ATTRIBUTE) or VERSION)


def isNewer(node: Any) -> bool:
    """Return whether a later release saved the node."""
    return versionOf(node) > VERSION
