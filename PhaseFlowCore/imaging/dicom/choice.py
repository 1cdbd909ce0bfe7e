"""Choose the short-axis stack of a study, and report the choice.

Messages name series by number only, because descriptions are free text and may hold a patient's name.
"""

import re

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.dicom.contrast import TAGGING, TIMED_AS_CINE, words
from PhaseFlowCore.imaging.dicom.planes import Plane, read_pixels, tilt_degrees
from PhaseFlowCore.imaging.dicom.stacks import (
    STRESS_RATE_RATIO,
    UNKNOWN_STUDY,
    Slice,
    find_stacks,
    heart_rate_of,
    phase_count,
    tilted_neighbours,
    with_true_studies,
)
from PhaseFlowCore.imaging.dicom.triggers import samples_a_beat, stated_cycle_ms, trigger_times
from PhaseFlowCore.imaging.similarity import is_striped
from PhaseFlowCore.notices import Notice, counted, spans

_MOST_STACKS_LISTED = 5

_FEWEST_STACK_SLICES = 4
_WHOLE_BEAT_FRACTION = 0.6

# From base to apex in LPS: to the left, forwards and down. Hearts lie within about 30 degrees of it.
_USUAL_LV_AXIS = np.array([0.66, -0.62, -0.42])
_MOST_LONG_AXIS_SLICES = 3
_SCOUT_VIEW, _LONG_AXIS_VIEW = "scout images", "long-axis views"

_SHORT_AXIS = words(r"sax?|short.?axis|shortax|ka|kurze.?achse|petit.?axe|eje.?corto|eixo.?curto|asse.?corto|korte.?as")
_LONG_AXIS = words(
    r"(?<!\d)[234][ _-]?(ch|cv|c|kb|chambers?)|(two|three|four).?chambers?|lax|hla|vla|[lr]vot|long.?axis"
)
_SCOUT = words(r"scouts?|locali[sz]ers?|loc|survey|3.?plane")
# CHEST, ABDOMEN and the like are left out: heart protocols often inherit them.
_OTHER_BODY_PARTS = re.compile(
    r"HEAD|BRAIN|SKULL|NECK|.?SPINE|KNEE|ANKLE|FOOT|HAND|WRIST|ELBOW|SHOULDER|HIP|PELVIS|PROSTATE|EXTREMITY|LEG|ARM"
)


def choose_stack(planes: list[Plane], series: str) -> tuple[list[list[Slice]], list[Notice]]:
    """Return the usable stacks, the best first, and notices about the best. `series` may name those to choose from.

    Raises InputError if the images are of several patients or studies, or if none can be a short-axis cine.
    """
    if series:
        if not (named := [plane for plane in planes if _is_named(plane, series)]):
            raise InputError(f"it has no series {series!r}; choose from series {_numbers(planes)}.")
        planes = named
    if (patients := len({plane.patient for plane in planes})) > 1:
        raise InputError(f"it holds images of {patients} patients; put each patient in a folder of their own.")
    if not (mr_planes := [plane for plane in planes if plane.modality in ("MR", "")]):
        modalities = " and ".join(sorted({plane.modality for plane in planes}))
        raise InputError(f"it holds {modalities} images, not MRI; give a short-axis cine MRI stack.")

    stacks = _ranked(find_stacks(with_true_studies(mr_planes)))
    objections = [_objection(stack) for stack in stacks]
    usable = [stack for stack, objected in zip(stacks, objections, strict=True) if not objected]
    if not usable and not series:
        raise InputError(
            f"its headers show only {' and '.join(sorted(set(filter(None, objections))))}; give a short-axis cine "
            f"or its ED stack or, if the headers are wrong, choose from series {_numbers(mr_planes)} with --series."
        )
    best, *others = usable or stacks
    _require_one_study([best, *others])

    notices = []
    if len(stacks) > 1 or len(mr_planes) < len(planes) or len({plane.series_uid for plane in planes_in(best)}) > 1:
        # --series cannot separate stacks that have the same series numbers.
        own = {plane.series_number for plane in planes_in(best)}
        selectable = [stack for stack in others if any(plane.series_number not in own for plane in planes_in(stack))]
        rivals = "; ".join(describe(stack) for stack in selectable[:_MOST_STACKS_LISTED])
        hint = f" --series chooses another: {rivals}." if rivals else ""
        notices.append(Notice("series_chosen", f"Used DICOM {describe(best)} as the short-axis stack.{hint}"))
    if tilted := tilted_neighbours(best, others):
        angle = max(tilt_degrees(one.first, best[0].first) for one in tilted)
        message = (
            f"{counted(len(tilted), 'slice')} beside the stack, tilted by {angle:.0f} degrees against it, could not be "
            "used; the volumes may be too small."
        )
        notices.append(Notice("slices_left_out", message))
    return [best, *others], notices + _doubts(best)


def planes_in(stack: list[Slice]) -> list[Plane]:
    """Return all the images of a stack."""
    return [plane for one in stack for plane in one.planes]


def describe(stack: list[Slice]) -> str:
    """Describe a stack without any identifier, as in "series 5-16 (12 slices, 25 phases)"."""
    size = f"{counted(len(stack), 'slice')}, {counted(phase_count(stack), 'phase')}"
    return f"series {_numbers(planes_in(stack))} ({size}{', stress' * stack[0].first.is_stress})"


def contrast_notice(contrast: str, evidence: str = "headers show") -> Notice:
    """Return the notice that the images have another contrast than a bright-blood cine."""
    sentence = f"The {evidence} {contrast} images, and the model was trained only on bright-blood cines."
    return Notice("other_contrast", sentence)


def _require_one_study(stacks: list[list[Slice]]) -> None:
    """Refuse several studies, because anonymised patients often have one name and differ only in their study."""
    real = [stack for stack in stacks if not stack[0].first.is_synthetic]
    hearts = [stack for stack in real if is_whole(stack) and _looks_short_axis(stack[0].first)]
    untied = sum(stack[0].first.study_uid.startswith(UNKNOWN_STUDY) for stack in hearts)
    if (studies := max(len({stack[0].first.study_uid for stack in real}), untied)) > 1:
        raise InputError(f"it holds {studies} studies, perhaps of different patients; put each in a folder of its own.")


def _doubts(stack: list[Slice]) -> list[Notice]:
    plane, notices = stack[0].first, []
    if contrast := _contrast(stack):
        notices.append(contrast_notice(contrast))
    elif view := _objection(stack) or _named_view(plane):
        sentence = f"The headers of the chosen series point to {view}, not a short-axis stack."
        notices.append(Notice("other_view", sentence))
    elif _shows_tags(stack):
        notices.append(contrast_notice(TAGGING, "stripes show"))
    elif plane.named_contrast in TIMED_AS_CINE:
        notices.append(contrast_notice(plane.named_contrast, "name of the series suggests"))
    if plane.is_stress:
        notices.append(
            Notice("stress", "The headers show a scan under stress; the model was trained only on hearts at rest.")
        )
    return notices


def _is_named(plane: Plane, series: str) -> bool:
    if re.fullmatch(r"\d+( *- *\d+)?( *, *\d+( *- *\d+)?)*", series):
        spans = [[int(end) for end in span.split("-")] for span in series.split(",")]
        return plane.series_number is not None and any(min(span) <= plane.series_number <= max(span) for span in spans)
    return series == plane.series_uid or series.casefold() in plane.description.casefold()


def _numbers(planes: list[Plane]) -> str:
    """Return the images' series numbers as --series takes them, as in "3,5-9"."""
    numbers = spans(plane.series_number for plane in planes if plane.series_number is not None)
    return numbers.replace(" ", "") or "without a number"


def _ranked(stacks: list[list[Slice]]) -> list[list[Slice]]:
    """Return the stacks with the likeliest short-axis cine at rest first."""
    rivals = [stack for stack in stacks if is_whole(stack) and not _objection(stack)]
    tagged = [stack for stack in rivals if len(rivals) > 1 and _shows_tags(stack)]
    slowest = min((rate for stack in rivals if (rate := _rate(stack)) > 0), default=np.inf)

    def merit(stack: list[Slice]) -> tuple[int, ...]:
        plane, is_cine = stack[0].first, phase_count(stack) > 1
        is_plain = not (_contrast(stack) or plane.is_synthetic or stack in tagged)
        kind = is_plain, is_whole(stack) and is_cine, _looks_short_axis(plane), is_whole(stack), is_cine
        beat = not plane.is_stress, not _is_fragment(stack), not _rate(stack) > STRESS_RATE_RATIO * slowest
        quality = len(stack), not plane.is_real_time, "DERIVED" not in plane.image_type, plane.series_number or 0
        return *kind, not (plane.named_contrast or _named_view(plane)), *beat, *quality

    return sorted(stacks, key=merit, reverse=True)


def is_whole(stack: list[Slice]) -> bool:
    """Return whether a stack has enough slices to cover a ventricle."""
    return len(stack) >= _FEWEST_STACK_SLICES


def _shows_tags(stack: list[Slice]) -> bool:
    """Return whether the images show tag lines. Tags fade, so the first phase of up to three slices is examined."""
    earliest = [min(one.planes, key=lambda plane: (plane.trigger_ms or 0, plane.order)) for one in stack]
    try:
        return all(
            is_striped(read_pixels([plane])[plane], np.linalg.norm(plane.steps, axis=1))
            for plane in earliest[:: -(-len(stack) // 3)]
        )
    except InputError:  # It is refused if it is chosen.
        return False


def _rate(stack: list[Slice]) -> float:
    """Return the median heart rate over the slices, or NaN if it is unknown."""
    rates = [rate for rate in map(heart_rate_of, stack) if rate > 0]
    return float(np.median(rates)) if rates else np.nan


def _is_fragment(stack: list[Slice]) -> bool:
    """Return whether most slices hold only a part of their beat."""

    def is_short(one: Slice) -> bool:
        count, span = len(one.planes), np.ptp(trigger_times(one.planes))
        cycle = stated_cycle_ms(one.planes) or 500
        is_brief = count > 1 and 0 < span * count / (count - 1) < _WHOLE_BEAT_FRACTION * cycle
        return is_brief or count < _WHOLE_BEAT_FRACTION * one.first.stated_phases

    return 2 * sum(map(is_short, stack)) > len(stack)


def _looks_short_axis(plane: Plane) -> bool:
    return bool(_SHORT_AXIS.search(plane.description)) or _alignment(plane) > 0.75


def _objection(stack: list[Slice]) -> str | None:
    """Return what the stack is, if it cannot be a short-axis cine or one phase of it."""
    plane = stack[0].first
    if _OTHER_BODY_PARTS.fullmatch(plane.body_part):
        return f"another body part ({plane.body_part.lower()})"
    if contrast := _contrast(stack):
        return f"{contrast} images"
    if "LOCALIZER" in plane.image_type:
        return _SCOUT_VIEW
    is_short_axis_cine = is_whole(stack) and _is_timed_as_cine(stack) and _looks_short_axis(plane)
    if (view := _named_view(plane)) and not is_short_axis_cine:
        return view
    # Direction alone never rules out a whole stack: the heart may lie on the right, or the direction be invented.
    runs_along_the_heart = len(stack) <= _MOST_LONG_AXIS_SLICES and _alignment(plane) < 0.45
    return _LONG_AXIS_VIEW if runs_along_the_heart and not _SHORT_AXIS.search(plane.description) else None


def _named_view(plane: Plane) -> str | None:
    if _SCOUT.search(plane.description):
        return _SCOUT_VIEW
    is_long_axis = _LONG_AXIS.search(plane.description) and not _SHORT_AXIS.search(plane.description)
    return _LONG_AXIS_VIEW if is_long_axis else None


def _contrast(stack: list[Slice]) -> str | None:
    """Return the stack's contrast, if it is no bright-blood cine. A name counts only if nothing contradicts it."""
    plane = stack[0].first
    if plane.contrast or not plane.named_contrast or not _is_timed_as_cine(stack):
        return plane.contrast or plane.named_contrast
    return TAGGING if plane.named_contrast == TAGGING and _shows_tags(stack) else None


def _is_timed_as_cine(stack: list[Slice]) -> bool:
    """Return whether the gating, the stated number of phases or the trigger times are those of a cine."""
    plane = stack[0].first
    is_stated = plane.stated_phases > 1 or plane.gating == "RETROSPECTIVE"
    return is_stated or 2 * sum(samples_a_beat(one.planes) for one in stack) >= len(stack)


def _alignment(plane: Plane) -> float:
    """Return how nearly an oblique image lies across the usual LV, from 0 to 1. An upright one gives NaN."""
    return abs(float(plane.normal @ _USUAL_LV_AXIS)) if np.abs(plane.normal).max() < 0.995 else np.nan
