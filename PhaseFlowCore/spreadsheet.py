"""CSV cells that are safe to open in a spreadsheet."""

import re
from typing import Any

# A spreadsheet runs a cell that starts so. Where its list separator is not the comma, ; and tab start cells too.
_FORMULA_START = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[=+\-@])')
_NUMBER = re.compile(r"[+-]?\d+([.,]\d+)?([eE][+-]?\d+)?", re.ASCII)


def cell(value: Any) -> Any:
    if isinstance(value, str):
        return value if _NUMBER.fullmatch(value) else _FORMULA_START.sub(r"\1'", value)
    return f"{value:.6g}" if isinstance(value, float) else value
