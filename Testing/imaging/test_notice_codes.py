import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# Where a code is given: to Notice, beside a sentence in a table, or to the functions that mend axes.
CODE = re.compile(r'Notice\(\s*"(\w+)"|"(\w+_\w+)": (?:\w+\s+and )?f?"[A-Z]\w+ |(?:table|table\.T|found), "(\w+)"')


def test_the_manual_lists_every_code_and_no_other():
    source = "".join(file.read_text(encoding="utf-8") for file in (ROOT / "PhaseFlowCore/imaging").rglob("*.py"))
    manual = (ROOT / "docs/inputs.md").read_text(encoding="utf-8")
    table = manual.split("## Warnings about the file")[1].split("\n## ")[0]
    assert {"".join(groups) for groups in CODE.findall(source)} == set(re.findall(r"^\| `(\w+)`", table, re.MULTILINE))
