"""Choose the short-axis stack of a study, and say which it was.

Messages name series by number only, because descriptions are free text and may hold a patient's name.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.dicom.planes import Plane
from PhaseFlowCore.imaging.dicom.ranking import is_whole, ranked, shows_tags
from PhaseFlowCore.imaging.dicom.series import UNKNOWN_STUDY, with_true_studies
from PhaseFlowCore.imaging.dicom.slices import find_stacks, phase_count
from PhaseFlowCore.imaging.dicom.takes import Slice
from PhaseFlowCore.imaging.dicom.views import looks_short_axis, objection
from PhaseFlowCore.notices import Notice

_MOST_STACKS_LISTED = 5
_LEFT_OUT = {
    "slice_repeated": "Slices that were acquired more than once were taken from their last acquisition",
    "one_beat": "Slices that hold more than one beat were cut to one whole beat",
    "stress_left_out": "Slices that were acquired again at a much higher heart rate were taken from the slower beat",
    "later_echoes": "Slices with several echoes were taken from the first",
    "twin_images": "Slices with several images for each moment, such as magnitude and phase, were taken from the first",
}


@dataclass(frozen=True, eq=False)
class Choice:
    stacks: list[list[Slice]]
    """The usable ones, the best first."""
    warnings: list[Notice]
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

    warnings = []
    if (
        len(stacks) > 1
        or len(mr_planes) < len(planes)
        or len({plane.series_uid for one in best for plane in one.planes}) > 1
    ):
        rivals = "; ".join(describe(stack) for stack in others[:_MOST_STACKS_LISTED])
        hint = f" --series chooses another: {rivals}." if rivals else ""
        warnings.append(Notice("series_chosen", f"Used DICOM {describe(best)} as the short-axis stack.{hint}"))
    return Choice([best, *others], warnings + _doubts(best))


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
    counts = {code: sum(code in one.left_out for one in stack) for code in _LEFT_OUT}
    return notices + [Notice(code, f"{_LEFT_OUT[code]}: {count}.") for code, count in counts.items() if count]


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
