"""Choose the short-axis stack of a study, and report the choice.

Messages name series by number only, because descriptions are free text and may hold a patient's name.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.dicom.contrast import words
from PhaseFlowCore.imaging.dicom.planes import Plane, read_pixels
from PhaseFlowCore.imaging.dicom.stacks import (
    STRESS_RATE_RATIO,
    UNKNOWN_STUDY,
    Slice,
    find_stacks,
    heart_rate_of,
    phase_count,
    with_true_studies,
)
from PhaseFlowCore.imaging.dicom.triggers import stated_cycle_ms, trigger_times
from PhaseFlowCore.imaging.similarity import is_striped
from PhaseFlowCore.notices import Notice

_MOST_STACKS_LISTED = 5

_FEWEST_STACK_SLICES = 4
_WHOLE_BEAT_SHARE = 0.6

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


@dataclass(frozen=True, eq=False)
class Choice:
    stacks: list[list[Slice]]
    """The usable ones, the best first."""
    notices: list[Notice]
    """About the best."""


def choose_stack(planes: list[Plane], series: str) -> Choice:
    """Among the series that `series` names, unless it is empty."""
    if series:
        if not (named := [plane for plane in planes if _is_named(plane, series)]):
            raise InputError(f"it has no series {series!r}; choose from series {_numbers(planes)}.")
        planes = named
    if (patients := len({plane.patient for plane in planes})) > 1:
        raise InputError(f"it holds images of {patients} patients; put each patient in a folder of their own.")
    if not (mr_planes := [plane for plane in planes if plane.modality in ("MR", "")]):
        modalities = " and ".join(sorted({plane.modality for plane in planes}))
        raise InputError(f"it holds {modalities} images, not MRI; give a short-axis cine MRI stack.")

    stacks = ranked(find_stacks(with_true_studies(mr_planes)))
    objections = [objection(stack[0].first, len(stack)) for stack in stacks]
    usable = [stack for stack, objected in zip(stacks, objections, strict=True) if not objected]
    if not usable and not series:
        raise InputError(
            f"its headers show only {' and '.join(sorted(set(filter(None, objections))))}; give a short-axis cine "
            f"or its ED stack or, if the headers are wrong, choose from series {_numbers(mr_planes)} with --series."
        )
    best, *others = usable or stacks
    _require_one_study([best, *others])

    notices = []
    if (
        len(stacks) > 1
        or len(mr_planes) < len(planes)
        or len({plane.series_uid for one in best for plane in one.planes}) > 1
    ):
        rivals = "; ".join(describe(stack) for stack in others[:_MOST_STACKS_LISTED])
        hint = f" --series chooses another: {rivals}." if rivals else ""
        notices.append(Notice("series_chosen", f"Used DICOM {describe(best)} as the short-axis stack.{hint}"))
    return Choice([best, *others], notices + _doubts(best))


def describe(stack: list[Slice]) -> str:
    slices, phases = len(stack), phase_count(stack)
    size = (
        f"{slices} slice{'s' * (slices > 1)}, {phases} phase{'s' * (phases > 1)}{', stress' * stack[0].first.is_stress}"
    )
    return f"series {_numbers(plane for one in stack for plane in one.planes)} ({size})"


def contrast_notice(contrast: str, evidence: str = "headers") -> Notice:
    sentence = f"The {evidence} show {contrast} images, not a bright-blood cine, the only kind the model knows."
    return Notice("other_contrast", sentence)


def _require_one_study(stacks: list[list[Slice]]) -> None:
    """Anonymised patients often share a name, and then differ only in their study, or even only in their geometry."""
    real = [stack for stack in stacks if not stack[0].first.is_synthetic]
    hearts = [stack for stack in real if is_whole(stack) and looks_short_axis(stack[0].first)]
    untied = sum(stack[0].first.study_uid.startswith(UNKNOWN_STUDY) for stack in hearts)
    if (studies := max(len({stack[0].first.study_uid for stack in real}), untied)) > 1:
        raise InputError(f"it holds {studies} studies, perhaps of different patients; put each in a folder of its own.")


def _doubts(stack: list[Slice]) -> list[Notice]:
    plane, notices = stack[0].first, []
    if plane.contrast:
        notices.append(contrast_notice(plane.contrast))
    elif objected := objection(plane, len(stack)):
        sentence = f"The headers of the chosen series point to {objected}, not a short-axis stack."
        notices.append(Notice("other_view", sentence))
    elif shows_tags(stack):
        notices.append(contrast_notice("tagging", "stripes"))
    if plane.is_stress:
        notices.append(Notice("stress", "The headers show a scan under stress; the model knows only hearts at rest."))
    return notices


def _is_named(plane: Plane, series: str) -> bool:
    if re.fullmatch(r"\d+( *- *\d+)?( *, *\d+( *- *\d+)?)*", series):
        spans = [[int(end) for end in span.split("-")] for span in series.split(",")]
        return plane.series_number is not None and any(min(span) <= plane.series_number <= max(span) for span in spans)
    return series == plane.series_uid or series.casefold() in plane.description.casefold()


def _numbers(planes: Iterable[Plane]) -> str:
    """Their series numbers as `series` takes them: "3,5-9"."""
    numbers = sorted({plane.series_number for plane in planes if plane.series_number is not None})
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs) or "without a number"


def ranked(stacks: list[list[Slice]]) -> list[list[Slice]]:
    """The best first."""
    rivals = [stack for stack in stacks if is_whole(stack) and not objection(stack[0].first, len(stack))]
    tagged = [stack for stack in rivals if len(rivals) > 1 and shows_tags(stack)]
    slowest = min((rate for stack in rivals if (rate := _rate(stack)) > 0), default=np.inf)

    def merit(stack: list[Slice]) -> tuple[int, ...]:
        plane, is_cine = stack[0].first, phase_count(stack) > 1
        is_plain = not (plane.contrast or plane.is_synthetic or stack in tagged)
        kind = is_plain, is_whole(stack) and is_cine, looks_short_axis(plane), is_whole(stack), is_cine
        beat = not plane.is_stress, not _is_fragment(stack), not _rate(stack) > STRESS_RATE_RATIO * slowest
        return (
            *kind,
            *beat,
            len(stack),
            not plane.is_real_time,
            "DERIVED" not in plane.image_type,
            plane.series_number or 0,
        )

    return sorted(stacks, key=merit, reverse=True)


def is_whole(stack: list[Slice]) -> bool:
    return len(stack) >= _FEWEST_STACK_SLICES


def shows_tags(stack: list[Slice]) -> bool:
    """Headers often say nothing of tagging. Tags fade, so the first phase is looked at, in up to three slices."""
    earliest = [min(one.planes, key=lambda plane: (plane.trigger_ms or 0, plane.order)) for one in stack]
    try:
        return all(
            is_striped(read_pixels([plane])[plane], np.linalg.norm(plane.steps, axis=1))
            for plane in earliest[:: -(-len(stack) // 3)]
        )
    except InputError:  # It is refused if it is chosen.
        return False


def _rate(stack: list[Slice]) -> float:
    """NaN if unknown."""
    rates = [rate for rate in map(heart_rate_of, stack) if rate > 0]
    return float(np.median(rates)) if rates else np.nan


def _is_fragment(stack: list[Slice]) -> bool:
    """Whether most slices hold only a part of their beat."""

    def is_short(one: Slice) -> bool:
        count, span = len(one.planes), np.ptp(trigger_times(one.planes))
        is_brief = count > 1 and 0 < span * count / (count - 1) < _WHOLE_BEAT_SHARE * (
            stated_cycle_ms(one.planes) or 500
        )
        return is_brief or count < _WHOLE_BEAT_SHARE * one.first.stated_phases

    return 2 * sum(map(is_short, stack)) > len(stack)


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
