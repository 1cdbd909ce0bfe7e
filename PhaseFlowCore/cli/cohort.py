"""Run many cases, one at a time. A bad case stops only itself."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from PhaseFlowCore.cli.cohort_rows import case_row
from PhaseFlowCore.cli.cohort_table import CohortTable, update_tables
from PhaseFlowCore.cli.mishaps import without_names
from PhaseFlowCore.cli.report import print_case
from PhaseFlowCore.cli.runner import EngineError, Runner
from PhaseFlowCore.cli.status import BAD_INPUT, DONE, FAILED
from PhaseFlowCore.cohorts.case_names import case_names
from PhaseFlowCore.cohorts.cases import Case
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.mishaps import is_disk_full
from PhaseFlowCore.vocabulary import SYNTHETIC_NOTICE


def run_cohort(runner: Runner, cases: Sequence[Case], folder: Path, shard: tuple[int, int] | None) -> int:
    """Returns the exit status. `shard` is (I, N): every Nth case from the Ith on."""
    # Named before sharding, so that every shard agrees on the names.
    index, count = shard or (1, 1)
    named = list(zip(case_names(cases), cases, strict=True))[index - 1 :: count]
    table = CohortTable(folder / (f"cohort-{index}-of-{count}.csv" if shard else "cohort.csv"))
    tally, statuses = Counter[str](), set()
    try:
        with _progress_bar() as progress:
            for name, case in progress.track(named, description="Cases"):
                word, status = _run_case(runner, case, folder / name, table)
                tally[word] += 1
                statuses.add(status)
                table.write()
    finally:
        update_tables(folder, table.own_rows, but=table.path)
    table.write(refresh=True)
    where = table.fault or f"The figures are in {table.path}."
    print(f"{tally['made']} made, {tally['skipped']} skipped, {tally['failed']} failed. {where}")
    print(SYNTHETIC_NOTICE)
    return FAILED if table.fault else min(statuses - {DONE}, default=DONE)


def _run_case(runner: Runner, case: Case, folder: Path, table: CohortTable) -> tuple[str, int]:
    """What became of it, in a word and as an exit status."""
    try:
        outcome = runner.run_case(case, folder)
    except Exception as error:
        if isinstance(error, EngineError) or is_disk_full(error):
            raise
        message, status = (str(error), BAD_INPUT) if isinstance(error, InputError) else (without_names(error), FAILED)
        print(f"{folder.name}: {message}", file=sys.stderr)
        table.add(case_row(folder.name, case, error=message))
        return "failed", status
    table.add(case_row(folder.name, case, outcome.summary))
    print_case(folder.name, outcome)
    return "skipped" if outcome.kept else "made", DONE


def _progress_bar() -> Progress:
    console = Console(soft_wrap=True)
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        redirect_stderr=sys.stderr.isatty(),
        speed_estimate_period=600,
    )
