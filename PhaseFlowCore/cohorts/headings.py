"""Which of a manifest's headings are ours."""

import re
from difflib import get_close_matches

from PhaseFlowCore.cohorts.cases import SETTING_NAMES
from PhaseFlowCore.cohorts.tables import plain_heading

_OTHER_NAMES = {"ef": ("LV EF", "EF LV"), "rv_ef": ("EF RV",)}
_PERCENT = ("%", "pct", "in %")
_UNITS = {
    "ef": _PERCENT,
    "rv_ef": _PERCENT,
    "heart_rate": ("bpm", "/min", "1/min", "beats/min", "beats per minute"),
    "height": ("cm", "m"),
    "weight": ("kg",),
}


def spellings(settings: tuple[str, ...] = SETTING_NAMES) -> dict[str, str]:
    """The column of each plain heading. Only its own unit may stand beside a name: "EF (RV)" is not `ef`."""
    return {
        plain_heading(heading): column
        for column in ("input", "name", *settings)
        for name in (column, *_OTHER_NAMES.get(column, ()))
        for unit in ("", *_UNITS.get(column, ()))
        for heading in (name + unit, unit + name)
    }


_COLUMNS = spellings()


def column_of(heading: str) -> str | None:
    return _COLUMNS.get(plain_heading(heading))


def near_miss(heading: str) -> str | None:
    """The column that a heading which is none of ours may have been meant for."""
    stem = plain_heading(re.sub(r"[(\[].*", "", heading))
    close = get_close_matches(stem, _COLUMNS, n=1, cutoff=0.8)
    return _COLUMNS[close[0]] if close else None
