"""Slices by frames: which images were acquired, discarded or filled."""

import numpy as np

from PhaseFlowCore.figures.headlines import counted, numbered, reason_words
from PhaseFlowCore.results.origins import key_frames
from PhaseFlowCore.results.report.markup import FAINT, INK, PAPER, Drawing, Markup, section, tag
from PhaseFlowCore.results.result import Result

_SIZE, _LEFT, _TOP, _BOTTOM = (440, 150), 38, 14, 16
_ACQUIRED, _GAP = -2, -1
_LEAST_CELL_FOR_LETTERS = 7
_LONGEST_LIST = 30


def map_section(result: Result) -> Markup | None:
    cells, reasons = image_states(result)
    if result.job == "synthesize" or (result.job == "measure" and (cells == _ACQUIRED).all() and not reasons):
        return None
    drawing = Drawing(_SIZE)
    width, height = (_SIZE[0] - _LEFT) / cells.shape[1], min((_SIZE[1] - _TOP - _BOTTOM) / len(cells), 24)
    inset = min(0.7, width / 8, height / 8)
    for kind, members in (("acquired", cells == _ACQUIRED), ("filled", cells == _GAP), ("discarded", cells >= 0)):
        box = f"h{width - 2 * inset:.2f}v{height - 2 * inset:.2f}h-{width - 2 * inset:.2f}z"
        corners = np.argwhere(members)[:, ::-1] * [width, height] + [_LEFT + inset, _TOP + inset]
        drawing.parts.append(tag(f"path.{kind}", d="".join(f"M{x:.2f} {y:.2f}{box}" for x, y in corners.tolist())))
    for row, column in np.argwhere(cells >= 0).tolist() if min(width, height) >= _LEAST_CELL_FOR_LETTERS else ():
        centre, size = (_LEFT + (column + 0.5) * width, _TOP + (row + 0.5) * height), int(min(width, height, 11))
        drawing.text(centre, _letter(cells[row, column]), PAPER, size, "mm", ".marked")

    for row in range(0, len(cells), int(np.ceil(10 / height))):
        drawing.text((_LEFT - 5, _TOP + (row + 0.5) * height), str(row), FAINT, 9, "rm")
    floor = _TOP + len(cells) * height + 12
    for column in range(0, cells.shape[1], int(np.ceil(22 / width))):
        drawing.text((_LEFT + (column + 0.5) * width, floor), str(column), FAINT, 9, "ms")
    for name, frame in key_frames(result).items():
        drawing.text((_LEFT + (frame + 0.5) * width, _TOP - 4), name, INK, 9, "ms")
    drawing.text((_LEFT - 5, _TOP - 4), "slice", FAINT, 9, "rs")
    drawing.text((_LEFT - 5, floor), "frame", FAINT, 9, "rs")
    return section("map", "Images", drawing.markup("Slices by frames"), _keys(result, cells, reasons))


def image_states(result: Result) -> tuple[np.ndarray, list[str]]:
    """(slices, t): _ACQUIRED, _GAP, or the index among the reasons of why the input's image was discarded."""
    acquired, discarded = result.is_real if result.acquired is None else result.acquired, _discarded(result)
    cells, reasons = np.where(acquired, _ACQUIRED, _GAP), list(dict.fromkeys(one["reason"] for one in discarded))
    # Discarded frames count as in the input. Where a cine was sorted anew, they have no place among the result's.
    sources = result.source_frames or range(cells.shape[1])
    for one in discarded:
        places = [place for place, frame in enumerate(sources) if frame in one["frames"]]
        cells[one["slice"], places] = np.where(acquired[one["slice"], places], _ACQUIRED, reasons.index(one["reason"]))
    return cells, reasons


def _keys(result: Result, cells: np.ndarray, reasons: list[str]) -> Markup:
    is_filled = result.job == "complete"
    given = "synthetic input" if result.summary.get("input_synthetic") else "acquired"
    names = {
        "acquired": (given, cells == _ACQUIRED),
        "filled": ("filled" if is_filled else "missing", cells == _GAP),
        "discarded": ("discarded, then filled" if is_filled else "discarded", cells >= 0),
    }
    keys = [tag(f"span.key.{kind}", f"{at.sum()} {name}") for kind, (name, at) in names.items() if at.any()]
    lines = []
    for index, reason in enumerate(reasons):
        members = [one for one in _discarded(result) if one["reason"] == reason]
        where, count = numbered("slice", [one["slice"] for one in members]), sum(len(one["frames"]) for one in members)
        where = where if len(where) <= _LONGEST_LIST else counted(len(members), "slice")
        lines.append(
            tag("li", tag("b", _letter(index)), f" {reason_words(reason)}: {counted(count, 'image')}, {where}")
        )
    return tag("div.note", tag("p.keys", *keys), tag("ul", *lines))


def _discarded(result: Result) -> list:
    return result.summary.get("discarded", [])


def _letter(index: int) -> str:
    return chr(ord("a") + index)
