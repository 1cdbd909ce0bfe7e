"""The American Heart Association's 16 segments of the LV's wall, and the arteries that usually feed them."""

import numpy as np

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


def segment_at(levels: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Segment numbers. `levels` are 0 (basal), 1 and 2; `angles` radians from mid-septum towards the inferior wall."""
    turns = angles / (2 * np.pi)
    sixth, quarter = np.floor(6 * turns + 2) % 6, np.floor(4 * turns + 1.5) % 4
    return np.where(levels < 2, 1 + 6 * levels + sixth, 13 + quarter).astype(int)
