"""What the terminal shows of a result."""

from pathlib import Path

from PhaseFlowCore.cli.runner import Outcome
from PhaseFlowCore.figures.headlines import main_figures
from PhaseFlowCore.vocabulary import SYNTHETIC_NOTICE


def print_result(outcome: Outcome, folder: Path) -> None:
    if outcome.kept:
        print(f"Skipped: {folder} already holds the result of this input, options and model.")
    for name, value, note in main_figures(outcome.summary):
        print(f"  {name:<14}{value:<10}{note}".rstrip())
    for warning in outcome.summary["warnings"]:
        print(f"Warning: {warning}")
    print(f"{'Kept' if outcome.kept else 'Wrote'} {folder}. Open {folder / 'preview.gif'} to see it beat.")
    print(SYNTHETIC_NOTICE)


def print_case(name: str, outcome: Outcome) -> None:
    figures = ", ".join(f"{figure.name} {figure.value}" for figure in main_figures(outcome.summary)[:3])
    print(f"{name}: {figures}{' (skipped: already done)' if outcome.kept else ''}")
    for warning in outcome.summary["warnings"]:
        print(f"  Warning: {warning}")
