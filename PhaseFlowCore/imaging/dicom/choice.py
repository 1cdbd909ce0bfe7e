"""Choose the short-axis stack of a study, and say which it was."""

import re
from collections.abc import Iterable
from itertools import groupby

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.dicom.planes import Plane
from PhaseFlowCore.imaging.dicom.slices import Slice, find_stacks, phase_count
from PhaseFlowCore.imaging.dicom.views import is_other_contrast, is_synthetic, looks_short_axis, objection

_FEWEST_STACK_SLICES = 4
_MOST_STACKS_LISTED = 5


def choose_stack(planes: list[Plane], series: str) -> tuple[list[Slice], list[str]]:
    """The best stack, among the series that `series` names unless it is empty, and warnings.

    Messages name series by number only, because descriptions are free text and may hold a patient's name.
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

    stacks = sorted(find_stacks(mr_planes), key=_merit, reverse=True)
    objections = [objection(stack[0].first, len(stack)) for stack in stacks]
    usable = [stack for stack, objected in zip(stacks, objections, strict=True) if not objected]
    if not usable and not series:
        raise InputError(
            f"its headers show only {' and '.join(sorted(set(filter(None, objections))))}; give a short-axis stack of "
            f"the heart or, if the headers are wrong, choose from series {_numbers(mr_planes)} with --series."
        )
    best, *others = usable or stacks
    real = [stack for stack in (best, *others) if not is_synthetic(stack[0].first)]
    # Anonymised patients often share a name, and then differ only in their study.
    if (studies := len({stack[0].first.study_uid for stack in real})) > 1:
        raise InputError(f"it holds {studies} studies, perhaps of different patients; put each in a folder of its own.")

    warnings = []
    if len(stacks) > 1 or len(mr_planes) < len(planes) or len({one.first.series_uid for one in best}) > 1:
        rivals = "; ".join(_describe(stack) for stack in others[:_MOST_STACKS_LISTED])
        hint = f" --series chooses another: {rivals}." if rivals else ""
        warnings.append(f"Used DICOM {_describe(best)} as the short-axis stack.{hint}")
    if not usable:
        warnings.append(f"The headers of the chosen series point to {objections[0]}, not a short-axis stack.")
    if is_other_contrast(best[0].first) and not is_synthetic(best[0].first):
        warnings.append(
            "The headers suggest that this series is not a bright-blood cine, the only kind the model knows."
        )
    return best, warnings


def _merit(stack: list[Slice]) -> tuple[int, ...]:
    plane = stack[0].first
    is_whole, is_cine = len(stack) >= _FEWEST_STACK_SLICES, phase_count(stack) > 1
    plausibility = (not is_other_contrast(plane), is_whole and is_cine, looks_short_axis(plane), is_whole, is_cine)
    return *plausibility, len(stack), "DERIVED" not in plane.image_type, plane.series_number or 0


def _is_named(plane: Plane, series: str) -> bool:
    if re.fullmatch(r"\d+( *- *\d+)?( *, *\d+( *- *\d+)?)*", series):
        spans = [[int(end) for end in span.split("-")] for span in series.split(",")]
        return plane.series_number is not None and any(min(span) <= plane.series_number <= max(span) for span in spans)
    return series == plane.series_uid or series.casefold() in plane.description.casefold()


def _describe(stack: list[Slice]) -> str:
    slices, phases = len(stack), phase_count(stack)
    size = f"{slices} slice{'s' * (slices > 1)}, {phases} phase{'s' * (phases > 1)}"
    return f"series {_numbers(one.first for one in stack)} ({size})"


def _numbers(planes: Iterable[Plane]) -> str:
    """Their series numbers as `series` takes them: "3,5-9"."""
    numbers = sorted({plane.series_number for plane in planes if plane.series_number is not None})
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs) or "without a number"
