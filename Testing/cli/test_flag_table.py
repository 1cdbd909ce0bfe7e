"""The manual's table of flags agrees with the commands' help. Running this module rewrites the table."""

import argparse
import re
from collections import defaultdict
from pathlib import Path

from PhaseFlowCore.cli.jobs import add_arguments
from PhaseFlowCore.options import JOBS

MANUAL = Path(__file__).resolve().parents[2] / "docs/command-line.md"
TABLE = re.compile(r"(?<=^## Flags\n\n).*?(?=^## )", re.DOTALL | re.MULTILINE)


def flags_of(job):
    add_arguments(job, parser := argparse.ArgumentParser(add_help=False))
    for action in parser._actions:
        if action.option_strings:
            value = "|".join(action.choices) if action.choices else action.metavar
            names = ", ".join(f"`{flag} {value}`" if value else f"`{flag}`" for flag in action.option_strings)
            yield names.replace("|", r"\|"), action.help % vars(action)


def table():
    jobs_of = defaultdict(list)
    for job in JOBS:
        for flag in flags_of(job):
            jobs_of[flag].append(job)
    lines = ["| Flag | Commands | Meaning |", "| --- | --- | --- |"]
    for (names, meaning), jobs in sorted(jobs_of.items(), key=lambda item: (-len(item[1]), item[1])):
        lines.append(f"| {names} | {'all' if len(jobs) == len(JOBS) else ', '.join(jobs)} | {meaning} |")
    return "\n".join(lines) + "\n\n"


def test_the_manual_lists_every_flag_with_its_help():
    assert TABLE.findall(MANUAL.read_text(encoding="utf-8")) == [table()]


if __name__ == "__main__":
    MANUAL.write_text(TABLE.sub(lambda _: table(), MANUAL.read_text(encoding="utf-8")), encoding="utf-8")
