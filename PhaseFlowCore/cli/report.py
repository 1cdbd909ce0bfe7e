"""What the terminal shows of a result."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PhaseFlowCore.cli.runner import Outcome
from PhaseFlowCore.figures.headlines import SOURCE_WORDS, discards, main_figures, remarks


def print_result(outcome: Outcome, folder: Path) -> None:
    summary = outcome.summary
    if outcome.kept:
        print(f"Skipped: {folder} already holds the result of this input, options and model.")
    for name, value, _, note in main_figures(summary):
        print(f"  {name:<15}{value:>9}   {note}")
    for line in (*remarks(summary), *_cautions(summary)):
        print(line)
    page = "report.html" if "report.html" in summary["files"] else "preview.gif"
    print(f"{'Kept' if outcome.kept else 'Wrote'} {folder}. Open {folder / page} to see it beat.")
    print(summary["notice"])


def print_case(name: str, outcome: Outcome) -> None:
    figures = main_figures(outcome.summary)[:3]
    listed = ", ".join(f"{one.name} {one.value} ({SOURCE_WORDS[one.source]})" for one in figures if one.source)
    print(f"{name}: {listed}{'; skipped: already done' if outcome.kept else ''}")
    for line in _cautions(outcome.summary):
        print(f"  {line}")


def _cautions(summary: Mapping[str, Any]) -> list[str]:
    return [
        *(f"Discarded {text}." for text in discards(summary)),
        *(f"Warning: {text}" for text in summary["warnings"]),
    ]
