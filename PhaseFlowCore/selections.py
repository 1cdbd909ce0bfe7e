"""Segments and images as users name them: `LAD:0.7`, `7,8,13:120`, `3-4:10-12`. Several are joined by `;`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from PhaseFlowCore.errors import InputError
from PhaseFlowCore.imaging.limits import MAX_AXIS_LENGTH
from PhaseFlowCore.vocabulary import SEGMENT_NAMES, TERRITORIES, WALLS

MOST_DELAY_MS = 400
_DECIMAL = r"(\d*[.,]?\d+)"


class Region(NamedTuple):
    segments: tuple[int, ...]
    amount: float
    """The share of their motion that is lost, or the milliseconds by which they are late."""


class Images(NamedTuple):
    slices: tuple[int, ...]
    frames: tuple[int, ...] | None
    """None for all."""


def weakened(text: str) -> list[Region]:
    regions = []
    for segments, share in _parts(text):
        number = re.fullmatch(rf"{_DECIMAL} *(%?)", "1" if share is None else share)
        if not number or not 0 <= (amount := _decimal(number[1]) / (100 if number[2] else 1)) <= 1:
            raise InputError(f"The share of motion to lose must be from 0 to 1, as in LAD:0.7, not {share!r}.")
        regions.append(Region(_segments(segments), amount))
    return regions


def delayed(text: str) -> list[Region]:
    regions = []
    for segments, delay in _parts(text):
        number = re.fullmatch(rf"{_DECIMAL} *(?:ms)?", delay or "", re.IGNORECASE)
        if not number or not (1 <= (amount := _decimal(number[1])) <= MOST_DELAY_MS or amount == 0):
            raise InputError(
                f"A delay needs segments and 1 to {MOST_DELAY_MS} milliseconds, as in LCX:120, not {text!r}."
            )
        regions.append(Region(_segments(segments), amount))
    return regions


def discarded(text: str) -> list[Images]:
    try:
        return [
            Images(_numbers(slices), None if frames is None else _numbers(frames)) for slices, frames in _parts(text)
        ]
    except ValueError as error:
        raise InputError(
            f"Images to discard are SLICES or SLICES:FRAMES, counted from 0, as in 3,4 or 5:10-12, not {text!r}."
        ) from error


def _parts(text: str) -> Iterator[tuple[str, str | None]]:
    for part in text.strip("; ").split(";"):
        names, colon, detail = part.partition(":")
        yield names.strip(), detail.strip() if colon else None


def _segments(text: str) -> tuple[int, ...]:
    known, segments = TERRITORIES | WALLS, set[int]()
    try:
        for name in _items(text):
            segments.update(known.get(name.upper()) or _numbers(name))
        if not segments <= set(range(1, len(SEGMENT_NAMES) + 1)):
            raise ValueError
    except ValueError as error:
        raise InputError(
            f"Segments are AHA numbers from 1 to 16, a territory ({', '.join(TERRITORIES)}) or a wall such as lateral, "
            f"not {text!r}."
        ) from error
    return tuple(sorted(segments))


def _items(text: str) -> list[str]:
    return re.split(r"\s*[,+]\s*|\s+", re.sub(r"\s*[-\u2013]\s*", "-", text))


def _numbers(text: str) -> tuple[int, ...]:
    numbers: list[int] = []
    for item in _items(text):
        # pandas writes 5 as 5.0 in a column that has empty cells.
        span = re.fullmatch(r"(\d+)(?:\.0|-(\d+))?", item)
        if not span or not int(span[1]) <= int(span[2] or span[1]) <= MAX_AXIS_LENGTH:
            raise ValueError(item)
        numbers += range(int(span[1]), int(span[2] or span[1]) + 1)
    return tuple(numbers)


def _decimal(text: str) -> float:
    return float(text.replace(",", "."))
