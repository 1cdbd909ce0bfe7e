"""Names and numbers that every layer shares."""

from collections.abc import Callable

RV, MYOCARDIUM, LV = 1, 2, 3
LABEL_COUNT = 4
GROUPS = ("NOR", "DCM", "HCM", "MINF", "ARV")

SYNTHETIC_MARK = "SYNTHETIC - research only"
SYNTHETIC_NOTICE = "Synthetic motion, not a measurement. Regional wall motion is invented. For research only."

Progress = Callable[[str, float], None]
"""Told the stage, and the share of the work that is done."""


def quietly(stage: str, share: float) -> None:
    """The Progress that tells nobody."""
