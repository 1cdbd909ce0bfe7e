"""Names and numbers that every layer shares: labels, the AHA's 16 segments, and the marks on results."""

from collections.abc import Callable

import numpy as np

RV, MYOCARDIUM, LV = 1, 2, 3
LABEL_COUNT = 4
ARTEFACTS = ("signal_void", "dark_band", "wrap_around", "noise", "bright_wall", "other_contrast")
"""What the segmenter learns to recognise beside the labels, in the order of its outputs."""
GROUPS = ("NOR", "DCM", "HCM", "MINF", "ARV")

SYNTHETIC_MARK = "SYNTHETIC - research only"
REAL_MARK = "ACQUIRED - research only"
SYNTHETIC_NOTICE = "Synthetic motion, not a measurement. Regional wall motion is invented. For research only."
NOTICES = {
    "synthesize": SYNTHETIC_NOTICE,
    "complete": "Partly synthetic: the filled images are predictions, not measurements. For research only.",
    "measure": "Measured on real images by a model; check its contours. For research only.",
    "synthetic input": "The input is synthetic, so these figures describe no patient. For research only.",
}
"""By the kind of result."""

Progress = Callable[[str, float], None]
"""It is told the stage, and the fraction of the work that is done."""

_RING = ("anterior", "anteroseptal", "inferoseptal", "inferior", "inferolateral", "anterolateral")
SEGMENT_NAMES = (
    *(f"{level} {wall}" for level in ("basal", "mid") for wall in _RING),
    *(f"apical {wall}" for wall in ("anterior", "septal", "inferior", "lateral")),
)
"""Segment n is at index n - 1."""
TERRITORIES = {"LAD": (1, 2, 7, 8, 13, 14), "RCA": (3, 4, 9, 10, 15), "LCX": (5, 6, 11, 12, 16)}
WALLS = {
    "ANTERIOR": (1, 7, 13),
    "SEPTAL": (2, 3, 8, 9, 14),
    "SEPTUM": (2, 3, 8, 9, 14),
    "INFERIOR": (4, 10, 15),
    "LATERAL": (5, 6, 11, 12, 16),
}


def quietly(stage: str, fraction: float) -> None:
    """Ignore a report of progress."""


def segment_at(levels: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Return AHA segment numbers.

    `levels` are 0 (basal), 1 (mid) and 2 (apical). `angles` are radians from mid-septum towards the inferior wall.
    """
    turns = angles / (2 * np.pi)
    sixth, quarter = np.floor(6 * turns + 2) % 6, np.floor(4 * turns + 1.5) % 4
    return np.where(levels < 2, 1 + 6 * levels + sixth, 13 + quarter).astype(int)
