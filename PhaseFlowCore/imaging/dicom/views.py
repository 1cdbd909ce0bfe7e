"""What a series shows, as far as its headers tell."""

import re

import numpy as np

from PhaseFlowCore.imaging.dicom.planes import Plane
from PhaseFlowCore.vocabulary import SYNTHETIC_MARK

# From base to apex in LPS: to the left, forwards and down. Hearts lie within about 30 degrees of it.
_USUAL_LV_AXIS = np.array([0.66, -0.62, -0.42])
_MOST_LONG_AXIS_SLICES = 3


def _words(pattern: str) -> re.Pattern[str]:
    # \b would not do: protocol names join their words with underscores and digits.
    return re.compile(rf"(?<![a-z])({pattern})(?![a-z])", re.IGNORECASE)


_SHORT_AXIS = _words(r"sax?|short.?axis|shortax|ka|kurze.?achse|petit.?axe|eje.?corto")
_LONG_AXIS = _words(
    r"(?<!\d)[234][ _-]?(ch|cv|c|kb|chambers?)|(two|three|four).?chambers?|lax|hla|vla|[lr]vot|long.?axis"
)
_SCOUT = _words(r"scouts?|locali[sz]ers?|loc|survey|3.?plane")
_OTHER_CONTRAST = _words(
    r"lge|psir|mde|delayed|(sh)?molli|t[12].?(star|map\w*)|perf(usion)?|tag(ging|ged)?|q?flow|haste|stir|tirm|tse"
)
_NOT_MAGNITUDE = {"P", "PHASE", "PHASE MAP", "VELOCITY", "VELOCITY MAP", "T1 MAP", "T2 MAP", "PERFUSION"}
# CHEST, ABDOMEN and the like are left out: heart protocols often inherit them.
_OTHER_BODY_PARTS = re.compile(
    r"HEAD|BRAIN|SKULL|NECK|.?SPINE|KNEE|ANKLE|FOOT|HAND|WRIST|ELBOW|SHOULDER|HIP|PELVIS|PROSTATE|EXTREMITY|LEG|ARM"
)


def is_synthetic(plane: Plane) -> bool:
    return SYNTHETIC_MARK in plane.description


def is_other_contrast(plane: Plane) -> bool:
    """Not a real bright-blood cine image, though it may lie in the same planes."""
    named = _OTHER_CONTRAST.search(plane.description)
    return bool(named or _NOT_MAGNITUDE.intersection(plane.image_type) or is_synthetic(plane))


def looks_short_axis(plane: Plane) -> bool:
    return bool(_SHORT_AXIS.search(plane.description)) or (_is_oblique(plane) and _alignment(plane) > 0.75)


def objection(plane: Plane, slice_count: int) -> str | None:
    """What the series is, if it cannot be a short-axis stack."""
    if _OTHER_BODY_PARTS.fullmatch(plane.body_part):
        return f"another body part ({plane.body_part.lower()})"
    if "LOCALIZER" in plane.image_type or _SCOUT.search(plane.description):
        return "scout images"
    if _SHORT_AXIS.search(plane.description):
        return None
    # Direction alone never rules out a whole stack: the heart may lie on the right, or the direction be made up.
    runs_along_the_heart = slice_count <= _MOST_LONG_AXIS_SLICES and _is_oblique(plane) and _alignment(plane) < 0.45
    return "long-axis views" if runs_along_the_heart or _LONG_AXIS.search(plane.description) else None


def _alignment(plane: Plane) -> float:
    return abs(float(plane.normal @ _USUAL_LV_AXIS))


def _is_oblique(plane: Plane) -> bool:
    return bool(np.abs(plane.normal).max() < 0.995)
