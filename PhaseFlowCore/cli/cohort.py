"""Run many cases, one at a time. A bad case stops only itself."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from PhaseFlowCore.cli.cohort_table import CohortTable
from PhaseFlowCore.cli.report import print_case
from PhaseFlowCore.cli.runner import EngineError, Runner
from PhaseFlowCore.cli.status import BAD_INPUT, DONE, FAILED, is_disk_full
from PhaseFlowCore.cohorts.case_names import case_names
from PhaseFlowCore.cohorts.cases import Case
from PhaseFlowCore.errors import InputError
from PhaseFlowCore.vocabulary import SYNTHETIC_NOTICE


def run_cohort(runner: Runner, cases: Sequence[Case], folder: Path, shard: tuple[int, int] | None) -> int:
    """Returns the exit status. `shard` is (I, N): every Nth case from the Ith on."""
    # Named before sharding, so that every shard agrees on the names.
    index, count = shard or (1, 1)
    named = list(zip(case_names(cases), cases, strict=True))[index - 1 :: count]
    table = CohortTable(folder / (f"cohort-{index}-of-{count}.csv" if shard else "cohort.csv"))
    tally, statuses = Counter[str](), set()
    with _progress_bar() as progress:
        for name, case in progress.track(named, description="Cases"):
            try:
                outcome = runner.run_case(case, folder / name)
            except Exception as error:
                if isinstance(error, EngineError) or is_disk_full(error):
                    raise
                expected = isinstance(error, InputError)
                message = str(error) if expected else f"Unexpected {type(error).__name__} on {case.path}: {error}"
                print(f"{name}: {message}", file=sys.stderr)
                table.add_failure(name, case.path, message)
                statuses.add(BAD_INPUT if expected else FAILED)
                tally["failed"] += 1
            else:
                print_case(name, outcome)
                table.add_result(name, case.path, outcome.summary)
                tally["skipped" if outcome.kept else "made"] += 1
            table.write()
    table.write()
    print(
        f"{tally['made']} made, {tally['skipped']} skipped, {tally['failed']} failed. The figures are in {table.path}."
    )
    print(SYNTHETIC_NOTICE)
    return min(statuses, default=DONE)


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
