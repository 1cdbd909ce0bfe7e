"""The attributes that PhaseFlow leaves in a saved scene. Scenes outlive releases: add names, never change one."""

from typing import Any

VERSION = 2

VERSION_ATTRIBUTE = "PhaseFlow.FormatVersion"
"""On the parameter node and on each result's sequence browser."""

# On a result's browser.
SUMMARY_ATTRIBUTE = "PhaseFlow.Summary"
"""The content of summary.json."""
DETAILS_ATTRIBUTE = "PhaseFlow.Details"
"""The fields of the engine's result that no node holds, and the curves, which the table rounds."""
SEGMENTS_ATTRIBUTE = "PhaseFlow.Segments"
"""The content of segments.csv."""
POINTER_ATTRIBUTE = "PhaseFlow.Pointer"
"""The AHA segments that the user has picked, and their outlines."""
GRID_ATTRIBUTE = "PhaseFlow.SliceGrid"
"""How the engine numbered its slices."""
RECIPE_ATTRIBUTE = "PhaseFlow.Recipe"
"""How it was made."""
AXIS_ATTRIBUTE = "PhaseFlow.LongAxis"
"""Where the LV's base and apex lie."""
SOURCE_UIDS_ATTRIBUTE = "PhaseFlow.SourceInstanceUIDs"
"""The DICOM instances that it was made from, separated by spaces."""
BARE_VIEW_ATTRIBUTE = "PhaseFlow.BareView"
"""The slice view that is kept free of overlays, for comparison with the real cine."""

# On sequences and on each of their frames, so that a copy of one is still known for what it is.
SYNTHETIC_ATTRIBUTE = "PhaseFlow.Synthetic"
"""Some or all of it was made, not acquired."""
ACQUIRED_ATTRIBUTE = "PhaseFlow.AcquiredSlices"
"""On a synthetic frame that has real slices too: the slice axis, and a point in each of those."""
STAND_IN_ATTRIBUTE = "PhaseFlow.StandIn"
"""On a synthetic frame whose other slices are not predictions, but copies that hold a missing image's place."""
COPY_ATTRIBUTE = "PhaseFlow.CopyOfInput"
"""A part of a result that repeats the real input."""

# On a volume or sequence loaded by the panel.
STATED_ATTRIBUTE = "PhaseFlow.Stated"
"""What the file stated beside its voxels, as fields of a Stack or a Cine."""
WARNINGS_ATTRIBUTE = "PhaseFlow.Warnings"
"""The reader's warnings."""


def stamp(node: Any) -> None:
    node.SetAttribute(VERSION_ATTRIBUTE, str(VERSION))


def versionOf(node: Any) -> int:
    return int(node.GetAttribute(VERSION_ATTRIBUTE) or VERSION)


def isNewer(node: Any) -> bool:
    return versionOf(node) > VERSION
