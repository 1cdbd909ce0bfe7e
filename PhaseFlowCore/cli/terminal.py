"""What the terminal shows: a result, a cohort's progress, and one sentence for a failure."""

import os
import sys
import traceback
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import TypeVar

from PhaseFlowCore.errors import is_out_of_memory
from PhaseFlowCore.results.headlines import headlines, image_lines, remarks, warning_messages
from PhaseFlowCore.results.summary import Summary

T = TypeVar("T")


def print_result(summary: Summary, folder: Path, *, is_kept: bool) -> None:
    """Print a saved result. `is_kept` says that the folder already held it."""
    if is_kept:
        print(f"Skipped: {folder} already holds the result of this input, options and model.")
    for line in headlines(summary):
        print(f"  {line.name:<15}{line.value:>9}   {line.note}")
    for text in remarks(summary):
        print(text)
    for heading, texts in _warnings(summary).items():
        if texts:
            print(f"{heading}:", *texts, sep="\n  - ")
    verb = "Kept" if is_kept else "Wrote"
    print(f"{verb} {folder} (result ID {_result_id(summary)}). Open {folder / 'report.html'} to see it beat.")
    print(summary["notice"])


def print_case(name: str, summary: Summary, *, is_kept: bool) -> None:
    """Print one case of a cohort: a line of its main values, and a line for each warning."""
    values = ", ".join(f"{line.name} {line.value} ({line.basis})" for line in headlines(summary)[:3] if line.source)
    print(f"{name}: {values}; result ID {_result_id(summary)}{'; skipped: already done' if is_kept else ''}")
    for heading, texts in _warnings(summary).items():
        for text in texts:
            print(f"  {heading.removesuffix('s')}: {text}")


def _warnings(summary: Summary) -> dict[str, list[str]]:
    return {
        "Needs review": warning_messages(summary, "review"),
        "Suspect, and kept": image_lines(summary, "suspect"),
        "Excluded": image_lines(summary, "discarded"),
        "Notes": warning_messages(summary, "note"),
    }


def _result_id(summary: Summary) -> str:
    return summary["fingerprint"][:8]


def with_progress(cases: Sequence[T]) -> Generator[T, None, None]:
    """Yield each case, with a progress bar if the output is a terminal."""
    if not sys.stdout.isatty():
        yield from cases
        return
    from rich.console import Console  # slow to import
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=Console(soft_wrap=True),
        transient=True,
        redirect_stderr=sys.stderr.isatty(),
        speed_estimate_period=600,
    ) as progress:
        yield from progress.track(cases, description="Cases")


def out_of_memory(error: BaseException, command: str | None) -> str:
    """Return the sentence for a lack of memory, with a remedy that this command has."""
    less = "crop the image to the heart" + " or ask for fewer frames" * (command == "synthesize")
    if command in ("train", "experiment"):
        less = "lower the stage's batch_size"
    if any(name in str(error).lower() for name in ("cuda", "cudnn", "cublas")):
        return f"The GPU has not enough memory; {less}, or use --device cpu."
    return f"There is not enough memory; close other programs, or {less}."


def without_names(error: Exception, command: str) -> str:
    """Describe an unexpected error by where it was raised. Its own text may name a DICOM file, and so a patient."""
    if is_out_of_memory(error):
        return out_of_memory(error, command)
    if isinstance(error, OSError) and error.errno:
        return f"The system refused to read or write ({os.strerror(error.errno).lower()}); check the paths."
    if isinstance(error, PermissionError):  # storage's own, which says where the finished files wait
        return f"The system refused to read or write: {error}."
    place = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"Unexpected {type(error).__name__} in {Path(place.filename).name}, line {place.lineno}; "
        "run this case alone for the details."
    )
