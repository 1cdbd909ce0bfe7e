"""The manual's table of warnings agrees with the code's. Running this module rewrites the manual's table."""

import re
from pathlib import Path

from PhaseFlowCore.notices import CODES

MANUAL = Path(__file__).resolve().parents[2] / "docs/inputs.md"
TABLES = re.compile(r"### About the file\n.*?(?=^## )", re.DOTALL | re.MULTILINE)


def tables():
    lines = []
    for subject, codes in CODES.items():
        lines += [f"### About {subject.lower()}", "", "| Code | Severity | When |", "| --- | --- | --- |"]
        lines += [*(f"| `{code}` | {severity} | {meaning} |" for code, (severity, meaning) in codes.items()), ""]
    return "\n".join(lines) + "\n"


def test_the_manual_lists_every_code_with_its_severity_and_meaning():
    assert TABLES.findall(MANUAL.read_text(encoding="utf-8")) == [tables()]


if __name__ == "__main__":
    MANUAL.write_text(TABLES.sub(lambda _: tables(), MANUAL.read_text(encoding="utf-8")), encoding="utf-8")
