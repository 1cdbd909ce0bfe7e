"""The attributes that PhaseFlow leaves in a saved scene. Scenes outlive releases: add names, never change one."""

from typing import Any

VERSION = 1

VERSION_ATTRIBUTE = "PhaseFlow.FormatVersion"
"""On the parameter node and on each result's sequence browser."""
SUMMARY_ATTRIBUTE = "PhaseFlow.Summary"
"""On a result's browser: the content of summary.json."""
SOURCE_UIDS_ATTRIBUTE = "PhaseFlow.SourceInstanceUIDs"
"""On a result's browser: the DICOM instances that it was made from, separated by spaces."""
RUN_ATTRIBUTE = "PhaseFlow.Run"
"""On a result's browser: the number that tells it from the results kept beside it."""
SYNTHETIC_ATTRIBUTE = "PhaseFlow.Synthetic"
"""On each synthetic sequence and frame, so that a copy of one is still known for what it is."""
COPY_ATTRIBUTE = "PhaseFlow.CopyOfInput"
"""On the sequence that repeats a real cine beside a result."""
WARNINGS_ATTRIBUTE = "PhaseFlow.Warnings"
"""On a volume or sequence loaded by the panel: the reader's warnings, as a JSON list."""


def stamp(node: Any) -> None:
    node.SetAttribute(VERSION_ATTRIBUTE, str(VERSION))


def isNewer(node: Any) -> bool:
    return int(node.GetAttribute(VERSION_ATTRIBUTE) or VERSION) > VERSION
