"""What a series shows, as far as its headers tell."""

import re

import numpy as np

from PhaseFlowCore.imaging.dicom.contrast import words
from PhaseFlowCore.imaging.dicom.planes import Plane

# From base to apex in LPS: to the left, forwards and down. Hearts lie within about 30 degrees of it.
_USUAL_LV_AXIS = np.array([0.66, -0.62, -0.42])
_MOST_LONG_AXIS_SLICES = 3


_SHORT_AXIS = words(r"sax?|short.?axis|shortax|ka|kurze.?achse|petit.?axe|eje.?corto")
_LONG_AXIS = words(
    r"(?<!\d)[234][ _-]?(ch|cv|c|kb|chambers?)|(two|three|four).?chambers?|lax|hla|vla|[lr]vot|long.?axis"
)
_SCOUT = words(r"scouts?|locali[sz]ers?|loc|survey|3.?plane")
# CHEST, ABDOMEN and the like are left out: heart protocols often inherit them.
_OTHER_BODY_PARTS = re.compile(
    r"HEAD|BRAIN|SKULL|NECK|.?SPINE|KNEE|ANKLE|FOOT|HAND|WRIST|ELBOW|SHOULDER|HIP|PELVIS|PROSTATE|EXTREMITY|LEG|ARM"
)


def looks_short_axis(plane: Plane) -> bool:
    return bool(_SHORT_AXIS.search(plane.description)) or (_is_oblique(plane) and _alignment(plane) > 0.75)


def objection(plane: Plane, slice_count: int) -> str | None:
    """What the series is, if it cannot be a short-axis cine or one phase of it."""
    if _OTHER_BODY_PARTS.fullmatch(plane.body_part):
        return f"another body part ({plane.body_part.lower()})"
    if plane.contrast:
        return f"{plane.contrast} images"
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
