"""Run many cases, writing one while the next is worked out. A bad case stops only itself."""

import os
import sys
from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from PhaseFlowCore.cli.cohort_rows import case_row
from PhaseFlowCore.cli.cohort_table import CohortTable, update_tables
from PhaseFlowCore.cli.mishaps import without_names
from PhaseFlowCore.cli.report import print_case
from PhaseFlowCore.cli.runner import EngineError, Finish, Outcome, Runner
from PhaseFlowCore.cli.status import BAD_INPUT, DONE, FAILED
from PhaseFlowCore.cohorts.case_names import case_names
from PhaseFlowCore.cohorts.cases import Case
from PhaseFlowCore.errors import InputError, is_disk_full


class _Ledger:
    """Finishes each case, and notes what became of it."""

    def __init__(self, table: CohortTable) -> None:
        self.table, self.tally, self.statuses, self.notices = table, Counter[str](), set[int](), dict[str, None]()

    def close(self, name: str, case: Case, finish: Finish) -> None:
        try:
            outcome = finish()
        except Exception as error:
            if _stops_all(error):
                raise
            is_input = isinstance(error, InputError)
            message = str(error) if is_input else without_names(error)
            print(f"{name}: {message}", file=sys.stderr)
            self.table.add(case_row(name, case, error=message))
            self.statuses.add(BAD_INPUT if is_input else FAILED)
            self.tally["failed"] += 1
        else:
            self.table.add(case_row(name, case, outcome.summary))
            print_case(name, outcome)
            self.notices[outcome.summary["notice"]] = None
            self.tally["skipped" if outcome.kept else "made"] += 1
        self.table.write()


def run_cohort(runner: Runner, cases: Sequence[Case], folder: Path, shard: tuple[int, int] | None) -> int:
    """Returns the exit status. `shard` is (I, N): every Nth case from the Ith on."""
    # Named before sharding, so that every shard agrees on the names.
    index, count = shard or (1, 1)
    named = list(zip(case_names(cases), cases, strict=True))[index - 1 :: count]
    table = CohortTable(folder / (f"cohort-{index}-of-{count}.csv" if shard else "cohort.csv"))
    ledger = _Ledger(table)
    try:
        with closing(_with_progress(named)) as each:
            _run_all(runner, each, folder, ledger)
    finally:
        update_tables(folder, table.own_rows, but=table.path)
    table.write(refresh=True)
    tally, where = ledger.tally, table.fault or f"The figures are in {table.path}."
    print(f"{tally['made']} made, {tally['skipped']} skipped, {tally['failed']} failed. {where}")
    for notice in ledger.notices:
        print(notice)
    return FAILED if table.fault else min(ledger.statuses, default=DONE)


def _run_all(runner: Runner, named: Iterable[tuple[str, Case]], folder: Path, ledger: _Ledger) -> None:
    """Whatever stops it, the case that is being written is finished first."""
    with ThreadPoolExecutor(max_workers=1) as writer:
        writing, written_to = writer.submit(lambda: None), None
        for name, case in named:
            if written_to and any(Path(os.path.realpath(path)).is_relative_to(written_to) for path in case.files):
                writing.result()
            finish = _begin(runner, case, folder / name)
            writing.result()
            writing, written_to = writer.submit(ledger.close, name, case, finish), os.path.realpath(folder / name)
        writing.result()


def _begin(runner: Runner, case: Case, folder: Path) -> Finish:
    """A failure waits for its turn, so that the cases are reported in order."""
    try:
        return runner.begin_case(case, folder)
    except Exception as error:
        if _stops_all(error):
            raise
        return partial(_fail, error)


def _fail(error: Exception) -> Outcome:
    raise error


def _stops_all(error: Exception) -> bool:
    return isinstance(error, EngineError) or is_disk_full(error)


def _with_progress(named: list[tuple[str, Case]]) -> Generator[tuple[str, Case], None, None]:
    if not sys.stdout.isatty():
        yield from named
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
        yield from progress.track(named, description="Cases")
