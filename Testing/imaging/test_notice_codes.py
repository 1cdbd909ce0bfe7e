"""The manual's list of warnings agrees with the code's table. Running this module rewrites the list."""

import re
from pathlib import Path

from PhaseFlowCore.notices import CODES

MANUAL = Path(__file__).resolve().parents[2] / "docs/warnings.md"
SECTIONS = re.compile(r"^## .*", re.DOTALL | re.MULTILINE)


def sections():
    lines = []
    for subject, codes in CODES.items():
        lines += [f"## About {subject.lower()}", ""]
        for wanted, heading in (("review", "These call for review:"), ("note", "These are notes:")):
            items = [f"- `{code}`: {meaning}" for code, (severity, meaning) in codes.items() if severity == wanted]
            lines += [heading, "", *items, ""] if items else []
    return "\n".join(lines)


def test_the_manual_lists_every_code_with_its_severity_and_meaning():
    assert SECTIONS.findall(MANUAL.read_text(encoding="utf-8")) == [sections()]


if __name__ == "__main__":
    MANUAL.write_text(SECTIONS.sub(lambda _: sections(), MANUAL.read_text(encoding="utf-8")), encoding="utf-8")
