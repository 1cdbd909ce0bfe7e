"""Names and numbers that every layer shares."""

from collections.abc import Callable

RV, MYOCARDIUM, LV = 1, 2, 3
LABEL_COUNT = 4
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
"""Told the stage, and the share of the work that is done."""


def quietly(stage: str, share: float) -> None:
    """The Progress that tells nobody."""
