import re
from pathlib import Path

from PhaseFlowCore.heart.mending.verdicts import SENTENCES

ROOT = Path(__file__).resolve().parents[2]
# Where a code is given: to Notice and, by the readers, beside a sentence in a table or to the functions that mend axes.
GIVEN = re.compile(r'Notice\(\s*"(\w+)"')
READERS = re.compile(r'"(\w+_\w+)": (?:\w+\s+and )?f?"[A-Z]\w+ |(?:table|table\.T|found), "(\w+)"')


def source(folder):
    return "".join(file.read_text(encoding="utf-8") for file in (ROOT / folder).rglob("*.py"))


def test_the_manual_lists_every_code_and_no_other():
    codes = {*GIVEN.findall(source("PhaseFlowCore")), *map("".join, READERS.findall(source("PhaseFlowCore/imaging")))}
    codes |= {f"images_{reason}" for reason in SENTENCES}
    manual = (ROOT / "docs/inputs.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (`.*?) \|", manual.split("\n## Warnings\n")[1].split("\n## ")[0], re.MULTILINE)
    assert codes == set(re.findall(r"\w+", " ".join(rows)))
